"""Work that is asked for by name: its requests, its state and its results."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from codexd.protocol.api import AbsolutePath, ById, OneOrAll, SessionId
from codexd.protocol.findings import Finding, Threshold
from codexd.protocol.rpc import Method, Params
from codexd.protocol.status import Usage

JobState = Literal["queued", "running", "done", "failed", "cancelled"]
ReviewKind = Literal["code", "plan", "doc"]
Mode = Literal["ask", "rescue", "research", "implement", "unattended", "image", "unsandboxed"]
WorkState = Literal["waiting", "applied", "undone", "discarded"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max", "ultra"]
Prose = Annotated[str, Meta(max_length=500_000)]
Revision = Annotated[str, Meta(pattern=r"^[^\x00\n]+$", max_length=1000)]


class JobOptions(Params, kw_only=True):
    """The options that every job takes. `session` is told of a result that nobody fetched."""

    session: SessionId | None = None
    model: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    effort: Effort | None = None
    timeout: Annotated[float, Meta(gt=0, le=7 * 24 * 3600)] | None = None


class Start(JobOptions, kw_only=True):
    """A request for a job in the project at `cwd`."""

    cwd: AbsolutePath


class StartReview(Start, kw_only=True):
    """A request for a review, by default of the uncommitted work. `range` is as in `A..B`.

    With `again`, an earlier answer to the very same review is not used. `text` is reviewed in
    place of any file.
    """

    base: Revision | None = None
    commit: Revision | None = None
    paths: list[AbsolutePath] = []
    kind: ReviewKind = "code"
    adversarial: bool = False
    focus: Prose = ""
    fail_on: str | None = None
    range: Revision | None = None
    staged: bool = False
    again: bool = False
    text: Prose | None = None


class StartCheck(Start, kw_only=True):
    """A request to check the work tree or, if one is given, `commit`.

    Without `review`, nothing is sent. For a push, `pushed_over` is the commit that the remote has
    under that name, or zeros, and only what the remote lacks is checked.
    """

    base: Revision | None = None
    commit: Revision | None = None
    pushed_over: Revision | None = None
    fail_on: str | None = None
    review: bool = True


class StartTask(Start, kw_only=True):
    """A task to start. `resume` names an earlier one, and the file `method` says how to work.

    With `worktree`, it writes in a copy of the project, and its work waits for `jobs.apply`.
    """

    prompt: Prose
    mode: Mode = "ask"
    resume: str | None = None
    network: bool = False
    tried: list[Prose] = []
    repro: Prose = ""
    ruled_out: list[Prose] = []
    method: AbsolutePath | None = None
    worktree: bool = False


class StartFix(Start, kw_only=True):
    ids: Annotated[list[str], Meta(min_length=1, max_length=100)]


class StartDispute(JobOptions, kw_only=True):
    """An objection to a finding, in the checkout at `path` or else where it was raised."""

    id: str
    reason: Annotated[str, Meta(max_length=8000)]
    path: AbsolutePath | None = None


class Omission(Struct, frozen=True):
    file: str
    reason: str


class ReviewResult(Struct, tag="review", tag_field="type", kw_only=True):
    """What a review found. `excluded` is out of scope by rule; `unreviewed` was not read.

    In a check, `covered` has the files whose whole change an earlier review had read, and
    `dismissed_by_agent` the findings that would be open but for an agent's own word.
    """

    verdict: str = "INCOMPLETE"
    failing: bool = False
    fail_on: Threshold = "off"
    """The mildest severity that makes it `failing`."""
    target: str
    pinned: str
    findings: list[Finding] = []
    reviewed: list[str] = []
    covered: list[str] = []
    dismissed_by_agent: list[Finding] = []
    dismissed_by_branch: list[Finding] = []
    """The findings whose shared dismissals the branch itself adds."""
    unconfirmed: list[Finding] = []
    """The findings whose code has changed or gone, and that no reviewer has called fixed."""
    excluded: list[Omission] = []
    unreviewed: list[Omission] = []
    notes: list[str] = []


class Command(Struct):
    """A command that Codex ran. `exit_code` is null if it never ended."""

    command: str
    exit_code: int | None = None
    is_test: bool = False


class TaskResult(Struct, tag="task", tag_field="type", kw_only=True):
    """What a task or a fix did. `work` is null if nothing can be applied or undone.

    `unsaved` names what changed and has no copy, so that neither `apply` nor `undo` covers it.
    `review` is the verdict on a worktree's work, and `fixed` the findings that it holds fixed.
    """

    mode: Mode
    answer: str = ""
    thread: str | None = None
    files_changed: list[str] = []
    diff: str = ""
    declined: list[str] = []
    worktree: bool = False
    work: WorkState | None = None
    unsaved: list[str] = []
    notes: list[str] = []
    review: ReviewResult | None = None
    to_fix: list[str] = []
    fixed: list[str] = []
    commands: list[Command] = []


class DisputeResult(Struct, tag="dispute", tag_field="type", kw_only=True):
    """Codex's ruling, with its `reason`, and as `evidence` the places that it cites to uphold."""

    finding: Finding
    objection: str
    ruling: Literal["withdrawn", "upheld"] | None = None
    reason: str = ""
    evidence: list[Finding] = []


