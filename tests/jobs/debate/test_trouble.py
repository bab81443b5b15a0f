"""What a debate refuses to start on, and what it does when Codex fails."""

import shutil

import pytest

from tests.jobs.debate.branch import DIVIDES, Debate, classes, found, position
from tests.jobs.debate.test_seal import round_is_over
from tests.support.models import answer, in_turn
from tests.support.rpc import RpcError
from tests.support.world import eventually

REFUSED = {"status": 400, "error": {"message": "The request was refused."}}


def test_finding_the_base_and_refusing(world):
    project = world.project(git=False, marker=False, files={"a.py": "a = 1\n"})

    def refuses(cause, **options):
        with pytest.raises(RpcError, match=cause):
            Debate(project, **options)

    def starts(**options):
        debate = Debate(project, **options)
        debate.call("stop")
        return debate.started

    refuses("not in a git repository")
    project.sh("git init -qb trunk")
    refuses("has no commits")
    assert starts(rounds=1)["target"] == "uncommitted work"
    project.sh("git add -A && git commit -qm one")
    refuses("Give --base")
    refuses("nowhere is not a commit", base="nowhere")
    refuses("add --rounds 1", commit="HEAD")
    project.sh("git branch master")
    refuses("no commits ahead of master")
    refuses("nothing to review in uncommitted work", rounds=1)
    project.sh("git commit -qm two --allow-empty")
    refuses("no diff")
    project.sh("echo A=1 > .env && git add -A && git commit -qm three")
    refuses(r"\.env \(secret file\)")
    project.sh("for n in 1 2 3 4 5 6 7 8 9; do echo $n > $n.py; done; git add -A; git commit -qm 4")
    assert (starts()["effort"], starts(effort="low")["effort"]) == ("high", "low")
    assert starts(rounds=1)["base"] == "master"
    for ref in ("heads/main", "remotes/origin/master", "remotes/origin/main"):
        project.sh(f"git update-ref refs/{ref} master")
        assert starts()["base"] == ref.partition("/")[2]
    project.sh("git update-ref refs/remotes/origin/next master")
    project.sh("git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/next")
    assert starts()["base"] == "origin/next"
    assert "debate-nope" in project.cli("debate", "show", "debate-nope", check=2).stderr


def test_a_failed_round_is_retried_once(world, branch):
    world.codex.script = in_turn(answer(found("code of another revision")), answer(), REFUSED)
    debate = Debate(branch)
    assert debate.submit(found(DIVIDES, "med", category="scope"))["state"] == "awaiting_reply"
    ended = debate.reply()
    assert len(world.codex.requests) == 4
    assert (ended["outcome"], ended["missing"]) == ("failed", "codex")
    assert ended["recommendation"] == "INCOMPLETE" and "was refused" in ended["error"]


def test_a_stalled_round_is_resumed_once(world, branch):
    world.config(stallTimeoutMs=4000)
    stall = {"say": "So far so good.", "hang": True}
    world.codex.script = in_turn(stall, answer(found(DIVIDES)))
    assert classes(Debate(branch).submit()) == {"ISSUE-1": "codex_only"}
    _, resumed = world.codex.requests
    assert "cut off" in resumed.prompt and "So far so good." in resumed.raw


def test_a_timeout_gives_a_partial_report_and_stop_ends_the_turn(world, branch):
    world.codex.script = {"hang": True}
    stopped = Debate(branch)
    request = eventually(lambda: world.codex.requests)[0]
    stopped.call("submit", findings=[])
    assert stopped.call("stop")["missing"] == "codex"
    eventually(lambda: request.hung_up)

    debate = Debate(branch, timeout=0.3)
    assert "did not finish round 1 in 0.3 s" in debate.submit()["error"]
    report = branch.cli("debate", "report", debate.id, check=3).stdout
    assert "one reviewer is missing" in report and "Not reviewed: shop.py" in report
    assert "MERGE" not in report


def test_a_lost_thread_is_replaced(world, branch):
    world.codex.script = in_turn(answer(), answer(positions=[position("FINDING-1", "accept")]))
    debate = Debate(branch)
    debate.submit(found(DIVIDES))
    shutil.rmtree(world.home / ".codex/sessions")
    assert debate.reply()["outcome"] == "full_consensus"
    assert DIVIDES in world.codex.requests[-1].files["shop.py"]


def test_listing_refuses_a_filter_that_only_jobs_have(world):
    assert world.call("debates.list", limit=1) == []
    with pytest.raises(RpcError, match="work"):
        world.call("debates.list", work="waiting")


def test_a_debate_outlives_its_commits_and_says_so_when_its_own_files_are_gone(world, branch):
    debate = Debate(branch)
    eventually(lambda: round_is_over(world))
    branch.sh(
        "git reset -q --hard main; git reflog expire --expire=now --all; git gc -q --prune=now"
    )
    world.cli("stop")
    assert debate.submit(found(DIVIDES))["table"][0]["findings"][0]["line"] == 2
    shutil.rmtree(world.state / "snapshots")
    assert classes(debate.call("get")) == {"FINDING-1": "agent_only"}
    ended = debate.reply()
    assert ended["outcome"] == "failed" and "only for a month" in ended["error"]
