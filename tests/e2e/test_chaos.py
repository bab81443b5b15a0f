import pytest

from tests.e2e.chaos import Chaos


@pytest.mark.cold
@pytest.mark.timeout(600)
def test_a_short_storm_loses_nothing(world):
    chaos = Chaos(world, seed=3)
    chaos.run(200)
    assert chaos.kills.keys() == {"shim", "worker", "daemon"}
    assert chaos.heard
    assert set(+chaos.done) == {"switch", "check", "look-up"}
