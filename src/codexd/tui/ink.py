"""Text for the screen. All that is not our own comes through here, and is never read as markup.

Only the terminal's own colours are used, so the view suits a light palette and a dark one.
"""

from collections.abc import Iterator, Sequence

from rich.text import Text

from codexd.protocol.findings import SEVERITY_COLOURS, Finding
from codexd.protocol.text import one_line, printable

Page = list[Text]
BLANK = Text()
_LONGEST_LINE = 2000
_DIFF_STYLES = {
    "diff ": "bold",
    "+++": "bold",
    "---": "bold",
    "@@": "cyan",
    "+": "green",
    "-": "red",
}


def prose(text: str, style: str = "") -> Text:
    # A span, unlike a base style, survives being joined and cut.
    return Text.assemble((printable(text).expandtabs(4), style))


def word(text: str, style: str = "") -> Text:
    return prose(one_line(text, _LONGEST_LINE), style)


def fixed(*parts: Text | str) -> Text:
    """Join parts into a line that is never folded. A plain string must be our own text."""
    return Text.assemble(*parts, no_wrap=True)


def cell(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text


def tail(path: str, width: int) -> str:
    """Shorten a path by cutting its start, which says less than its end."""
    return path if len(path) <= width else "…" + path[len(path) - width + 1 :]


def spread(left: Text, right: Text, width: int) -> Text:
    return fixed(cell(left, width - right.cell_len - 1), " ", right)


def dotted(parts: Sequence[Text]) -> Text:
    return prose(" · ", "dim").join(part for part in parts if part)


def labelled(label: str, text: str, style: str = "") -> Text:
    return Text.assemble(word(label, "bold"), " ", prose(text, style))


def severity(finding: Finding) -> Text:
    return word(finding.severity, f"bold {SEVERITY_COLOURS[finding.severity]}")


def code(file: str, lines: Sequence[tuple[int, str]], marked: range) -> Page:
    """Number and colour lines of code. The first call for a language is slow."""
    from rich.syntax import Syntax

    source = "\n".join(printable(line[:_LONGEST_LINE]).expandtabs(4) for _, line in lines)
    syntax = Syntax(source, Syntax.guess_lexer(file), theme="ansi_light")
    coloured = syntax.highlight(source).split("\n", allow_blank=True)
    digits = len(str(lines[-1][0])) if lines else 0
    return [
        fixed(
            prose(f"▶ {number:>{digits}} │ ", "bold red")
            if number in marked
            else prose(f"  {number:>{digits}} │ ", "dim"),
            text,
        )
        for (number, _), text in zip(lines, coloured, strict=False)
    ]


def diff(text: str) -> Iterator[Text]:
    for line in printable(text).splitlines():
        style = next((s for start, s in _DIFF_STYLES.items() if line.startswith(start)), "")
        yield fixed(prose(line, style))
