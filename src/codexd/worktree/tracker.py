"""Following a folder from snapshot to snapshot. What it knows is on disk, and survives a crash."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from codexd import paths
from codexd.offload import blocking
from codexd.worktree import history, stamps, writing
from codexd.worktree.git import GitError, repository_of
from codexd.worktree.history import Bookmark
from codexd.worktree.snapshots import Snapshot, SnapshotRules, SnapshotStore
from codexd.worktree.tree import Difference, Tree

_CLAIMABLE_SECONDS = 12 * 3600
MAX_CLAIMABLE = 20_000
# Of versions that were since overwritten. A large file may be rewritten all day.
_MAX_OUTDATED_BYTES = 64 * 1024 * 1024
_LOCK_PATIENCE = 30
_MOVING_PARTS = "HEAD", "logs/HEAD", "index.lock"


class Observed(Struct, array_like=True, gc=False):
    """A file that was written, at some time from `earliest` to `latest`."""

    file: Difference
    earliest: float
    latest: float
    withheld: str | None = None
    claimed_by: list[str] = []
    size: int = 0

    def is_within(self, start: float, end: float) -> bool:
        return self.latest >= start and self.earliest <= end


class TrackerState(Struct):
    """What is known as of the last scan. Before the first, there is no `tree`."""

    tree: str = ""
    taken: float = 0
    bookmarks: dict[str, Bookmark] = {}
    observed: list[Observed] = []
    """The written files that a command which is still running may yet claim."""
    forgotten: float = 0
    """The time up to which written files may have been dropped from `observed`."""


class Tracker:
    def __init__(self, store: SnapshotStore) -> None:
        self.store, self._file = store, store.objects.folder / "tracker.json"
        self.state = TrackerState()
        self._clock: stamps.MountClock | None = None
        with suppress(OSError, msgspec.DecodeError):
            self.state = msgspec.json.decode(self._file.read_bytes(), type=TrackerState)

    @blocking
    def scan(
        self,
        rules: SnapshotRules,
        reported: Mapping[str, str],
        since: float,
        *,
        insist: bool = True,
    ) -> Snapshot | None:
        """Take a snapshot, and add what has been written since the last one to `observed`.

        `reported` has the texts that edit hooks have accounted for meanwhile. If there is no last
        snapshot, whatever changed before `since` is taken for how things were.
        Unless told to `insist`, it notes nothing and returns None if git was at work meanwhile.
        """
        with self.store.lock:
            position = self._position_of_git()
            snapshot, last = self.store.take(rules), self.state
            try:
                state = self._advance(rules, snapshot, last, reported, last.taken or since)
            except GitError:
                if not last.tree:
                    raise
                # The user's git has pruned what the last snapshot borrowed.
                state = self._advance(rules, snapshot, TrackerState(), reported, last.taken)
            if not (insist or (position and position == self._position_of_git())):
                return None
            if (last.tree, last.bookmarks) == (state.tree, state.bookmarks) and not state.observed:
                last.taken = state.taken
                return snapshot
            self._carry_over(state)
            self._write(state)
            self.state = state
            return snapshot

    def _carry_over(self, state: TrackerState) -> None:
        """Add the earlier observations to a new state, as far as the caps allow."""
        oldest, room = time.time() - _CLAIMABLE_SECONDS, _MAX_OUTDATED_BYTES
        written_later = {seen.file.path for seen in state.observed}
        kept: list[Observed] = []
        state.forgotten = self.state.forgotten
        for seen in reversed(self.state.observed):
            size = seen.size if seen.file.path in written_later else 0
            written_later.add(seen.file.path)
            if len(kept) < MAX_CLAIMABLE and seen.latest > oldest and size <= room:
                kept.append(seen)
                room -= size
            elif not (seen.claimed_by or seen.withheld):
                state.forgotten = max(state.forgotten, seen.latest)
        state.observed[:0] = reversed(kept)

    @blocking
    def claim(self, claimant: str, start: float, end: float) -> None:
        """Note that somebody has had the files that were written between two times."""
        inside = (seen for seen in self.state.observed if seen.is_within(start, end))
        if unclaimed := [seen for seen in inside if claimant not in seen.claimed_by]:
            with self.store.lock:
                for seen in unclaimed:
                    seen.claimed_by.append(claimant)
                self._write(self.state)

    def _write(self, state: TrackerState) -> None:
        blobs = {id for seen in state.observed for id in (seen.file.old, seen.file.new)}
        self.store.objects.keep("tracker", {state.tree, *blobs} - {""})
        paths.write(self._file, msgspec.json.encode(state, enc_hook=str))

    @blocking
    def wait_for_git(self) -> None:
        """Wait while git is at work. Half way through a checkout, its files look like edits."""
        while not self._position_of_git():
            time.sleep(0.1)

    def _position_of_git(self) -> tuple[object, ...] | None:
        """Mark where git stands, or give None while it works. A crash may leave an old lock."""
        if not (repository := repository_of(self.store.root)):
            return (None,)
        head, log, lock = (stamps.of(repository.folder / name) for name in _MOVING_PARTS)
        return None if lock and 0 <= time.time() - lock.mtime < _LOCK_PATIENCE else (head, log)

    def _advance(
        self,
        rules: SnapshotRules,
        now: Snapshot,
        last: TrackerState,
        reported: Mapping[str, str],
        since: float,
    ) -> TrackerState:
        """The state at the new snapshot, with only the new observations."""
        gits = {prefix: rules.git.at(self.store.root / prefix) for prefix in now.repositories}
        histories = {
            prefix: history.since(gits[prefix], last.bookmarks.get(prefix), found.head, since)
            for prefix, found in now.repositories.items()
        }
        # A repository that the last snapshot lacks is compared with what it had committed.
        trees = {"": self.store.tree(last.tree)} if last.tree else {}
        for prefix, past in histories.items():
            if not last.tree or (past.earlier.head and prefix not in last.bookmarks):
                trees[prefix] = self.store.of_commit(gits[prefix], past.earlier.head)
        old = self.store.graft(trees)
        changes = self._changes(old, now.tree, reported)
        # A file that was moved out of scope is gone, for the code that stays.
        changes = [
            part
            for c in changes
            for part in (c.unpaired() if c.moved_from and rules.unstorable(c.path) else [c])
        ]
        written: list[Difference] = []
        # The innermost repository comes first, and takes its own files.
        for prefix in sorted(histories, reverse=True):
            own = [change for change in changes if change.path.startswith(prefix)]
            changes = [change for change in changes if not change.path.startswith(prefix)]
            own = [_strip(change, prefix) for change in own]
            git, uncommitted = gits[prefix], now.repositories[prefix]
            found = writing.written(git, self.store.objects, histories[prefix], uncommitted, own)
            written += [_prefixed(file, prefix) for file in found]
        if written or not self._clock:
            self._clock = stamps.mount_clock(rules.own_folder)
        observed = list(self._observe(now, written, since, is_first=not last.tree))
        bookmarks = {prefix: past.now for prefix, past in histories.items()}
        return TrackerState(now.tree.id, now.taken, bookmarks, observed)

    def _changes(self, old: Tree, new: Tree, reported: Mapping[str, str]) -> list[Difference]:
        """How the trees differ, with each reported text in the place of the old one."""
        objects, changes = self.store.objects, new.differences_from(old)
        blobs = {path: objects.blob_id(text.encode()) for path, text in reported.items()}
        entries = new.entries(reported)
        suspects = [
            path for path in reported if path not in entries or entries[path].id != blobs[path]
        ]
        same = {path for path, text in new.texts(suspects) if text == reported[path]}
        objects.add_blobs(reported[path].encode() for path in suspects)
        # An edit hook has told how its file came about, so a similar one that is gone was deleted.
        changes = [part for c in changes for part in (c.unpaired() if c.path in blobs else [c])]
        by_path = {c.path: c._replace(old=blobs.get(c.old_path, c.old)) for c in changes}
        for path, blob in blobs.items():
            if entry := entries.get(path):
                before = entry.id if path in same else blob
                by_path[path] = Difference(path, before, entry.id, path, entry.mode)
        # A file that was made and then moved since the last snapshot is in neither tree.
        vanished = {blob: path for path, blob in blobs.items() if path not in entries}
        return [
            c._replace(old=c.new, old_path=vanished[c.new])
            if not c.old and c.new in vanished
            else c
            for c in by_path.values()
        ]

    def _observe(
        self, now: Snapshot, written: list[Difference], since: float, *, is_first: bool
    ) -> Iterator[Observed]:
        files = [file for file in written if file.path not in now.withheld]
        mount, clock = self._clock, time.time()
        for file in files + [Difference(path, "", "", path) for path in now.withheld]:
            is_stored = bool(file.old or file.new)
            stamp = stamps.of(f"{self.store.root}/{file.path}")
            at, (least, most) = stamp.ctime if stamp else 0, mount[1:] if mount else (0, 0)
            # Only its folders can tell when a file was deleted, or came in a moved folder.
            is_old = stamps.latest_time(at) + most < since
            if is_old and (not stamp or (is_stored and not is_first)):
                at = self._folders_changed_at(file.path, exists=bool(stamp))
            at, latest = at + least, stamps.latest_time(at) + most
            if is_stored and not is_first and not self._is_timed(file, at > clock, latest < since):
                at, latest = since, clock
            if latest >= since:
                withheld = None if is_stored else str(now.withheld[file.path])
                size = stamp.size if stamp and is_stored else 0
                yield Observed(file, max(at, since), min(latest, clock), withheld, size=size)

    def _is_timed(self, file: Difference, is_in_future: bool, is_old: bool) -> bool:
        """Whether a file's time can be believed. If not, the snapshots alone prove its change.

        A new file with an old time has only come into scope, if the clock there is known.
        """
        if not is_old:
            return not is_in_future
        folder = (self.store.root / file.path).parent
        return bool(not file.old and self._clock and self._clock.keeps_time_in(folder))

    def _folders_changed_at(self, path: str, *, exists: bool) -> float:
        folders = (self.store.root / path).parents[: path.count("/") + (not exists)]
        times = [stamp.ctime for stamp in map(stamps.of, folders) if stamp]
        return max(times if exists else times[:1], default=0)


def _strip(change: Difference, prefix: str) -> Difference:
    old_path = change.old_path if change.old_path.startswith(prefix) else change.path
    return change._replace(path=change.path[len(prefix) :], old_path=old_path[len(prefix) :])


def _prefixed(file: Difference, prefix: str) -> Difference:
    return file._replace(path=prefix + file.path, old_path=prefix + file.old_path)
