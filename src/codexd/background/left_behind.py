"""Edits that were committed before their review, on a branch that has been left since."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from codexd.background.queue import QueuedChange, TextEdit
from codexd.offload import blocking
from codexd.worktree import history, source
from codexd.worktree.git import Git, GitError, repository_of
from codexd.worktree.tree import blob_texts


class LeftBehind(NamedTuple):
    """Some of a change's edits, under the commits in which they are to be reviewed."""

    queued: QueuedChange
    by_commit: dict[str, list[TextEdit]]


@blocking
def find(git: Git, queued: QueuedChange, text: str) -> LeftBehind | None:
    """`text` is what the file holds now. Git is asked only if an edit's result was replaced."""
    following = [*(edit.before for edit in queued.edits[1:]), source.digest(text)]
    ends = [index for index, edit in enumerate(queued.edits) if edit.after != following[index]]
    if queued.commit or not (ends and repository_of(git.folder)):
        return None
    by_commit: dict[str, list[TextEdit]] = {}
    with suppress(GitError):
        for commit, edits in _committed(git, queued, ends):
            # HEAD may be back by now, while the later edits and `text` are of the other branch.
            is_replaced = edits[-1].after not in following[queued.edits.index(edits[-1]) :]
            if history.is_left_behind(git, git.commit_of("HEAD"), commit) or (
                is_replaced and history.has_been_left(git, commit, queued.oldest)
            ):
                by_commit.setdefault(commit, []).extend(edits)
    return LeftBehind(queued, by_commit) if by_commit else None


def _committed(
    git: Git, queued: QueuedChange, ends: Sequence[int]
) -> Iterator[tuple[str, list[TextEdit]]]:
    """Each run of edits whose result has been committed, with the first commit that holds it."""
    names = {f"{commit}:./{queued.path}": commit for commit in history.visited(git, queued.oldest)}
    blobs = {id: names[name] for name, (id, _, _) in git.objects(names).items()}
    texts = blob_texts(git, ((queued.path, id) for id in blobs))
    holders = {source.digest(text): blobs[id] for id, text in texts.items()}
    start = 0
    for end in ends:
        if commit := holders.get(queued.edits[end].after):
            yield commit, queued.edits[start : end + 1]
            start = end + 1
