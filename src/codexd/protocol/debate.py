"""Debates: what the agent sends, and the table, scorecard and recommendation that come back."""

import re
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct, field

from codexd.protocol.api import AbsolutePath, ById
from codexd.protocol.findings import Finding, Severity
from codexd.protocol.jobs import Effort, ListLatest, Omission, ReviewKind, Revision, Start, Wait
from codexd.protocol.rpc import Method, Params
from codexd.protocol.status import Usage

MAX_ROUNDS = 5
MAX_FINDINGS = 200

Side = Literal["agent", "codex"]
Category = Literal[
    "bug",
    "security",
    "edge-case",
    "performance",
    "maintainability",
    "pr-description",
    "commit-hygiene",
    "scope",
]
Stance = Literal["accept", "dispute", "maintain", "withdraw"]
Standing = Literal[
    "agreement", "disagreement", "agent_only", "codex_only", "different_severity", "withdrawn"
]
Outcome = Literal[
    "full_consensus",
    "partial_consensus",
    "minor_points_open",
    "stalemate",
    "compared",
    "stopped",
    "failed",
]
DebateState = Literal[
    "awaiting_analysis", "awaiting_codex", "awaiting_client", "awaiting_reply", "ended"
]
Recommendation = Literal["MERGE", "REVISE", "REJECT", "INCOMPLETE"]
Grade = Literal["pass", "concern", "fail"]
Background = Annotated[str, Meta(max_length=50_000)]
_Line = Annotated[int, Meta(ge=0, le=2**31)]

CATEGORIES: tuple[Category, ...] = get_args(Category)
STANCES: tuple[Stance, ...] = get_args(Stance)
_CATEGORY_SPELLINGS: dict[str, Category] = {
    **{name: name for name in CATEGORIES},
    "correctness": "bug",
    "edge-cases": "edge-case",
    "perf": "performance",
    "style": "maintainability",
    "description": "pr-description",
}
_STANCE_SPELLINGS: dict[str, Stance] = {
    **{name: name for name in STANCES},
    "agree": "accept",
    "disagree": "dispute",
    "reject": "dispute",
    "hold": "maintain",
    "retract": "withdraw",
}


def category_named(text: str) -> Category | None:
    return _CATEGORY_SPELLINGS.get(re.sub(r"[\s_]+", "-", text.strip().lower()))


def stance_named(text: str) -> Stance | None:
    return _STANCE_SPELLINGS.get(text.strip().lower())


class StartDebate(Start, kw_only=True):
    """A request for a debate. `timeout` is for a round. `commit` and `kind` need `rounds` 1."""

    rounds: Annotated[int, Meta(ge=1, le=MAX_ROUNDS)] = MAX_ROUNDS
    base: Revision | None = None
    commit: Revision | None = None
    paths: list[AbsolutePath] = []
    kind: ReviewKind = "code"
    adversarial: bool = False
    title: Background = ""
    description: Background = ""
    request: Background = ""
    context: Background = ""
    focus: Background = ""


class Claim(Struct, kw_only=True):
    """A finding of the agent's. One about the description, commits or scope needs no `file`."""

    file: Annotated[str, Meta(max_length=4096)] = ""
    line_start: _Line | None = None
    line_end: _Line | None = None
    quote: str = ""
    severity: Severity
    category: Category = "bug"
    title: Annotated[str, Meta(pattern=r"\S")]
    body: str = ""
    recommendation: str = ""


class Assessment(Struct, kw_only=True):
    """One side's view of the whole. Its `verdict` is advice, and decides nothing."""

    summary: str = ""
    code_quality: str = ""
    description_accuracy: str = ""
    commit_hygiene: str = ""
    scope: str = ""
    verdict: str = ""


class Position(Struct, kw_only=True):
    """Accept or dispute the other side's finding; maintain or withdraw one's own."""

    id: str
    position: Stance
    severity: Severity | None = None
    evidence: str = ""


_Claims = Annotated[list[Claim], Meta(max_length=MAX_FINDINGS)]


class Submit(Params, kw_only=True):
    id: str
    findings: _Claims
    assessment: Assessment | None = None


