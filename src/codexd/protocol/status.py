"""What the daemon reports about itself, its projects and their reviews."""

from typing import Any, Literal

from msgspec import Struct

State = Literal["active", "paused", "auto-paused", "off"]
PauseKind = Literal["manual", "quota", "reserve", "credits", "login", "failures", "limit"]


class Pause(Struct, frozen=True):
    """A pause in reviews. It ends or is next tried at `until`, in seconds since the epoch."""

    kind: PauseKind
    reason: str
    since: float
    until: float | None = None
    probes: int = 0
    everywhere: bool = False


def resume_command(pause: Pause) -> str:
    return "codexd resume --all" if pause.everywhere else "codexd resume"


class Usage(Struct, frozen=True):
    input: int = 0
    cached: int = 0
    output: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input, self.cached + other.cached, self.output + other.output
        )


class QuotaWindow(Struct, frozen=True):
    used_percent: float
    minutes: int | None = None
    resets_at: float | None = None


class Review(Struct, kw_only=True):
    """One batch of changes and what came of it. `high` includes the `critical` findings."""

    id: str
    project: str
    at: float
    files: list[str]
    outcome: Literal["clean", "findings", "failed"]
    seconds: float = 0
    critical: int = 0
    high: int = 0
    med: int = 0
    low: int = 0
    cached: bool = False
    model: str | None = None
    usage: Usage = Usage()
    cause: str | None = None
    login: str = ""
    """A digest of who paid, by which `stats` tells one login's reviews from another's."""


class DaemonInfo(Struct):
    pid: int
    socket: str
    version: str
    started: float
    workers: int


class WaitingWork(Struct):
    """A fix or a worktree task that waits for `apply`. `to_fix` has the ids of its findings."""

    id: str
    title: str
    to_fix: list[str]


class Status(Struct, kw_only=True):
    """A project's state. `reason` stops every review. `waiting` is paused or lacks a key."""

    state: State
    daemon: DaemonInfo
    project: str | None = None
    reason: str | None = None
    pause: Pause | None = None
    settings: dict[str, Any] = {}
    turn_debounce_ms: int = 0
    turn_debounce_max_ms: int = 0
    """The timers of an agent's turn, which replace `debounceMs` and `debounceMaxMs`."""
    problems: list[str] = []
    quota: list[QuotaWindow] = []
    settling: list[str] = []
    running: list[str] = []
    waiting: list[str] = []
    failed: list[str] = []
    open_findings: dict[str, int] = {}
    work_waiting: list[WaitingWork] = []
    reviews: list[Review] = []
    last_failure: Review | None = None
    ignore_rules: int = 0
    include_rules: int = 0
    hooks: dict[str, float] = {}
    """When each hook last ran, in any project."""
    last_hook: float | None = None
    """When a session that has been in this project was last heard from."""


class Day(Struct):
    date: str
    reviews: int
    findings: int
    """How many findings were raised for the first time."""


class QuotaShare(Struct):
    """A window of the account's quota, and the reviews that this login has sent in it."""

    window: QuotaWindow
    reviews: int


class Stats(Struct, kw_only=True):
    """Totals over some days. Latencies are of reviews that made a request and completed."""

    reviews: int
    failed: int
    cache_hits: int
    usage: Usage
    median_seconds: float | None
    p95_seconds: float | None
    findings: dict[str, int]
    days: list[Day]
    usage_on_request: Usage
    """What jobs and debates used. The other figures, but `findings`, are for background reviews."""
    quota: list[QuotaShare] = []


class Obstacle(Struct, frozen=True):
    """Something that makes every review fail."""

    cause: Literal["codex", "config", "network", "login", "key"]
    message: str


class Health(Struct, kw_only=True):
    """What can be learnt about Codex without spending quota."""

    binary: str | None = None
    version: str | None = None
    logged_in: bool = False
    sandbox: bool = False
    problem: str | None = None
    obstacle: Obstacle | None = None
    model: str | None = None
    models: list[str] = []
    """The models that a ChatGPT login may use. It is empty for any other kind."""
    tasks_forbidden: str | None = None
    """What a task that writes needs, and managed requirements forbid."""
