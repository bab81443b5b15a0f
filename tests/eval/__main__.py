"""Review quality on the model-labelled cases. It spends your Codex quota: four reviews a case.

uv run python -m tests.eval [PREFIX...]
uv run python -m tests.eval --commits CLONE...
"""

import sys

import anyio
import structlog

from tests.eval import commits, corpus, harness


def report(trial):
    outcome = trial.failure or "; ".join(trial.titles) or "nothing"
    print(f"{trial.case.id} {trial.variant}, {trial.style}: {outcome}", file=sys.stderr)


structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
if sys.argv[1:2] == ["--commits"]:
    if not (chosen := commits.labelled(sys.argv[2:])):
        sys.exit(
            "No labelled commit is in these clones. tests/benchmarks/regressions.json lists them."
        )
    print("Found the fault in {} of {} commits".format(*anyio.run(commits.run, chosen)))
    sys.exit()
cases = [case for case in corpus.load() if case.id.startswith(tuple(sys.argv[1:]) or "")]
if not cases:
    sys.exit("No case's id starts with that. Ids look like billing/name.")
print(harness.table(anyio.run(harness.run, cases, report)))
