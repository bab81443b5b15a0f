"""Switch each of Codex's features and settings in turn, and show how a reviewer's request moves.

python -m tests.benchmarks.leaks
"""

import difflib
import sys

from tests.codex.test_settings import INSIDE_FEATURES, SETTINGS, sent_under, switched_features
from tests.support.world import World


def main():
    world, leaks = World(), 0
    try:
        world.config(maxWorkers=1)
        plain, lines = sent_under(world, []), SETTINGS + INSIDE_FEATURES + switched_features(world)
        for line in lines:
            if (sent := sent_under(world, [line])) != plain:
                leaks += 1
                changes = difflib.unified_diff(plain.split("\n"), sent.split("\n"), n=0)
                print(line, *(f"    {change[:160]}" for change in changes), sep="\n", flush=True)
        print(f"{leaks} of {len(lines)} changed the request")
    finally:
        world.close()
    return bool(leaks)


if __name__ == "__main__":
    sys.exit(main())
