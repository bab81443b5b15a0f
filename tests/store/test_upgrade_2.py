"""The state in `released_2/`, which 7c7737f wrote with version 2 of the database, opens whole."""

import pytest

from tests.store import released
from tests.store.test_upgrade import bug, by_title, cut_to, sent
from tests.support.models import answer
from tests.support.projects import Project

pytestmark = pytest.mark.no_codex


@pytest.fixture
def shown(world):
    return released.restore(world, released.HERE.with_name("released_2"))


@pytest.fixture
def shop(world, shown):
    return Project(world, world.home / "shop")


def test_findings_jobs_and_totals_are_as_they_were(world, shop, shown):
    world.codex.script = answer()
    for _ in range(2):
        assert cut_to(by_title(shop), shown["findings"]) == shown["findings"]
        assert cut_to(world.call("jobs.get", id=shown["job"]["id"]), shown["job"]) == shown["job"]
        assert shop.json("stats")["reviews"] >= shown["stats"]["reviews"]
        world.cli("stop")
    assert "Unheard" in shop.session("eve").prompt().context


def test_queued_shelved_and_left_behind_edits_are_reviewed(world, shop):
    shop.settle()
    edits = {"cart.py": "Queued", "left.py": "Left", "shelf.py": "Shelved"}
    assert sent(world) == [(path, [bug(name)]) for path, name in edits.items()]


def test_a_check_relies_on_the_old_reviews_and_takes_on_their_findings(world, shop):
    world.codex.script = answer()
    shop.settle()
    result = shop.json("check", "--no-review", check=1)
    titles = {key: {f["title"] for f in result[key]} for key in ("findings", "unconfirmed")}
    assert titles == {"findings": {"Open", "Unheard"}, "unconfirmed": {"Absent"}}
    assert [found["title"] for found in result["dismissed_by_agent"]] == ["Agents"]
    assert [omission["file"] for omission in result["unreviewed"]] == ["absent.py"]
