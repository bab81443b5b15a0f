"""status, doctor, log and stats."""

import json
import re
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import click
import msgspec
import pytest
from click.testing import CliRunner

from codexd import __version__, cli
from codexd.cli import findings, log, results, status
from codexd.protocol import jobs
from codexd.protocol.findings import Finding
from codexd.protocol.status import Pause, Status
from tests.jobs.debate.branch import Debate
from tests.support.chatgpt import WEEK, ChatGpt, window
from tests.support.models import answer, finding
from tests.support.world import eventually

BUG = "x = 1  # BUG:high:Boom\n"
COMMANDS = cli.codexd.list_commands(click.Context(cli.codexd))


def test_the_dashboard(world):
    project = world.project(model="m-1")
    project.write(".codex-pair/ignore", "# note\na/\nb/\n")
    session = project.session()
    for number in range(6):
        session.reviewed(f"f{number}.py", BUG)
    world.codex.script = {"status": 400, "error": {"message": "it broke"}}
    session.reviewed("some/very/long/" * 8 + "path.py", BUG)
    session.edit("next.py", BUG)
    text = project.cli("status").stdout
    for part in (
        "active",
        "model: m-1",
        "wakeOn: med",
        "2 ignore rules",
        "next.py",
        "6 high open",
        "it broke",
    ):
        assert part in text
    assert len(re.findall(r"1 high  |failed  ", text)) == 5
    assert max(map(len, text.splitlines())) <= 80
    assert project.cli("status", "--line").stdout == "codexd active · 1 pending · 6 high\n"
    report = project.json("status")
    assert (report["state"], report["daemon"]["pid"]) == ("active", world.daemon().pid)


def test_status_names_a_critical_finding(project, session):
    session.reviewed("a.py", "x = 1  # BUG:critical:Boom\ny = 1  # BUG:high:Bang\n")
    assert re.search("Reviews .* 1 critical, 1 high ", project.cli("status").stdout)


def test_status_shows_the_timers_that_apply(world):
    def timers(name, **settings):
        project = world.project(name)
        head = "".join(f"{key}: {value}\n" for key, value in settings.items())
        project.write(".codex-pair/context.md", f"---\n{head}---\n")
        text = project.cli("status").stdout.partition("Timers")[2].partition("Scope")[0]
        return re.findall(r"[\d.]+ (?:s|min)\b", text)

    assert timers("plain") == ["2 min", "10 min", "15 s", "60 s"]
    assert timers("quick", debounceMs=20_000) == ["20 s", "10 min", "20 s", "60 s"]
    assert timers("capped", debounceMaxMs=90_000) == ["2 min", "90 s", "15 s", "90 s"]


def test_status_says_what_waiting_work_waits_for(project):
    report = msgspec.convert(project.status() | {"waiting": ["a.py"]}, Status)
    assert "client with the key" in " ".join(status._dashboard(report, list))
    report.pause = Pause("quota", "spent", 0)
    assert "client with the key" not in " ".join(status._dashboard(report, list))


def test_findings_marks_one_that_is_unfinished(capsys):
    fields = {"title": "T", "body": "", "recommendation": "", "quote": "", "id": "k7m2qx"}
    found = Finding(file="a.py", line=1, line_end=1, severity="high", unfinished=True, **fields)
    findings._list([found], "")
    assert "a.py:1  k7m2qx  unfinished" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("dismiss", "ack ID --reason TEXT"),
        ("dissmis", "ack ID --reason TEXT"),
        ("reopen", "ack ID --undo"),
        ("STATUS", "status"),
        ("chekc", "check"),
        ("stauts", "status"),
        ("finding", "findings"),
        ("help", "--help"),
    ],
)
def test_a_guessed_or_mistyped_command_names_the_right_one(typed, meant):
    done = CliRunner().invoke(cli.codexd, [typed, "k7m2qx"])
    assert done.exit_code == 2
    assert f"Did you mean `codexd {meant}`?" in done.stderr


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("check master", "check --base master"),
        ("log a.py", "log --file a.py"),
        ("findings src/", "findings --file src/"),
        ("stats 30", "stats --days 30"),
        ("consent codex.mode=never", "consent --set codex.mode=never"),
        ("install claude-code", "install claude"),
        ("install VS-Code", "install vscode"),
        ("install sytsemd", "install systemd"),
        ("uninstall gemini-cli", "uninstall gemini"),
    ],
)
def test_a_guessed_argument_names_the_right_form(typed, meant):
    done = CliRunner().invoke(cli.codexd, typed.split())
    assert done.exit_code == 2 and f"`codexd {meant}`" in done.stderr


