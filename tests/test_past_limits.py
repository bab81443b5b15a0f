"""Going past a limit is said aloud, and errs on the safe side. No daemon runs.

`test_limits.py` lists every limit, with the test here or elsewhere that goes past it.
"""
# ruff: noqa: F811

import io
import json
import os
import sys
from types import SimpleNamespace
from unittest import mock

import anyio
import click
import msgspec
import pytest

from codexd.background import batch, queue
from codexd.background.authors import Author
from codexd.bridge import command, server
from codexd.changes import change, coverage
from codexd.cli import following
from codexd.daemon import housekeeping
from codexd.delivery import hooks
from codexd.delivery.events import HostEvent
from codexd.findings import ledger, moves, reviewed, tables
from codexd.hosts import relayed
from codexd.install import files as installed
from codexd.jobs import review, revisions, runner
from codexd.jobs.chat import programs
from codexd.jobs.debate import points, service, subject
from codexd.jobs.work import backup as backups
from codexd.jobs.work import describing, inventory
from codexd.jobs.work.backup import Backup
from codexd.jobs.work.blobs import Blobs
from codexd.project import consent, marker, settings
from codexd.protocol import debate, text, triage
from codexd.protocol.jobs import ReviewResult, TaskResult
from codexd.protocol.rpc import CodexdError
from codexd.review import answers, tools
from codexd.scope import files, words
from codexd.store import Store, texts
from codexd.tui import feed
from codexd.worktree import git, history, jj, objects, snapshots, source
from tests.background.test_queue import A, B, bench  # noqa: F401
from tests.findings.desk import Desk
from tests.findings.shop import APP, BUG, BUGGY, FILES, LIB, calls_all_fixed
from tests.support.models import answer
from tests.worktree.conftest import home, repo  # noqa: F401

DAY = 24 * 3600


def test_a_projects_own_files(repo):
    repo.write(marker.MARKER, f"---\nmodel: {'x' * settings._MAX_LINE}\n---\n")
    project = marker.find(repo.root, {})
    assert project.settings.model is None and "context.md:2" in project.problems[0]
    repo.write(marker.MARKER, "x" * (marker.MAX_CONTEXT_BYTES + 1))
    assert "over the limit" in marker.find(repo.root, {}).off
    repo.write("local.yaml", "#" * (consent._MAX_BYTES + 1))
    with pytest.raises(CodexdError, match="over the limit"):
        consent._load(repo.root / "local.yaml")


def test_what_there_is_no_room_to_copy_is_named(repo, monkeypatch):
    monkeypatch.setattr(inventory, "MAX_COPIED_BYTES", 100)
    repo.write("large.bin", bytes(101))
    taken = inventory.take(repo.scope.git, (), repo.scope, Blobs(repo.root.parent))
    assert taken.too_large == ["large.bin"]


def test_input_that_is_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(bytes(following._MAX_STDIN + 1))))
    with pytest.raises(click.UsageError, match="over the limit"):
        following.text_or_stdin("-")


def test_each_bound_on_a_field_is_refused_by_its_value():
    modules = [m for name, m in sys.modules.items() if name.startswith("codexd.protocol.")]
    structs = {s for m in modules for s in vars(m).values() if isinstance(s, type(msgspec.Struct))}
    refused = 0
    for struct in structs - {msgspec.Struct} | {settings.Settings}:
        for field in msgspec.inspect.type_info(struct).fields:
            for kind in getattr(field.type, "types", [field.type]):
                kind = kind.type if isinstance(kind, msgspec.inspect.Metadata) else kind
                if most := getattr(kind, "max_length", None):
                    is_text = isinstance(kind, msgspec.inspect.StrType)
                    value = ("/" if is_text else ["/"]) * (most + 1)
                elif most := getattr(kind, "le", None):
                    value = most + 1
                else:
                    continue
                with pytest.raises(msgspec.ValidationError, match=f"<= {most}"):
                    msgspec.convert({field.encode_name: value}, struct)
                refused += 1
    assert refused > 40


def test_jobs_and_debates(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "MAX_UNFINISHED", 1)
    monkeypatch.setattr(runner, "_MAX_LOG_LINES", 1)
    monkeypatch.setattr(service, "MAX_RUNNING", 0)

    async def work(run):
        for line in "one", "two", "three":
            run.note(line)

    async def main():
        store = Store(tmp_path / "state.db")
        async with anyio.create_task_group() as tasks:
            jobs = runner.Runner(store, tasks, lambda event: None)
            job = "review", "", "", None, ReviewResult(target="", pinned=""), work, 10
            jobs.start(*job)
            with pytest.raises(CodexdError, match="which is the limit"):
                jobs.start(*job)
        with pytest.raises(CodexdError, match="which is the limit"):
            await service.Debates(store, None, mock.Mock()).start(None, None)
        logged = str(store.query("SELECT * FROM job_log"))
        store.close()
        assert "one" in logged and "from here on" in logged and "three" not in logged

    anyio.run(main)


