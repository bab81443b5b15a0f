"""The table: findings with stable ids, what each side says of them, and the rows that follow.

Silence changes nothing. A finding is agreed only if both sides raised it or the other accepted it.
"""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import asdict, replace

from codexd.jobs.debate import matching
from codexd.protocol.debate import CATEGORIES, Point, Position, Remark, Row, Side, Standing
from codexd.protocol.findings import Severity, rank
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line

_PREFIXES: dict[Side, str] = {"agent": "FINDING", "codex": "ISSUE"}


def add(points: list[Point], raised: Iterable[Point], round: int) -> None:
    """Number one side's findings and propose their matches. One that is said again is dropped."""
    known = set(map(_identity, points))
    new = []
    for point in raised:
        if _identity(point) not in known:
            known.add(_identity(point))
            number = 1 + sum(other.author == point.author for other in points)
            id = f"{_PREFIXES[point.author]}-{number}"
            new.append(replace(point, id=id, round=round, matches=[], remarks=[]))
            points.append(new[-1])
    matching.propose(points, new)


def _identity(point: Point) -> tuple[object, ...]:
    return point.author, point.file, point.line, point.category, point.title.casefold()


def find(points: Sequence[Point], id: str) -> Point:
    for point in points:
        if point.id == id.strip().upper():
            return point
    known = one_line(", ".join(point.id for point in points), 400) or "none"
    message = f"There is no finding {one_line(id, 60)!r} in this debate. Its ids: {known}."
    raise CodexdError(Code.INVALID_PARAMS, message)


def correct(points: Sequence[Point], matches: Mapping[str, Sequence[str]]) -> None:
    named = [
        (find(points, id), [find(points, other) for other in others])
        for id, others in matches.items()
    ]
    for point, others in named:
        if same := next((other for other in others if other.author == point.author), None):
            message = f"{point.id} and {same.id} are of one side. Match a FINDING with an ISSUE."
            raise CodexdError(Code.INVALID_PARAMS, message)
    for point, others in named:
        matching.assign(points, point, others)


def take(points: Sequence[Point], side: Side, position: Position, round: int) -> None:
    """Apply one side's position on one finding."""
    point, stance = find(points, position.id), position.position
    if point.author != side and stance == "withdraw":
        message = f"{point.id} is the other side's finding: accept or dispute it."
        raise CodexdError(Code.INVALID_PARAMS, message)
    if point.author == side:
        point.withdrawn = stance == "withdraw"
        point.severity = position.severity or point.severity
        stance = "withdraw" if point.withdrawn else "maintain"
    else:
        _answer(points, point, position)
    said = replace(position, id=point.id, position=stance)
    point.remarks.append(Remark(**asdict(said), side=side, round=round))


def _answer(points: Sequence[Point], point: Point, position: Position) -> None:
    group = next(group for group in matching.groups(points) if any(p is point for p in group))
    own = [member for member in group if member.author != point.author]
    ours = worst(member.severity for member in own)
    theirs = worst(member.severity for member in group if member.author == point.author)
    severity = position.severity
    if position.position == "accept":
        point.answer, severity = "accept", severity or theirs
    elif position.position == "dispute":
        if ours and ours != theirs:
            return  # It is the severity that is disputed, and that is on the table already.
        if not ours or severity in (None, theirs):
            # If the severities agree, a dispute can only mean that these are two problems.
            matching.assign(points, point, [])
            point.answer = "dispute"
            return
    if severity:
        point.accepted_as = severity
        for member in own if severity != ours else ():
            member.severity = severity


def worst(severities: Iterable[Severity]) -> Severity | None:
    return min(severities, key=rank, default=None)


def rows(points: Sequence[Point]) -> list[Row]:
    return list(map(_row, matching.groups(points)))


def _row(group: list[Point]) -> Row:
    agent, codex = _held_at(group, "agent"), _held_at(group, "codex")
    standing: Standing
    agreed = disputed = None
    if agent and codex:
        higher, agreed = sorted((agent, codex), key=rank)
        standing, disputed = (
            ("agreement", None) if agent == codex else ("different_severity", higher)
        )
    elif disputed := agent or codex:
        one_sided: Standing = "agent_only" if agent else "codex_only"
        standing = "disagreement" if group[0].answer else one_sided
    else:
        standing = "withdrawn"
    return Row(
        ids=[point.id for point in group],
        standing=standing,
        # The gravest category wins, so that neither side can relabel a finding out of the score.
        category=min((point.category for point in group), key=CATEGORIES.index),
        agent=agent,
        codex=codex,
        agreed=agreed,
        disputed=disputed,
        findings=group,
    )


def _held_at(group: list[Point], side: Side) -> Severity | None:
    """Find the severity that a side gives the problem, or None if it denies it."""
    first = group[0]
    if first.withdrawn:
        return None
    own = worst(point.severity for point in group if point.author == side)
    return own or (first.accepted_as if first.answer == "accept" else None)
