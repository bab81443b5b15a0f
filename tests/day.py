"""Plays the day of docs/day.md, and writes what it printed into that page's code blocks.

uv run python -m tests.day
"""

import re
import textwrap
import time
from contextlib import closing

from tests.background.test_pauses import spent
from tests.demo import BUGGY, CONTEXT, FINDING, MENDED
from tests.support.models import answer, finding, to_settle
from tests.support.world import CHECKOUT, World, eventually

PAGE = CHECKOUT / "docs/day.md"
BLOCK = re.compile(r"^```text\n(.*?)^```$", re.M | re.S)

TABLE = """\
def seat(names):
    if not names:
        raise ValueError("A table needs a guest.")
    return list(names)
"""
PAY = """\
from bill import split
from table import seat


def pay(cents, names):
    guests = seat(names)
    return dict(zip(guests, split(cents, len(guests))))
"""
FALSE_ALARM = finding("pay.py", "split(cents, len(...))", "med", "An empty table divides by zero")
WITHDRAWAL = {"findings": [], "ruling": "withdraw", "reason": "seat() raises before split() runs."}
REFUND = "def refund(paid, cents):\n    return paid - cents\n"
OVERDRAWN = finding("refund.py", "paid - cents", "med", "A refund can exceed what was paid")


def confirms(request):
    return answer(fixed=[id for id, _, _ in to_settle(request)])


def play(world):
    """Yields the text of each block."""
    shop = world.project("shop", {"table.py": TABLE}, marker=False)
    shop.sh("git clone -q --bare . ../shop.git && git remote add origin ../shop.git")
    shop.sh("git fetch -q && git switch -qc split")
    agent, codex = shop.session(), world.codex

    def typed(*commands):
        text = "".join(f"$ {command}\n{shop.sh(f'{command} 2>&1')}" for command in commands)
        return text.replace(str(world.home), "~")

    def folded(text):
        return "".join(f"{textwrap.fill(line, 96)}\n" for line in text.split("\n"))

    def turn(path, text, reviewer):
        """What the hook puts out at the prompt that follows a turn and its review."""
        codex.script = reviewer
        agent.edit(path, text)
        agent.stop()
        shop.settle()
        return agent.prompt()

    # Most of what `init` prints is about this machine.
    yield re.sub(r"(?s)\n.*(Reviews are on.*?\n)\n.*", r"\n...\n\1", typed("codexd init --yes"))
    shop.write(".codex-pair/context.md", CONTEXT)

    told = turn("bill.py", BUGGY, [{"search": {"pattern": "split"}}, answer(FINDING)])
    yield folded(told.context)
    yield folded(told.notice)

    told = turn("bill.py", MENDED, confirms)
    assert not told.context
    yield folded(told.notice) + typed("codexd findings --status fixed")

    turn("pay.py", PAY, answer(FALSE_ALARM))
    codex.script = [{"read": {"path": "table.py"}}, {"text": WITHDRAWAL}]
    [alarm] = shop.findings()
    yield typed(f'codexd dispute {alarm["id"]} --reason "seat() refuses an empty table"')

    turn("refund.py", REFUND, answer(OVERDRAWN))
    shop.sh("git add -A && git commit -qm 'Split and refund bills'")
    yield typed("git switch -q main", "codexd findings", "git switch -q split", "codexd findings")

    capped = REFUND.replace("- cents", "- min(cents, paid)")
    yield folded(turn("refund.py", capped, spent(time.time() + 2 * 3600)).notice)
    codex.script = confirms
    shop.cli("resume")
    eventually(lambda: shop.settle() or len(shop.findings("fixed")) == 2)

    shop.sh("git commit -qam 'Cap refunds'")
    shop.write("table.py", TABLE.replace("list(names)", "sorted(names)"))
    yield typed("codexd check")

    shop.sh("git commit -qam 'Sort the guests' && codexd install git")
    asked = len(codex.requests)
    yield typed("git push origin split")
    assert len(codex.requests) == asked


if __name__ == "__main__":
    with closing(World()) as world:
        blocks = play(world)
        page = BLOCK.sub(lambda _: f"```text\n{next(blocks)}```", PAGE.read_text())
    PAGE.write_text(page)
