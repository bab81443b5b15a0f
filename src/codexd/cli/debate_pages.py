"""A debate as text or Markdown. What a reviewer wrote is always indented or escaped."""

from collections.abc import Sequence

from msgspec.structs import asdict

from codexd.cli import output
from codexd.cli.output import say, style
from codexd.cli.results import markdown_text
from codexd.protocol import wording
from codexd.protocol.debate import Debate, Point, Row, Side
from codexd.protocol.findings import details, doubt
from codexd.protocol.text import count, file_name, one_line

_SIDES: dict[Side, str] = {"agent": "Agent", "codex": "Codex"}
_CLASSES = {"agent_only": "agent only", "codex_only": "Codex only"}
_ENDINGS = {"compared": "both reviews are in", "failed": "Codex did not finish"}
_HOLDING = ("accept", "maintain")


class Text:
    def title(self, text: str) -> None:
        say(style(text, bold=True))

    def section(self, text: str) -> None:
        say("\n", style(text, bold=True))

    def line(self, text: str) -> None:
        say(output.wrap(text, 2))

    def item(self, text: str, depth: int = 0) -> None:
        indent = 2 + 2 * depth
        say(output.wrap(text, indent + 2, f"{' ' * indent}- "))

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for number, row in enumerate(rows):
            line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
            say("  ", style(line.rstrip(), dim=True) if number == 0 else line.rstrip())


class Markdown(Text):
    def title(self, text: str) -> None:
        say(f"# {_flat(text)}")

    def section(self, text: str) -> None:
        say(f"\n## {_flat(text)}")

    def line(self, text: str) -> None:
        say(f"\n{_flat(text)}")

    def item(self, text: str, depth: int = 0) -> None:
        lines = "<br>".join(map(_flat, text.split("\n")))
        say("" if depth else "\n", f"{'  ' * depth}- {lines}")

    def table(self, rows: Sequence[Sequence[str]]) -> None:
        say()
        for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
            say(f"| {' | '.join(map(_flat, row))} |")


def _flat(text: str) -> str:
    return markdown_text(" ".join(text.split()))


def words(name: str) -> str:
    return _CLASSES.get(name) or name.replace("_", " ")


def progress(debate: Debate, page: Text) -> None:
    _head(debate, page)
    if debate.sealed:
        if debate.base:
            page.line(f"Base: {debate.base}, left at {(debate.old or '')[:12]}.")
        page.section("Files")
        for file in debate.files:
            page.item(file_name(file))
        _coverage(debate, page)
        return
    if debate.round > 1 or debate.state not in ("awaiting_codex", "awaiting_client"):
        _findings(debate, page)
        _coverage(debate, page)
    if debate.outcome:
        _recommendation(debate, page)


def report(debate: Debate, page: Text) -> None:
    _head(debate, page)
    if debate.rounds:
        page.section("Rounds")
        counts = [
            (r.number, r.agent_findings, r.codex_findings, r.agreed, len(r.disputes))
            for r in debate.rounds
        ]
        head = ("Round", "Agent's", "Codex's", "Agreed", "Disputes")
        page.table([head, *(list(map(str, row)) for row in counts)])
    if not debate.sealed:
        _findings(debate, page)
    for side, assessment in debate.assessments.items():
        page.section(f"{_SIDES[side]}'s assessment")
        for name, text in asdict(assessment).items():
            if text:
                label = "Verdict (advice only)" if name == "verdict" else words(name).capitalize()
                page.item(f"{label}: {text}")
    _coverage(debate, page)
    if debate.scorecard and not debate.sealed:
        page.section("Scorecard")
        scores = [(s.category, s.grade, str(s.findings), s.worst or "-") for s in debate.scorecard]
        page.table([("Category", "Grade", "Agreed", "Worst"), *scores])
    _recommendation(debate, page)


