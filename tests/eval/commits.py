"""Puts real commits that brought in a bug to Codex, from clones that the user names."""

import os
import tempfile
from pathlib import Path

import anyio

from codexd.codex.failures import Failure
from codexd.codex.request import Progress
from codexd.codex.service import Codex
from codexd.project import settings
from codexd.review import packing
from codexd.scope import files
from codexd.scope.scope import Scope
from codexd.store import Store
from codexd.worktree.snapshots import Snapshots
from tests.benchmarks import regressions
from tests.eval.harness import NEAR, briefing_for, serious_findings


async def judge(codex, snapshots, regression):
    """Whether the fault was found, and the titles of all the serious findings."""
    env, progress = dict(os.environ), Progress()
    found = files.of_commit(snapshots, Scope(regression.clone.resolve(), env), regression.change)
    briefing = briefing_for(codex.callers.register(env), settings.load(env).settings, found)
    limit = briefing.settings.max_file_bytes
    parts = [part for change in regression.changes() for part in packing.parts_of(change, limit)]
    told = await serious_findings(codex, briefing, parts, progress)
    hit = any(
        f.file == fault.file and f.line - NEAR <= fault.end and fault.start <= f.line_end + NEAR
        for f in told
        for fault in regression.faults
    )
    return hit, [finding.title for finding in told]


async def run(chosen, report=print):
    """Returns how many faults were found, and how many commits were judged."""
    store, hits = Store(Path(":memory:")), []
    with tempfile.TemporaryDirectory() as state:
        async with anyio.create_task_group() as tasks:
            codex, snapshots = Codex(store, tasks), Snapshots(Path(state))
            for regression in chosen:
                try:
                    hit, titles = await judge(codex, snapshots, regression)
                except Failure as failure:
                    report(f"{regression.change[:12]} failed: {failure}")
                    continue
                hits.append(hit)
                report(
                    f"{regression.change[:12]} {'found' if hit else 'missed'}: {'; '.join(titles)}"
                )
            tasks.cancel_scope.cancel()
    store.close()
    return sum(hits), len(hits)


def labelled(clones):
    return [r for clone in clones for r in regressions.labelled(Path(clone)) if r.faults]
