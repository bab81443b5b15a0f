import sys

from tests.benchmarks import (
    chat,
    cost,
    fairness,
    plugin,
    repositories,
    scale,
    survey,
    tui,
    turns,
    watch,
)
from tests.benchmarks.tools import Row, milliseconds


def chat_rows():
    took = chat.measure()
    detail = f"median {milliseconds(took['median_seconds'])}"
    yield Row("Chat: turn's end to answer, worst of 20", took["worst_seconds"], "s", detail, 0.5)


SECTIONS = {
    "turns": turns.rows,
    "cost": cost.rows,
    "scale": scale.rows,
    "fairness": fairness.rows,
    "plugin": plugin.rows,
    "chat": chat_rows,
    "survey": survey.rows,
    "tui": tui.rows,
    "watch": watch.rows,
    "repositories": repositories.rows,
}

if unknown := set(sys.argv[1:]) - SECTIONS.keys():
    sys.exit(f"There is no section {min(unknown)}. Choose from: {', '.join(SECTIONS)}")
missed = 0
for name in sys.argv[1:] or SECTIONS:
    print(name)
    for row in SECTIONS[name]():
        print(row, flush=True)
        missed += not row.passes
sys.exit(f"{missed} missed their limit (!)" if missed else 0)
