"""The methods of the daemon and of the main job."""

from typing import Annotated

from msgspec import Meta, Struct

from codexd.protocol.findings import Finding, FindingStatus
from codexd.protocol.rpc import Empty, Method, Params
from codexd.protocol.status import DaemonInfo, Health, Stats, Status

ABSOLUTE = r"^/[^\x00]*$"
AbsolutePath = Annotated[str, Meta(pattern=ABSOLUTE, max_length=4096)]
SessionId = Annotated[str, Meta(min_length=1, max_length=200)]

MAX_SKIPPED = 1000
MAX_FILES_AT_ONCE = 32
"""The most files that a person changes in one go. More are a tool's work, such as a formatter's."""
BREAK_SECONDS = 5
OVER_THE_WATCH_CAP = "over the watcher's cap on files changed together"
CAPABILITIES = ["edits", "findings", "pause", "events", "jobs", "debates", "chat", "check"]


class Hello(Params):
    """A greeting. `env` has this connection's settings and credentials, and is never stored."""

    client: str = ""
    env: dict[str, str] | None = None


class Welcome(Struct):
    version: str
    capabilities: list[str]
    daemon: DaemonInfo


class Shutdown(Params):
    """A request to stop. `when_quiet` lets work finish, then starts the Python `successor`."""

    when_quiet: bool = False
    successor: AbsolutePath | None = None


class Stopping(Struct):
    now: bool


class Where(Params):
    """A file or folder in a project."""

    path: AbsolutePath


class Edit(Params):
    """A saved file. Without `before`, its last known text or git's is the baseline.

    Without a `session` the edit is nobody's, and is left to any agent that reports it too.
    """

    path: AbsolutePath
    session: SessionId | None = None
    before: str | None = None


class Skip(Params):
    paths: Annotated[list[AbsolutePath], Meta(max_length=MAX_SKIPPED)]
    reason: Annotated[str, Meta(min_length=1, max_length=200)]


class Scan(Params):
    """A request to queue what has been saved in a project after the time `since`."""

    path: AbsolutePath
    since: float


class Scanned(Struct):
    over_the_cap: int


class Queued(Struct):
    queued: bool
    reason: str | None = None


class Flush(Params):
    """A request to review queued edits now, and to `wait` up to that many seconds for them."""

    session: SessionId | None = None
    path: AbsolutePath | None = None
    wait: Annotated[float, Meta(ge=0)] = 0


class Flushed(Struct):
    pending: int


class Drain(Params):
    session: SessionId


class Drained(Struct):
    findings: list[Finding]
    notices: list[str]


class ListFindings(Params):
    """Which findings to list. `file` may be a folder, `severity` is a floor, and null means any."""

    path: AbsolutePath
    file: AbsolutePath | None = None
    severity: str | None = None
    status: FindingStatus | None = "open"
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 1000


class ById(Params):
    id: str


class FindingId(ById):
    """A finding as the checkout at `path` has it, or else the one where it was raised."""

    path: AbsolutePath | None = None


class FindingView(Struct):
    finding: Finding
    code: list[tuple[int, str]]


class Dismiss(FindingId, kw_only=True):
    """A dismissal. With `share` it is also written into the team's folder, to be committed."""

    reason: Annotated[str, Meta(max_length=2000)]
    share: bool = False


class OneOrAll(Params):
    """The project at `path`, or every project if `path` is null."""

    path: AbsolutePath | None = None


class Since(OneOrAll):
    days: Annotated[int, Meta(ge=1, le=3660)] = 14


class Subscribe(OneOrAll):
    """A request for events. With a `cursor`, those since then are sent first."""

    cursor: str | None = None


class Subscribed(Struct):
    cursor: str


HELLO = Method("hello", Hello, Welcome, "Learn the version and capabilities; pass an environment.")
SHUTDOWN = Method("shutdown", Shutdown, Stopping, "Stop the daemon. Queued work is kept.")
HEALTH = Method("health", Empty, Health, "Check Codex's binary, login and sandbox, at no cost.")
SUBSCRIBE = Method("subscribe", Subscribe, Subscribed, "Receive `event` notifications.")
EDIT = Method("edit", Edit, Queued, "Report a saved file.")
SKIP = Method("skip", Skip, Empty, "Log changed files as skipped, with the reason.")
SCAN = Method("scan", Scan, Scanned, "Find and queue what has been saved in a project.")
SWEEP = Method("sweep", Where, Empty, "Bring findings up to date after a checkout or the like.")
REVIEW_FILE = Method("file.review", Edit, Queued, "Review a file now; whole, if it has no change.")
FLUSH = Method("flush", Flush, Flushed, "End the debounce of a session's or a path's edits.")
DRAIN = Method("drain", Drain, Drained, "Take the findings that a session has not heard.")
FINDINGS = Method("findings.list", ListFindings, list[Finding], "List findings, worst first.")
FINDING = Method("findings.get", FindingId, FindingView, "Get one finding with the code around it.")
DISMISS = Method("findings.dismiss", Dismiss, Finding, "Dismiss a finding, with a reason.")
RESTORE = Method("findings.restore", FindingId, Finding, "Undo a dismissal.")
ELSEWHERE = Method(
    "findings.elsewhere", Where, dict[str, int], "Count what is open on other local branches."
)
RULES = Method("rules", Where, list[str], "List the rule files that reviews here are sent.")
STATUS = Method("status", Where, Status, "Get the state of a project.")
PROJECTS = Method("projects", Empty, list[Status], "Get the state of every known project.")
STATS = Method("stats", Since, Stats, "Get totals over the last days.")
PAUSE = Method("pause", OneOrAll, Empty, "Pause background reviews until `resume`.")
RESUME = Method("resume", OneOrAll, Empty, "End any pause and clear the failure count.")
