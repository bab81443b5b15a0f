"""State and hooks of the released version open whole, and go on working.

Nothing here reads the database, so the tests hold whatever the schema becomes.
"""

import json

import pytest

from tests.jobs.debate.branch import DIVIDES, ROUNDS, RUNS, classes, found, position
from tests.store import released
from tests.support import claude
from tests.support.models import answer
from tests.support.projects import Project, Said, Session
from tests.support.world import eventually

CLOSED_WITHOUT_A_REVIEW = "absent"
"""The status that such findings have after the upgrade."""
UNREVIEWED = ("Deleted", "Stashed")


class OldSession(Session):
    """Runs the hook command that the released version gave to Claude Code."""

    def send(self, payload, mode="hook"):
        file = self.world.state / "claude-code/plugin/hooks/hooks.json"
        [group, *_] = json.loads(file.read_text())["hooks"][json.loads(payload)["hook_event_name"]]
        [hook] = [hook for hook in group["hooks"] if mode in hook["args"]]
        return Said(self.world.run(hook["command"], *hook["args"], input=payload, env=self.env))


@pytest.fixture(autouse=True)
def shown(world):
    return released.restore(world)


@pytest.fixture
def shop(world):
    return Project(world, world.home / "shop")


@pytest.fixture
def bills(world):
    return Project(world, world.home / "bills")


def bug(name):
    return f"{name.lower()} = 1  # BUG:high:{name}"


