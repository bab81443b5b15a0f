"""The pure state machine, and the classification of failures."""

import pytest

from codexd.codex import failures, wire
from codexd.codex import pause as rules
from codexd.protocol.status import QuotaWindow


def play(*timed):
    state = rules.PauseState()
    for now, event in timed:
        state = rules.step(state, event, now)
    return state


FAILED = rules.Failed("no")
THREE = [(0, FAILED)] * 3


def test_three_failures_in_a_row_pause_and_a_success_resets_the_count():
    assert play(*THREE).pause.until == 300
    assert play(*THREE[:2], (0, rules.Succeeded()), *THREE[:2]).pause is None


def test_a_failed_probe_doubles_the_wait_and_a_late_failure_does_not():
    assert play(*THREE, (10, FAILED)).pause.until == 300
    assert play(*THREE, (300, FAILED)).pause.until == 900
    assert play(*THREE, (300, FAILED), (900, FAILED)).pause.until == 2100


@pytest.mark.parametrize(
    "ending",
    [
        (300, rules.Succeeded()),
        (1, rules.Resumed()),
        (86_400, rules.Tick(86_400)),
        (1, rules.Tick(86_400, upgraded=True)),
    ],
)
def test_what_ends_a_failure_pause_clears_the_count(ending):
    assert play(*THREE, (1, rules.Tick(86_400))).pause
    assert play(*THREE, ending) == rules.PauseState()


def test_a_quota_pause_ends_by_the_wall_clock_or_a_probe():
    spent = (0, rules.Exhausted("quota", "spent", until=100))
    assert play(spent, (99, rules.Tick()), (99, rules.Succeeded())).pause.kind == "quota"
    assert play(spent, (10**6, rules.Tick())).pause is None
    assert play(spent, (9, rules.ProbeWanted()), (9, rules.Succeeded())).pause is None
    assert play(spent, (9, rules.ProbeWanted()), spent, (9, rules.Succeeded())).pause
    assert play((0, rules.Exhausted("quota", "no credits", None)), (10**9, rules.Tick())).pause


def test_a_login_pause_ends_only_when_a_check_passes():
    out = (0, rules.LoggedOut("out", refused=False))
    assert play(out, (10**6, rules.Tick())).pause.kind == "login"
    assert play(out, (1, rules.LoggedIn())).pause is None


def test_a_key_that_keeps_being_refused_is_tried_ever_more_rarely():
    refused = rules.LoggedOut("401", refused=True)
    assert play((0, refused), (300, rules.LoggedIn()), (300, refused)).pause.until == 900


def test_the_reset_is_that_of_the_window_that_is_full():
    short, long = QuotaWindow(100, 300, 50), QuotaWindow(40, 10080, 900)
    assert rules.quota_reset([short, long], 0, ttl=7) == 50
    assert rules.quota_reset([short, QuotaWindow(100, 10080, 900)], 0, ttl=7) == 900
    assert rules.quota_reset([], 0, ttl=7) == rules.quota_reset([long], 0, ttl=7) == 7


def test_the_reserve():
    assert rules.reserve([QuotaWindow(91, 300, 50)], 10, now=0).until == 50
    assert rules.reserve([QuotaWindow(90, 300, 50)], 10, now=0) is None
    assert rules.reserve([QuotaWindow(99, 300, 50)], 10, now=50) is None
    assert rules.reserve([QuotaWindow(100, 300, 50)], 0, now=0) is None
    assert "yours" not in rules.reserve([QuotaWindow(100, 300, 50)], 10, now=0).reason


@pytest.mark.parametrize(
    ("info", "retried", "kind"),
    [
        ("usageLimitExceeded", False, "quota"),
        ({"responseTooManyFailedAttempts": {"httpStatusCode": 429}}, False, "transient"),
        ({"httpConnectionFailed": {"httpStatusCode": 401}}, True, "login"),
        ({"httpConnectionFailed": {"httpStatusCode": None}}, True, "transient"),
        ("contextWindowExceeded", False, "too_large"),
        ("modelNotFound", False, "error"),
        ("other", True, "transient"),
        ("other", False, "error"),
        ("somethingNew", False, "error"),
    ],
)
def test_failures_are_classified_by_code_and_not_by_prose(info, retried, kind):
    error = wire.TurnError("usage limit 429 quota exceeded", info)
    assert failures.classify(error, retried=retried).kind == kind


def test_a_locked_database_is_transient():
    error = {"code": -32600, "message": "database is locked"}
    assert failures.from_rpc("thread/start", error).kind == "transient"


def test_back_off_is_capped_jittered_and_allows_for_codexs_own_retries():
    def delays(retried, jitter):
        failure = failures.Failure("transient", "", retried=retried)
        return [failures.back_off(failure, attempt, jitter) for attempt in (1, 2, 3, 4)]

    assert delays(False, 1) == [1, 2, 4, None]
    assert delays(False, 0) == [0.5, 1, 2, None]
    assert delays(True, 1) == [1, None, None, None]