def test_the_tool_server(home, monkeypatch, capfd):
    monkeypatch.setattr(command, "_MAX_OUTPUT", 10)
    assert command.run(["--help"], cwd=str(home), env={})[1].endswith("[The rest is cut.]")
    monkeypatch.setattr(server, "_MAX_CALLS", 0)
    call = {"id": 1, "method": "tools/call", "params": {"name": "run"}}
    server.McpServer(mock.Mock())._receive(json.dumps(call).encode())
    assert "Wait for one" in capfd.readouterr().out
    monkeypatch.setattr(server, "_MAX_LINE", 20)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(call).encode())))
    server.McpServer(mock.Mock()).serve()
    assert "too long" in capfd.readouterr().out


def test_a_hook_says_which_commands_it_did_not_run_or_finish(home, monkeypatch):
    monkeypatch.setattr(relayed, "MAX_COMMANDS", 1)
    monkeypatch.setattr(relayed, "_LONGEST_RUN", 0)
    event = HostEvent("start", Author("s"), str(home), relayed=((str(home), ["--help"]),) * 3)
    said = anyio.run(relayed.run, event, {}).context
    assert "did not run the last 2 commands" in said and "interrupted after 0 s" in said


@pytest.mark.parametrize(
    ("module", "call"),
    [
        (git, lambda folder: git.Git(folder).run("status")),
        (jj, lambda folder: jj.commits(folder, "@")),
        (installed, lambda folder: installed.run("git")),
        (programs, lambda folder: anyio.run(programs.run, "git")),
    ],
)
def test_a_program_that_hangs_is_an_error(home, monkeypatch, module, call):
    git.require_version()
    for name in "git", "jj":
        (home / name).write_text("#!/bin/sh\nexec sleep 30\n")
        (home / name).chmod(0o755)
    os.environ["PATH"] = f"{home}:{os.environ['PATH']}"
    monkeypatch.setattr(module, "_DEADLINE", 0.01)
    with pytest.raises((CodexdError, jj.JjError), match=r"in 0\.01 s"):
        call(home)


def test_text_that_is_cut_is_marked():
    long = "word " * 5000
    given = debate.Assessment(**dict.fromkeys(debate.Assessment.__struct_fields__, long))
    prose = msgspec.structs.astuple(points.assessment(given))
    for cut in text.shorten(long, 9), text.one_line(long), answers.clean(long), *prose:
        assert cut.endswith("…")
    assert {len(cut) for cut in prose} == {points.MAX_PROSE}
    assert text.listing(["a", "b", "c"], 1) == "a and 2 more"


def test_the_view_says_that_its_list_is_cut(monkeypatch):
    monkeypatch.setattr(triage, "MAX_IDS", 1)
    monkeypatch.setattr(feed, "ask", mock.AsyncMock(return_value=[mock.Mock()]))
    card = SimpleNamespace(findings={})
    reader = mock.Mock(_board=SimpleNamespace(cards={"/p": card}))
    anyio.run(feed.Feed._read_findings, reader, "/p")
    assert card.problem == "Only the first 1 findings are listed."


def test_problems_past_those_that_are_told_are_counted(repo):
    unknown = "".join(f"key{n}: 1\n" for n in range(marker.MAX_PROBLEMS_TOLD + 2))
    repo.write(marker.MARKER, f"---\n{unknown}---\n")
    *told, rest = marker.find(repo.root, {}).first_problems
    assert len(told) == marker.MAX_PROBLEMS_TOLD and "2 more problems" in rest


def test_a_squash_of_too_many_edits_is_reviewed_again():
    reviewer = SimpleNamespace(_paid={text: SimpleNamespace(before=text - 1) for text in range(99)})
    for edits, is_spared in (batch._MAX_SQUASHED, True), (batch._MAX_SQUASHED + 2, False):
        squash = SimpleNamespace(before_id=0, after_id=edits)
        paid = batch.BatchReviewer._paid_for(reviewer, squash, lambda _, text: text)
        assert bool(paid) == is_spared


def test_a_stash_that_is_too_old_to_be_recognised_is_reviewed(repo, monkeypatch):
    monkeypatch.setattr(history, "_LIKELY_STASHES", 0)
    repo.sh("echo stashed >> b.py; git stash -q")
    assert repo.written_by("git stash apply -q") == {"b.py": ["stashed"]}


