"""Replay a clone's last commits as an agent's turns, check the branch, and count the bytes.

    uv run python -m tests.benchmarks.branch CLONE [--end REV]

The other side is codex-pair's method for each file of each turn (see `cost`), and then one
`codex review --base`, whose model runs `git diff` once. Neither side's model looks anything up.
"""

import argparse
import re
import statistics
import sys
from pathlib import Path

from tests.benchmarks.cost import codex_pair_review, sent
from tests.benchmarks.regressions import git
from tests.benchmarks.tools import Row, fresh_world, milliseconds, timed
from tests.support.models import answer

TURNS, MAX_FILE_BYTES = 20, 20_000
BY_HAND = "written_by_hand = 1"


def play(project, commit):
    """One turn. What an edit tool cannot write, such as a deletion, goes through the shell."""
    session = project.session()
    session.prompt()
    listing = git(project.root, "diff", "-z", "--no-renames", "--name-status", "HEAD", commit)
    for status, path in re.findall("(.)\0(.*?)\0", listing, re.S):
        text = git(project.root, "cat-file", "blob", f"{commit}:{path}") if status in "AM" else ""
        if text and "\ufffd" not in text and not (project.root / path).is_symlink():
            session.edit(path, text)
    session.shell(f"git read-tree --reset -u {commit} && git commit -q --allow-empty -C {commit}")
    session.stop()
    project.settle()


def codex_pair_view(project, path):
    """The whole file, or of a large one its head and the turn's diff, or else its two ends."""
    text = (project.root / path).read_text(errors="replace")
    lines, diff = text.split("\n"), git(project.root, "diff", "-U20", "HEAD~", "--", path)
    if len(text.encode()) <= MAX_FILE_BYTES:
        return text
    if len(diff.encode()) <= MAX_FILE_BYTES:
        return "\n".join([*lines[:80], diff])
    return text[:MAX_FILE_BYTES] if len(lines) <= 230 else "\n".join(lines[:150] + lines[-80:])


def rows(clone, commits):
    with fresh_world() as world:
        project = world.project(git=False, marker=False)
        world.run("git", "init", "-q", project.root, check=0)
        objects = git(clone, "rev-parse", "--path-format=absolute", "--git-path", "objects")
        project.write(".git/objects/info/alternates", objects)
        project.sh(f"git reset -q --hard {commits[0]} && git switch -qc work")
        project.configure()
        world.codex.script, ours, theirs = answer(), [], []
        for commit in commits[1:]:
            play(project, commit)
            files = {path for request in world.codex.requests for path in request.files}
            ours += sent(world)
            # The other side pays for no file that codexd left out.
            for path in sorted(path for path in files if (project.root / path).is_file()):
                codex_pair_review(project, path, codex_pair_view(project, path))
            theirs += sent(world)

        checked, at_check = project.json("check", check=None), sent(world)
        detail = f"{checked['verdict']}, {len(checked['covered'])} files covered"
        detail += "".join(f"; sent {path}" for path in checked["reviewed"])
        yield Row("Requests of the check", len(at_check), "", detail, 0)
        command = [world.bin / "codexd", "check"]
        took = [timed(world, command, cwd=project.root) for _ in range(5)]
        detail = f"the slowest of 5 took {milliseconds(max(took))}"
        yield Row("A covered branch answers in", statistics.median(took), "s", detail, 1)

        path = next(path for path in checked["covered"] if (project.root / path).is_file())
        project.write(path, f"{BY_HAND}\n".encode() + (project.root / path).read_bytes())
        project.cli("check")
        shown = [(p, n) for r in world.codex.requests for p in r.files for n in r.changed_lines(p)]
        assert (path, BY_HAND) in shown
        after_edit = sent(world)
        yield Row("Changed lines sent after one by hand", len(shown), "", _kb(after_edit), 1)

        world.codex.script = [{"shell": f"git diff {commits[0]}"}, answer()]
        world.run("codex", "review", "--base", "main", cwd=project.root, check=0)
        assert "diff --git" in world.codex.requests[-1].outputs[0]
        at_end, ours = sent(world), ours + at_check + after_edit
        detail = f"{_kb(ours)}, against {_kb(theirs)} and {_kb(at_end)}"
        ratio = sum(theirs + at_end) / sum(ours)
        yield Row("Bytes upstream, times fewer", ratio, "x", detail, 6, True)


def _kb(sizes):
    return f"{sum(sizes) / 1000:.0f} KB in {len(sizes)}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("clone", type=Path, metavar="CLONE")
    parser.add_argument("--end", default="HEAD", metavar="REV", help="the last commit to replay")
    options = parser.parse_args()
    listing = "rev-list", "--first-parent", "--reverse", f"--max-count={TURNS + 1}", options.end
    if len(commits := git(options.clone, *listing, "--").split()) <= TURNS:
        parser.error(f"{options.clone} is no git repository with {TURNS} commits before that")
    print(f"{commits[0][:12]}..{commits[-1][:12]}")
    missed = 0
    for row in rows(options.clone, commits):
        print(row, flush=True)
        missed += not row.passes
    sys.exit(f"{missed} missed their limit (!)" if missed else 0)


if __name__ == "__main__":
    main()
