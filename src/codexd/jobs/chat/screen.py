"""Parses a capture of Codex's TUI. It does no I/O.

From the top, the TUI shows the transcript, a status row while it works, the composer and a footer.
A dialog takes the composer's place. Each of these starts in the first column and indents the rest,
so nothing that a model or a user wrote can stand there. Hints are dim; input and answers are not.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from codexd.protocol.chat import PaneState

_ESCAPE = re.compile(r"(\x1b\[[\d;:]*m|\x1b\].*?(?:\x1b\\|\x07))")
_ONE_ATTRIBUTE = re.compile(r"[345]8;5;\d+|[345]8;2;\d+;\d+;\d+|[\d:]+")
_PROMPTS = ("\u203a", "»")
_PLACEHOLDER = "Ask Codex to do anything"
_RULE = re.compile(r"─+( .* ─+)?")
_ELAPSED = re.compile(r"\(\d+[hms][\dms ]* •")
_SPINNING_TITLE = re.compile("[\u2800-\u28ff] ")
_ASKING_TITLE = re.compile(r"\[ . \] Action Required")
_CHOICE = re.compile(r"\u203a \d+\. ")
_KEYS = re.compile(
    r"(?i)\benter (to )?(confirm|continue|select|submit)|\besc (to )?(cancel|(go )?back)"
)
_ASIDE = re.compile(r"\W*(Worked for \S+|Tip: )")


class ScreenRow(NamedTuple):
    text: str
    bright: str
    """The text without its dim characters."""

    @property
    def leads(self) -> bool:
        return bool(self.text[:1].strip()) and not _RULE.fullmatch(self.text)


class ScreenReply(NamedTuple):
    text: str
    failed: bool = False
    cut: bool = False
    """Whether the reply's beginning has left the screen."""


def _parse(captured: Sequence[str]) -> Iterator[ScreenRow]:
    dim = False  # tmux carries attributes from one row to the next.
    for line in captured:
        text = bright = ""
        for piece in _ESCAPE.split(line):
            if piece.startswith("\x1b["):
                for code in _ONE_ATTRIBUTE.findall(piece) or ["0"]:
                    dim = code == "2" or (dim and code not in ("0", "22"))
            elif not piece.startswith("\x1b"):
                text, bright = text + piece, bright + ("" if dim else piece)
        yield ScreenRow(text.rstrip(), bright.rstrip())


def _squeeze(text: str) -> str:
    """Keep only visible ASCII, since a terminal may alter the rest and wrapping moves spaces."""
    return re.sub(r"[^!-~]", "", text)


def _join(rows: Sequence[ScreenRow]) -> str:
    text = "\n".join(row.text for row in rows if not _RULE.fullmatch(row.text))
    return re.sub(r"\n{3,}", "\n\n", text).strip("\n")


class Screen:
    def __init__(
        self, captured: Sequence[str], cursor: int | None, title: str, *, blocked: bool = False
    ) -> None:
        self._rows, self._title, self._blocked = list(_parse(captured)), title, blocked
        self._leading = [number for number, row in enumerate(self._rows) if row.leads]
        self._composer: list[ScreenRow] = []
        self._transcript = self._rows
        if cursor is not None:
            top = max((number for number in self._leading if number <= cursor), default=None)
            # A message in the transcript has the same mark as the composer, but dim.
            if top is not None and self._rows[top].bright.startswith((*_PROMPTS, "!")):
                self._composer, self._transcript = self._rows[top : cursor + 1], self._rows[:top]

    @property
    def state(self) -> PaneState:
        """Tell what Codex is doing. `readiness` also asks whether tmux lets input through."""
        if self._asks():
            return "dialog"
        if self._works():
            return "working"
        if not self._composer:
            return "unknown"
        return "idle" if self._shows_placeholder() else "draft"

    @property
    def readiness(self) -> PaneState:
        return "blocked" if self._blocked else self.state

    def _shows_placeholder(self) -> bool:
        first = self._composer[0]
        hint = first.text[2:] and (not first.bright[1:] or first.text[2:] == _PLACEHOLDER)
        return bool(hint) and len(self._composer) == 1 and first.text.startswith(_PROMPTS)

    def _asks(self) -> bool:
        if _ASKING_TITLE.match(self._title):
            return True
        if self._composer:  # A form can have a text field, which looks like the composer.
            footer = self._rows[len(self._transcript) + 1 :]
            return self._shows_placeholder() and bool(_KEYS.search(_join(footer)))
        last = self._rows[max(self._leading, default=0) :]
        return bool(_CHOICE.match(_join(last)) or _KEYS.search(_join(last).rpartition("\n")[2]))

    def _works(self) -> bool:
        """Check both the status row, which streaming hides, and the title, which may be off."""
        status = [row for row in self._transcript if row.leads][-2:]  # Queued input may follow it.
        return bool(_SPINNING_TITLE.match(self._title)) or any(
            _ELAPSED.search(row.text) and not _ELAPSED.search(row.bright) for row in status
        )

    def holds(self, message: str) -> bool:
        """Whether the composer holds `message` and nothing else, as far as it is visible."""
        if not self._composer or self.readiness != "draft":
            return False
        typed = _squeeze(_join(self._composer))
        if typed == _squeeze(f"[Pasted Content {len(message)} chars]"):
            return True
        last_line = _squeeze(message.rpartition("\n")[2])
        return typed.endswith(last_line) and _squeeze(message).endswith(typed)

    def mentions(self, marker: str) -> bool:
        return _squeeze(marker) in _squeeze(_join(self._transcript))

    def text(self) -> str:
        return _join(self._rows)

    def dialog(self) -> str:
        """Read all that is below the transcript's last entry."""
        entries = (n for n in self._leading if not _CHOICE.match(self._rows[n].text))
        above = max((n for n in entries if n < len(self._transcript)), default=-1)
        rows = self._rows[above + 1 :]
        gap = next((n for n, row in enumerate(rows) if not row.text), 0) if above >= 0 else 0
        return _join(rows[gap:]) or self.text()

    def reply(self, marker: str) -> ScreenReply | None:
        """Read Codex's last reply to the message with `marker`, as it is drawn."""
        rows = self._transcript
        prompts = [n for n, row in enumerate(rows) if row.text.startswith(_PROMPTS)]
        ours = [n for n in prompts if marker in rows[n].text]
        end = min((n for n in prompts if not ours or n > ours[-1]), default=len(rows))
        if not ours and prompts and not any(marker in row.text for row in rows[:end]):
            return None  # What is visible belongs to other messages.
        start = max((n + 1 for n, row in enumerate(rows[:end]) if marker in row.text), default=0)
        rows = rows[start:end]
        entries = [n for n, row in enumerate(rows) if row.text.startswith(("• ", "■ "))]
        rows = rows[max(entries, default=0) :]
        asides = (
            n for n, row in enumerate(rows) if _ASIDE.match(row.text) and row.bright != row.text
        )
        rows = rows[: next(asides, None)]
        text = re.sub(r"(?m)^[•■ ] ", "", _join(rows))
        return ScreenReply(text, rows[0].text.startswith("■"), cut=not entries) if text else None
