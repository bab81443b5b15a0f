"""The commands that a task ran, as its result lists them."""

import re
import shlex
from collections.abc import Iterable
from contextlib import suppress

from codexd.protocol.jobs import Command
from codexd.protocol.text import one_line
from codexd.review import answers

_SEPARATOR = re.compile(r"[;&|\n(]")
_NO_TEST = re.compile(
    r"\s*(cat|cd|chmod|cp|echo|find|git|grep|head|ls|mkdir|mv|nl|printf|rg|rm|sed|tail|tee|test"
    r"|touch|wc|which|command|apply_patch)\b(?![/.])|.* (install|add|--version|--help)\b"
    r"|.*\b(ruff|mypy|pyright|black|flake8|eslint|prettier|gofmt|py_compile|compileall)\b"
)
_TEST = re.compile(
    r"(?<![a-z])((py|unit|doc|go|c|vi|nex|run)?tests?|jest|mocha|r?spec|[nt]ox|phpunit|bats|prove)"
    r"(?![a-z])|\b(make|ninja|mvnw?|gradlew?) (.* )?(check|verify)\b"
)


def listed(ran: Iterable[tuple[str, int | None]]) -> list[Command]:
    scripts = ((answers.clean(_script(command)), code) for command, code in ran)
    return [Command(one_line(script, 500), code, _is_test(script)) for script, code in scripts]


def _script(command: str) -> str:
    """Take off the `bash -c` that Codex puts around each command."""
    with suppress(ValueError):
        _, _, command = shlex.split(command)
    return command


def _is_test(script: str) -> bool:
    """Guess from its words whether a script runs tests. A here-document does not count."""
    script = re.sub(r"""(?s)<<-?\s*['"]?(\w+).*?(\n\1\b|$)""", "", script)
    return any(_TEST.search(part) and not _NO_TEST.match(part) for part in _SEPARATOR.split(script))
