"""The one place that decides what is reviewed, for hooks, commands, checks and jobs alike.

A change is shown to a reviewer, or a rule leaves it out, or it is unreviewed. `Reason.cause` says
which. A change that has no line to show is described in a note.
"""

import os
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from codexd.changes import indentation
from codexd.offload import blocking, heavy
from codexd.project import dismissal_files
from codexd.scope import patterns
from codexd.scope.scope import Scope
from codexd.worktree import diff, source
from codexd.worktree.git import Git, repository_of
from codexd.worktree.reasons import Cause, Reason
from codexd.worktree.snapshots import UNNAMED
from codexd.worktree.tree import read_blobs

ATTRIBUTES = ".gitattributes"
_GENERATED = "linguist-generated"
_DENSE_LINE = 1000
_SHOWN_OF_A_DENSE_LINE = 200


@blocking
def left_out(
    scope: Scope, paths: Iterable[str], base: str | None, named: Collection[str] = ()
) -> dict[str, Reason]:
    """Say why not to review each of the files that are not, going by their names.

    `base` is the commit whose attributes count. A file that the user `named` may be generated.
    """
    by_name = {
        path: UNNAMED if "\ufffd" in path else scope.excluded(path, named=path in named)
        for path in paths
    }
    reasons = {path: reason for path, reason in by_name.items() if reason}
    reasons |= dict.fromkeys(filter(dismissal_files.is_one, by_name), Reason("a shared dismissal"))
    reasons |= scope.withheld(by_name.keys() - reasons.keys())
    rest = by_name.keys() - reasons.keys() - set(named)
    generated = (p for p in _generated(scope.git, rest, base) if not scope.is_brought_back(p))
    return reasons | dict.fromkeys(generated, Reason(f"marked {_GENERATED} in {ATTRIBUTES}"))


def _generated(git: Git, paths: Collection[str], base: str | None) -> list[str]:
    """List the files that a commit marks as generated. Git before 2.40 cannot ask a commit."""
    if not (paths and base and (repository := repository_of(git.folder))):
        return []
    names = {os.path.relpath(git.folder / path, repository.top): path for path in paths}
    lists = {str(folder / ATTRIBUTES) for name in names for folder in PurePosixPath(name).parents}
    blobs = ((name, f"{base}:{name}") for name in lists if not name.startswith("../"))
    texts = {name: text for name, _, text in read_blobs(git, blobs)}
    if not any(_GENERATED in text for text in texts.values()):
        return []
    with tempfile.TemporaryDirectory() as folder:
        for name, text in texts.items():
            (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, encoding="utf-8")
        (copy := Git(Path(folder))).run("init", "--template=")
        listing = "\0".join(name for name in names if not name.startswith("../")).encode()
        rows = copy.fields("check-attr", "-z", "--stdin", _GENERATED, stdin=listing)
    marks = zip(rows[::3], rows[2::3], strict=True)
    return [names[name] for name, value in marks if value in ("set", "true")]


@blocking
def of_texts(path: str, before: str, after: str) -> Reason | None:
    """Say why a change has no line to show, if it has none."""
    if before.removesuffix("\n") == after.removesuffix("\n"):
        words = "unchanged" if before == after else "unchanged, but for a final newline"
        return Reason(words, Cause.NO_LINES)
    if minified := patterns.excluded_text(after or before):
        changed = set(before.split("\n")) ^ set(after.split("\n"))
        if all(len(line) > _DENSE_LINE or not line.strip() for line in changed):
            return Reason(minified, Cause.NO_LINES)
    return (
        Reason(indentation.REASON) if indentation.is_all_that_changed(path, before, after) else None
    )


@heavy
def size(path: str, before: str, after: str) -> int:
    """Estimate how many characters of a change a reviewer would be shown."""
    before, after = without_minified(before), without_minified(after)
    return diff.distance(indentation.reindented(after, before, path), after)


@blocking
def without_minified(text: str) -> str:
    """Cut the long lines of a minified text short, so that its other lines can be reviewed."""
    if not patterns.excluded_text(text):
        return text
    return "".join(
        f"{line[:_SHOWN_OF_A_DENSE_LINE]} ... [minified: {len(line):,} characters]\n"
        if len(line) > _DENSE_LINE
        else f"{line}\n"
        for line in source.lines(text)
    )
