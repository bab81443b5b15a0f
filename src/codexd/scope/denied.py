"""The files that the user has denied Claude Code, with `Read(...)` under `permissions.deny`."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from codexd.project import marker
from codexd.worktree import source

_MANAGED = Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode")
# The file is searched and not parsed. Its rules are meant even if a comma has spoilt the JSON.
_DENY = re.compile(r'"deny"\s*:\s*\[((?:"(?:\\.|[^"\\\n])*+"|//.*|[^]])*+)')
_READ = re.compile(r'"\s*Read\(\s*((?!\s|!)(?:\\.|[^"\\\n])+?)\s*\)\s*"')


def of_folder(folder: Path) -> list[Path]:
    """List the settings that hold for an agent that starts in a folder."""
    return [folder / ".claude/settings.json", folder / ".claude/settings.local.json"]


def of_user(env: Mapping[str, str]) -> list[Path]:
    """List the settings that hold in every folder."""
    own = Path(env.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "settings.json")
    managed = ("managed-settings.json", "managed-settings.d/*.json")
    return [own, *(file for place in _MANAGED for name in managed for file in place.glob(name))]


def rules(file: Path, folder: Path) -> str:
    """Turn a file's rules into an `ignore` list for paths from the root of the disk."""
    text = source.decode(file.name, source.read_bytes(file) or b"")
    found: list[str] = []
    for pattern in _READ.findall("\n".join(_DENY.findall(text))):
        marker.require_utf_8(pattern, f"the rule Read({pattern})")
        with suppress(ValueError):
            pattern = json.loads(f'"{pattern}"')
        found += _absolute(pattern, file, folder)
    return "\n".join(found)


def _absolute(pattern: str, file: Path, folder: Path) -> Iterator[str]:
    start, rest = None, pattern.removeprefix("./")
    if pattern.startswith("//"):
        start = Path("/")
    elif pattern.startswith("~/"):
        start, rest = Path.home(), pattern[2:]
    elif "/" not in rest.removesuffix("/**").rstrip("/"):
        rest = f"**/{rest}"
    # A rule may name a place through a link, and paths here are real ones.
    fixed = re.match(r"/*((?:[^*?\[\\/]+/)*)(.*)", rest)
    assert fixed
    # With one slash, a rule starts at its file. People also write it for the root of the disk.
    starts = [folder, file.parent, Path("/")] if pattern.startswith("/") else [folder]
    for place in [start] if start else starts:
        real = os.path.realpath(Path(place, fixed[1])).rstrip("/")
        yield re.sub(r"[][*?\\]", r"\\\g<0>", real) + f"/{fixed[2]}"
