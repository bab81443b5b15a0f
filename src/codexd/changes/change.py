"""One file's change, in the form in which it may be shown."""

from dataclasses import dataclass, replace

from codexd.changes import conflicts, indentation
from codexd.masking import secrets
from codexd.offload import heavy
from codexd.worktree import diff, source

MAX_DELETED_CHARACTERS = 256 * 1024
MAX_DELETED_DATA_CHARACTERS = 2048
_DATA = tuple(".csv .tsv .psv .json .jsonl .ndjson .geojson .log .txt .dat .xml .svg".split())


def is_data(path: str) -> bool:
    return path.lower().endswith(_DATA)


def start_of_deleted(path: str, text: str) -> str:
    """Cut a deleted file down to enough to say what it was, and which names it defined."""
    return text[: _kept_of_deleted(path)]


def moved_from(old_path: str) -> tuple[str, ...]:
    """Make the note that a file has moved, if it has."""
    return (f"moved from {old_path}",) if old_path else ()


def _kept_of_deleted(path: str) -> int:
    return MAX_DELETED_DATA_CHARACTERS if is_data(path) else MAX_DELETED_CHARACTERS


@dataclass
class RawChange:
    """A file's real texts before and after. They are never shown as they are."""

    path: str
    before: str
    after: str
    old_path: str = ""
    notes: tuple[str, ...] = ()
    """What the texts do not show, such as a new mode. That may be the whole change."""

    def __post_init__(self) -> None:
        # It is made in a thread, so the digests cost the event loop nothing later.
        self.before_id, self.after_id = source.digest(self.before), source.digest(self.after)

    @property
    def has_text(self) -> bool:
        return bool(self.before or self.after)

    @property
    def text_size(self) -> int:
        return max(len(self.before), len(self.after))

    def shown(self) -> "FileChange":
        notes = tuple(map(secrets.mask, self.notes))
        if not self.has_text:
            return FileChange(self.path, "", "", [], old_path=self.old_path, notes=notes)
        return replace(_compare(self.path, self.before, self.after, self.old_path), notes=notes)


@dataclass(frozen=True)
class FileChange:
    """A file before and after, with tokens masked.

    The hunks and the two ids are of the real texts, so a token that changed is a changed line.
    A line whose indentation changed, to no effect, is not.
    """

    path: str
    before: str
    after: str
    hunks: list[diff.Hunk]
    before_id: str = ""
    after_id: str = ""
    old_path: str = ""
    is_cut: bool = False
    """The file was deleted, and `before` is only its start."""
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, path: str, before: str, after: str, old_path: str = "") -> "FileChange":
        return RawChange(path, before, after, old_path, moved_from(old_path)).shown()

    @property
    def has_text(self) -> bool:
        return bool(self.before or self.after)

    @property
    def text_size(self) -> int:
        return max(len(self.before), len(self.after))


@heavy
def _compare(path: str, before: str, after: str, old_path: str) -> FileChange:
    if (compared := conflicts.unmatchable(before, after)) == before:
        compared = indentation.reindented(after, before, path)
    hunks = diff.hunks(source.lines(compared), source.lines(after))
    ids, shown = (source.digest(before), source.digest(after)), secrets.mask(after)
    is_cut = not after and len(before) == _kept_of_deleted(path)
    return FileChange(path, secrets.mask(before), shown, hunks, *ids, old_path, is_cut)
