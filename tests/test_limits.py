"""Every `MAX_` constant is a documented limit, or changes no result.

The limits that no other file takes past their end are tested here.
"""

import io
import json
import re
import sys
from importlib import import_module
from unittest import mock

import anyio
import click
import msgspec
import pytest

from codexd.bridge import command, server
from codexd.cli import following
from codexd.jobs import runner
from codexd.jobs.debate import service
from codexd.jobs.work import inventory
from codexd.jobs.work.blobs import Blobs
from codexd.project import consent, marker, settings
from codexd.protocol import api, debate, triage
from codexd.protocol.jobs import ReviewResult
from codexd.protocol.rpc import CodexdError
from codexd.store import Store
from tests.support.world import CHECKOUT
from tests.worktree.conftest import home, repo  # noqa: F401

# Each is given by the start of its row in the docs.
LIMITS = {
    "A file ": "worktree.source.MAX_FILE_BYTES",
    "Uncommitted files": "worktree.snapshots.MAX_FILES worktree.snapshots.MAX_BYTES",
    "One file's change": "background.triage.MAX_CHANGED_BYTES background.batch.MAX_PARTS",
    "Files that one shell": "background.claims.MAX_COMMAND_FILES",
    "Files that `watch`": "protocol.api.MAX_FILES_AT_ONCE",
    "Skipped files": "background.claims.MAX_LOGGED",
    "Changes that wait": "worktree.tracker.MAX_CLAIMABLE",
    "Files in the queue": "background.queue.MAX_QUEUED",
    "A target": "jobs.target.MAX_FILES jobs.target.MAX_REQUESTS jobs.target.MAX_CHARACTERS",
    "`context.md`": "project.marker.MAX_CONTEXT_BYTES",
    "A line of its": "project.settings._MAX_LINE",
    "Rules for": "review.rules.MAX_CHARACTERS",
    "`local.yaml`": "project.consent._MAX_BYTES",
    "One look-up": """review.tools.MAX_LINES review.tools.MAX_MATCHES review.tools.MAX_PATTERN
        review.tools.MAX_REPLY_CHARACTERS""",
    "Retries": "codex.failures.MAX_RETRIES",
    "Wakes and": "delivery.messages.MAX_NUDGES",
    "Paths to hide": "codex.permissions.MAX_HIDDEN",
    "Files copied": "jobs.work.inventory.MAX_COPIED_BYTES",
    "Unfinished jobs": "jobs.runner.MAX_UNFINISHED jobs.debate.service.MAX_RUNNING",
    "A job's log": "jobs.runner._MAX_LOG_LINES",
    "A debate ": "protocol.debate.MAX_ROUNDS protocol.debate.MAX_FINDINGS",
    "Text on standard": "cli.following._MAX_STDIN",
    "A hook's payload": "protocol.rpc.MAX_REQUEST_BYTES bridge.server._MAX_LINE",
    "JSON nesting": "protocol.rpc.MAX_NESTING",
    "Paths in one": "protocol.api.MAX_SKIPPED",
    "Findings in one": "protocol.triage.MAX_IDS",
    "Connections": "protocol.rpc.MAX_CONNECTIONS",
    "The plugin's tool": "bridge.server._MAX_CALLS bridge.command._MAX_OUTPUT",
    "Moved files": "worktree.tree.MAX_RENAMES",
    "What is read of a deleted": """project.change.MAX_DELETED_CHARACTERS
        project.change.MAX_DELETED_DATA_CHARACTERS""",
    "Known findings": "findings.recording.MAX_TOLD findings.recording.MAX_TOLD_OF_OTHER_FILES",
    "Files searched": "jobs.review._MAX_MENDING_FILES",
    "Earlier reviews": "findings.coverage._MAX_EDITS",
    "Commit messages": "jobs.revisions.MAX_COMMITS",
    "A debate's texts": "jobs.debate.points.MAX_PROSE jobs.debate.subject._MAX_LIST",
    "A task's diff": "jobs.work.describing._MAX_DIFF",
    "Problems in": "delivery.greeting._MAX_WARNINGS",
    "Files' last reviewed": "store.texts.MAX_BYTES",
}
NO_LIMITS = {
    "the size of a batch, and the rest goes in the next": """background.debounce.MAX_FILES
        review.packing.MAX_REQUEST_BYTES review.packing._MAX_FILES daemon.rpc._MAX_IN_FLIGHT""",
    "the size of a cache": """background.shell._MAX_OPEN project.marker._MAX_LOADED
        codex.seeds.MAX_SEEDS delivery.hooks._MAX_STATES delivery.sessions._MAX_ENDED_AGENTS
        delivery.sessions._MAX_OPEN_COMMANDS""",
    "how far a search for a hint or a place goes": """project.files._MAX_MENTIONS
        review.subjects._MAX_LINES review.places._MAX_HITS review.places._MAX_HOMES
        findings.moves._MAX_CANDIDATES findings.anchors._MAX_COPIES worktree.diff._MAX_DEPTH
        jobs.dispute._MAX_LINES install.draft._MAX_DEPENDENCIES bridge.relay._MAX_NOTES""",
    "it is documented with its feature": """paths._MAX_SOCKET_BYTES delivery.hooks._MAX_TASK
        background.queue._MAX_FAILURES""",
    "it is the system's own": "worktree.spelling._MAX_PATH",
    "it guards against a Codex that has gone wrong": "codex.worker._MAX_LINE",
}


