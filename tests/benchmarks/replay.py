"""Replay real regressions from local clones, through the real Codex with a scripted model.

    uv run python -m tests.benchmarks.replay [--mine N] CLONE...

A place is *shown* if a view or the map has a line of it. It is *pointed at* if it is shown, or if
the map names a line in it or within three lines of it. That says that the reviewer was told where
to look, not that it was shown all that it went on to read.
"""

import argparse
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks import regressions
from tests.benchmarks.cost import INSTRUCTIONS
from tests.benchmarks.regressions import Place, Regression
from tests.benchmarks.tools import fresh_world
from tests.support.models import answer

NEAR = 3
LEAST_POINTED_AT, MOST_BYTES, LEAST_SAVING = 0.75, 30_000, 3.5


class Request(NamedTuple):
    views: dict[str, str]
    map: str
    code: dict[str, str]
    """The bodies that follow the map's list, by file."""
    rules: int
    size: int


class Traffic:
    """Counts bytes. Those that repeat the start of a request with the same cache key are cached."""

    def __init__(self) -> None:
        self.total = self.uncached = 0
        self._earlier: dict[str, list[str]] = {}

    def add(self, requests) -> None:
        for request in requests:
            items = [{k: v for k, v in item.items() if k != "id"} for item in request.body["input"]]
            text = json.dumps([request.body.get("instructions"), request.body.get("tools"), items])
            earlier = self._earlier.setdefault(request.body["prompt_cache_key"], [])
            shared = (os.path.commonprefix([text, other]) for other in earlier)  # noqa: RUF071
            cached = max(map(len, shared), default=0)
            earlier.append(text)
            self.total += request.size
            self.uncached += request.size - min(cached, request.size)


def checked_out(world, regression: Regression) -> Path | None:
    """A partial clone may lack a file of the commit, which is then left out."""
    root = world.home / "clones" / regression.clone.resolve().as_posix().replace("/", "_")
    if not root.exists():
        world.run(
            "git",
            "clone",
            "-q",
            "--shared",
            "--no-checkout",
            regression.clone.resolve(),
            root,
            check=0,
        )
    done = world.run("git", "checkout", "-qf", regression.change, cwd=root, check=None)
    return None if done.returncode else root


def through_codexd(world, root: Path, regression: Regression) -> list:
    """The requests of `review --commit`, with the look-ups made as calls of `read`."""
    rounds = [
        {"calls": [("read", {"path": p.file, "start": p.start, "end": p.end}) for p in places]}
        for places in regression.rounds
    ]
    world.codex.requests.clear()
    world.codex.script = [*rounds, answer()]
    world.cli("review", "--commit", regression.change, *regression.files, cwd=root, check=None)
    return list(world.codex.requests)


def through_the_baseline(world, root: Path, regression: Regression) -> list:
    """One `codex exec` with the whole files, which makes the same look-ups in its shell."""
    rounds = [
        {"shell": "; ".join(f"sed -n {p.start},{p.end}p {p.file}" for p in places)}
        for places in regression.rounds
    ]
    world.codex.requests.clear()
    world.codex.script = [*rounds, answer()]
    files = (
        f"{path}\n{regressions.text(regression.clone, regression.change, path)}"
        for path in regression.files
    )
    command = "codex exec --ephemeral --sandbox read-only --json -".split()
    world.run(*command, cwd=root, input="\n".join([INSTRUCTIONS, *files]), check=0)
    return list(world.codex.requests)


def first_request(requests: list) -> Request:
    """A change that is split over several requests has several first ones."""
    first = [request for request in requests if not request.outputs]

    def blocks(tag: str) -> str:
        found = (re.findall(rf"<({tag}-\w+)[^\n]*>\n(.*?)\n</\1>", r.prompt, re.S) for r in first)
        return "\n".join(text for some in found for _, text in some)

    views = {path: view for request in first for path, view in request.files.items()}
    body = re.compile(r"^== (.*)\n((?:(?:\d+\|.*|\.\.\.)(?:\n|$))+)", re.M)
    listed, code = body.sub("", blocks("map")), dict(body.findall(blocks("map")))
    return Request(views, listed, code, len(blocks("context").encode()), sum(r.size for r in first))


