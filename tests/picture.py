"""Draws docs/tui.svg from the real `codexd tui` in tmux, after reviews by a scripted model.

uv run python -m tests.picture
"""

import io
import re
import time
from contextlib import closing

from rich.console import Console
from rich.terminal_theme import SVG_EXPORT_THEME
from rich.text import Text

from tests.support.models import answer, finding
from tests.support.tmux import Tmux
from tests.support.world import CHECKOUT, World

FILES = {
    "shop/refund.py": '''\
from shop import gateway


def refund(order, cents):
    """Pay back part of an order."""
    if cents > order.total:
        raise ValueError("too much")
    gateway.pay(order.card, cents)
    order.refunds.append(cents)
    return order
''',
    "shop/search.py": """\
def orders(db, name):
    return db.execute(f"SELECT * FROM orders WHERE name = '{name}'")
""",
    "shop/bill.py": """\
def split(cents, people):
    return [cents // people] * people


def tax(cents, rate):
    return round(cents * rate)
""",
    "tests/test_bill.py": "def test_split():\n    assert split(90, 3)\n",
}
FINDINGS = [
    finding("shop/search.py", "return db.execute(", "critical", "A name can inject SQL"),
    finding("shop/refund.py", "if cents > order.total:", "high", "Refunds can exceed the total")
    | {
        "body": "Earlier refunds are not counted. Two refunds of 80 on an order of 100 both pass, "
        "and the customer is paid 160.",
        "recommendation": "Compare with the total less sum(order.refunds).",
    },
    finding("shop/refund.py", "gateway.pay(order.card, cents)", "med", "A retry pays twice"),
    finding("shop/bill.py", "return [cents // people] * people", "med", "The remainder is lost"),
    finding("shop/bill.py", "return round(cents * rate)", "med", "Half a cent rounds to even"),
    finding("tests/test_bill.py", "assert split(90, 3)", "low", "The test passes for any list"),
]


def stage(world):
    """A branch with findings that its agent has heard, and an edit in the queue."""
    window = {"used-percent": 23, "window-minutes": 300, "reset-at": int(time.time()) + 7200}
    headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
    world.codex.script = lambda request: (
        answer(*(f for f in FINDINGS if f["file"] in request.files)) | {"headers": headers}
    )
    project = world.project("shop", debounceMs=60_000)
    project.sh("git switch -qc refunds")
    session = project.session("7c1e52a9-0b3d-4f6e")
    for path, text in FILES.items():
        session.edit(path, text)
    project.settle()
    session.edit("shop/invoice.py", "def number(order):\n    return order.id\n")
    return project


def as_svg(screen, width, theme=SVG_EXPORT_THEME):
    console = Console(record=True, width=width, file=io.StringIO())
    console.print(Text.from_ansi(screen, no_wrap=True))
    svg = console.export_svg(title="codexd tui", unique_id="tui", theme=theme)
    return re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.S)


def main():
    with closing(World()) as world, closing(Tmux(world)) as tmux:
        pane = tmux.start("codexd", "tui", cwd=stage(world).root, width=100, height=32)
        tmux.expect(pane, "check: fails")
        tmux("send-keys", "-t", pane, "j")
        tmux.expect(pane, "Pay back")
        screen = tmux("capture-pane", "-epN", "-t", pane)
    (CHECKOUT / "docs/tui.svg").write_text(as_svg(screen, 100))


if __name__ == "__main__":
    main()
