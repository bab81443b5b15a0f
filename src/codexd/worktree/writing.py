"""Which files somebody wrote between two snapshots, and what each would hold if nobody had."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from codexd.worktree import diff
from codexd.worktree.git import Git
from codexd.worktree.history import History, is_left_behind
from codexd.worktree.objects import ObjectStore
from codexd.worktree.status import Uncommitted
from codexd.worktree.tree import SUBMODULE, Difference, blob_texts, differences

_FILES_AT_ONCE = 50
_LIKELY_STASHES = 5
_CONFLICT = "\n<<<<<<< "

_Blobs = Mapping[str, tuple[str, str]]
"""For each path that a step changed, this gives the blob before it and the blob after it."""


class Written(NamedTuple):
    """`before` and `after` are blob ids. With a `commit`, the file is there and not on disk."""

    path: str
    before: str
    after: str
    old_path: str = ""
    commit: str = ""


@dataclass
class Interval:
    """One repository between two snapshots. `changes` has its paths as they were and are now."""

    git: Git
    store: ObjectStore
    history: History
    now: Uncommitted
    earlier_stashes: Sequence[str] | None
    earlier_blobs: Mapping[str, str]
    """These files were uncommitted at the earlier snapshot, or have been reported since."""
    changes: Sequence[Difference]

    def written(self) -> list[Written]:
        committed = {path for step in self._steps(written=True) for path in step}
        # A file that went back to how it is committed was discarded, which is not writing.
        watched = {*self.now.present, *self.now.deleted, *committed}
        watched |= self._resolved(watched)
        # Where nothing is committed, a deletion has no other witness than the snapshots.
        changes = [
            c
            for c in self.changes
            if c.mode != SUBMODULE and (c.path in watched or not (c.new or self.now.head))
        ]
        found = [
            Written(c.path, c.old, c.new, "" if c.old_path == c.path else c.old_path)
            for c in changes
        ]
        found = self._after([*self._steps(written=False), *self._brought_back()], found)
        modes = {c.path for c in changes if c.only_mode}.difference(*self._steps(written=False))
        found = [f for f in found if f.before != f.after or f.old_path or f.path in modes]
        found = self._less_conflicts(self._less_stashed(found))
        return found + list(dict.fromkeys(self._left_behind()))

    def _resolved(self, watched: set[str]) -> set[str]:
        """A conflict may be resolved to the committed text. An abort ends it with no commit."""
        if not (self.history.bookmark.unfinished or any(m.written for m in self.history.moves)):
            return set()
        back = [c for c in self.changes if c.path in self.earlier_blobs and c.path not in watched]
        marked = self._with_markers((c.path, c.old) for c in back)
        return {change.path for change in back if change.old in marked}

    def _with_markers(self, blobs: Iterable[tuple[str, str]]) -> set[str]:
        texts = blob_texts(self.store.git, blobs)
        return {id for id, text in texts.items() if _CONFLICT in f"\n{text}"}

    @cached_property
    def _all_steps(self) -> list[_Blobs]:
        return [self._blobs(move.old, move.new) for move in self.history.moves]

    def _steps(self, *, written: bool) -> list[_Blobs]:
        pairs = zip(self.history.moves, self._all_steps, strict=True)
        return [step for move, step in pairs if move.written == written]

    def _brought_back(self) -> Iterator[_Blobs]:
        """The reverse of each commit that was made, left, and perhaps merged or picked later.

        Git did bring in that text, but somebody had only just written it.
        """
        moves = self.history.moves
        for index in reversed(range(len(moves))):
            if moves[index].written and sum(not move.written for move in moves[index:]) > 1:
                step = self._all_steps[index].items()
                yield {path: (new, self.earlier_blobs.get(path, old)) for path, (old, new) in step}

    def _blobs(self, old: str | None, new: str) -> _Blobs:
        found = differences(self.git, old or self.store.empty_tree, new, "--relative")
        return {
            change.path: (change.old, change.new) for change in found if change.mode != SUBMODULE
        }

    def _after(self, steps: Sequence[_Blobs], files: list[Written]) -> list[Written]:
        """The files, each with a `before` that has taken these steps."""
        for step in steps:
            files = [self._rename_by(step, file) for file in files]
            names = {f.path: f.old_path if f.old_path in step else f.path for f in files}
            blobs = {path: step[name] for path, name in names.items() if name in step}
            tangled = [f for f in files if f.path in blobs and f.before not in blobs[f.path]]
            results = {path: new for path, (_, new) in blobs.items()}
            for start in range(0, len(tangled), _FILES_AT_ONCE):
                results |= self._merge(tangled[start : start + _FILES_AT_ONCE], blobs)
            files = [file._replace(before=results.get(file.path, file.before)) for file in files]
        return files

    def _rename_by(self, step: _Blobs, file: Written) -> Written:
        """If git itself moved a file, nobody else did."""
        if file.old_path in step and file.path in step and not step[file.path][0]:
            return file._replace(before="", old_path="")
        return file

    def _merge(self, files: list[Written], step: _Blobs) -> dict[str, str]:
        wanted = ((f.path, id) for f in files for id in (f.before, f.after, *step[f.path]))
        texts, results, new = blob_texts(self.store.git, wanted), {}, []
        for file in files:
            text = diff.merge(*(texts.get(id, "") for id in (file.before, *step[file.path])))
            if text == texts.get(file.after, ""):
                results[file.path] = file.after
            else:
                new.append(data := text.encode())
                results[file.path] = self.store.blob_id(data)
        self.store.add_blobs(new)
        return results

    def _stash_parts(self, stash: str) -> list[tuple[str, _Blobs]]:
        """A stash has one commit for tracked files, and may have another for untracked ones."""
        parts = [(stash, self._blobs(f"{stash}^1", stash))]
        if untracked := self.git.commit_of(f"{stash}^3"):
            parts.append((untracked, self._blobs(None, untracked)))
        return parts

    def _less_stashed(self, files: list[Written]) -> list[Written]:
        """Leave out what an earlier stash has brought back."""
        stashes, kept = self.earlier_stashes or [], set(self.history.bookmark.stashes)
        # One that has gone was popped. Of the others, only the latest few are likely to be applied.
        popped_or_latest = (
            s for n, s in enumerate(stashes) if s not in kept or n < _LIKELY_STASHES
        )
        for stash in sorted(popped_or_latest, key=lambda stash: stash in kept):
            if not files or not self.git.commit_of(stash):
                continue
            steps = [blobs for _, blobs in self._stash_parts(stash)]
            popped = zip(files, self._after(steps, files), strict=True)
            pairs = [(f, then) for f, then in popped if then.before != f.after or then == f]
            files = [then if self._is_nearer(then, file) else file for file, then in pairs]
        return files

    def _is_nearer(self, one: Written, other: Written) -> bool:
        """Whether a file was more likely edited from one earlier text than from another."""
        if one == other:
            return False
        ids = one.before, other.before, one.after
        texts = blob_texts(self.store.git, ((one.path, id) for id in ids))
        first, second, after = (texts.get(id, "") for id in ids)
        return diff.distance(first, after) < diff.distance(second, after)

    def _less_conflicts(self, files: list[Written]) -> list[Written]:
        """Leave out the files in which git has just put its conflict markers."""
        unmerged = set(self.now.unmerged)
        suspects = [file for file in files if file.path in unmerged]
        marked = self._with_markers((f.path, id) for f in suspects for id in (f.before, f.after))
        return [file for file in files if file.after not in marked or file.before in marked]

    def _left_behind(self) -> Iterator[Written]:
        """What was written and then put away, in a commit on another branch or in a stash."""
        moves = self.history.moves
        for index, (move, step) in enumerate(zip(moves, self._all_steps, strict=True)):
            if move.written and is_left_behind(self.git, self.now.head, move.new):
                earlier = [
                    s for m, s in zip(moves[:index], self._all_steps, strict=False) if not m.written
                ]
                yield from self._put_away(move.new, step, earlier)
        for commit in self.history.left:
            step = self._blobs(self.git.commit_of(f"{commit}^"), commit)
            yield from self._put_away(commit, step, [])
        for stash in self.history.bookmark.stashes:
            if self.earlier_stashes is not None and stash not in self.earlier_stashes:
                for commit, step in self._stash_parts(stash):
                    yield from self._put_away(commit, step, [])

    def _put_away(self, commit: str, step: _Blobs, earlier: list[_Blobs]) -> list[Written]:
        on_disk = {change.path: change.new for change in self.changes}
        files = [Written(path, old, new, commit=commit) for path, (old, new) in step.items()]
        own = [
            f._replace(before=self.earlier_blobs[f.path])
            for f in files
            if f.path in self.earlier_blobs
        ]
        files = [f for f in files if f.path not in self.earlier_blobs] + self._after(earlier, own)
        return [file for file in files if file.after not in (file.before, on_disk.get(file.path))]