def is_shown(place: Place, request: Request) -> bool:
    rows = f"{request.views.get(place.file, '')}\n{request.code.get(place.file, '')}"
    numbers = re.findall(r"^(\d+)\+?\|", rows, re.M)
    return any(place.start <= int(number) <= place.end for number in numbers)


def is_pointed_at(place: Place, request: Request) -> bool:
    folder, name = map(re.escape, os.path.split(place.file))
    label = rf"{re.escape(place.file)}|{folder}/\n(?: .*\n)*? {name}"
    rows = re.findall(rf"^(?:{label}): (.*)", request.map, re.M)
    numbers = re.findall(r" (\d+)\b", " ".join(rows))
    is_near = any(place.start - NEAR <= int(number) <= place.end + NEAR for number in numbers)
    return is_near or is_shown(place, request)


def score(replayed: Iterable[Regression], *, baseline: bool) -> Counter[str]:
    total: Counter[str] = Counter()
    ours, theirs = Traffic(), Traffic()
    with fresh_world() as world:
        for regression in replayed:
            if not (root := checked_out(world, regression)):
                print(f"Left out: {regression.change} cannot be checked out", file=sys.stderr)
                continue
            ours.add(requests := through_codexd(world, root, regression))
            total.update(_score(regression, first_request(requests)))
            if baseline:
                theirs.add(through_the_baseline(world, root, regression))
    for name, traffic in ("codexd", ours), ("baseline", theirs):
        total.update({f"{name} total": traffic.total, f"{name} uncached": traffic.uncached})
    return total


def _score(regression: Regression, request: Request) -> Counter[str]:
    total = Counter(
        changes=1, bytes=request.size, map=len(request.map.encode()), rules=request.rules
    )
    total["views"] += sum(len(view.encode()) for view in request.views.values())
    total["code"] += sum(len(rows.encode()) for rows in request.code.values())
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
        whole, shown, places, code, rules = (
            f"{total[key] / total['changes'] / 1000:.1f} KB"
            for key in ("bytes", "views", "map", "code", "rules")
        )
        parts = f"views {shown}, map {places}, its code {code}, rules {rules}"
        print(f"  {'Bytes a change':30}{whole}: {parts}")
    for kind in ("total", "uncached") if total["baseline total"] else ():
        ours, theirs = (
            total[f"{name} {kind}"] / total["changes"] / 1000 for name in ("codexd", "baseline")
        )
        figures = f"{ours:.1f} KB against {theirs:.1f} KB, {theirs / ours:.1f}x fewer"
        print(f"  {f'With look-ups, {kind}':30}{figures}")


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
    total = score(
        (r for clone in options.clones for r in regressions.labelled(clone)), baseline=True
    )
    if not total["changes"] and not options.mine:
        known = ", ".join(sorted({row["repo"] for row in regressions.rows()}))
        parser.error(f"no labelled commit is in these clones. Use --mine, or clone one of: {known}")
    report("Model-labelled", total)
    if options.mine:
        mined = (r for c in options.clones for r in islice(regressions.mined(c), options.mine))
        report("Mined", score(mined, baseline=False))
    # The limits are of the whole set. A few of its commits may well miss them.
    if total["changes"] == len(regressions.rows()) and (
        total["lookups pointed at"] < LEAST_POINTED_AT * total["lookups"]
        or total["baseline total"] < LEAST_SAVING * total["codexd total"]
        or total["bytes"] > MOST_BYTES * total["changes"]
    ):
        sys.exit("A limit was missed")


if __name__ == "__main__":
    main()