def test_what_a_reviewer_is_shown_in_part_says_so(repo, monkeypatch):
    repo.write("wide.txt", f"{'w' * (tools._LONGEST_LINE + 1)}\n" * 20)
    repo.sh("git add -A; git commit -qm wide; git commit -qm last --allow-empty")
    found = files.on_disk(repo.snapshots, repo.root, {})
    read = anyio.run(tools.ReviewerTools(lambda: found).call, "read", {"path": "wide.txt"}).text
    assert "[cut:" in read and "Go on with start=" in read
    assert len(read) < tools.MAX_REPLY_CHARACTERS + 100
    monkeypatch.setattr(revisions, "MAX_COMMITS", 1)
    messages = revisions.messages(repo.scope.git, revisions.Span("", None, "HEAD"))
    assert "last" in messages and "wide" not in messages and "left out" in messages
    monkeypatch.setattr(subject, "_MAX_LIST", 12)
    repo.sh("touch uv.lock yarn.lock")
    lead = subject.lead(repo.target(), [], debate.StartDebate(cwd=str(repo.root)))
    assert "uv.lock (lo…" in lead
    monkeypatch.setattr(words, "_MAX_MENTIONS", 2)
    assert len(list(words.WordIndex(found.scope, found.tree).lines_with(["line"]))) == 2


