"""A first `context.md`, from what a project already says about itself."""

import json
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from codexd.masking import secrets
from codexd.project.marker import TEAM_CONTEXT
from codexd.protocol.text import one_line
from codexd.worktree import source

_MAX_DEPENDENCIES = 12


class _Facts(NamedTuple):
    name: object
    description: object
    dependencies: list[str]


def _node(text: str) -> _Facts:
    package = json.loads(text)
    return _Facts(
        package.get("name"), package.get("description"), [*package.get("dependencies", {})]
    )


def _python(text: str) -> _Facts:
    parsed = tomllib.loads(text)
    project: dict[str, Any] = parsed.get("project") or parsed.get("tool", {}).get("poetry", {})
    names = [re.split(r"[^\w.-]", spec)[0] for spec in project.get("dependencies", [])]
    return _Facts(
        project.get("name"), project.get("description"), [n for n in names if n != "python"]
    )


def _rust(text: str) -> _Facts:
    parsed = tomllib.loads(text)
    package = parsed.get("package", {})
    return _Facts(
        package.get("name"), package.get("description"), [*parsed.get("dependencies", {})]
    )


def _go(text: str) -> _Facts:
    modules = re.findall(r'^module\s+"?([^\s"]+)', text, re.MULTILINE)
    direct = re.findall(r"^(?:require)?[ \t]+(\S+) v\S+[ \t]*$", text, re.MULTILINE)
    return _Facts(modules[0] if modules else None, None, direct)


_MANIFESTS: dict[str, tuple[str, Callable[[str], _Facts]]] = {
    "package.json": ("JavaScript or TypeScript", _node),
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
            facts = _Facts(None, None, [])
            with suppress(ValueError, AttributeError, TypeError, RecursionError):
                facts = parse(text)
            names.append(facts.name)
            about.append(facts.description)
            # Manifests are sorted by name, so the start of a long list says nothing of the stack.
            uses = ", ".join(facts.dependencies) * (len(facts.dependencies) <= _MAX_DEPENDENCIES)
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
    """The README's first paragraph of prose."""
    names = sorted(path.name for path in root.iterdir() if path.stem.lower() == "readme")
    text = next(filter(None, (read(root, name) for name in names)), "")
    text = re.sub(r"```.*?```|^#.*?$", "", text[:50_000], flags=re.DOTALL | re.MULTILINE)
    for paragraph in map(str.strip, re.split(r"\n\s*\n", text)):
        is_prose = paragraph[:1].isalnum() and not re.fullmatch(r"\w+://\S+", paragraph)
        if is_prose and not re.search(r"^[=~-]{3,}$", paragraph, re.MULTILINE):
            return paragraph
    return ""
