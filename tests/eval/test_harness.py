import re
import sys

import anyio
import pytest

from tests.benchmarks.regressions import Place, Regression
from tests.eval import commits, corpus, harness
from tests.support.models import answer, finding
from tests.support.world import CHECKOUT

CASES = corpus.load()


def test_the_faulty_line_and_its_invariant_are_in_each_request(world):
    """Through the daemon and the real Codex, as an agent's edit would go."""
    for number, case in enumerate(CASES):
        project = world.project(f"p{number}", git=False)
        project.configure(case.context)
        case.write(project.root)
        before = {edit.file: (project.root / edit.file).read_text() for edit in case.edits("bug")}
        case.apply(project.root, "bug")
        for file, text in before.items():
            world.call("edit", path=project.root / file, session="s", before=text)
        project.settle()
        request = world.codex.requests[number]
        assert case.invariant in request.prompt, case.id
        assert any(case.faulty_line in line for line in request.changed_lines(case.faulty_file))


@pytest.mark.parametrize("finds", [True, False])
def test_the_command_scores_a_scripted_reviewer(world, finds):
    case = CASES[0]
    found = answer(finding(case.faulty_file, case.faulty_line))
    twin = re.compile(".*".join(map(re.escape, case.edits("twin")[0].new.split("\n"))), re.S)
    world.codex.script = lambda r: found if finds and not twin.search(r.prompt) else answer()
    done = world.run(sys.executable, "-m", "tests.eval", case.id, cwd=CHECKOUT, check=0)
    for style, row in zip(harness.STYLES, done.stdout.splitlines()[1:], strict=True):
        assert row.removeprefix(style).split()[:2] == [f"{finds:d}/1", "0/1"]


def test_a_real_commit_is_judged_by_its_faulty_line(world):
    project = world.project(files={"a.py": "a = 1\n" * 20}, marker=False)
    project.sh("echo 'x  # BUG:high:Boom' >> a.py; git commit -qam bug")
    commit = project.sh("git rev-parse HEAD").strip()
    chosen = [
        Regression(project.root, commit, ["a.py"], [Place("a.py", n, n)], []) for n in (21, 2)
    ]
    with world.inside():
        assert anyio.run(commits.run, chosen, lambda line: None) == (1, 2)
