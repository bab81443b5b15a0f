"""Our hooks in a JSON file that belongs to the user: one entry an event, under `hooks`."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from codexd import paths
from codexd.install import files, jsonc, shim
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree import source

HookEntry = dict[str, object]
QUICK = 30
"""The timeout, in seconds, of a hook that the daemon never holds."""


def group(matcher: str, **hook: object) -> HookEntry:
    """Nest a hook in an entry as Claude Code does, which other hosts follow."""
    return ({"matcher": matcher} if matcher else {}) | {"hooks": [{"type": "command", **hook}]}


@dataclass
class HookFile:
    """Installs our hooks for a host that keeps them in JSON, and leaves the rest of the file."""

    location: Callable[[], Path]
    entries: Callable[[], Mapping[str, HookEntry]]
    """Builds our entry for each event."""
    first_step: str
    obstacle: Callable[[], str | None] = lambda: None
    required: Mapping[str, object] = field(default_factory=dict)
    """The top-level keys without which the host ignores the file."""

    def read(self) -> str:
        return (source.read_bytes(self.location()) or b"").decode()

    def is_installed(self) -> bool:
        with suppress(CodexdError), self._refusing():
            return any(_ours(self.read() or "{}"))
        return False

    def is_current(self) -> bool:
        """Whether installing again would change nothing."""
        with suppress(CodexdError), self._refusing():
            return shim.is_current() and self._merged(self.read())[0] == self.read()
        return False

    def install(self) -> list[str]:
        with self._refusing():
            before = self.read()
            text, made = self._merged(before)
            if text != before:
                self._check_writable()
            shim.install()
            made += [route for route in self._made() if route not in made]
            files.write(self._receipt(), json.dumps(sorted(made)).encode())
            files.write(self.location(), text.encode())
        done = f"codexd's hooks are {'already' if text == before else 'now'} in {self.location()}."
        return [done, self.first_step, *filter(None, [self.obstacle()])]

    def uninstall(self) -> list[str]:
        with self._refusing():
            text = before = self.read()
            while text.strip() and (route := next(_ours(text), None)):
                text = jsonc.remove(text, route)
            if text != before:
                self._check_writable()
                self._write_pruned(text)
            self._receipt().unlink(missing_ok=True)
        where = "not in" if text == before else "removed from"
        return [f"codexd's hooks are {where} {self.location()}."]

    def _merged(self, text: str) -> tuple[str, list[list[str]]]:
        """Add our entries. Returns the text, and the routes to what was made to hold them."""
        made: list[list[str]] = [] if self.location().exists() else [[]]
        if not text.strip("\ufeff \t\r\n"):
            text += "{}\n"
        entries = self.entries()
        needed: list[tuple[list[str], object]] = [([k], v) for k, v in self.required.items()]
        needed += [(["hooks"], {}), *((["hooks", event], []) for event in entries)]
        for route, initial in needed:
            if route[-1] not in _at(text, route[:-1], dict):
                text = jsonc.add(text, route, initial)
                made.append(route)
        kept = set()
        for event, entry in entries.items():
            # Codex knows an approved hook by its position, so an entry stays where it is.
            listed = _at(text, ["hooks", event], list)
            index = next((i for i, other in enumerate(listed) if _is_ours(other)), len(listed))
            if index == len(listed):
                text = jsonc.add(text, ["hooks", event, index], entry)
            elif listed[index] != entry:
                text = jsonc.replace(text, ["hooks", event, index], entry)
            kept.add(("hooks", event, index))
        for stray in reversed([route for route in _ours(text) if route not in kept]):
            text = jsonc.remove(text, stray)
        return text, made

    def _write_pruned(self, text: str) -> None:
        """Save the text, less what was made to hold our entries and is unused otherwise."""
        made = self._made()
        for route in sorted(made, reverse=True):
            if route[:1] == ["hooks"] and jsonc.is_bare(text, route):
                text = jsonc.remove(text, route)
        left = jsonc.loads(text)
        adopted = ["hooks"] in made and "hooks" in left
        for key in self.required:
            if [key] in made and key in left and not adopted:
                text = jsonc.remove(text, [key])
        if [] in made and text.strip() == "{}":
            self.location().resolve().unlink()
        else:
            files.write(self.location(), text.encode())

    def _receipt(self) -> Path:
        return paths.home() / "hosts" / f"{source.digest(ascii(self.location()))}.json"

    def _made(self) -> list[list[str]]:
        with suppress(OSError, ValueError):
            return list(json.loads(self._receipt().read_bytes()))
        return []

    def _check_writable(self) -> None:
        """Refuse a read-only file, since replacing it would get round its mode."""
        path = self.location()
        if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
            raise ValueError("it is read-only")

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError, RecursionError, source.NotText) as error:
            cause = {
                json.JSONDecodeError: f"it is not valid JSON ({error})",
                UnicodeDecodeError: "it is not UTF-8",
            }.get(type(error), str(error))
            message = f"{self.location()} is left as it was: {cause}. Correct that and try again."
            raise CodexdError(Code.CONFLICT, message) from None


def _at(text: str, route: list[str], kind: type) -> Any:
    value = jsonc.loads(text)
    for step in route:
        value = value[step]
    if not isinstance(value, kind):
        name = f"`{'.'.join(route)}`" if route else "it"
        raise ValueError(f"{name} is not {'an object' if kind is dict else 'an array'}")
    return value


def _members(value: object, key: str, kind: type) -> Any:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, kind) else kind()


def _is_ours(entry: object) -> bool:
    """Whether this is a hook that runs the shim, or a group of nothing else."""
    if hooks := _members(entry, "hooks", list):
        return all(map(_is_ours, hooks))
    return shim.NAME in _members(entry, "command", str)


def _ours(text: str) -> Iterator[tuple[str | int, ...]]:
    """Yield the route to each of our entries, and to each hook of ours in a user's group."""
    events = _members(jsonc.loads(text), "hooks", dict)
    for event in events:
        for index, entry in enumerate(_members(events, event, list)):
            if _is_ours(entry):
                yield "hooks", event, index
                continue
            for place, hook in enumerate(_members(entry, "hooks", list)):
                if _is_ours(hook):
                    yield "hooks", event, index, "hooks", place
