"""Replay a clone's latest commits as an agent's work, and check that the log names every file.

    uv run python -m tests.benchmarks.history [--commits N] CLONE...

A commit is made in one of four ways in turn: by edit hooks, by a command, by a command that also
commits, and by one that does so on a branch and merges it. The daemon and Codex are real.
"""

import argparse
import itertools
import re
import sys
from collections import Counter
from pathlib import Path

from tests.benchmarks.tools import fresh_world

_ACCOUNTED = ("none", "concerns", "cached", "skipped")
_COMMIT = "git add -A && git commit -qm next --allow-empty"
_MOST_BY_HOOKS = 8


def names(project, command):
    return project.sh(command).split("\0")[:-1]


def changed_files(project, old, new):
    """Each path's mode in the new commit. A submodule's pointer is no file."""
    rows = names(project, f"git diff-tree -r -z --no-renames {old} {new}")
    pairs = zip(rows[::2], rows[1::2], strict=True)
    return {path: about.split()[1] for about, path in pairs if "160000" not in about[:14]}


def replay_commit(project, session, number, commit, changed):
    write = f"git read-tree --reset -u {commit}"
    way = number % 4
    if way == 0 and len(changed) <= _MOST_BY_HOOKS and set(changed.values()) == {"100644"}:
        for path in changed:
            text = project.world.spawn(
                "git", "cat-file", "blob", f"{commit}:{path}", cwd=project.root, text=False
            ).communicate()[0]
            session.edit(path, text)
    elif way <= 1:
        session.shell(write)
    elif way == 2:
        session.shell(f"{write} && {_COMMIT}")
    else:
        merge = "git checkout -q main && git merge -q --no-ff -m merge work"
        session.shell(f"git checkout -qB work && {write} && {_COMMIT} && {merge}")
    project.settle()
    project.sh(f"{write} && {_COMMIT}")  # The user commits what is left.


def replay(clone, count):
    """Returns how many files met each fate, and those that the log does not account for."""
    with fresh_world() as world:
        world.config(maxRequestsPerHour=100_000, maxLogBytes=10**9)
        project = world.project(git=False, marker=False)
        project.sh(f"git clone -q --shared --no-checkout '{clone}' .")
        commits = project.sh(f"git rev-list --first-parent -{count + 1} HEAD").split()[::-1]
        project.sh(f"git checkout -qB main {commits[0]}")
        project.configure()
        session, fates, missing, read = project.session(), Counter(), [], 0
        for number, (old, new) in enumerate(itertools.pairwise(commits)):
            changed = changed_files(project, old, new)
            session.prompt()
            if not number:
                session.shell("true")
                project.settle()
            replay_commit(project, session, number, new, changed)
            entries = project.log()[read:]
            read += len(entries)
            logged = {
                entry["file"].removeprefix(f"{project.root}/"): entry
                for entry in entries
                if entry.get("verdict") in _ACCOUNTED
            }
            missing += [f"{new[:10]} {path}" for path in changed.keys() - logged.keys()]
            fates["not changed, but logged"] += len(logged.keys() - changed.keys())
            for path in changed.keys() & logged.keys():
                reason = logged[path].get("reason", "reviewed")
                fates[re.sub(r"^(moved) to .*|:.*", r"\1", reason)] += 1
        print(f"{clone}: {len(commits) - 1} commits, {len(world.codex.requests)} requests")
        return fates, missing + world.crashes()


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument("--commits", type=int, default=200, metavar="N", help="of each clone")
    options, unaccounted = parser.parse_args(), 0
    for clone in options.clones:
        fates, missing = replay(clone.resolve(), options.commits)
        for fate, files in (+fates).most_common():
            print(f"{files:8} {fate}")
        print(f"{len(missing):8} not accounted for", *missing, sep="\n", flush=True)
        unaccounted += len(missing)
    sys.exit(bool(unaccounted))


if __name__ == "__main__":
    main()
