"""Replay real regressions from local clones, with no model, and score each first request.

    uv run python -m tests.benchmarks.replay [--mine N] CLONE...

A place is *shown* if a view has one of its lines. It is *pointed at* if it is shown, or if the map
names a line in it or within three lines of it. That says that the reviewer was told where to look,
not that it was shown all that it went on to read.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from codexd.project import secrets
from codexd.review import names, prompts, views
from tests.benchmarks import regressions
from tests.benchmarks.regressions import Place, Regression

FIXED_BYTES = 12_000
"""What a request costs before it holds any change: Codex's own text, the tools and the schema."""
PART_BYTES, REQUEST_BYTES = 20_000, 64 * 1024
NEAR = 3
LEAST_POINTED_AT, MOST_BYTES = 0.55, 32_700


class Request(NamedTuple):
    views: dict[str, str]
    map: str
    size: int


class CommitFiles:
    def __init__(self, clone: Path, commit: str) -> None:
        self._clone, self._commit = clone, commit

    def lines_with(self, words: Sequence[str]) -> Iterator[tuple[str, int, str]]:
        patterns = [f"-e{word}" for word in words]
        found = regressions.git(self._clone, "grep", "-InwFz", *patterns, self._commit, "--")
        for path, number, text in re.findall(r"^\w+:([^\0]+)\0(\d+)\0(.*)", found, re.M):
            yield path, int(number), text

    def text_of(self, path: str) -> str | None:
        return secrets.mask(regressions.text(self._clone, self._commit, path)) or None


def first_request(regression: Regression) -> Request:
    changes = regression.changes()
    shown = {change.path: "\n".join(views.render(change, PART_BYTES)) for change in changes}
    places = names.describe(changes, CommitFiles(regression.clone, regression.change))
    blocks = [prompts.fence("file", view, path=path) for path, view in shown.items()]
    size = len("\n".join([*blocks, prompts.fence("map", places)]).encode())
    return Request(shown, places, size + FIXED_BYTES * (1 + size // REQUEST_BYTES))


def is_shown(place: Place, request: Request) -> bool:
    numbers = re.findall(r"^(\d+)\+?\|", request.views.get(place.file, ""), re.M)
    return any(place.start <= int(number) <= place.end for number in numbers)


def is_pointed_at(place: Place, request: Request) -> bool:
    rows = re.findall(rf"^{re.escape(place.file)}: (.*)", request.map, re.M)
    numbers = re.findall(r" (\d+)\b", " ".join(rows))
    is_near = any(place.start - NEAR <= int(number) <= place.end + NEAR for number in numbers)
    return is_near or is_shown(place, request)


def score(replayed: Iterable[Regression]) -> Counter[str]:
    total: Counter[str] = Counter()
    for regression in replayed:
        request = first_request(regression)
        total.update(changes=1, bytes=request.size, map=len(request.map.encode()))
        total["views"] += sum(len(view.encode()) for view in request.views.values())
        for kind, places in ("faults", regression.faults), ("lookups", regression.lookups):
            total[kind] += len(places)
            total[f"{kind} shown"] += sum(is_shown(place, request) for place in places)
            total[f"{kind} pointed at"] += sum(is_pointed_at(place, request) for place in places)
    return total


def report(title: str, total: Counter[str]) -> None:
    print(f"{title}: {total['changes']} changes")
    for kind, label in ("faults", "Faulty places"), ("lookups", "Deciding look-ups"):
        for how in ("shown", "pointed at") if total[kind] else ():
            count = total[f"{kind} {how}"]
            print(f"  {f'{label} {how}':30}{count} of {total[kind]} ({count / total[kind]:.0%})")
    if total["changes"]:
        whole, shown, places = (
            f"{total[key] / total['changes'] / 1000:.1f} KB" for key in ("bytes", "views", "map")
        )
        print(f"  {'Bytes a change':30}{whole}, with {shown} of views and {places} of map")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument(
        "--mine", type=int, default=0, metavar="N", help="also replay N blamed commits of each"
    )
    options = parser.parse_args()
    for clone in options.clones:
        if not regressions.git(clone, "rev-parse", "--git-dir"):
            parser.error(f"{clone} is not a git repository")
    total = score(r for clone in options.clones for r in regressions.labelled(clone))
    if not total and not options.mine:
        known = ", ".join(sorted({row["repo"] for row in regressions.rows()}))
        parser.error(f"no labelled commit is in these clones. Use --mine, or clone one of: {known}")
    report("Model-labelled", total)
    if options.mine:
        mined = (r for c in options.clones for r in islice(regressions.mined(c), options.mine))
        report("Mined", score(mined))
    # The limits are of the whole set. A few of its commits may well miss them.
    if total["changes"] == len(regressions.rows()) and (
        total["lookups pointed at"] < LEAST_POINTED_AT * total["lookups"]
        or total["bytes"] > MOST_BYTES * total["changes"]
    ):
        sys.exit("A limit was missed")


if __name__ == "__main__":
    main()
