"""What a debate leaves in the ledger."""

from tests.jobs.debate.branch import DIVIDES, RUNS, Debate, found
from tests.jobs.debate.test_seal import round_is_over
from tests.support.models import answer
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
