"""Codex's own record of a turn: the lines that it appends to its thread's rollout file.

The file is read directly. An app-server could tell the same, but it would be a second Codex,
perhaps of another version, opening the databases of a home that is not the caller's. A line that
is not understood is skipped, so a change of format ends in the screen being read, not in an error.
"""

import fcntl
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from codexd.codex.wire import TurnError
from codexd.protocol.status import Usage


class _Text(Struct):
    text: str = ""


class _RolloutItem(Struct):
    type: str = ""
    text: str = ""
    content: list[_Text] = []


class _Tokens(Struct):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0


class _RolloutEvent(Struct):
    type: str = ""
    item: _RolloutItem = msgspec.field(default_factory=_RolloutItem)
    message: str = ""
    last_agent_message: str | None = None
    error: TurnError | None = None
    turn_token_usage: _Tokens | None = None
    model: str | None = None

    def text_of(self, item: str, older_event: str) -> str:
        """Read the text of one kind of message. An older Codex gave each kind its own event."""
        if self.type == older_event:
            return self.message
        return "".join(part.text for part in self.item.content) if self.item.type == item else ""

    @property
    def asked(self) -> str:
        return self.text_of("UserMessage", "user_message")


class _Line(Struct):
    type: str
    payload: _RolloutEvent


_decode = msgspec.json.Decoder(_Line).decode


def _event(line: bytes) -> _RolloutEvent:
    with suppress(msgspec.DecodeError, UnicodeError):
        if (decoded := _decode(line)).type in ("event_msg", "token_usage_record"):
            return decoded.payload
    return _RolloutEvent()


class RolloutPosition(Struct):
    file: str
    offset: int = 0

    def lines(self) -> Iterator[bytes]:
        """Yield each new whole line. One that is still being written is left for next time."""
        with suppress(OSError), open(self.file, "rb") as file:
            file.seek(self.offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self.offset += len(line)
                yield line


class Search:
    """Looks for a marker in whichever thread it went to, which may be new or months old."""

    def __init__(self, homes: Sequence[str]) -> None:
        self._homes = homes
        self._read: dict[str, RolloutPosition] = {}

    def _files(self, since: float) -> Iterator[str]:
        for home in self._homes:
            # The oldest comes first, because a fork repeats its parent's messages.
            for file in sorted(map(str, Path(home, "sessions").glob("*/*/*/rollout-*.jsonl"))):
                with suppress(OSError):
                    if Path(file).stat().st_mtime >= since:
                        yield file

    def find(self, marker: str, since: float) -> RolloutPosition | None:
        """Find the place just after the user's message that holds the marker.

        Only files that have changed after `since` are read.
        """
        wanted = marker.encode()
        for file in self._files(since):
            position = self._read.setdefault(file, RolloutPosition(file))
            if any(wanted in line and marker in _event(line).asked for line in position.lines()):
                return position
        return None


class RolloutTurn:
    """The turn that followed the message. Turns do not overlap, so the next end is its end."""

    def __init__(self, start: RolloutPosition) -> None:
        self._position = start
        self.thread = Path(start.file).stem[-36:]
        self.said: list[str] = []
        self.answer: str | None = None
        self.failure: str | None = None
        self.steered = False
        self.usage = Usage()
        self.model: str | None = None
        self._plan = ""

    def catch_up(self) -> None:
        for line in self._position.lines():
            if self.answer or self.failure:
                return
            self._take(_event(line))

    def _take(self, event: _RolloutEvent) -> None:
        if tokens := event.turn_token_usage:
            self.usage = Usage(*msgspec.structs.astuple(tokens))
            self.model = event.model
        elif text := event.text_of("AgentMessage", "agent_message"):
            self.said.append(text)
        elif event.item.type == "Plan":  # In plan mode, Codex lifts the plan out of its message.
            self._plan = event.item.text
        elif event.asked:
            self.steered = True
        elif event.type == "turn_aborted":
            self.failure = "The turn was interrupted in the pane."
        elif event.type == "task_started":
            self.failure = "Codex stopped before it finished the turn."
        elif event.type == "task_complete":
            if event.error:
                self.failure = f"Codex's turn failed: {event.error.message}"
            elif parts := list(filter(None, (event.last_agent_message, self._plan))):
                self.answer = "\n\n".join(parts)
            else:
                self.failure = "Codex ended its turn without an answer."

    def has_writer(self) -> bool:
        """Whether a background server holds the thread's lock, and so goes on without the pane."""
        home = Path(self._position.file).parents[4]
        try:
            with (home / "thread-writer-locks" / f"{self.thread}.lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False
