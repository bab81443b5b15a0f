"""What is known about each Codex account: its quota, and whether it is paused."""

import time
from collections import deque

from msgspec import Struct
from msgspec.structs import replace

from codexd.codex import config_files, wire
from codexd.codex import pause as rules
from codexd.project.settings import Settings
from codexd.protocol.status import Pause, QuotaWindow
from codexd.store import Store

_MAIN_LIMIT = "codex"


class _Reported(Struct):
    window: QuotaWindow
    at: float


class _AccountRecord(Struct):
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


class Accounts:
    """Stores each account's quota and pause, under its Codex home."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._requests: deque[float] = deque()

    def _load(self, home: str) -> _AccountRecord:
        return self._store.fact(f"account:{home}", _AccountRecord) or _AccountRecord()

    def _save(self, home: str, record: _AccountRecord) -> None:
        self._store.remember(f"account:{home}", record)

    def apply(self, home: str, event: rules.PauseEvent, login_stamp: str = "") -> Pause | None:
        record, now = self._load(home), time.time()
        standing = rules.step(record.standing, event, now)
        if standing != record.standing:
            if standing.pause and not record.standing.pause:
                record.checks, record.next_check = 0, now + rules.quota_check_delay(0)
            if isinstance(event, rules.LoggedOut) and event.refused:
                record.refused_stamp = login_stamp
            record.standing, record.login_stamp = standing, login_stamp or record.login_stamp
            self._save(home, record)
        return standing.pause

    def pause(self, home: str, settings: Settings, *, background: bool) -> Pause | None:
        record, now = self._load(home), time.time()
        pause = rules.step(record.standing, rules.Tick(), now).pause
        if pause and pause.kind == "limit" and settings.max_requests_per_hour > record.hourly_limit:
            pause = None
        if pause or not (background and record.windows):
            return pause
        if saving := _saving_credits(record, settings):
            return saving
        on_credits = record.has_credits and settings.spend_credits
        on_fallback = settings.fallback_model and self.is_spent(home, settings.model)
        if on_credits or on_fallback or now < record.reserve_waived_until:
            return None
        return rules.reserve(_main_windows(record), settings.quota_reserve_percent, now)

    def may_probe(self, home: str, settings: Settings, *, background: bool) -> bool:
        """Whether a request may go out during a quota pause, to learn if that still holds."""
        record = self._load(home)
        return record.standing.probing and not (background and _saving_credits(record, settings))

    def resume(self, home: str, settings: Settings) -> None:
        """End the pause. If it was the reserve, waive that for the rest of its window."""
        pause, record = self.pause(home, settings, background=True), self._load(home)
        if pause and pause.kind == "reserve":
            record.reserve_waived_until, record.next_check = pause.until or 0, 0
        elif pause and pause.kind == "credits":  # Only the setting allows that money to be spent.
            record.next_check = 0
        elif pause:
            record = _AccountRecord(identity=record.identity, login_file=record.login_file)
            self._requests.clear()
        self._save(home, record)

    def identity(self, home: str) -> str:
        """Give the digest of who was last found to pay for this home's requests."""
        return self._load(home).identity

    def is_refused(self, home: str, stamp: str) -> bool:
        """Whether these very credentials were refused, and have not worked since."""
        record = self._load(home)
        return bool(record.standing.failures) and record.refused_stamp == stamp

    def login_changed(self, home: str, stamp: str) -> bool:
        return self._load(home).login_stamp != stamp

    def check_due(self, home: str) -> bool:
        return time.time() >= self._load(home).next_check

    def begin_check(self, home: str, stamp: str) -> None:
        """Set the time of the next check of the quota, so that one that fails is not repeated."""
        record = self._load(home)
        record.checks += self.check_due(home)
        record.login_stamp = stamp
        record.next_check = time.time() + rules.quota_check_delay(record.checks)
        self._save(home, record)

    def note_login(
        self,
        home: str,
        identity: str,
        login_file: str,
        usage: wire.GetAccountRateLimitsResponse | None,
    ) -> None:
        """Drop what no longer holds, given who is logged in and what the free check said."""
        record = self._load(home)
        was_full = any(map(rules.is_full, _main_windows(record)))
        has_room = bool(usage and usage.ordinary_usage_allowed)
        pause = record.standing.pause
        is_spent = bool(pause and pause.kind == "quota")
        if (
            record.identity not in ("", identity)
            or (is_spent and record.login_file != login_file)
            or (is_spent and was_full and has_room and not _is_full(usage))
        ):
            kept = rules.PauseState() if is_spent else record.standing
            record = _AccountRecord(
                kept, login_stamp=record.login_stamp, hourly_limit=record.hourly_limit
            )
        record.identity, record.login_file = identity, login_file
        if usage:
            record.windows = {k: w for k, w in record.windows.items() if not _is_main(k)}
            _merge(record, usage.rate_limits)
        self._save(home, record)

    def probe(self, home: str) -> None:
        """Let the next request try every model again."""
        self.apply(home, rules.ProbeWanted())
        if (record := self._load(home)).standing.probing:
            record.spent_models = {}
            self._save(home, record)

    def count_request(self, home: str, limit: int) -> Pause | None:
        now = time.time()
        while self._requests and self._requests[0] <= now - 3600:
            self._requests.popleft()
        if len(self._requests) < limit:
            self._requests.append(now)
            return None
        reason = f"the limit of {limit} requests an hour (maxRequestsPerHour) was reached"
        self._save(home, replace(self._load(home), hourly_limit=limit))
        return self.apply(home, rules.Exhausted("limit", reason, self._requests[0] + 3600))

    def report(self, home: str, snapshot: wire.RateLimitSnapshot) -> None:
        if snapshot.primary or snapshot.secondary or snapshot.rate_limit_reached_type:
            _merge(record := self._load(home), snapshot)
            self._save(home, record)

    def windows(self, home: str) -> list[QuotaWindow]:
        """List the quota windows. After a new login there are none, as they may be another's."""
        record = self._load(home)
        return _main_windows(record) if record.login_file == config_files.login_stamp(home) else []

    def workspace_refused(self, home: str, since: float) -> bool:
        return self._load(home).workspace_refused_at >= since

    def spend(self, home: str, model: str | None, since: float, settings: Settings) -> float:
        """Note that a model's quota ran out in a turn begun at `since`; returns when it resets."""
        record, now = self._load(home), time.time()
        fresh = [reported.window for reported in record.windows.values() if reported.at >= since]
        reset = rules.quota_reset(fresh, now, settings.quota_pause_ttl_ms / 1000)
        record.spent_models = {m: at for m, at in record.spent_models.items() if at > now}
        record.spent_models[model or ""] = reset
        self._save(home, record)
        return reset

    def spent_until(self, home: str, model: str | None) -> float:
        return self._load(home).spent_models.get(model or "", 0)

    def is_spent(self, home: str, model: str | None) -> bool:
        return self.spent_until(home, model) > time.time()


