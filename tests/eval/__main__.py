"""Review quality on the model-labelled cases. It spends your Codex quota: four reviews a case.

uv run python -m tests.eval [PREFIX...]
"""

import sys

import anyio
import structlog

from tests.eval import corpus, harness


def report(trial):
    outcome = trial.failure or "; ".join(trial.titles) or "nothing"
    print(f"{trial.case.id} {trial.variant}, {trial.style}: {outcome}", file=sys.stderr)


structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
cases = [case for case in corpus.load() if case.id.startswith(tuple(sys.argv[1:]) or "")]
if not cases:
    sys.exit("No case's id starts with that. Ids look like billing/name.")
print(harness.table(anyio.run(harness.run, cases, report)))
