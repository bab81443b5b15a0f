"""The real Claude Code with its Bash sandbox on, and only what `init` or `install` set up."""

import json
import re

from tests.support import claude
from tests.support.models import answer, flag_markers, in_turn

pytestmark = claude.needs_sandbox

BUGS = "x = 1  # BUG:high:First\ny = 2  # BUG:high:Second\n"


def skill(name):
    return {"tool": "Skill", "input": {"skill": f"codexd:{name}"}}


def id_of(title, seen):
    return re.search(rf"{title} \(id (\w+)\)", seen)[1]


def test_findings_need_no_approval_and_everything_else_does(world):
    project = world.project(debounceMs=0)
    project.cli("init", "--yes")
    claude.turn_sandbox_on(world)

    def as_told(seen):
        tool, call = re.search(r"with the tool (\S+): (\{.*?\})", seen).groups()
        call = json.loads(f'"{call}"').replace("ID", id_of("First", seen))
        return {"tool": tool, "input": json.loads(call)}

    world.codex.script = in_turn(flag_markers, answer(ruling="withdraw", reason="So it is."))
    world.claude.steps = [
        claude.write(project, "a.py", BUGS),
        as_told,
        lambda seen: claude.bash(f"codexd ack {id_of('Second', seen)} --reason 'by shell'"),
        lambda seen: claude.codexd(
            "dispute", id_of("First", seen), "--reason", "see", tool=claude.WRITE
        ),
        claude.codexd("findings"),
        claude.codexd("review"),
        claude.codexd("task", "--mode", "implement", "go", tool=claude.WRITE),
        claude.bash("codexd task --mode implement go"),
    ]
    claude.headless(project, allowed="Read")
    _, dismissed, _, disputed, listed, review, task, by_shell = claude.results(world)
    assert dismissed.startswith("[Exit 0: done]\nDismissed")
    assert "`dispute`" in world.claude.requests[1] and "WITHDRAWN" in disputed
    closed = {found["reason"]: found["dismissed_by"] for found in project.findings("dismissed")}
    assert closed == {"see. Codex withdrew it: So it is.": "codex", "by shell": "agent"}
    assert "No open findings." in listed
    assert "permission" in review and "permission" in task
    assert claude.WRITE in by_shell
    assert [job["kind"] for job in project.json("jobs")] == ["dispute"]
    assert {entry["file"].rpartition("/")[2] for entry in project.log()} == {"a.py"}


def test_skills_work_without_init_and_approve_no_task_that_writes(world):
    project = world.project(marker=False)
    project.sh("git checkout -qb work && echo x > a.py && git add -A && git commit -qm work")
    project.write("lib/b.py", BUGS)
    world.cli("install", "claude")
    claude.turn_sandbox_on(world)
    (world.bin / "codexd").unlink()

    def submit(seen):
        claim = {"severity": "low", "category": "scope", "title": "It's wide"}
        id = re.search(r"debate submit (debate-\w+)", seen)[1]
        return claude.codexd("debate", "submit", id, stdin=json.dumps({"findings": [claim]}))

    world.claude.steps = [
        skill("review"),
        claude.codexd("consent", "--json"),
        claude.bash("cd lib"),
        claude.codexd("review", "b.py"),
        claude.codexd("debate", "start"),
        submit,
        claude.codexd("task", "--mode=implement", "go"),
        claude.codexd("task", "--mode=implement", "go", tool=claude.WRITE),
    ]
    claude.headless(project, allowed="Skill")
    _, consent, _, review, _, table, refused, unapproved = claude.results(world)
    assert claude.RUN in world.claude.requests[1]
    assert json.loads(consent.partition("\n")[2])["available"]
    assert "Why: First" in review and "Needs changes" in review
    assert "It's wide" in table
    assert "Use the `write` tool" in refused and "permission" in unapproved
    assert [job["id"][:6] for job in world.call("jobs.list")] == ["review"]


def test_a_typed_skill_sets_a_project_up_once_that_is_approved(world):
    project = world.project(marker=False)
    world.cli("install", "claude")
    claude.turn_sandbox_on(world)
    world.claude.steps = [
        claude.codexd("init", "--draft"),
        claude.codexd("init", "--yes", "--context", "-", stdin="No floats.\n", tool=claude.WRITE),
    ]
    claude.headless(project, "/codexd:status", allowed=claude.WRITE)
    draft, done = claude.results(world)
    assert "## Invariants" in draft and "Reviews are on." in done
    assert (project.root / ".codex-pair/context.md").read_text() == "No floats.\n"