@pytest.mark.parametrize("typed", ["install", "install xyz", "install --help"])
def test_the_install_targets_are_listed_once(typed):
    assert CliRunner().invoke(cli.codexd, typed.split()).output.count("opencode") == 1


def test_help_leads_with_six_commands():
    sections = CliRunner().invoke(cli.codexd, ["--help"]).stdout.split("\n\n")
    first = next(text for text in sections if re.search("^  [a-z]+  ", text, re.M))
    names = [line.split()[0] for line in first.splitlines()[1:]]
    assert names == ["init", "status", "findings", "ack", "check", "doctor"]


def test_off_says_why_and_all_covers_every_project(world, project, session):
    assert "codexd init" in " ".join(world.cli("status").stdout.split())
    assert "CODEX_PAIR_DISABLED" in project.cli("status", env={"CODEX_PAIR_DISABLED": "1"}).stdout
    session.prompt()
    world.project("other").cli("pause")
    states = json.loads(world.cli("status", "--all", "--json").stdout)
    assert sorted(state["state"] for state in states) == ["active", "paused"]


def test_watch_is_live_and_survives_a_restart(world, project, session, tmux):
    pane = tmux.start("codexd", "status", "--watch", cwd=project.root, width=80)
    tmux.expect(pane, "none open")
    session.reviewed("a.py", BUG)
    tmux.expect(pane, "1 high open")
    world.cli("stop")
    project.cli("pause")
    tmux.expect(pane, "codexd resume")


def test_doctor_spends_nothing_and_fails_only_for_what_stops_reviews(world):
    project = world.project(debounceMs="soon")
    world.cli("install", "claude")
    project.session().prompt()
    text = project.cli("doctor").stdout
    assert "UserPromptSubmit: just now" in text
    assert "context.md:2" in text
    world.config(codexBinary="/nowhere/codex")
    [failed] = [c for c in project.json("doctor", check=3)["checks"] if c["result"] == "fail"]
    assert failed["name"] == "codex"
    assert failed["fix"]
    assert not world.codex.requests


def test_log_filters_and_reads_codex_pairs_entries(project, session):
    old = {"timestamp": "2020-01-01T00:00:00.000Z", "verdict": "broker_fallback", "reason": "old"}
    project.write(".codex-pair/log.jsonl", f"{json.dumps(old)}\r\nnot json\n")
    session.reviewed("a.py", BUG)
    session.reviewed("lib/b.py", "x\n")
    assert [e["verdict"] for e in project.json("log")] == ["broker_fallback", "concerns", "none"]
    assert [e["verdict"] for e in project.json("log", "--since", "1h")] == ["concerns", "none"]
    assert [e["verdict"] for e in project.json("log", "--file", "lib")] == ["none"]
    search = {"lookup": "searched for x: " + ", ".join(f"file{n}.py:1" for n in range(200))}
    with open(project.root / ".codex-pair/log.jsonl", "a") as file:
        print(json.dumps(search), file=file)
    text = project.cli("log").stdout
    assert "findings     a.py  1 high  " in text
    assert "file20.py" not in text and "--full" in text
    assert "file199.py:1" in project.cli("log", "--full").stdout
    assert "30m" in project.cli("log", "--since", "lately", check=2).stderr


