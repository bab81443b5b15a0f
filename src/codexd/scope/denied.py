"""The files that the user has denied Claude Code, with `Read(...)` under `permissions.deny`."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from codexd.worktree import source

_MANAGED = Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode")
_READ = re.compile(r"\s*Read\(\s*([^!].*?)\s*\)\s*")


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
    if "Read(" not in text:
        return ""
    try:
        denied = msgspec.json.decode(text, type=_Settings).permissions.deny
    except (msgspec.MsgspecError, RecursionError):
        # The user still means them, even if a comment or a comma has spoilt the file.
        lists = re.findall(r'"deny"\s*:\s*\[((?:"[^"\n]*+"|[^]])*+)', text)
        denied = re.findall(r'"([^"\n]*)"', "".join(lists))
    patterns = (match[1] for rule in denied if (match := _READ.fullmatch(rule)))
    return "\n".join(rule for pattern in patterns for rule in _absolute(pattern, file, folder))


class _Permissions(msgspec.Struct):
    deny: list[str] = []


class _Settings(msgspec.Struct):
    permissions: _Permissions = msgspec.field(default_factory=_Permissions)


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
