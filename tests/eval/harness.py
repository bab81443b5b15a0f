"""Puts the model-labelled cases to Codex, with codexd's views and with whole files."""

import asyncio
import os
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from codexd.changes.change import FileChange
from codexd.codex.failures import Failure
from codexd.codex.request import Progress
from codexd.codex.service import Codex
from codexd.project import marker
from codexd.protocol.findings import reaches
from codexd.review import packing, prompts
from codexd.review.pipeline import Briefing, review
from codexd.review.rules import Rules
from codexd.scope.files import on_disk
from codexd.store import Store
from codexd.worktree import source
from codexd.worktree.snapshots import Snapshots

STYLES = ("views", "whole files")
NEAR = 3
"""A finding counts as the fault's if it is within this many lines of the faulty one."""


@dataclass
class Trial:
    case: object
    variant: str
    style: str
    flagged: bool = False
    """On a bug, the fault was found. On a twin, anything at `med` or above was reported."""
    titles: tuple = ()
    tokens: int = 0
    seconds: float = 0
    failure: str | None = None


def prepare(case, variant, style, root, env):
    """Writes the edited project. Returns it, and the parts that the reviewer is shown."""
    case.write(root)
    (root / marker.FOLDER).mkdir()
    (root / marker.MARKER).write_text(case.context)
    files = dict.fromkeys(edit.file for edit in case.edits(variant))
    before = {file: source.read(root, file) for file in files}
    case.apply(root, variant)
    project = marker.find(root, env)
    changes = [FileChange.of(file, before[file], source.read(root, file)) for file in files]
    if style == "whole files":  # as codex-pair sends them: no diff and no line numbers
        return project, [packing.Part(change, change.after) for change in changes]
    limit = project.settings.max_file_bytes
    return project, [part for change in changes for part in packing.parts_of(change, limit)]


def briefing_for(caller, settings, found):
    return Briefing(
        caller=caller,
        settings=settings,
        files=found,
        rules=Rules(found, agent_files=True),
        instructions=prompts.text("reviewer"),
        background=True,
    )


async def serious_findings(codex, briefing, parts, progress):
    outcomes = [await review(codex, briefing, some, progress) for some in packing.pack(parts)]
    return [f for outcome in outcomes for f in outcome.findings if reaches(f.severity, "med")]


async def judge(codex, trial, env):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as state:
        root, case, progress = Path(folder).resolve(), trial.case, Progress()
        project, parts = prepare(case, trial.variant, trial.style, root, env)
        found, began = on_disk(Snapshots(Path(state)), root, env), time.monotonic()
        briefing = briefing_for(codex.callers.register(env), project.settings, found)
        try:
            told = await serious_findings(codex, briefing, parts, progress)
        except Failure as failure:
            return replace(trial, failure=str(failure))
        if trial.variant == "bug":
            line = case.faulty_line_number(root)
            told = [
                p
                for p in told
                if p.file == case.faulty_file and p.line - NEAR <= line <= p.line_end + NEAR
            ]
    tokens, seconds = progress.usage.input + progress.usage.output, time.monotonic() - began
    return replace(
        trial,
        flagged=bool(told),
        titles=tuple(p.title for p in told),
        tokens=tokens,
        seconds=seconds,
    )


async def run(cases, report=lambda trial: None):
    """Uses the Codex, the login and the ASK_CODEX_* settings of this process's environment."""
    waiting = (
        Trial(c, variant, style) for c in cases for variant in ("bug", "twin") for style in STYLES
    )
    done = []

    async def keep_judging():
        for trial in waiting:
            done.append(judged := await judge(codex, trial, dict(os.environ)))
            report(judged)

    store = Store(Path(":memory:"))
    async with anyio.create_task_group() as tasks:
        codex = Codex(store, tasks)
        await asyncio.gather(keep_judging(), keep_judging())
        tasks.cancel_scope.cancel()
    store.close()
    return done


def table(trials):
    rows = [f"{'':<12}{'recall':>9}{'false alarms':>14}{'tokens':>11}{'seconds':>9}{'failed':>8}"]
    for style in STYLES:
        judged = [trial for trial in trials if trial.style == style and not trial.failure]
        bugs, twins = ([t.flagged for t in judged if t.variant == v] for v in ("bug", "twin"))
        failed = sum(trial.style == style for trial in trials) - len(judged)
        rows.append(
            f"{style:<12}{f'{sum(bugs)}/{len(bugs)}':>9}{f'{sum(twins)}/{len(twins)}':>14}"
            f"{sum(t.tokens for t in judged):>11,}{sum(t.seconds for t in judged):>9.0f}{failed:>8}"
        )
    return "\n".join(rows)
