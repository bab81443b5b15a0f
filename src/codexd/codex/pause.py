"""The pause state machine. It is pure: an account and a project each hold one `PauseState`.

A pause of kind quota or limit ends at `until`, and one of kind quota is also probed before that.
One of kind login or failures is probed at `until`, and ends when the probe succeeds. A manual
pause is a file, and those of kind reserve and credits are worked out from the quota windows.
"""

import math
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from codexd.protocol.status import Pause, PauseKind, QuotaWindow

FAILURES_TO_PAUSE = 3
FIRST_PROBE = 5 * 60.0
LOGIN_CHECK = 60.0
_LONGEST_PROBE = 6 * 3600.0
_LONGEST_QUOTA_CHECK = 3600.0
_FULL = 99
"""A window that refuses requests may be reported as a little short of 100%."""


class PauseState(Struct, frozen=True):
    pause: Pause | None = None
    failures: int = 0
    probing: bool = False
    """A request may go out in spite of a quota pause, and ends it by succeeding."""


class Exhausted(Struct, frozen=True):
    """The quota or the hourly request limit is used up."""

    kind: PauseKind
    reason: str
    until: float | None


class ProbeWanted(Struct, frozen=True):
    """The cause of the pause may be gone, so a probe is due."""


class LoggedOut(Struct, frozen=True):
    """Codex has no login, or one that was `refused`, which only a paid request can test."""

    reason: str
    refused: bool


class LoggedIn(Struct, frozen=True):
    """Codex has credentials again."""


class Failed(Struct, frozen=True):
    reason: str


class Succeeded(Struct, frozen=True):
    """A turn gave an answer."""


class Resumed(Struct, frozen=True):
    """The user has ended the pause."""


class Tick(Struct, frozen=True):
    failures_ttl: float = float("inf")
    upgraded: bool = False


PauseEvent = Exhausted | ProbeWanted | LoggedOut | LoggedIn | Failed | Succeeded | Resumed | Tick


def step(state: PauseState, event: PauseEvent, now: float) -> PauseState:
    pause = state.pause
    kind = pause.kind if pause else None
    match event:
        case Exhausted(cause, reason, until):
            since = pause.since if pause and kind == cause else now
            return PauseState(Pause(cause, reason, since, until), state.failures)
        case ProbeWanted() if kind == "quota":
            return replace(state, probing=True)
        case ProbeWanted() if pause and kind == "failures":
            return replace(state, pause=replace(pause, until=now))
        case LoggedOut(reason, refused):
            since = pause.since if pause and kind == "login" else now
            wait = _probe_delay(state.failures) if refused else LOGIN_CHECK
            return PauseState(Pause("login", reason, since, now + wait), state.failures + refused)
        case LoggedIn() if kind == "login":
            return replace(state, pause=None)
        case Failed(reason) if pause and probe_due(pause, now):
            probes = pause.probes + 1
            again = replace(pause, reason=reason, probes=probes, until=now + _probe_delay(probes))
            return PauseState(again, state.failures + 1)
        case Failed(reason) if not pause and state.failures + 1 >= FAILURES_TO_PAUSE:
            return PauseState(Pause("failures", reason, now, now + FIRST_PROBE), state.failures + 1)
        case Failed():
            return replace(state, failures=state.failures + 1)
        case Succeeded():
            # A turn that began before the quota ran out says nothing about the quota.
            return PauseState(pause if kind in ("quota", "limit") and not state.probing else None)
        case Resumed():
            return PauseState()
        case Tick(ttl, upgraded) if pause and kind == "failures":
            return PauseState() if upgraded or now >= pause.since + ttl else state
        case Tick() if pause and kind in ("quota", "limit") and now >= (pause.until or math.inf):
            return PauseState()
    return state


def _probe_delay(earlier_probes: int) -> float:
    return min(FIRST_PROBE * 2.0 ** min(earlier_probes, 16), _LONGEST_PROBE)


def quota_check_delay(earlier_checks: int) -> float:
    return min(_probe_delay(earlier_checks), _LONGEST_QUOTA_CHECK)


def is_full(window: QuotaWindow) -> bool:
    return window.used_percent >= _FULL


def probe_due(pause: Pause, now: float) -> bool:
    return pause.kind in ("failures", "login") and now >= (pause.until or 0)


def quota_reset(windows: Iterable[QuotaWindow], now: float, ttl: float) -> float:
    """Returns when a used-up quota comes back, going by the windows in Codex's refusal."""
    known = [(min(w.used_percent, 100), w.resets_at) for w in windows if w.resets_at and is_full(w)]
    if not known:
        return now + ttl
    reset = max(known)[1]
    return reset if reset > now else now + 60  # The clocks disagree.


def reserve(windows: Iterable[QuotaWindow], percent: float, now: float) -> Pause | None:
    """Pause if that is needed to keep the last `percent` of each window for the user."""
    low = [
        w for w in windows if max(100 - w.used_percent, 0) < percent and (w.resets_at or 0) > now
    ]
    if not low:
        return None
    last = max(low, key=lambda window: window.resets_at or 0)
    reason = f"{last.used_percent:g}% of the Codex quota is used; the last {percent:g}% is yours"
    if any(window.used_percent >= 100 for window in low):
        reason = "the Codex quota is used up"
    return Pause("reserve", reason, now, last.resets_at)


def saving_credits(windows: Iterable[QuotaWindow], now: float) -> Pause | None:
    """Pause an account with credits once a window is full, since Codex would spend them."""
    resets = [w.resets_at for w in windows if w.used_percent >= 100 and w.resets_at]
    reason = (
        "the Codex quota is used up, and background reviews spend your credits only with "
        "`spendCredits = true` in codexd's config.toml"
    )
    return Pause("credits", reason, now, max(resets)) if resets else None