@pytest.mark.parametrize(
    ("known", "said"),
    [
        ({"critical": 0}, "2 high, 1 low"),
        ({"critical": 1}, "1 critical, 1 high, 1 low"),
        ({"critical": 2}, "2 critical, 1 low"),
        ({}, "2 high or critical, 1 low"),
    ],
)
def test_log_tells_critical_from_high_where_the_entry_does(capsys, known, said):
    log._say("/p", False, {"counts": {"high": 2, "med": 0, "low": 1}} | known)
    assert capsys.readouterr().out.endswith(f"  {said}\n")


def test_log_keeps_a_number_beside_its_unit(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for length in range(30, 60):
        log._say("/p", False, {"file": "a" * length, "counts": {"med": 1}, "durationMs": 14_000})
        said = capsys.readouterr().out
        assert "1 med" in said and "14 s" in said


def test_log_follows_across_a_rotation(world, project):
    session = project.session(env={"CODEX_PAIR_MAX_LOG_BYTES": "900"})
    session.edit("0.lock", "x")
    following = world.spawn("codexd", "log", "--follow", cwd=project.root)
    for number in range(8):
        assert f" {number}.lock" in following.stdout.readline()
        session.edit(f"{number + 1}.lock", "x")


def test_stats(project, session):
    for text in (BUG, "x = 2\n", BUG):
        session.reviewed("a.py", text)
    stats = project.json("stats")
    assert (stats["reviews"], stats["cache_hits"], stats["usage"]["output"]) == (3, 1, 20)
    assert stats["findings"] == {"open": 1, "fixed": 0, "absent": 0, "dismissed": 0}
    assert "█ 3 reviews, 1 new finding" in project.cli("stats").stdout


def test_stats_give_the_most_that_reviews_took_of_the_quota(world):
    backend = ChatGpt(world)
    backend.windows = window(11), window(39, WEEK)
    project, other = world.project(), world.project("other")
    assert "unknown" in project.cli("stats").stdout
    session = project.session()
    for text in (BUG, "x = 2\n", BUG):  # The last comes from the cache, and costs nothing.
        session.reviewed("a.py", text)
    other.session("second").reviewed("b.py", "y = 1\n")
    assert [share["reviews"] for share in project.json("stats")["quota"]] == [3, 3]
    text = " ".join(project.cli("stats").stdout.split())
    assert "11% used of the limit for 5 h" in text
    assert "3 reviews in that time, at under 4% each" in text

    backend.log_in("second")
    session.reviewed("c.py", "z = 1\n")
    assert [share["reviews"] for share in project.json("stats")["quota"]] == [1, 1]


def test_stats_count_the_tokens_of_jobs_and_of_debates_that_are_not_sealed(world, project):
    project.write("a.py", "x = 1\n")
    project.cli("task", "why")
    project.cli("review")
    debate = Debate(project, rounds=1)
    with closing(sqlite3.connect(world.state / "state.db")) as db:
        eventually(
            lambda: json.loads(db.execute("SELECT data FROM debates").fetchall()[0][0])["usage"][
                "output"
            ]
        )
    assert project.json("stats")["usage_on_request"]["output"] == 20
    assert debate.submit()["outcome"]
    assert project.json("stats", "--all")["usage_on_request"]["output"] == 30
    assert "; 30 out" in project.cli("stats").stdout
    other = world.project("other", marker=False)
    assert other.json("stats")["usage_on_request"]["output"] == 0
    other.write("a.py", BUG)
    other.cli("review", check=1)
    assert "1 open (100%)" in other.cli("stats").stdout


def test_many_files_that_are_unreviewed_for_one_reason_share_a_line(capsys):
    unread = [jobs.Omission(f"{n}.py", "paused") for n in range(200)]
    result = jobs.ReviewResult(verdict="INCOMPLETE", target="main", pinned="", unreviewed=unread)
    result.excluded = [jobs.Omission(f"new{n}", f"renamed from old{n}") for n in range(300)]
    job = SimpleNamespace(result=result, kind="check", partial=False)
    results.show(job, "text")
    text = " ".join(capsys.readouterr().out.split())
    assert "4.py and 195 more (paused)" in text and "0 files reviewed and 200 not" in text
    assert text.count("renamed") == 5 and "Left out in all: 300 files" in text
    results.show(job, "markdown")
    assert "199.py" in capsys.readouterr().out


def test_control_characters_never_reach_the_terminal(world, project, session):
    nasty = "\x1b]0;owned\x07\x9b2J\u202e"
    world.codex.script = answer(finding(f"a{nasty}.py", "x = 1", title=nasty))
    session.reviewed(f"a{nasty}.py", f"x = 1  # {nasty}\n")
    id = project.findings()[0]["id"]
    for command in ("status", "findings", f"findings {id}", "log", "review", "jobs"):
        for form in ([], ["--json"]):
            done = project.cli(*command.split(), *form, check=None)
            assert done.stdout
            assert not re.search("[\x1b\x07\x9b\u202e]", done.stdout + done.stderr), command


@pytest.mark.parametrize("plain", [False, True])
def test_colour_on_a_terminal_unless_no_color(project, tmux, plain):
    pane = tmux.start("sh", "-c", "NO_COLOR=1 " * plain + "codexd status; cat", cwd=project.root)
    tmux.expect(pane, "Reviews")
    assert ("\x1b[" in tmux("capture-pane", "-ep", "-t", pane)) != plain


def test_long_work_shows_a_spinner_with_the_elapsed_time(world, project, tmux):
    world.codex.script = {"hang": True}
    pane = tmux.start("codexd", "task", "why", cwd=project.root)
    eventually(lambda: re.search(r"0:00:\d\d starting", tmux.screen(pane)))


def test_a_closed_pipe_is_no_error(project):
    assert project.sh("codexd --help 2>&1 | true; (codexd status | true) 2>&1") == ""


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_an_example_within_80_columns(name):
    context = click.Context(cli.codexd, terminal_width=78)
    command = cli.codexd.get_command(context, name)
    text = command.get_help(click.Context(command, context, name))
    assert f"codexd {name}" in text.partition("Example")[2]
    assert max(map(len, text.splitlines())) <= 80


def test_ids_are_completed_but_no_daemon_is_started_for_that(world, project, session):
    def offered(words):
        env = {"COMP_WORDS": f"codexd {words} ", "COMP_CWORD": str(len(words.split()) + 1)}
        lines = project.cli(env=env | {"_CODEXD_COMPLETE": "bash_complete"}).stdout.split()
        return [line.partition(",")[2] for line in lines]

    assert offered("ack") == []
    assert not world.processes()
    session.reviewed("a.py", BUG)
    assert offered("ack") == offered("findings") == [project.findings()[0]["id"]]
    job, debate = project.json("task", "why"), Debate(project, rounds=1)
    assert (offered("result"), offered("debate show")) == ([job["id"]], [debate.id])


def test_version_and_completion(world):
    assert world.cli("--version").stdout == f"codexd {__version__}\n"
    assert "_CODEXD_COMPLETE" in world.cli("completion", "zsh").stdout
    env = {
        "_CODEXD_COMPLETE": "bash_complete",
        "COMP_WORDS": "codexd install sy",
        "COMP_CWORD": "2",
    }
    assert "systemd" in world.cli(env=env).stdout


def test_hooks_that_ran_in_another_project_do_not_count_here(world):
    used, fresh = world.project("used"), world.project("fresh")
    used.session().prompt()
    assert "last ran just now" in used.cli("status").stdout
    assert "none has run here yet" in fresh.cli("status").stdout