def _merge(record: _AccountRecord, snapshot: wire.RateLimitSnapshot) -> None:
    """Record the reported quota. A null window replaces nothing, as it only lacked headers."""
    for name, w in {"primary": snapshot.primary, "secondary": snapshot.secondary}.items():
        if w:
            window = QuotaWindow(w.used_percent, w.window_duration_mins, w.resets_at)
            key = f"{snapshot.limit_id or _MAIN_LIMIT}:{name}"
            record.windows[key] = _Reported(window, time.time())
    if snapshot.credits:
        record.has_credits = snapshot.credits.can_pay
    if (snapshot.rate_limit_reached_type or "").startswith("workspace_"):
        record.workspace_refused_at = time.time()


def _is_main(key: str) -> bool:
    return key.startswith(f"{_MAIN_LIMIT}:")


def _main_windows(record: _AccountRecord) -> list[QuotaWindow]:
    """List the windows that have not reset since they were reported."""
    now = time.time()
    return [
        reported.window
        for key, reported in sorted(record.windows.items())
        if _is_main(key) and (reported.window.resets_at or now) >= now
    ]


def _is_full(usage: wire.GetAccountRateLimitsResponse | None) -> bool:
    windows = (usage.rate_limits.primary, usage.rate_limits.secondary) if usage else ()
    return any(rules.is_full(QuotaWindow(w.used_percent)) for w in windows if w)


def _saving_credits(record: _AccountRecord, settings: Settings) -> Pause | None:
    if record.has_credits and not settings.spend_credits:
        return rules.saving_credits(_main_windows(record), time.time())
    return None
