"""Draws docs/status.svg from the real `codexd status`, after reviews by a scripted model."""

import re
import time
from contextlib import closing

from rich.console import Console
from rich.text import Text

from tests.support.models import flag_markers
from tests.support.tmux import Tmux
from tests.support.world import CHECKOUT, World

EDITS = {
    "src/cart.py": "a = 1\n",
    "src/refund.py": "a = 1  # BUG:high:A\nb = 2  # BUG:med:B\n",
    "src/tax.py": "a = 1\n",
    "tests/test_refund.py": "a = 1  # BUG:low:C\n",
}

with closing(World()) as world, closing(Tmux(world)) as tmux:
    window = {"used-percent": 23, "window-minutes": 300, "reset-at": int(time.time()) + 7200}
    headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
    world.codex.script = lambda request: flag_markers(request) | {"headers": headers}
    project = world.project("shop")
    project.write(".codex-pair/ignore", "migrations/\n")
    for path, text in EDITS.items():
        project.session().reviewed(path, text)
    project.session().edit("src/invoice.py", "a = 1\n")
    pane = tmux.start("sh", "-c", "codexd status; cat", cwd=project.root, width=76)
    tmux.expect(pane, "src/cart.py")
    screen = tmux("capture-pane", "-ep", "-t", pane)

console = Console(record=True, width=76)
console.print(Text.from_ansi(screen))
svg = console.export_svg(title="codexd status", unique_id="status")
(CHECKOUT / "docs/status.svg").write_text(re.sub(r"@font-face \{.*?\}\s*", "", svg, flags=re.S))
