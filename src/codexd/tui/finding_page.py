"""The page about one finding."""

from rich.text import Text

from codexd.protocol.findings import Finding, is_in_place, place_of, status_of
from codexd.protocol.text import clock
from codexd.protocol.triage import Hearer, Trail
from codexd.tui import ink
from codexd.tui.board import ProjectCard
from codexd.tui.ink import BLANK, Page

_SOURCES = {
    "background": "a background review",
    "review": "codexd review",
    "check": "codexd check",
    "debate": "a debate",
}


def standing(finding: Finding, card: ProjectCard | None) -> str:
    """Return a few words to put before a finding's title, if it is not simply open."""
    if finding.status == "open" and card and card.has_fix(finding):
        return "fix waits"
    if finding.status == "open":
        return "code changed" if finding.stale else "upheld" * bool(finding.upheld)
    return {"agent": "dismissed by agent", "codex": "withdrawn"}.get(
        finding.dismissed_by or "", finding.status
    )


def page(finding: Finding, card: ProjectCard | None, code: Page, trail: Trail | None) -> Page:
    place = ink.word(place_of(finding))
    lines = [
        ink.word(finding.title, "bold"),
        ink.dotted([ink.severity(finding), place, ink.word(finding.id, "dim")]),
        *_status(finding),
        BLANK,
        ink.prose(finding.body),
    ]
    if finding.recommendation:
        lines.append(ink.labelled("Fix:", finding.recommendation))
    if finding.upheld:
        lines.append(ink.labelled("Upheld in a dispute:", finding.upheld))
    if finding.quote and not is_in_place(finding):
        lines += [BLANK, ink.labelled("Codex quoted:", finding.quote)]
    lines += [BLANK, *code, BLANK] if code else [BLANK]
    origin = f"by {_SOURCES[finding.source]}, {clock(finding.created)}"
    if trail and trail.commit:
        origin += f", on top of {trail.commit[:7]}"
    if trail and not f"{finding.project}/".startswith(f"{trail.checkout}/"):
        origin += f", in {trail.checkout}"
    lines.append(ink.labelled("Raised", origin))
    if card and (names := [b for b, ids in card.branches.elsewhere.items() if finding.id in ids]):
        lines.append(ink.labelled("Open on", ", ".join(names)))
    if trail:
        lines += map(_hearer, trail.hearers)
        if not trail.hearers:
            lines.append(ink.labelled("Heard", "by no agent"))
    return lines


def _status(finding: Finding) -> Page:
    if finding.status == "absent":
        return [ink.prose("Its code is not in this checkout.", "italic")]
    if finding.status != "open":
        when = f" ({clock(finding.closed)})" if finding.closed else ""
        return [ink.labelled(f"{status_of(finding)}{when}:", finding.reason or "")]
    if finding.stale:
        return [ink.prose("Its code has changed, and no review has called it fixed.", "italic")]
    return []


def name_of(hearer: Hearer) -> str:
    return f"{'a subagent of ' * bool(hearer.agent)}session {hearer.session[:13].removesuffix('-')}"


def _hearer(hearer: Hearer) -> Text:
    who = name_of(hearer) + " (you sent it)" * hearer.sent
    return ink.labelled("Heard" if hearer.heard else "Not yet heard", f"by {who}")
