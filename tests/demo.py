"""One real Claude Code run, reviewed by the real Codex. Both models are scripted: no login needed.

uv run python -m tests.demo
"""

import textwrap
from contextlib import closing

from tests.support import claude
from tests.support.models import answer, finding, in_turn
from tests.support.world import World

CONTEXT = "A shop.\n\n## Invariants\n\n- The shares of a bill add up to its total.\n"
BUGGY = "def split(cents, people):\n    return [cents // people] * people\n"
MENDED = """\
def split(cents, people):
    share, rest = divmod(cents, people)
    return [share + (n < rest) for n in range(people)]
"""
FINDING = finding("bill.py", "return [cents // people] * people", title="The remainder is lost") | {
    "body": "split(100, 3) gives 99 cents in all, but shares must add up to the total.",
    "recommendation": "Hand out the remainder, one cent each.",
}


def show(title, text):
    print(f"\n== {title}\n{textwrap.indent(text.strip(), '   ')}")


def main():
    print("Claude Code, Codex and codexd are real here. Both MODELS ARE SCRIPTED, so this shows")
    print("how a finding travels, and says nothing about how well a real model reviews.")
    with closing(World()) as world:
        project = world.project("shop", marker=False)
        project.cli("init", "--yes", "--context", "-", input=CONTEXT)
        world.codex.script = in_turn(answer(FINDING), answer())
        world.claude.steps = [
            claude.write(project, "bill.py", BUGGY),
            {"text": "Done."},
            claude.write(project, "bill.py", MENDED),
        ]
        claude.headless(project, "Add a function that splits a bill.")
        show("Claude wrote bill.py, and ended its turn", BUGGY)
        show("Codex's model was sent", world.codex.requests[0].prompt)
        seen = world.claude.requests[2].replace("\\n", "\n").replace('\\"', '"')
        start = seen.index("Codex reviewed your edits")
        show("Claude's model was woken with", seen[start : seen.index('"why"', start) + 5])
        show("Claude mended it, and Codex's model was sent", world.codex.requests[1].prompt)
        show("codexd findings --all", project.cli("findings", "--all").stdout)
        show("codexd status", project.cli("status").stdout)


if __name__ == "__main__":
    main()