def test_every_constant_is_accounted_for_and_the_docs_have_its_value():
    source, found = CHECKOUT / "src/codexd", set()
    for file in source.rglob("*.py"):
        module = ".".join(file.relative_to(source).with_suffix("").parts)
        for names in re.findall(r"^ *([A-Z_, ]+)(?::.*)? = ", file.read_text(), re.M):
            found |= {f"{module}.{name}" for name in re.findall(r"\b_?MAX_\w+", names)}
    assert found == set(" ".join([*LIMITS.values(), *NO_LIMITS.values()]).split())
    docs = (CHECKOUT / "docs/configuration.md").read_text().partition("## Fixed limits")[2]
    for start, names in LIMITS.items():
        [row] = [line for line in docs.splitlines() if line.startswith(f"| {start}")]
        numbers = {int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", row)}
        for module, _, name in (name.rpartition(".") for name in names.split()):
            value = getattr(import_module(f"codexd.{module}"), name)
            assert numbers & {value / unit for unit in (1, 2**10, 2**20, 10**6, 2**30)}, name


def test_a_projects_own_files(repo):  # noqa: F811
    repo.write(marker.MARKER, f"---\nmodel: {'x' * settings._MAX_LINE}\n---\n")
    project = marker.find(repo.root, {})
    assert project.settings.model is None and "context.md:2" in project.problems[0]
    repo.write(marker.MARKER, "x" * (marker.MAX_CONTEXT_BYTES + 1))
    assert "over the limit" in marker.find(repo.root, {}).off
    repo.write("local.yaml", "#" * (consent._MAX_BYTES + 1))
    with pytest.raises(CodexdError, match="over the limit"):
        consent._load(repo.root / "local.yaml")


def test_what_there_is_no_room_to_copy_is_named(repo, monkeypatch):  # noqa: F811
    monkeypatch.setattr(inventory, "MAX_COPIED_BYTES", 100)
    repo.write("large.bin", bytes(101))
    taken = inventory.take(repo.scope.git, (), repo.scope, Blobs(repo.root.parent))
    assert taken.too_large == ["large.bin"]


def test_input_that_is_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(bytes(following._MAX_STDIN + 1))))
    with pytest.raises(click.UsageError, match="over the limit"):
        following.text_or_stdin("-")
    for kind, field, most in (
        (api.Skip, "paths", api.MAX_SKIPPED),
        (triage.FindingIds, "ids", triage.MAX_IDS),
        (debate.Submit, "findings", debate.MAX_FINDINGS),
    ):
        with pytest.raises(msgspec.ValidationError, match=f"length <= {most}"):
            msgspec.convert({field: ["/a"] * (most + 1)}, kind)


def test_jobs_and_debates(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "MAX_UNFINISHED", 1)
    monkeypatch.setattr(runner, "_MAX_LOG_LINES", 1)
    monkeypatch.setattr(service, "MAX_RUNNING", 0)

    async def work(run):
        for line in "one", "two", "three":
            run.note(line)

    async def main():
        store = Store(tmp_path / "state.db")
        async with anyio.create_task_group() as tasks:
            jobs = runner.Runner(store, tasks, lambda event: None)
            job = "review", "", "", None, ReviewResult(target="", pinned=""), work, 10
            jobs.start(*job)
            with pytest.raises(CodexdError, match="which is the limit"):
                jobs.start(*job)
        with pytest.raises(CodexdError, match="which is the limit"):
            await service.Debates(store, None, jobs, None, None, None).start(None, None, None)
        logged = str(store.query("SELECT * FROM job_log"))
        store.close()
        assert "one" in logged and "from here on" in logged and "three" not in logged

    anyio.run(main)


def test_the_tool_server(home, monkeypatch, capfd):  # noqa: F811
    monkeypatch.setattr(command, "_MAX_OUTPUT", 10)
    assert command.run(["--help"], cwd=str(home), env={})[1].endswith("[The rest is cut.]")
    monkeypatch.setattr(server, "_MAX_CALLS", 0)
    call = {"id": 1, "method": "tools/call", "params": {"name": "run"}}
    server.McpServer(mock.Mock())._receive(json.dumps(call).encode())
    assert "Wait for one" in capfd.readouterr().out