class Match(Params, kw_only=True):
    """A correction that gives each named finding exactly these counterparts on the other side."""

    id: str
    matches: dict[str, list[str]]


class Reply(Params, kw_only=True):
    """The agent's positions. With the `round` that they open, a repeat never opens another."""

    id: str
    round: int | None = None
    positions: Annotated[list[Position], Meta(max_length=2000)] = []
    findings: _Claims = []
    matches: dict[str, list[str]] = {}
    assessment: Assessment | None = None


class Remark(Position, kw_only=True):
    side: Side
    round: int


class Point(Finding, kw_only=True):
    """A finding in a debate. `severity` is its author's latest; `answer` is the other side's.

    One that Codex knew of has a `ledger_id`, and so has an agreed one once the debate has ended.
    """

    ledger_id: str | None = None
    author: Side
    category: Category
    round: int = 1
    withdrawn: bool = False
    answer: Literal["accept", "dispute"] | None = None
    accepted_as: Severity | None = None
    matches: list[str] = []
    remarks: list[Remark] = []


class Row(Struct, kw_only=True):
    """One problem. It scores at severity `agreed`, and is argued over at severity `disputed`."""

    ids: list[str]
    standing: Standing = field(name="class")
    category: Category
    agent: Severity | None = None
    codex: Severity | None = None
    agreed: Severity | None = None
    disputed: Severity | None = None
    if_confirmed: Recommendation | None = None
    findings: list[Point]


class Round(Struct, kw_only=True):
    """How a round left the table. `disputes` has each one's severity, by its row's ids."""

    number: int
    agent_findings: int = 0
    codex_findings: int = 0
    agreed: int = 0
    disputes: dict[str, Severity] = {}
    new_evidence: bool = False


class Score(Struct):
    category: Category
    grade: Grade
    findings: int
    worst: Severity | None


class Subject(Struct, kw_only=True):
    """What is debated. `old` and `new` are the pinned commits; without `new`, it is on disk."""

    target: str
    kind: ReviewKind
    base: str | None
    branch: str | None
    old: str | None
    new: str | None
    pinned: str
    commits: int
    files_changed: int
    effort: Effort
    files: list[str]
    excluded: list[Omission]
    unreviewed: list[Omission]
    notes: list[str]


class Debate(Subject, kw_only=True):
    """A debate's state and report.

    While it is `sealed`, nothing here depends on what Codex has done. `missing` names a reviewer
    that did not finish. `may_go_on` says that it has ended, and would still take a reply. A debate
    of one round has no scorecard and no recommendation.
    """

    id: str
    project: str
    created: float
    state: DebateState
    round: int
    max_rounds: int
    sealed: bool
    outcome: Outcome | None = None
    may_go_on: bool = False
    partial: bool = False
    missing: Side | None = None
    error: str | None = None
    warnings: list[str] = []
    lookups: list[str] = []
    rounds: list[Round] = []
    table: list[Row] = []
    assessments: dict[Side, Assessment] = {}
    scorecard: list[Score] = []
    recommendation: Recommendation | None = None
    reason: str | None = None
    if_all_confirmed: Recommendation | None = None
    model: str | None = None
    usage: Usage = Usage()


class Listed(Struct, kw_only=True):
    id: str
    project: str
    created: float
    target: str
    state: DebateState
    round: int
    outcome: Outcome | None


START = Method("debates.start", StartDebate, Debate, "Pin a target and start Codex's first round.")
SUBMIT = Method("debates.submit", Submit, Debate, "Give the agent's analysis, lifting the seal.")
GET = Method("debates.get", ById, Debate, "Get a debate with its table and its report.")
WAIT = Method("debates.wait", Wait, Debate, "Get a debate once Codex's round or the time is over.")
MATCH = Method("debates.match", Match, Debate, "Correct which findings are the same problem.")
REPLY = Method("debates.reply", Reply, Debate, "Give the agent's positions, opening a round.")
STOP = Method("debates.stop", ById, Debate, "End a debate early.")
LIST = Method("debates.list", ListLatest, list[Listed], "List debates, latest first.")