@pytest.mark.parametrize(
    ("path", "most"),
    [("b.py", change.MAX_DELETED_CHARACTERS), ("b.csv", change.MAX_DELETED_DATA_CHARACTERS)],
)
def test_a_large_deleted_file_is_still_reviewed_as_deleted(repo, path, most):
    repo.write(path, "x = 1\n" * (most // 5))
    repo.sh(f"git add -A; git commit -qm large; rm {path}")
    [deleted] = repo.target().raw
    assert (len(deleted.before), deleted.after) == (most, "")


def test_a_tasks_diff_that_is_cut_still_names_every_file(repo, monkeypatch):
    monkeypatch.setattr(describing, "_MAX_DIFF", 20)
    found, home = files.on_disk(repo.snapshots, repo.root, {}), repo.root.parent
    backup = Backup.create(home / "backup", found, {}, str(home), copy=False)
    backup.begin()
    repo.sh("echo new | tee -a a.py b.py")
    backup.finish()
    describing.describe(backup, result := TaskResult(mode="implement"))
    assert result.diff.endswith("…") and result.files_changed == ["a.py", "b.py"]


def test_a_change_that_keeps_failing_stays_failed(bench):
    bench.add("a.py", A, B)
    for failures, state in (queue._MAX_FAILURES - 1, "waiting"), (queue._MAX_FAILURES, "failed"):
        [queued] = bench.queue.changes(queue.EVERYTHING, ["settling", "waiting"])
        queued.failures = failures
        bench.queue.set_state([queued], "failed")
        bench.queue.retry_failed(bench.project.key)
        assert bench.queue.get(queued.id).state == state


def test_past_the_limits_on_findings_none_is_called_fixed_and_no_change_reviewed(monkeypatch):
    for module, name in (
        (reviewed, "MAX_TOLD"),
        (reviewed, "MAX_TOLD_OF_OTHER_FILES"),
        (coverage, "_MAX_EDITS"),
        (moves, "_MAX_FILES"),
    ):
        monkeypatch.setattr(module, name, 0)
    monkeypatch.setattr(hooks, "_MAX_TASK", 10)
    with Desk(FILES) as desk:
        desk.write(marker.MARKER, "---\nwakeOn: off\nshareTask: true\n---\n")
        desk.hook("prompt", prompt="Take the payment once", typed=True)
        desk.edit("pay.py", BUGGY)
        assert "Take the …" in desk.requests[0].prompt
        desk.script = calls_all_fixed
        desk.edit("pay.py", BUGGY + "more()\n")
        desk.edit("lib.py", f"import pay\n{LIB}")
        assert desk.summary() == [("pay.py", 6, "open")]
        assert desk.check().sent["lib.py"] == ["import pay"]
        desk.script = answer()
        desk.sh("cp pay.py charge.py && git checkout main -- pay.py")
        assert desk.summary() == [("pay.py", 6, "absent")]
        monkeypatch.setattr(tables, "_MAX_LOST", 0)
        assert BUG.rstrip() in desk.check().sent["charge.py"]


def test_a_branch_that_is_not_searched_for_a_fixed_finding_still_has_it(monkeypatch):
    monkeypatch.setattr(ledger, "_FIXED_ELSEWHERE", 0)
    with Desk(FILES) as desk:
        desk.edit("pay.py", BUGGY)
        desk.commit("git branch unmended")
        desk.edit("pay.py", FILES["pay.py"].replace("shop.send", "shop.log"))
        assert (desk.summary(), desk.elsewhere()) == ([("pay.py", 6, "fixed")], {})
        desk.commit("git switch -q unmended")
        assert desk.summary() == [("pay.py", 6, "open")]


def test_among_too_many_changed_files_a_fix_is_still_tied_to_its_own(monkeypatch):
    monkeypatch.setattr(review, "_MAX_FIXING_FILES", 1)
    with Desk(FILES) as desk:
        desk.edit("app.py", APP + "step()\n" * 9 + 'unsafe_run(lib.price("x"))\n')
        desk.script = calls_all_fixed
        desk.write("a.py", "unrelated()\n")
        desk.write("lib.py", LIB.replace("order.cents", "escape(order)"))
        desk.review("lib.py", "app.py")
        assert desk.summary() == [("app.py", 14, "fixed")]
        desk.write("lib.py", LIB)
        assert desk.summary() == [("app.py", 14, "open")]


def test_the_oldest_rows_go_and_those_that_are_needed_stay(tmp_path, monkeypatch):
    store, now = Store(tmp_path / "state.db"), 1000 * DAY
    kinds = {"status": ["open", "dismissed", "fixed", "absent"]}
    kinds["state"] = ["queued", "running", "failed"]
    for table, age, days, _, expendable in list(housekeeping._LIMITS):
        monkeypatch.setattr(housekeeping, "_LIMITS", [(table, age, days, 2, expendable)])
        key = "key" if table == "facts" else "id"
        column = expendable.split()[0] if expendable.split()[0] in kinds else None
        store.query(f"DELETE FROM {table}")
        for kind in kinds.get(column, [None]):
            for at in now - min(days, 999) * DAY - 1, now - 2, now - 1, now:
                row = f"told:{kind}{at}", at
                store.query(f"INSERT INTO {table} ({key}, {age}) VALUES (?, ?)", *row)
                if column:
                    store.query(f"UPDATE {table} SET {column} = ? WHERE {column} IS NULL", kind)
        anyio.run(housekeeping.prune, store, now)
        left = store.query(f"SELECT {age} FROM {table} WHERE {expendable} ORDER BY {age}")
        assert left == [(now - 1,), (now,)], table
        for kind in kinds[column][:2] if column else ():
            assert len(store.query(f"SELECT 1 FROM {table} WHERE {column} = ?", kind)) == 4
    monkeypatch.setattr(housekeeping, "_COVERAGE_ROWS", 1)
    for at in now - housekeeping._COVERAGE_DAYS * DAY - 1, now - 2, now - 1, now:
        store.query("INSERT INTO coverage VALUES ('', '', '', ?, ?, '')", at, at)
    anyio.run(housekeeping.prune, store, now)
    assert store.query("SELECT min(at) FROM coverage") == [(now - 1,)]
    store.close()


def test_old_copies_go_but_not_those_that_are_needed(repo, monkeypatch):
    kept = texts.Texts(repo.root.parent / "texts", source.digest)
    needed, useful = kept.put("needed"), kept.put("useful")
    monkeypatch.setattr(texts, "MAX_BYTES", 1)
    monkeypatch.setattr(texts, "_MOMENT_SECONDS", -DAY)
    kept.collect([needed], [useful])
    assert (kept.get(needed), kept.get(useful)) == ("needed", None)
    repo.written_by("echo new >> b.py")
    folder = repo.store.objects.folder
    monkeypatch.setattr(snapshots, "_UNUSED_SECONDS", -DAY)
    repo.snapshots.collect()
    assert folder.exists()
    monkeypatch.setattr(objects, "_KEPT_SECONDS", -DAY)
    repo.snapshots.collect()
    assert not [*folder.glob("kept/*")]
    repo.restart()
    repo.snapshots.collect()
    assert not folder.exists() and repo.reviewed() == {"b.py": ["new"]}
    found = files.on_disk(repo.snapshots, repo.root, {})
    home = repo.root.parent
    saved = Backup.create(home / "backup", found, {}, str(home), copy=False)
    saved.begin()
    for seconds in DAY, -DAY:
        monkeypatch.setattr(backups, "_KEPT_SECONDS", seconds)
        saved.expire()
        assert saved.folder.exists() == (seconds > 0)


def test_a_search_that_could_mislead_says_that_it_was_cut(monkeypatch):
    monkeypatch.setattr(words, "_MAX_MENTIONS", 1)
    monkeypatch.setattr(change, "MAX_DELETED_CHARACTERS", 20)
    with Desk(FILES) as desk:
        desk.edit("pay.py", BUGGY)
        assert "other uses may be missing" in desk.requests[-1].prompt
        desk.commit("git mv pay.py charge.py && rm lib.py")
        desk.check()
        assert "Only its start was read" in desk.requests[-1].files["lib.py"]
