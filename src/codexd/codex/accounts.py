"""What is known about each Codex account: its quota, and whether it is paused."""

import time
from collections import deque

from msgspec import Struct

from codexd.codex import pause as rules
from codexd.codex import wire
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
    """Models to pass over for their fallback, and until when."""
    reserve_waived_until: float = 0
    login_stamp: str = ""


class Accounts:
    """Accounts are told apart by their Codex home."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._requests: deque[float] = deque()

    def _load(self, home: str) -> _AccountRecord:
        return self._store.fact(f"account:{home}", _AccountRecord) or _AccountRecord()

    def _save(self, home: str, record: _AccountRecord) -> None:
        self._store.remember(f"account:{home}", record)

    def apply(self, home: str, event: rules.PauseEvent, login_stamp: str = "") -> Pause | None:
        record = self._load(home)
        standing = rules.step(record.standing, event, time.time())
        if standing != record.standing:
            record.standing, record.login_stamp = standing, login_stamp or record.login_stamp
            self._save(home, record)
        return standing.pause

    def pause(self, home: str, settings: Settings, *, background: bool) -> Pause | None:
        record, now = self._load(home), time.time()
        pause = rules.step(record.standing, rules.Tick(), now).pause
        if pause or not (background and record.windows):
            return pause
        on_fallback = settings.fallback_model and self.is_spent(home, settings.model)
        if on_fallback or now < record.reserve_waived_until:
            return None
        return rules.reserve(self.windows(home), settings.quota_reserve_percent, now)

    def resume(self, home: str, settings: Settings) -> None:
        """The user's word overrules any pause, and the reserve for the rest of its window."""
        pause, record = self.pause(home, settings, background=True), self._load(home)
        if pause and pause.kind == "reserve":
            record.reserve_waived_until = pause.until or 0
        elif pause:
            record = _AccountRecord()
            self._requests.clear()
        self._save(home, record)

    def login_changed(self, home: str, stamp: str) -> bool:
        return self._load(home).login_stamp != stamp

    def count_request(self, home: str, limit: int) -> Pause | None:
        now = time.time()
        while self._requests and self._requests[0] <= now - 3600:
            self._requests.popleft()
        if len(self._requests) < limit:
            self._requests.append(now)
            return None
        reason = f"the limit of {limit} requests an hour (maxRequestsPerHour) was reached"
        return self.apply(home, rules.Exhausted("limit", reason, self._requests[0] + 3600))

    def report(self, home: str, snapshot: wire.RateLimitSnapshot) -> None:
        """Merged, because a response without quota headers reports every window as null."""
        reported = {"primary": snapshot.primary, "secondary": snapshot.secondary}
        if any(reported.values()):
            record = self._load(home)
            for name, w in reported.items():
                if w:
                    window = QuotaWindow(w.used_percent, w.window_duration_mins, w.resets_at)
                    key = f"{snapshot.limit_id or _MAIN_LIMIT}:{name}"
                    record.windows[key] = _Reported(window, time.time())
            self._save(home, record)

    def windows(self, home: str) -> list[QuotaWindow]:
        """The account's main windows that have not reset since they were reported."""
        now = time.time()
        return [
            reported.window
            for key, reported in sorted(self._load(home).windows.items())
            if key.startswith(f"{_MAIN_LIMIT}:") and (reported.window.resets_at or now) >= now
        ]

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
