"""What a change comes to when its edits arrive oddly, or its file moves. No daemon runs."""

import anyio
import pytest

from codexd.background.authors import Author, Origin
from codexd.background.queue import EVERYTHING, UNFINISHED, Pin, Queue, TextEdit
from codexd.background.reading import GONE, ChangeReader
from codexd.codex.caller import Account
from codexd.project import marker
from codexd.pulse import Pulse
from codexd.scope.scope import Scope
from codexd.store import Store
from codexd.store.texts import Texts
from codexd.worktree import source

A, B, C = "a\n", "a\nfirst\n", "a\nfirst\nsecond\n"


class Bench:
    def __init__(self, world, store):
        self.folder = world.project(files={"a.py": A})
        self.project = marker.find(self.folder.root, {})
        self.queue, self.texts = Queue(store, Pulse()), Texts(world.base / "texts", source.digest)

    def add(self, path, before, after, **more):
        edit = TextEdit(Author("s"), self.texts.put(before), self.texts.put(after))
        origin = Origin(edit.author, "Edit", Account("", frozenset(), ""), {})
        self.queue.add(self.project, path, edit, origin, **more)

    def due(self):
        [queued] = self.queue.changes(EVERYTHING, UNFINISHED)
        examine = ChangeReader(self.queue, self.texts).examine
        [due] = anyio.run(examine, Scope(self.project.root, {}), [queued])
        return due.change.path, due.change.before, due.change.after


@pytest.fixture
def bench(world):
    store = Store(world.base / "state.db")
    with world.inside():
        yield Bench(world, store)
    store.close()


@pytest.mark.parametrize(
    "edits", [[(A, B), (B, C)], [(B, C), (A, B)], [(B, C), (A, C)], [(A, C), (B, C)]]
)
def test_no_order_of_two_hooks_hides_a_line(bench, edits):
    bench.folder.write("a.py", C)
    for before, after in edits:
        bench.add("a.py", before, after)
    assert bench.due() == ("a.py", A, C)


def test_a_change_follows_a_file_that_moved_while_its_review_was_failing(bench):
    bench.add("a.py", A, B)
    bench.queue.set_state(running := bench.queue.changes(EVERYTHING, UNFINISHED), "running")
    bench.folder.write("b.py", B)
    bench.add("b.py", B, B, old_path="a.py")
    bench.queue.put_back(running[0], "failed")
    assert bench.due() == ("b.py", A, B)


def test_with_a_text_lost_more_is_reviewed(world, bench):
    bench.folder.write("a.py", C)
    bench.add("a.py", A, C)
    (world.base / "texts" / source.digest(C)).write_text("spoilt by a power cut")
    assert bench.due() == ("a.py", A, C)


def test_a_file_that_git_has_replaced_is_not_taken_for_the_edit(bench):
    bench.folder.sh("git switch -qc other && echo other >> a.py && git commit -qam other")
    bench.add("a.py", A, B)
    [queued] = bench.queue.changes(EVERYTHING, UNFINISHED)
    bench.queue.set_state([queued], "running")
    examine = ChangeReader(bench.queue, bench.texts).examine
    [skipped] = anyio.run(examine, Scope(bench.project.root, {}), [queued])
    assert skipped.reason == GONE


@pytest.mark.parametrize("state", ["running", "failed"])
def test_a_pinned_change_takes_no_later_edit(bench, state):
    bench.add("a.py", A, B)
    bench.queue.set_state(earlier := bench.queue.changes(EVERYTHING, UNFINISHED), state)
    bench.queue.pin(bench.project.key, Pin("tree", None, None, 0))
    bench.add("a.py", A, C)
    if state == "running":
        bench.queue.put_back(earlier[0], "settling")
    changes = bench.queue.changes(EVERYTHING, ["settling"])
    assert {c.snapshot: bench.texts.get(c.latest) for c in changes} == {"tree": B, "": C}
