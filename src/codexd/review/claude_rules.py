"""What Claude Code's rule files mean: their `@path` imports, their comments and their `paths`."""

import re
from collections.abc import Container, Iterator
from contextlib import suppress
from posixpath import dirname, join, normpath

from codexd.review import search

MAX_HOPS = 4
"""How far Claude Code follows a chain of imports."""
_PIECE = re.compile(
    r"^[ \t]*(?P<fence>```|~~~).*?(?:^[ \t]*(?P=fence)|\Z)|`[^`\n]*`"
    r"|(?<=\n\n)(?: {4}|\t)(?![-*+] )[^\n]*|(?P<comment><!--.*?(?:-->|\Z))"
    r"|(?<![^\s*\[])@(?P<path>(?:\\ |[^\s#*\]`]){1,300})",
    re.MULTILINE | re.DOTALL,
)
_HEAD = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.MULTILINE | re.DOTALL)
_PATHS = re.compile(r"^paths[ \t]*:(.*(?:\n(?:[ \t#-].*)?)*)", re.MULTILINE)
_GLOB = re.compile(r"""(?:\{[^{}]*\}|[^\n,"'])+""")


def _target(path: str, piece: re.Match[str]) -> str:
    named = piece["path"].replace("\\ ", " ").rstrip(".,;:!?)")
    return normpath(join(dirname(path), named))


def imports(path: str, text: str) -> Iterator[str]:
    """The paths that a file imports. One in code or in a comment is no import."""
    return (_target(path, piece) for piece in _PIECE.finditer(text) if piece["path"])


def body(path: str, text: str, imported: Container[str]) -> str:
    """A file's rules, less its frontmatter and comments. Mere imports are no rules."""
    text = text[head.end() :] if (head := _HEAD.match(text)) else text
    text = _PIECE.sub(
        lambda piece: "" if piece[0].endswith("-->") and piece["comment"] else piece[0], text
    )
    rest = _PIECE.sub(lambda p: "" if p["path"] and _target(path, p) in imported else p[0], text)
    return text.strip() if rest.strip() else ""


def globs(text: str) -> list[str]:
    """The patterns under `paths` in a rule's frontmatter, as a list or separated by commas.

    They are not read as YAML, which refuses the common `- **/*.ts`.
    """
    head = _HEAD.match(text)
    value = head and _PATHS.search(head[1])
    listed = re.sub(r"(?m)^[ \t]*- |(?<!\S)#.*", "", value[1]).strip() if value else ""
    listed = listed[1:-1] if listed.startswith("[") and listed.endswith("]") else listed
    return [glob.strip() for glob in _GLOB.findall(listed) if glob.strip()]


def covers(globs: list[str], paths: list[str]) -> bool:
    """Whether a rule with these patterns applies to one of the paths, in any letter case."""
    with suppress(ValueError):  # A rule whose patterns cannot be used is sent rather than lost.
        matches = search.matcher([glob.lower() for glob in globs])
        return not globs or any(matches(path.lower()) for path in paths)
    return True
