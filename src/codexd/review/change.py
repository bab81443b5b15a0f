"""One file's change, in the form in which it may be shown."""

from dataclasses import dataclass

from codexd.project import secrets
from codexd.worktree import diff, source


@dataclass(frozen=True)
class FileChange:
    """A file before and after, with tokens masked."""

    path: str
    before: str
    after: str
    hunks: list[diff.Hunk]
    masked: bool = False
    earlier: str = ""

    @classmethod
    def of(cls, path: str, before: str, after: str) -> "FileChange":
        old, new = secrets.mask(before), secrets.mask(after)
        hunks = diff.hunks(source.lines(old), source.lines(new))
        return cls(path, old, new, hunks, masked=new != after)