def cut_to(new, old):
    """`new` without the fields that were added since `old`."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: cut_to(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(cut_to, new, old))
    return new


def by_title(project, status=None):
    return {finding["title"]: finding for finding in project.findings(status)}


def sent(world):
    return sorted((path, r.changed_lines(path)) for r in world.codex.requests for path in r.files)


def told(said):
    return {word for word in said.context.split() if word.endswith(".py") or ".py:" in word}


@pytest.mark.no_codex
def test_findings_are_as_they_were_and_stay_so_over_a_restart(world, shop, shown):
    expected = shown["findings"]
    for title in UNREVIEWED:
        expected[title]["status"] = CLOSED_WITHOUT_A_REVIEW
    for finding in expected.values():
        finding["stale"] &= finding["status"] == "open"  # Only an open one can be stale now.
    for _ in range(2):
        assert cut_to(by_title(shop), expected) == expected
        assert len(shop.findings(None)) == len(expected)
        world.cli("stop")
    assert bug("Heard") in shop.cli("findings", expected["Heard"]["id"]).stdout
    assert not list(world.state.glob("*damaged*"))


@pytest.mark.no_codex
def test_the_history_of_reviews_is_kept(world, shop, shown):
    stats = shop.json("stats")
    for name in ("reviews", "failed", "usage", "median_seconds"):
        assert cut_to(stats[name], shown["stats"][name]) == shown["stats"][name]
    assert "heard.py" in shop.cli("log").stdout
    assert {status["project"] for status in world.call("projects")} >= {
        str(world.home / name) for name in ("shop", "paused", "spent")
    }


@pytest.mark.no_codex
def test_only_what_was_unheard_is_told_and_only_to_its_author(shop, shown):
    ann, eve = OldSession(shop, "ann"), OldSession(shop, "eve")
    assert ann.prompt().context == ""
    said = eve.prompt()
    assert told(said) == {"unheard.py:1"} and shown["findings"]["Unheard"]["id"] in said.context
    assert eve.prompt().context == ""


@pytest.mark.no_codex
def test_queued_edits_are_reviewed_and_each_author_hears_of_its_own_lines(world, shop):
    shop.settle()
    assert sent(world) == [("both.py", [bug("Anns"), bug("Bobs")]), ("cart.py", [bug("Queued")])]
    assert told(OldSession(shop, "ann").prompt()) == {"both.py:1", "cart.py:10"}
    assert told(OldSession(shop, "bob").prompt()) == {"both.py:10"}


@pytest.mark.no_codex
def test_a_new_edit_joins_the_queued_one(world, shop):
    text = (shop.root / "cart.py").read_text()
    OldSession(shop, "ann").reviewed("cart.py", f"{text}later = 1\n")
    assert dict(sent(world))["cart.py"] == [bug("Queued"), "later = 1"]


@pytest.mark.no_codex
def test_reviewed_text_is_still_the_baseline_and_is_not_sent_again(world, shop):
    shop.settle()
    world.codex.requests.clear()
    world.call("edit", path=shop.write("notes.py", "reviewed = 1\nnew = 2\n"), session="ann")
    OldSession(shop, "ann").shell("echo 'more = 3' >> mended.py")
    shop.settle()
    assert sent(world) == [("mended.py", ["more = 3"]), ("notes.py", ["new = 2"])]


@pytest.mark.no_codex
def test_an_open_finding_follows_its_code_and_is_fixed_by_a_review(world, shop, shown):
    ann, id = OldSession(shop, "ann"), shown["findings"]["Heard"]["id"]
    ann.reviewed("heard.py", f"import shop\nimport tax\n{bug('Heard')}\n")
    moved = by_title(shop, "open")["Heard"]
    assert (moved["id"], moved["line"]) == (id, 3)
    world.codex.script = answer(fixed=[id])
    ann.reviewed("heard.py", "import shop\nimport tax\nheard = 2\n")
    assert by_title(shop, "fixed")["Heard"]["id"] == id


@pytest.mark.no_codex
def test_a_stashed_finding_comes_back_with_its_code(shop, shown):
    assert "Stashed" not in by_title(shop, "open")
    shop.sh("git stash pop -q")
    back = eventually(lambda: by_title(shop, "open").get("Stashed"))
    assert back["id"] == shown["findings"]["Stashed"]["id"]


@pytest.mark.no_codex
def test_a_dismissal_holds_with_its_reason_and_can_be_undone(world, shop, shown):
    old = shown["findings"]["Dismissed"]
    assert old["reason"] in shop.cli("findings", "--status", "dismissed").stdout
    shop.settle()
    world.codex.script = answer(found(old["quote"], title=old["title"], file="dismissed.py"))
    OldSession(shop, "ann").reviewed("dismissed.py", f"import tax\n{old['quote']}\nmore = 1\n")
    assert old["reason"] in world.codex.requests[-1].prompt
    assert "Dismissed" not in by_title(shop, "open")
    shop.cli("ack", old["id"], "--undo")
    assert by_title(shop, "open")["Dismissed"]["id"] == old["id"]


@pytest.mark.parametrize(
    ("name", "kind", "author", "title"),
    [("paused", "manual", "cat", "Held"), ("spent", "quota", "dan", "Spent")],
)
def test_a_pause_holds_its_edit_until_it_is_ended(world, name, kind, author, title):
    project = Project(world, world.home / name)
    env = {"CODEX_HOME": str(world.home / released.OTHER_ACCOUNT)} if kind == "quota" else {}
    session = OldSession(project, author, env=env)
    assert "paused" in session.prompt().notice
    project.settle()
    status = project.json("status", env=env)
    assert (status["pause"]["kind"], status["waiting"]) == (kind, ["a.py"])
    assert not world.codex.requests
    project.cli("resume", env=env)
    eventually(project.findings)
    assert sent(world) == [("a.py", [bug(title)])]
    assert told(session.prompt()) == {"a.py:9"}


@pytest.mark.no_codex
def test_finished_jobs_keep_their_results_and_logs(world, bills, shown):
    review, task = shown["jobs"]["review"], shown["jobs"]["task"]
    for job in (review, task):
        assert cut_to(world.call("jobs.get", id=job["id"]), job) == job
    assert cut_to(world.call("jobs.log", id=task["id"]), shown["job_log"]) == shown["job_log"]
    assert {review["id"], task["id"]} <= {job["id"] for job in bills.json("jobs")}
    assert "No people" in bills.cli("result", review["id"], check=1).stdout
    assert "It splits bills." in bills.cli("result", task["id"]).stdout
    assert not world.codex.requests


@pytest.mark.no_codex
def test_debates_are_as_they_were(world, bills, shown):
    for debate in shown["debates"].values():
        assert cut_to(world.call("debates.get", id=debate["id"]), debate) == debate
        assert debate["id"] in bills.cli("debate", "list").stdout
    report = bills.cli("debate", "report", shown["debates"]["finished"]["id"], check=1).stdout
    assert "Recommendation: REVISE" in report and "No people" in report
    assert not world.codex.requests


def test_a_sealed_debate_stays_sealed_and_is_played_on_its_own_text(world, bills, shown):
    id = shown["debates"]["sealed"]["id"]
    bills.sh("git rm -q shop.py && git commit -q --amend --allow-empty -m Rewritten")
    commands = [("debate", "list"), ("debate", "show", id), ("debate", "report", id), ("jobs",)]
    commands += [("result", id), ("jobs", id), ("findings",), ("status",)]
    for command in commands:
        done = bills.cli(*command, "--json", check=None)
        assert "Zebracorn" not in done.stdout + done.stderr

    world.call("debates.submit", id=id, findings=[found(DIVIDES, title="No people")])
    debate = world.call("debates.wait", id=id)
    points = [point for row in debate["table"] for point in row["findings"]]
    assert {p["title"]: p["line"] for p in points} == {"No people": 2, "Zebracorn": 10}
    assert not world.codex.requests

    # Codex no longer has this debate's thread, so it must be shown the code again.
    world.codex.script = answer(positions=[position("FINDING-1", "accept")])
    positions = [position("ISSUE-1", "accept"), position("FINDING-1", "maintain", "Try 0.")]
    world.call("debates.reply", id=id, positions=positions)
    assert world.call("debates.wait", id=id)["outcome"] == "full_consensus"
    [request] = world.codex.requests
    assert RUNS in request.files["shop.py"] and "Try 0." in request.prompt


def test_a_debate_that_awaits_a_reply_goes_on_in_its_thread(world, shown):
    id = shown["debates"]["waiting"]["id"]
    world.codex.script = answer(positions=[position("FINDING-1", "accept")])
    positions = [position("ISSUE-1", "accept"), position("FINDING-1", "maintain", "Try 0.5.")]
    world.call("debates.reply", id=id, positions=positions)
    ended = world.call("debates.wait", id=id)
    assert (ended["outcome"], ended["round"]) == ("full_consensus", 2)
    assert classes(ended) == {"FINDING-1": "agreement", "ISSUE-1": "agreement"}
    [request] = world.codex.requests
    assert "Try 0.5." in request.prompt and ROUNDS in request.raw and not request.files


def test_the_installed_plugin_works_in_the_real_claude_code(world):
    project = world.project(debounceMs=0)

    def once_reviewed(_):
        eventually(project.findings)
        return claude.bash("true")

    world.claude.steps = [claude.write(project, "a.py", bug("Fresh")), once_reviewed]
    claude.headless(project)
    assert "Why: Fresh" in world.claude.requests[-1]
    script = world.state / "claude-code/plugin/scripts/codexd"
    assert "Fresh" in world.run(script, "findings", cwd=project.root, check=0).stdout


@pytest.mark.parametrize(
    ("host", "file", "event"),
    [
        ("codex", ".codex/hooks.json", "SessionStart"),
        ("cursor", ".cursor/hooks.json", "sessionStart"),
        ("gemini", ".gemini/settings.json", "SessionStart"),
    ],
)
def test_another_hosts_hook_reaches_the_daemon_and_can_be_removed(world, shop, host, file, event):
    settings = world.home / file
    [entry] = json.loads(settings.read_text())["hooks"][event]
    command = entry.get("hooks", [entry])[0]["command"]
    payload = {"hook_event_name": event, "session_id": "new", "conversation_id": "new"}
    payload |= {"cwd": str(shop.root), "workspace_roots": [str(shop.root)]}
    done = world.run("sh", "-c", command, cwd=shop.root, input=json.dumps(payload), check=0)
    assert "reviews are off" not in done.stdout
    assert f"{host} {event}" in shop.status()["hooks"]
    world.cli("uninstall", host)
    assert not settings.exists()
