"""The patches that Codex, and GPT models in other hosts, edit with."""

import re

from codexd.hosts.adapter import absolute, edited_file

_HEADER = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")

Sources = dict[str, str]
"""Each file that an edit changes, with the name that it had before. Only a move changes that."""


def files(patch: str, cwd: str) -> Sources:
    found, updated = Sources(), None
    for line in patch.split("\n"):
        # Codex lets a header be indented, except in an update, where that is a line of context.
        if header := _HEADER.fullmatch(line.rstrip() if updated else line.strip()):
            action, file = header[1], absolute(cwd, header[2])
            if action != "Move to":
                found.setdefault(file, file)
                updated = file if action == "Update File" else None
            elif updated:
                found[file] = updated
    return found


def whole_file(path: str, cwd: str) -> Sources:
    """Describe an edit that is no patch."""
    file = edited_file(cwd, path)
    return {file: file}
