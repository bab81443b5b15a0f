"""A debate as it is stored, and the moves that change it. Nothing here does I/O.

Codex's first findings wait in `shares`, and enter `points` only once the agent's are there.
"""

from collections.abc import Sequence
from copy import deepcopy

from msgspec import Struct, field

from codexd.codex.caller import Account
from codexd.jobs.debate import ending, scoring, table
from codexd.project.settings import Settings
from codexd.protocol.debate import (
    Assessment,
    DebateState,
    Outcome,
    Point,
    Reply,
    Round,
    Row,
    Side,
    Subject,
)
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.status import Usage


class Share(Struct):
    """As much of the target as fits one request. One Codex thread reviews it."""

    files: list[str]
    owed: bool = True
    """Whether Codex has yet to answer for the share in this round."""
    thread: str | None = None
    sealed: list[Point] = []
    assessment: Assessment | None = None
    seen: set[str] = set()
    """The ids of the findings that the thread has been shown."""


class DebateRecord(Struct, kw_only=True):
    id: str
    project: str
    created: float
    subject: Subject
    max_rounds: int
    account: Account
    settings: Settings
    instructions: str
    lead: str
    """The text that precedes the files in each first request."""
    shares: list[Share]
    shown: str = ""
    """The blob in the snapshot store that has the changed files and their views."""
    snapshot: bytes = b""
    """The debate's files, as versions 0.1 and 0.2 kept them."""
    tree: str = ""
    """The snapshot from which the reviewer reads the rest of the project."""
    variables: dict[str, str] = {}
    round: int = 1
    said: dict[int, str] = {}
    """A digest of what the agent sent in each round, by which a repeat is known."""
    points: list[Point] = []
    rounds: list[Round] = []
    assessment: Assessment | None = None
    stopped: bool = False
    failure: str | None = None
    cannot_read: str | None = field(default=None, name="no_shell")
    """Why Codex could not read other files. Only version 0.1 set it."""
    lookups: list[str] = []
    entered_round: int = 0
    """The last round whose agreed points are in the ledger."""
    model: str | None = None
    usage: Usage = Usage()

    @property
    def sealed(self) -> bool:
        return not self.said

    @property
    def codex_due(self) -> bool:
        return not (self.stopped or self.failure) and any(share.owed for share in self.shares)

    @property
    def outcome(self) -> Outcome | None:
        if self.failure and not self.sealed:
            return "failed"
        complete = len(self.rounds) == self.round
        ruled = ending.outcome(self.rounds, self.max_rounds) if complete else None
        return ruled or ("stopped" if self.stopped else None)

    @property
    def state(self) -> DebateState:
        if self.outcome:
            return "ended"
        if self.sealed:
            return "awaiting_analysis"
        return "awaiting_reply" if len(self.rounds) == self.round else "awaiting_codex"

    @property
    def missing(self) -> Side | None:
        if self.sealed:
            return "agent"
        return "codex" if self.failure or not self.rounds else None

    @property
    def may_go_on(self) -> bool:
        """Whether an ended debate still takes a reply.

        The user may want more after a stalemate, and an answer may be all that MERGE lacks.
        """
        if not self.outcome or self.stopped or self.failure or self.round >= self.max_rounds:
            return False
        return self.outcome == "stalemate" or bool(scoring.unanswered(table.rows(self.points)))

    def submit(self, digest: str, raised: Sequence[Point], assessment: Assessment | None) -> None:
        if self.said.get(1) == digest:
            return
        if not self.sealed:
            raise self._refusal("already has your analysis; a further round, if any, takes a reply")
        if self.stopped:
            raise self._refusal("was stopped")
        self.said[1], self.assessment = digest, assessment
        table.add(self.points, raised, 1)
        self.close_round()

    def reply(self, digest: str, reply: Reply, raised: Sequence[Point]) -> None:
        """Open a round, unless the reply repeats one. A reply that is refused changes nothing."""
        played = reply.round or (self.round if self.state == "awaiting_codex" else 0)
        if played > 1 and self.said.get(played) == digest:
            return
        self._require_agents_turn()
        if self.outcome and not self.may_go_on:
            raise self._refusal(f"has ended ({self.outcome.replace('_', ' ')})")
        number = self.round + 1
        if reply.round not in (None, number):
            message = f"The reply is for round {reply.round}, and the next round is {number}."
            raise CodexdError(Code.INVALID_PARAMS, message)
        points = deepcopy(self.points)
        table.add(points, raised, number)
        table.correct(points, reply.matches)
        for position in reply.positions:
            table.take(points, "agent", position, number)
        self.points, self.round, self.said[number] = points, number, digest
        self.assessment = reply.assessment or self.assessment
        for share in self.shares:
            share.owed = bool(self.disputes_for(share))
        self.close_round()

    def match(self, matches: dict[str, list[str]]) -> None:
        """Correct the matches and judge the last round again, which may end or reopen a debate."""
        self._require_agents_turn()
        table.correct(self.points, matches)
        self.entered_round = 0
        if len(self.rounds) == self.round:
            self.rounds[-1] = ending.summarise(table.rows(self.points), self.round)

    def stop(self) -> None:
        if not self.outcome or self.may_go_on:
            self.stopped = True
            self.close_round()

    def close_round(self) -> None:
        """Close the round, if neither side has more to add to it."""
        if self.sealed or self.codex_due:
            return
        table.add(self.points, [point for share in self.shares for point in share.sealed], 1)
        for share in self.shares:
            share.sealed = []
        if len(self.rounds) < self.round and not any(share.owed for share in self.shares):
            self.rounds.append(ending.summarise(table.rows(self.points), self.round))

    def disputes_for(self, share: Share) -> list[Row]:
        """List the share's disputes. A dispute goes to the first share that has its file."""
        first = self.shares[0]
        return [
            row
            for row in table.rows(self.points)
            if row.disputed
            and share is next((s for s in self.shares if row.findings[-1].file in s.files), first)
        ]

    def _require_agents_turn(self) -> None:
        if self.stopped:
            raise self._refusal("was stopped")
        if self.sealed:
            raise self._refusal("needs your own analysis first")
        if self.state == "awaiting_codex":
            raise self._refusal(f"is waiting for Codex's round {self.round}")

    def _refusal(self, why: str) -> CodexdError:
        message = f"Debate {self.id} {why}. `codexd debate show {self.id}` gives the next step."
        return CodexdError(Code.CONFLICT, message)
