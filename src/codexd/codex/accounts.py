"""What is known about each Codex account: its quota, and whether it is paused."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from codexd.codex import config_files, wire
from codexd.codex import pause as rules
from codexd.project.settings import Settings
from codexd.protocol.status import Pause, QuotaWindow
from codexd.store import Store

_MAIN_LIMIT = "codex"


class _Reported(Struct):
    window: QuotaWindow
    at: float


class AccountRecord(Struct):
    standing: rules.PauseState = rules.PauseState()
    windows: dict[str, _Reported] = {}
    spent_models: dict[str, float] = {}
    """The models that give way to the fallback, and until when."""
    reserve_waived_until: float = 0
    login_stamp: str = ""
    """The stamp of the credentials and the configuration at the last check."""
    refused_stamp: str = ""
    identity: str = ""
    login_file: str = ""
    has_credits: bool = False
    workspace_refused_at: float = 0
    """When the workspace's own credits or cap ran out. No window's reset fixes that."""
    hourly_limit: int = 0
    checks: int = 0
    next_check: float = 0

    @property
    def main_windows(self) -> list[QuotaWindow]:
        """The windows of the main limit that have not reset since they were reported."""
        now = time.time()
        return [
            reported.window
            for key, reported in sorted(self.windows.items())
            if key.startswith(f"{_MAIN_LIMIT}:") and (reported.window.resets_at or now) >= now
        ]

    def merge(self, snapshot: wire.RateLimitSnapshot) -> None:
        """Record the reported quota. A null window replaces nothing, as it only lacked headers."""
        for name, w in {"primary": snapshot.primary, "secondary": snapshot.secondary}.items():
            if w:
                window = QuotaWindow(w.used_percent, w.window_duration_mins, w.resets_at)
                key = f"{snapshot.limit_id or _MAIN_LIMIT}:{name}"
                self.windows[key] = _Reported(window, time.time())
        if snapshot.credits:
            self.has_credits = snapshot.credits.can_pay
        if (snapshot.rate_limit_reached_type or "").startswith("workspace_"):
            self.workspace_refused_at = time.time()

    def spend(self, model: str | None, since: float, settings: Settings) -> float:
        """Note that a model's quota ran out in a turn begun at `since`; returns when it resets."""
        now = time.time()
        fresh = [reported.window for reported in self.windows.values() if reported.at >= since]
        reset = rules.quota_reset(fresh, now, settings.quota_pause_ttl_ms / 1000)
        self.spent_models = {m: at for m, at in self.spent_models.items() if at > now}
        self.spent_models[model or ""] = reset
        return reset

    def is_on_fallback(self, settings: Settings) -> bool:
        spent_until = self.spent_models.get(settings.model or "", 0)
        return bool(settings.fallback_model) and spent_until > time.time()

    def saving_credits(self, settings: Settings) -> Pause | None:
        is_saving = self.has_credits and not settings.spend_credits
        return rules.saving_credits(self.main_windows, time.time()) if is_saving else None


class Accounts:
    """Stores each account's record, under its Codex home."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._requests: deque[float] = deque()

    def of(self, home: str) -> AccountRecord:
        return self._store.fact(f"account:{home}", AccountRecord) or AccountRecord()

    def _save(self, home: str, record: AccountRecord) -> None:
        self._store.remember(f"account:{home}", record)

    @contextmanager
    def changing(self, home: str) -> Iterator[AccountRecord]:
        """Yield a record, and store what was changed in it. Never await inside."""
        old, record = self.of(home), self.of(home)
        yield record
        if record.standing.pause and not old.standing.pause:
            record.checks, record.next_check = 0, time.time() + rules.quota_check_delay(0)
        if record != old:
            self._save(home, record)

    def identity(self, home: str) -> str:
        """Give the digest of who was last found to pay for this home's requests."""
        return self.of(home).identity

    def pause(self, home: str, settings: Settings, *, background: bool) -> Pause | None:
        record, now = self.of(home), time.time()
        pause = record.standing.at(now).pause
        if pause and pause.kind == "limit" and settings.max_requests_per_hour > record.hourly_limit:
            pause = None
        if pause or not background or (pause := record.saving_credits(settings)):
            return pause
        on_credits = record.has_credits and settings.spend_credits
        if on_credits or record.is_on_fallback(settings) or now < record.reserve_waived_until:
            return None
        return rules.reserve(record.main_windows, settings.quota_reserve_percent, now)

    def may_probe(self, home: str, settings: Settings, *, background: bool) -> bool:
        """Tell whether a request may go out during a quota pause, to learn if that still holds."""
        record = self.of(home)
        return record.standing.probing and not (background and record.saving_credits(settings))

    def resume(self, home: str, settings: Settings) -> None:
        """End the pause. If it was the reserve, waive that for the rest of its window."""
        pause, record = self.pause(home, settings, background=True), self.of(home)
        if pause and pause.kind == "reserve":
            record.reserve_waived_until, record.next_check = pause.until or 0, 0
        elif pause and pause.kind == "credits":  # Only the setting allows that money to be spent.
            record.next_check = 0
        elif pause:
            record = AccountRecord(identity=record.identity, login_file=record.login_file)
            self._requests.clear()
        self._save(home, record)

    def note_login(
        self,
        home: str,
        identity: str,
        login_file: str,
        usage: wire.GetAccountRateLimitsResponse | None,
    ) -> None:
        """Drop what no longer holds, given who is logged in and what the free check said."""
        record = self.of(home)
        is_spent = record.standing.kind == "quota"
        was_full = any(map(rules.is_full, record.main_windows))
        if (
            record.identity not in ("", identity)
            or (is_spent and record.login_file != login_file)
            or (is_spent and was_full and usage and _has_room(usage))
        ):
            kept = rules.PauseState() if is_spent else record.standing
            record = AccountRecord(
                kept, login_stamp=record.login_stamp, hourly_limit=record.hourly_limit
            )
        record.identity, record.login_file = identity, login_file
        if usage:
            for name in ("primary", "secondary"):
                record.windows.pop(f"{_MAIN_LIMIT}:{name}", None)
            record.merge(usage.rate_limits)
        self._save(home, record)

    def count_request(self, home: str, limit: int) -> Pause | None:
        now = time.time()
        while self._requests and self._requests[0] <= now - 3600:
            self._requests.popleft()
        if len(self._requests) < limit:
            self._requests.append(now)
            return None
        reason = f"the limit of {limit} requests an hour (maxRequestsPerHour) was reached"
        with self.changing(home) as record:
            record.hourly_limit = limit
            record.standing = record.standing.paused("limit", reason, self._requests[0] + 3600, now)
        return record.standing.pause

    def report(self, home: str, snapshot: wire.RateLimitSnapshot) -> None:
        if snapshot.primary or snapshot.secondary or snapshot.rate_limit_reached_type:
            with self.changing(home) as record:
                record.merge(snapshot)

    def windows(self, home: str) -> list[QuotaWindow]:
        """List the quota windows. After a new login there are none, as they may be another's."""
        record = self.of(home)
        return record.main_windows if record.login_file == config_files.login_stamp(home) else []


def _has_room(usage: wire.GetAccountRateLimitsResponse) -> bool:
    windows = usage.rate_limits.primary, usage.rate_limits.secondary
    is_full = any(rules.is_full(QuotaWindow(w.used_percent)) for w in windows if w)
    return bool(usage.ordinary_usage_allowed) and not is_full