def _head(debate: Debate, page: Text) -> None:
    page.title(f"Debate {debate.id}")
    size = [count(debate.commits, "commit")] * bool(debate.commits)
    size += [count(debate.files_changed, "file"), f"effort {debate.effort}"]
    page.line(f"{one_line(debate.target, 400)} at {debate.pinned[:12]}: {', '.join(size)}.")
    ending = debate.outcome and f"ended, {_ENDINGS.get(debate.outcome) or words(debate.outcome)}"
    state = ending or words(debate.state).replace("codex", "Codex")
    several = f"Round {debate.round} of at most {debate.max_rounds}"
    page.line(f"{several if debate.max_rounds > 1 else 'One round'}: {state}.")
    if debate.sealed and not debate.outcome:
        page.line("Codex's findings are sealed until the agent submits its own.")
    if debate.missing and debate.outcome:
        page.line(f"Partial: one reviewer is missing ({_SIDES[debate.missing]}).")
    if debate.error:
        page.line(f"Cause: {one_line(debate.error, 1000)}")
    for warning in debate.warnings:
        page.line(f"Warning: {warning}")


def _findings(debate: Debate, page: Text) -> None:
    page.section("Table")
    if not debate.table:
        page.line("No findings so far." if debate.partial else "Neither side found anything.")
        return
    head = ("Ids", "Class", "Category", "Agent", "Codex", "Place", "Title")
    page.table([head, *map(_cells, debate.table)])
    disputes = "Conflicting" if debate.max_rounds == 1 else "Disputes"
    for name, rows in (
        ("Agreed", [row for row in debate.table if row.standing == "agreement"]),
        (disputes, [row for row in debate.table if row.disputed]),
        ("Withdrawn", [row for row in debate.table if row.standing == "withdrawn"]),
    ):
        if rows:
            page.section(name)
        for row in rows:
            _row(row, page)


def _cells(row: Row) -> tuple[str, ...]:
    first = row.findings[0]
    severities = row.agent or "-", row.codex or "-"
    about = words(row.standing), row.category, *severities, _place(first), one_line(first.title, 60)
    return " ".join(row.ids), *about


def _place(point: Point) -> str:
    return file_name(point.file) + f":{point.line}" * bool(point.line) or "-"


def _row(row: Row, page: Text) -> None:
    facts = [words(row.standing), row.category]
    if row.agreed:
        facts.append(f"counts as {row.agreed}")
    if row.if_confirmed:
        facts.append(f"if confirmed at {row.disputed}: {row.if_confirmed}")
    page.item(f"{' '.join(row.ids)} ({', '.join(facts)})")
    for point in row.findings:
        place = point.file and f" at {_place(point)}" + doubt(point.anchored)
        quote = point.quote and f"Quote: {one_line(point.quote)}"
        heading = f"{_SIDES[point.author]}, {point.id}, {point.severity}{place}: {point.title}"
        page.item("\n".join(filter(None, (heading, quote, *details(point)))), 1)
    remarks = [remark for point in row.findings for remark in point.remarks]
    for remark in sorted(remarks, key=lambda remark: (remark.round, remark.side)):
        at = f" at {remark.severity}" if remark.severity and remark.position in _HOLDING else ""
        said = f"Round {remark.round}, {_SIDES[remark.side]} {remark.position}s {remark.id}{at}"
        page.item(f"{said}: {remark.evidence}" if remark.evidence else f"{said}.", 1)
    if row.standing in _CLASSES:
        page.item(f"{'Codex' if row.agent else 'The agent'} has not answered it.", 1)


def _coverage(debate: Debate, page: Text) -> None:
    lines = [
        *wording.omitted("Not reviewed", debate.unreviewed),
        *wording.omitted("Left out", debate.excluded),
        *debate.notes,
    ]
    if lines:
        page.section("Coverage")
    for line in lines:
        page.item(line)


def _recommendation(debate: Debate, page: Text) -> None:
    if debate.recommendation:
        page.section(
            f"Recommendation{'' if debate.outcome else ' so far'}: {debate.recommendation}"
        )
    elif debate.reason:
        page.section("Incomplete")
    if debate.reason:
        page.line(debate.reason)
    if debate.if_all_confirmed not in (None, debate.recommendation, "MERGE"):
        page.line(f"With every dispute confirmed it would be {debate.if_all_confirmed}.")
