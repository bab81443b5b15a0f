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
"""The percentage that counts as full. A window that refuses may be reported just short of 100."""


class PauseState(Struct, frozen=True):
    """A pause, if there is one. Each method gives the state after an event."""

    pause: Pause | None = None
    failures: int = 0
    probing: bool = False
    """Whether a request may go out in spite of a quota pause, to end it by succeeding."""

    @property
    def kind(self) -> PauseKind | None:
        return self.pause.kind if self.pause else None

    def paused(self, kind: PauseKind, reason: str, until: float | None, now: float) -> "PauseState":
        """Begin a pause, or renew one of the same kind."""
        since = self.pause.since if self.pause and self.kind == kind else now
        return PauseState(Pause(kind, reason, since, until), self.failures)

    def probe_wanted(self, now: float) -> "PauseState":
        """Make a probe due, since the cause of the pause may be gone."""
        if self.pause and self.kind == "failures":
            return replace(self, pause=replace(self.pause, until=now))
        return replace(self, probing=True) if self.kind == "quota" else self

    def logged_out(self, reason: str, now: float, *, refused: bool = False) -> "PauseState":
        """Pause for lack of a login. One that was `refused` takes a paid request to test."""
        wait = _probe_delay(self.failures) if refused else LOGIN_CHECK
        state = self.paused("login", reason, now + wait, now)
        return replace(state, failures=self.failures + refused)

    def logged_in(self) -> "PauseState":
        return replace(self, pause=None) if self.kind == "login" else self

    def failed(self, reason: str, now: float) -> "PauseState":
        pause, failures = self.pause, self.failures + 1
        if pause and probe_due(pause, now):
            probes = pause.probes + 1
            pause = replace(pause, reason=reason, probes=probes, until=now + _probe_delay(probes))
        elif not pause and failures >= FAILURES_TO_PAUSE:
            pause = Pause("failures", reason, now, now + FIRST_PROBE)
        return replace(self, pause=pause, failures=failures)

    def succeeded(self) -> "PauseState":
        # A turn that began before the quota ran out says nothing about the quota.
        holds = self.kind in ("quota", "limit") and not self.probing
        return PauseState(self.pause if holds else None)

    def at(self, now: float, failures_ttl: float = math.inf) -> "PauseState":
        """End a pause whose time is up."""
        match self.pause:
            case Pause(kind="failures", since=since) if now >= since + failures_ttl:
                return PauseState()
            case Pause(kind="quota" | "limit", until=until) if until and now >= until:
                return PauseState()
        return self


def _probe_delay(earlier_probes: int) -> float:
    return min(FIRST_PROBE * 2.0 ** min(earlier_probes, 16), _LONGEST_PROBE)


def quota_check_delay(earlier_checks: int) -> float:
    return min(_probe_delay(earlier_checks), _LONGEST_QUOTA_CHECK)


def is_full(window: QuotaWindow) -> bool:
    return window.used_percent >= _FULL


def probe_due(pause: Pause, now: float) -> bool:
    return pause.kind in ("failures", "login") and now >= (pause.until or 0)


def quota_reset(windows: Iterable[QuotaWindow], now: float, ttl: float) -> float:
    """Work out when a used-up quota comes back, going by the windows in Codex's refusal."""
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
