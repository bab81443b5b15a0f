"""Real agent turns, replayed through codexd's timing rule and through codex-pair's.

turns.json has only their timing. For the bytes, each edit changes one line of a real file.
"""

import json
import random
import statistics
from pathlib import Path
from typing import NamedTuple

from codexd.background import debounce
from codexd.project.settings import Settings
from tests.benchmarks.cost import codex_pair_review, sent
from tests.benchmarks.tools import Row, fresh_world, one_line_edit, sample_files

BASELINE_QUIET, BASELINE_LIMIT = 15, 60
SAMPLE_FILES = 20


class Review(NamedTuple):
    at: float
    edits: list
    """Each is its time and the number of its file."""
    ends_turn: bool


class Played(NamedTuple):
    turns: list

    @property
    def reviews_a_turn(self):
        return statistics.mean(map(len, self.turns))

    @property
    def median_wait(self):
        return statistics.median(
            r.at - at for turn in self.turns for r in turn for at, _ in r.edits
        )

    @property
    def share_early(self):
        """The share of the reviews that start before their turn's last edit."""
        return 1 - len(self.turns) / sum(map(len, self.turns))


def load():
    return json.loads(Path(__file__).with_suffix(".json").read_text())["turns"]


def replay(turns):
    return Played([list(_reviews(events)) for events in turns])


def _reviews(events):
    edits, slots = [], {}
    for now, kind, *file in events:
        if edits and (due := min(debounce.due_times(list(slots.values())).values())) <= now:
            yield Review(due, edits, ends_turn=False)
            edits, slots = [], {}
        if kind == "edit":
            edits.append((now, *file))
            first = next(at for at, edited in edits if [edited] == file)
            timers = debounce.timers(first, now, Settings(), in_turn=True)
            slots[file[0]] = debounce.Slot(str(file), "", str(file), "", True, "", now, *timers)
        elif not edits:
            continue
        elif kind in ("commit", "end") or (
            kind == "check" and debounce.is_due_at_tests(edits[0][0], now)
        ):
            yield Review(now, edits, ends_turn=kind == "end")
            edits, slots = [], {}
        else:
            latest = max(slots, key=lambda file: slots[file].due)
            due = debounce.after_command(slots[latest].due, now, Settings())
            slots[latest] = slots[latest]._replace(due=due)


def baseline_reviews(events):
    """The file of each review that codex-pair makes: 15 s after its last edit, or 60 s in all."""
    pending, files = {}, []
    for now, _, file in (event for event in events if event[1] == "edit"):
        first, last = pending.get(file, (None, None))
        if first is None or now >= min(last + BASELINE_QUIET, first + BASELINE_LIMIT):
            files.append(file)
            first = now
        pending[file] = first, now
    return files


def rows():
    turns = load()
    played, baseline = replay(turns), list(map(baseline_reviews, turns))
    detail = f"codex-pair {statistics.mean(map(len, baseline)):.2f}; "
    detail += f"{played.share_early:.0%} start before the turn's last edit"
    yield Row(f"Reviews a turn, in {len(turns)} real turns", played.reviews_a_turn, "", detail, 1.5)
    yield Row("Median wait from edit to review", played.median_wait, "s", "", 100)
    files = sample_files(SAMPLE_FILES)
    theirs, ours = _baseline_bytes(files, baseline), _own_bytes(files, played)
    detail = f"{len(ours)} against {len(theirs)}"
    yield Row("Requests for those turns, times fewer", len(theirs) / len(ours), "x", detail)
    detail = " against ".join(f"{sum(s) / len(turns) / 1000:.1f} KB a turn" for s in (ours, theirs))
    yield Row("Bytes for those turns, times fewer", sum(theirs) / sum(ours), "x", detail, 10, True)


def _path(files, turn, file):
    """Each turn starts at another sample. One with more files than there are uses copies."""
    return f"{file // len(files)}/{list(files)[(turn + file) % len(files)]}"


def _baseline_bytes(files, turns):
    """Each file is sent once. It goes whole, so its size hardly depends on the edit."""
    with fresh_world() as world:
        project = world.project(files=files)
        for path, text in files.items():
            codex_pair_review(project, path, text)
        size = dict(zip(files, sent(world), strict=True))
    return [
        size[_path(files, n, file).partition("/")[2]]
        for n, turn in enumerate(turns)
        for file in turn
    ]


def _own_bytes(files, played):
    """Each review's edits go through the daemon and the real Codex. The clock is skipped."""
    generator, sizes = random.Random(1), []
    with fresh_world() as world:
        project = world.project(files={f"0/{path}": text for path, text in files.items()})
        for number, reviews in enumerate(played.turns):
            paths = {_path(files, number, file) for review in reviews for _, file in review.edits}
            texts = {path: files[path.partition("/")[2]] for path in paths}
            for path, text in texts.items():
                project.write(path, text)
            session = project.session(f"s{number}")
            for review in reviews:
                edited = {}
                for path in (_path(files, number, file) for _, file in review.edits):
                    edited[path] = texts[path] = one_line_edit(texts[path], generator)
                for path, text in edited.items():
                    session.edit(path, text)
                if review.ends_turn:
                    session.stop()
                project.settle()
            sizes += sent(world)
            project.sh("git checkout -q . && git clean -fdq")
    return sizes
