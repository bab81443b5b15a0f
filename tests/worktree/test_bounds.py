"""The state folder stays bounded when a large untracked file is rewritten all day."""

import os
import random
import time

from codexd import paths
from codexd.background import pins
from codexd.store import texts
from codexd.worktree import objects, source, tracker

SIZE, REWRITES = 100_000, 48


def test_a_file_that_is_rewritten_all_day_takes_no_more_room_by_evening(repo, monkeypatch):
    """Each cap is scaled down with the file, and holds three versions of it."""
    monkeypatch.setattr(objects, "_COLLECT_AT_BYTES", 3 * SIZE)
    monkeypatch.setattr(tracker, "_MAX_OUTDATED_BYTES", 3 * SIZE)
    monkeypatch.setattr(texts, "MAX_BYTES", 3 * SIZE)
    stored, noise = texts.Texts(paths.texts(), source.digest), random.Random(0)
    repo.scan()
    repo.write("a.py", "an edit that a long command has yet to claim\n")
    ids, sizes = [], []
    for number in range(REWRITES):
        repo.write("report.txt", text := noise.randbytes(SIZE // 2).hex())
        repo.tracker.scan(repo.scope, {}, 0)
        ids.insert(0, stored.put(text))
        os.utime(paths.texts() / ids[0], (0, time.time() - 60))
        stored.collect(needed=ids[:1], useful=ids)
        if number % 4 == 0:
            pins._take(repo.snapshots, repo.scope, in_use=set())
        if number == 0:
            repo.store.objects.keep("a debate", [first := repo.tracker.state.tree])
        sizes.append(sum(f.stat().st_size for f in paths.home().rglob("*") if f.is_file()))

    assert max(sizes) < 20 * SIZE
    assert max(sizes[REWRITES // 2 :]) < max(sizes[: REWRITES // 2]) + SIZE
    assert len(repo.store.tree(first).text("report.txt")) == SIZE
    edit, *_, latest = (seen.file for seen in repo.tracker.state.observed)
    found = repo.texts_of(edit, latest)
    assert "long command" in found[edit.new] and found[latest.new] == text
    assert repo.tracker.state.forgotten, "a command that needed what was dropped must be told"
