"""How soon after a turn's end `codexd chat` has returned its answer."""

import json
import random
import statistics
import threading
import time

from tests.support.codex_tui import Desk
from tests.support.tmux import Tmux
from tests.support.world import World, eventually

ROUNDS = 20


def measure() -> dict[str, float]:
    """From the model's last byte being released to the command's exit, so Codex's share counts."""
    world = World()
    tmux = Tmux(world)
    try:
        desk = Desk(world.project(), tmux)
        desk.open()
        pauses = random.Random(0)
        delays = [_round(desk, f"question {n}", pauses.uniform(0.2, 0.7)) for n in range(ROUNDS)]
    finally:
        tmux.close()
        world.close()
    return {"median_seconds": statistics.median(delays), "worst_seconds": max(delays)}


def _round(desk, prompt, thinking):
    release = threading.Event()
    desk.replies[prompt] = {"until": release, "text": f"Re: {prompt}"}
    command = desk.world.bin / "codexd", "chat", "--json", prompt
    client = desk.world.spawn(*command, cwd=desk.project.root, env=desk.env)
    eventually(lambda: prompt in desk.asked)
    time.sleep(thinking)  # so that the turn ends at any point between two of the daemon's looks
    ended = time.monotonic()
    release.set()
    job = json.loads(client.communicate()[0])
    delay = time.monotonic() - ended
    assert (job["answer"], job["source"]) == (f"Re: {prompt}", "record"), job
    return delay


if __name__ == "__main__":
    print(measure())
