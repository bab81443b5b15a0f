"""The pure state machine, and the classification of failures."""

import pytest

from codexd.codex import failures, wire
from codexd.codex import pause as rules
from codexd.protocol.status import QuotaWindow


def fail(*times, state=None):
    for now in times:
        state = (state or rules.PauseState()).failed("no", now)
    return state


THREE = fail(0, 0, 0)


def spend(state, until=100):
    return state.paused("quota", "spent", until, 0)


def test_three_failures_in_a_row_pause_and_a_success_resets_the_count():
    assert THREE.pause.until == 300
    assert fail(0, 0, state=fail(0, 0).succeeded()).pause is None


def test_a_failed_probe_doubles_the_wait_and_a_late_failure_does_not():
    assert fail(10, state=THREE).pause.until == 300
    assert fail(300, state=THREE).pause.until == 900
    assert fail(300, 900, state=THREE).pause.until == 2100


def test_what_ends_a_failure_pause_clears_the_count():
    assert THREE.at(1, 86_400).pause
    assert THREE.succeeded() == THREE.at(86_400, 86_400) == THREE.at(1, 0) == rules.PauseState()


def test_a_quota_pause_ends_by_the_wall_clock_or_a_probe():
    spent = spend(rules.PauseState())
    assert spent.at(99).succeeded().kind == "quota"
    assert spent.at(10**6).pause is None
    assert spent.probe_wanted(9).succeeded().pause is None
    assert spend(spent.probe_wanted(9)).succeeded().pause
    assert spend(rules.PauseState(), until=None).at(10**9).pause


def test_a_login_pause_ends_only_when_a_check_passes():
    out = rules.PauseState().logged_out("out", 0)
    assert out.at(10**6).kind == "login"
    assert out.logged_in().pause is None


def test_a_key_that_keeps_being_refused_is_tried_ever_more_rarely():
    refused = rules.PauseState().logged_out("401", 0, refused=True)
    assert refused.logged_in().logged_out("401", 300, refused=True).pause.until == 900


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
    assert failures.CallRefused("thread/start", error).kind == "transient"


def test_back_off_is_capped_jittered_and_allows_for_codexs_own_retries():
    def delays(retried, jitter):
        failure = failures.Failure("transient", "", retried=retried)
        return [failures.back_off(failure, attempt, jitter) for attempt in (1, 2, 3, 4)]

    assert delays(False, 1) == [1, 2, 4, None]
    assert delays(False, 0) == [0.5, 1, 2, None]
    assert delays(True, 1) == [1, None, None, None]
