"""What a debate leaves in the ledger."""

from tests.jobs.debate.branch import DIVIDES, RUNS, Debate, found, position
from tests.jobs.debate.test_seal import round_is_over
from tests.support.models import answer, in_turn
from tests.support.world import eventually


def test_only_agreed_points_enter_and_none_while_sealed(world, branch):
    def check():
        return world.call("check.state", cwd=branch.root)

    world.codex.script = answer(found(DIVIDES, title="Division"), found(RUNS, title="Runs input"))
    debate = Debate(branch, base="main", rounds=1)
    eventually(lambda: round_is_over(world))
    assert (branch.findings(None), check()["covered"]) == ([], [])
    debate.submit(found(DIVIDES, title="No people"))
    [agreed] = eventually(branch.findings)
    assert (agreed["source"], agreed["line"]) == ("debate", 2)
    # Codex still holds a point that entered no ledger, so the file has not passed.
    assert (check()["failing"], check()["covered"]) == (True, [])


def test_changes_with_no_lines_go_through_rounds_and_a_restart_and_count_as_read(world):
    project = world.project(files={"old.py": "x = 1\n", "run.sh": "echo hello\n"})
    project.sh("chmod +x run.sh; git commit -qam 'Make it run'; git checkout -qb feature")
    project.sh("git mv old.py new.py; chmod -x run.sh; git commit -qam Tidy")
    world.codex.script = in_turn(answer(), answer(positions=[position("FINDING-1", "accept")]))
    debate = Debate(project)
    eventually(lambda: round_is_over(world))
    first = world.codex.requests[0].raw
    assert "new.py: moved from old.py" in first and "run.sh: " in first
    world.kill_daemon()
    shown = debate.submit(found("", title="It cannot be run", file="run.sh") | {"line_start": 1})
    assert shown["table"][0]["findings"][0]["quote"] == "echo hello"
    world.kill_daemon()
    assert debate.reply()["outcome"] == "full_consensus"
    assert [finding["file"] for finding in eventually(project.findings)] == ["run.sh"]
    assert world.call("check.state", cwd=project.root)["covered"] == ["new.py", "run.sh"]

    project.sh("chmod +x run.sh")
    assert Debate(project, rounds=1).started["warnings"] == []


def test_the_base_is_chosen_as_for_a_check_and_denying_a_grave_finding_is_no_pass(world, branch):
    branch.sh("git update-ref refs/remotes/origin/develop HEAD")
    branch.write("more.py", f"def run(text):\n    {RUNS}\n")
    branch.sh("git add more.py; git commit -qm More")
    maintains = answer(positions=[position("ISSUE-1", "maintain", "It runs any input.")])
    world.codex.script = in_turn(answer(found(RUNS, file="more.py")), maintains)
    debate = Debate(branch, rounds=2)
    assert (debate.started["base"], debate.started["files"]) == ("origin/develop", ["more.py"])
    debate.submit()
    ended = debate.reply(position("ISSUE-1", "dispute", "It is fine."))
    assert (ended["outcome"], ended["recommendation"]) == ("stalemate", "INCOMPLETE")
    assert "ISSUE-1" in ended["reason"]


def test_a_known_finding_that_is_agreed_in_other_words_keeps_its_id(world, branch):
    world.codex.script = answer(found(DIVIDES, title="Division by zero"))
    branch.cli("review", "--base", "main", check=1)
    [known] = branch.findings()
    world.codex.script = answer(found(DIVIDES, title="No people, no share") | {"id": known["id"]})
    debate = Debate(branch, base="main", rounds=1)
    debate.submit(found(DIVIDES, title="An empty table crashes"))
    eventually(lambda: branch.findings()[0]["title"] != known["title"])
    assert [finding["id"] for finding in branch.findings()] == [known["id"]]
