"""Each statement of docs/security.md has a test. Those that have none elsewhere are here."""

import inspect
import json
import os
import re
import socket
import stat
import threading

import anyio
import pytest
from anyio.abc import UNIXSocketStream

from codexd import client
from codexd.daemon import server
from codexd.protocol.rpc import CodexdError
from codexd.worktree import jj
from tests.jobs.test_shell import SHELLS, TOKEN, run
from tests.support.models import answer
from tests.support.world import CHECKOUT, CODEX, eventually, files_with

# Each paragraph, item and row is given by how it starts, with the starts of its tests' names.
TESTS = {
    "codexd sends your code": "no_canary_goes_upstream",
    "Background reviews run only": "without_a_marker the_keys_are_separate_default_to_ask",
    "[the change": "they_go_from_the_top_down the_lines_of_earlier_findings_are_shown",
    "whatever the reviewer": "no_canary_goes_upstream",
    "your global": "a_reviewer_gets_the_present_global a_secret_in_codexs_own",
    "your latest prompt": "the_prompt_is_sent_only_with_share_task",
    "Queued work": "after_a_restart_queued_work_waits_for_its_own_key",
    "codexd itself": "the_daemon_has_no_connection an_api_key_on_the_default_provider",
    "A reviewer has no shell": "a_reviewer_has_no_shell a_modes_reach a_dispute_is_withdrawn",
    "Secret files": "no_canary_goes_upstream variants_of_secret_files",
    "Files that git ignores": "ignore_files_hold_without_git what_is_named_moved",
    "Files that an `ignore`": "a_project_in_a_folder_keeps a_reviewed_commits_list_holds",
    "Files on a list": "a_list_that_git_clean_deleted a_vanished_list_holds_until",
    "Files that you deny": "what_the_agent_may_not_read a_reviewer_sees_no_denied_file",
    "Files that git encrypts": "a_file_under_a_filter a_filter_that_stores_the_file",
    "Links, anything": "no_canary_goes_upstream",
    "A file is hidden by": "what_is_named_moved",
    "In every other file": "a_search_says_nothing_about a_masked_file_is_hidden",
    "well-known key": "a_known_format_is_masked a_private_key_is_masked",
    "passwords in URLs": "nearly_all_generated_secrets every_value_of_a_kubernetes_secret",
    "the real values": "no_known_value_reaches ordinary_values_are_left_alone",
    "Addresses, paths": "ordinary_code_is_left_alone what_is_named_moved",
    "The mode `rescue`": "a_modes_reach",
    "Can read": "a_shell_reads_source_and_nothing a_task_that_writes_reads_the_disk",
    "Can write": "a_modes_reach fix_apply_and_undo_over",
    "Network": "the_network_is_for_those_who_ask",
    "Environment": "secret_variables_stay_out the_users_codex_settings_do_not_widen",
    "In the project, commands": "a_shell_cannot_read_what_is_ignored",
    "Of what git ignores": "of_ignored_files_a_shell_gets",
    "A text file with": "no_token_reaches_a_shell a_copy_has_tokens_masked",
    "Dependency folders": "a_shell_starts_without_a_hidden what_is_not_searched",
    "Commands cannot read git": "history_and_other_checkouts_are_hidden",
    "The project's `AGENTS.md`": "no_token_reaches_a_shell a_variable_in_the_code_does_not_bring",
    "Your MCP servers": "the_users_codex_settings without_a_sandbox with_too_much_to_hide",
    "Codex's own process": "no_process_of_ours_holds a_modes_reach",
    "A `context.md`": "a_tracked_marker_stays_off a_committed_file_cannot_say_yes",
    "A project cannot choose": "a_bad_line_is_named unsandboxed_needs_the_users_own",
    "Git runs without": "a_repositorys_own_configuration a_git_that_would_run a_task_runs_no",
    "In a jj workspace": "jj_is_only_asked_to_look",
    "A branch is judged": "a_fresh_clone_has_them_and_a_branch",
    "codexd follows no link": "writes_under_the_marker_folder",
    "Prompts mark": "text_is_fenced_literally control_characters_never_reach",
    "A file can still": "a_finding_is_told_once_in_full wakes_and_blocks_are_capped",
    "Only your user": "the_daemon_inherits_no_descriptor another_user_is_refused",
    "If you open your": "the_daemon_starts_the_codex_on",
    "codexd's [state": "a_task_that_writes_reads_the_disk a_secret_that_was_moved",
}


def test_every_statement_has_a_test():
    page = re.sub(r"(?m)^(#.*|\| ---.*|\| \|.*)$", "", (CHECKOUT / "docs/security.md").read_text())
    blocks = (block.strip().lstrip("-|* ") for block in re.split(r"\n(?=\n|- |\| )", page))
    statements = [" ".join(block.split()) for block in blocks if block]
    assert [text for text in statements if not text.startswith(tuple(TESTS))] == []
    assert [start for start in TESTS if not any(s.startswith(start) for s in statements)] == []
    source = "".join(file.read_text() for file in (CHECKOUT / "tests").rglob("test_*.py"))
    names = " ".join(TESTS.values()).split()
    assert [name for name in names if f"\ndef test_{name}" not in source] == []