class ChatResult(Struct, tag="chat", tag_field="type", kw_only=True):
    """An answer from Codex's `record` is exact. One from the `screen` is best effort."""

    pane: str
    sent: bool = False
    answer: str = ""
    source: Literal["record", "screen"] | None = None
    thread: str | None = None
    notes: list[str] = []


Result = ReviewResult | TaskResult | DisputeResult | ChatResult


class Job(Struct, kw_only=True):
    """A job's state. Its result is `partial` if it did not finish. `attention` needs a person."""

    id: str
    kind: str
    title: str
    project: str
    created: float
    state: JobState = "queued"
    ended: float | None = None
    activity: str | None = None
    attention: str | None = None
    error: str | None = None
    partial: bool = False
    model: str | None = None
    usage: Usage = Usage()
    result: Result | None = None
    outcome: str | None = None
    """In a list, which has no results, a word for the verdict or the ruling."""


class ListLatest(OneOrAll):
    limit: Annotated[int, Meta(ge=1, le=2000)] = 20


class ListJobs(ListLatest):
    """Which jobs to list. With `work`, it is the tasks and fixes whose work is in that state."""

    work: WorkState | None = None


class Wait(ById):
    timeout: Annotated[float, Meta(ge=0)] | None = None


class ReadLog(ById):
    """A request for a job's log from line `after` on, which waits `timeout` seconds for one."""

    after: Annotated[int, Meta(ge=0, le=2**31)] = 0
    timeout: Annotated[float, Meta(ge=0)] = 0


class LogLine(Struct):
    at: float
    text: str


class Log(Struct):
    lines: list[LogLine]
    settled: bool


REVIEW = Method("jobs.review", StartReview, Job, "Start a review.")
CHECK = Method("jobs.check", StartCheck, Job, "Start a check of a branch against its base.")
CHECK_STATE = Method(
    "check.state", StartCheck, ReviewResult, "Check a branch with no job and no request."
)
TASK = Method("jobs.task", StartTask, Job, "Start a task.")
FIX = Method("jobs.fix", StartFix, Job, "Start fixing findings in a throwaway worktree.")
DISPUTE = Method("findings.dispute", StartDispute, Job, "Put an objection to a finding to Codex.")
APPLY = Method("jobs.apply", ById, Job, "Bring a job's work into the project, whole or not at all.")
DISCARD = Method("jobs.discard", ById, Job, "Drop work that has not been applied.")
UNDO = Method("jobs.undo", ById, Job, "Take back what a task or an apply changed.")
LIST = Method("jobs.list", ListJobs, list[Job], "List jobs, latest first, without their results.")
GET = Method("jobs.get", ById, Job, "Get a job with its result so far.")
PEEK = Method("jobs.peek", ById, Job, "Get a job, and leave its session to be told of it.")
WAIT = Method("jobs.wait", Wait, Job, "Wait until a job ends or needs a person, or time is up.")
LOG = Method("jobs.log", ReadLog, Log, "Read what a job has been doing.")
CANCEL = Method("jobs.cancel", ById, Job, "Cancel a job, keeping its partial result.")
