import pytest

from codexd.background import commands, debounce
from codexd.project import settings
from codexd.project.settings import Settings
from tests.benchmarks import turns


def slot(name, last, session="s", project="p", *, in_turn=False, snapshot=""):
    times = debounce.timers(last, last, Settings(), in_turn=in_turn)
    return debounce.Slot(name + snapshot, project, name, session, in_turn, snapshot, last, *times)


def batch(slots, now):
    return [slot.id for slot in debounce.next_batch(debounce.due_times(slots), now)]


def test_a_save_is_due_after_15_s_of_quiet_or_60_s_in_all():
    assert debounce.timers(100, 110, Settings(), in_turn=False) == (125, 160)
    assert batch([slot("a", 0)], now=14.9) == []


def test_a_due_save_takes_its_sessions_nearly_settled_ones():
    own = [slot("a", 0), slot("b", 8), slot("fresh", 14)]
    assert batch([*own, slot("x", 1, "t"), slot("y", 1, project="q")], now=15) == ["a", "b"]


def test_a_turns_changes_wait_for_each_other_until_the_limit():
    quiet, limit = debounce.TURN_QUIET_SECONDS, debounce.TURN_LIMIT_SECONDS
    turn = [slot(f"f{at}", at, in_turn=True) for at in range(0, limit, 100)]
    assert batch(turn[:2], now=99 + quiet) == []
    assert batch(turn[:2], now=100 + quiet) == ["f0", "f100"]
    assert (batch(turn, now=limit - 1), len(batch(turn, now=limit))) == ([], len(turn))


def test_pinned_work_goes_first_and_by_itself():
    turn = [slot("a", 5, in_turn=True), slot("a", 1, in_turn=True, snapshot="1")]
    assert batch(turn, now=1000) == ["a1"]


@pytest.mark.parametrize(
    ("text", "timers"),
    [("debounceMs: 15000\ndebounceMaxMs: 60000", (15, 60)), ("debounceMs: 900000", (900, 900))],
)
def test_timers_that_the_user_set_hold_in_a_turn(world, text, timers):
    with world.inside():
        chosen = settings.load({}, None, f"---\n{text}\n---\n").settings
    assert debounce.timers(0, 0, chosen, in_turn=True) == timers


@pytest.mark.parametrize(
    ("command", "kind"),
    [
        ("git add -A && git commit -m \"$(cat <<'EOF'\nFix\nEOF\n)\" && git switch main", "away"),
        ("git -C 'my shop' -c user.name=x --no-pager commit -qam x", "away"),
        ("git stash -u; pytest", "both"),
        ("jj new", "away"),
        ("git stash pop; git log --grep commit; git commit-graph write", ""),
        ("cd api && uv run pytest -q", "tests"),
        ("CI=1 npm run build", "tests"),
        ("./gradlew check | tail", "tests"),
        ("cat pytest.ini; grep -r make .", ""),
    ],
)
def test_commands_that_say_that_work_is_ready(command, kind):
    found = commands.puts_work_away(command), commands.runs_tests(command)
    assert found == (kind in ("away", "both"), kind in ("tests", "both"))


def test_real_turns_cost_few_reviews_and_wait_little():
    played = turns.replay(turns.load())
    assert played.reviews_a_turn <= 1.35 and played.median_wait <= 100