def test_the_daemon_has_no_connection_of_its_own_while_codex_sends(world, project, session):
    world.codex.script = answer() | {"until": (done := threading.Event())}
    session.edit("a.py", "x = 1\n")
    world.call("flush", path=project.root)
    eventually(lambda: world.codex.requests)
    assert world.daemon().net_connections("inet") == []
    assert any(worker.net_connections("inet") for worker in world.workers())
    done.set()


def test_what_is_named_moved_or_no_longer_tracked_is_sent_unless_it_is_listed(world):
    project = world.project(files={"old.txt": "ONCE TRACKED\n", "site.pem": "MOVED\n"})
    project.write(".gitignore", "old.txt\nnotes.txt\n")
    project.write("notes.txt", "NAMED, and the door opens to sesame\n")
    project.sh("git rm -q --cached old.txt; git commit -qm untrack; cp site.pem plain.txt")

    def sent(*args):
        world.codex.requests.clear()
        project.cli("review", "--again", *args, check=None)
        return "".join(request.raw for request in world.codex.requests)

    assert "MOVED" in (uncommitted := sent()) and "NAMED" not in uncommitted
    assert "NAMED, and the door opens to sesame" in sent("notes.txt")
    assert "ONCE TRACKED" in sent("--commit", "HEAD~")
    project.write(".codex-pair/ignore", "old.txt\n")
    assert "ONCE TRACKED" not in sent("--commit", "HEAD~")


def test_a_task_that_writes_reads_the_disk_but_not_what_codexd_and_codex_store(world, project):
    project.write(".env", "STAYS_OUT=1\n")
    project.write("../notes.txt", "ELSEWHERE\n")
    project.write("../.codex/history.jsonl", "HIDDEN\n")
    project.write("../tax/return.txt", "HIDDEN\n")
    project.write("plan.txt", "HIDDEN\n")
    rules = {"permissions": {"deny": ["Read(~/tax/**)", "Read(./plan.txt)"]}}
    project.write(".claude/settings.json", json.dumps(rules))
    project.write(".codex-pair/ignore", "a.py\n")
    project.write("a.py", "STAYS_OUT = 1\n")
    project.session().reviewed("gone.py", f"HIDDEN = '{TOKEN}'\n")
    project.sh("rm gone.py")
    printed, sent = run(project, "grep -rsha -e ELSEWHER. -e HIDDE. ~", SHELLS["in place"])
    assert "ELSEWHERE" in printed and "HIDDEN" not in sent
    assert files_with(TOKEN, world.state) and not files_with("STAYS_OUT", world.state)
    assert stat.S_IMODE(world.state.stat().st_mode) == 0o700


def test_what_is_not_searched_for_secrets_is_readable(world):
    notebook = json.dumps({"cells": [{"cell_type": "code", "outputs": ["a table"]}]})
    files = {"vendor/a.go": TOKEN, "a.bin": f"\0{TOKEN}", "a.ipynb": notebook}
    printed, _ = run(world.project(files=files), "cat vendor/a.go a.bin a.ipynb")
    assert printed.count(TOKEN) == 2 and "a table" in printed


def test_a_task_runs_no_program_of_the_repositorys_outside_the_sandbox(world):
    project = world.project(files={"a.py": "x\n", ".gitattributes": "* filter=nbstripout\n"})
    project.write(".git/hooks/post-commit", "#!/bin/sh\ntouch ~/ran\n").chmod(0o755)
    for key in "core.fsmonitor", "filter.nbstripout.clean":
        project.sh(f"git config {key} 'touch ~/ran; cat'; touch a.py")
    assert "M a.py" in run(project, "echo y >> a.py; git status -s")[0]
    assert not (world.home / "ran").exists()


def test_jj_is_only_asked_to_look(tmp_path, monkeypatch):
    (tmp_path / "jj").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\n')
    (tmp_path / "jj").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    jj._run(tmp_path, "log")
    assert "--ignore-working-copy" in (tmp_path / "asked").read_text()
    asked = re.findall(r'_run\(top, "(\w+)", "([\w-]+)', inspect.getsource(jj))
    assert set(asked) == {("log", "--no-graph"), ("sparse", "list")}


def test_another_user_is_refused_at_both_ends_of_the_socket(world, monkeypatch):
    world.call("hello")
    me = os.getuid()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert server.peer_uid(ours) == me
    with world.inside():
        monkeypatch.setattr(os, "getuid", lambda: me + 1)
        with pytest.raises(CodexdError, match="belongs to another user"):
            client._connect()

    async def converse():
        ours, theirs = socket.socketpair()
        with theirs:
            async with await UNIXSocketStream.from_socket(ours) as stream:
                await server._converse(None, stream)  # It needs no app to hang up.
            return theirs.recv(1)

    assert anyio.run(converse) == b""
    monkeypatch.undo()


def test_the_daemon_starts_the_codex_on_its_clients_path(world, project):
    own = project.write("../own/codex", f'#!/bin/sh\ntouch ~/ran\nexec {CODEX} "$@"\n')
    own.chmod(0o755)
    world.call("hello")
    project.cli("task", "why", env={"PATH": f"{own.parent}:{world.env['PATH']}"})
    assert (world.home / "ran").exists()
