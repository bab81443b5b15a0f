"""Drafts a first `context.md` from what a project already says about itself."""

import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from codexd.masking import secrets
from codexd.project.marker import TEAM_CONTEXT
from codexd.protocol.text import one_line
from codexd.worktree import source

_MAX_DEPENDENCIES = 12
_Package = dict[str, Any]
"""A manifest's `name`, `description` and `dependencies`, as package.json has them."""


def _python(text: str) -> _Package:
    parsed = tomllib.loads(text)
    project: _Package = parsed.get("project") or parsed.get("tool", {}).get("poetry", {})
    names = [re.split(r"[^\w.-]", spec)[0] for spec in project.get("dependencies", [])]
    return project | {"dependencies": [name for name in names if name != "python"]}


def _rust(text: str) -> _Package:
    parsed = tomllib.loads(text)
    return {**parsed.get("package", {}), "dependencies": parsed.get("dependencies", {})}


def _go(text: str) -> _Package:
    module = re.search(r'^module\s+"?([^\s"]+)', text, re.MULTILINE)
    direct = re.findall(r"^(?:require)?[ \t]+(\S+) v\S+[ \t]*$", text, re.MULTILINE)
    return {"name": module and module[1], "dependencies": direct}


_MANIFESTS: dict[str, tuple[str, Callable[[str], _Package]]] = {
    "package.json": ("JavaScript or TypeScript", json.loads),
    "pyproject.toml": ("Python", _python),
    "Cargo.toml": ("Rust", _rust),
    "go.mod": ("Go", _go),
}


def read(root: Path, name: str) -> str | None:
    with suppress(source.NotText):
        return source.read(root, name)
    return None


def draft(root: Path) -> str:
    """Write a context. Where the team has one, nothing of it is copied, so that it stays live."""
    if read(root, TEAM_CONTEXT):
        return f"<!-- {TEAM_CONTEXT} applies too. What you write here is yours alone. -->\n"
    names, about, stack = [], [], []
    for file, (language, parse) in _MANIFESTS.items():
        if (text := read(root, file)) is not None:
            uses = ""
            with suppress(ValueError, AttributeError, TypeError, RecursionError):
                package = parse(text)
                names.append(package.get("name"))
                about.append(package.get("description"))
                # The list is sorted by name, so the start of a long one says nothing of the stack.
                needed = package.get("dependencies", ())
                uses = ", ".join(needed) * (len(needed) <= _MAX_DEPENDENCIES)
            stack.append(f"- {language}" + (f", with {one_line(uses, 400)}" if uses else ""))
    name = next((name for name in names if isinstance(name, str) and name), root.name)
    purpose = dict.fromkeys(
        one_line(t, 600) for t in (*about, _readme(root)) if isinstance(t, str) and t
    )
    sections = [
        f"# {one_line(name)}",
        *purpose,
        "## Stack\n\n" + "\n".join(stack) if stack else "",
        # No example, since the reviewer would hold the project to it.
        "## Invariants\n\n<!-- What must always hold here, one rule a line. -->",
    ]
    return secrets.mask("\n\n".join(filter(None, sections))) + "\n"


def _readme(root: Path) -> str:
    """Find the README's first paragraph of prose."""
    names = sorted(path.name for path in root.iterdir() if path.stem.lower() == "readme")
    names.sort(key=lambda name: not name.lower().endswith(".md"))
    text = next(filter(None, (read(root, name) for name in names)), "")
    text = re.sub(r"```.*?```|^#.*?$", "", text[:50_000], flags=re.DOTALL | re.MULTILINE)
    for paragraph in map(str.strip, re.split(r"\n\s*\n", text)):
        is_prose = paragraph[:1].isalnum() and " " in paragraph
        if is_prose and not re.search(r"^[=~-]{3,}$", paragraph, re.MULTILINE):
            return paragraph
    return ""
