"""The bridge's tools, as the real Claude Code offers them to its model."""

import json
import re

from tests.support import claude
from tests.support.models import answer, finding

SKILL = {"tool": "Skill", "input": {"skill": "codexd:review"}}


def test_plan_mode_can_review_its_plan_and_can_change_nothing(world, project):
    world.cli("install", "claude")
    world.codex.script = answer()
    plan = world.home / ".claude/plans/refunds.md"
    plan.parent.mkdir()
    plan.write_text("1. Refund in cents.\n")
    world.claude.steps = [
        SKILL,
        claude.codexd("consent", "--json"),
        claude.codexd("review", "--kind", "plan", str(plan)),
        claude.codexd("pause", tool=claude.WRITE),
    ]
    command = "claude", "-p", "go", "--permission-mode", "plan", "--allowedTools=Skill"
    world.run(*command, cwd=project.root, check=0)
    _, consent, review, _ = claude.results(world)
    assert '"review":"always"' in consent
    assert review.startswith("[Exit 0: done]\n"), review
    assert "Refund in cents." in world.codex.requests[0].prompt
    assert project.status()["state"] == "active"


def test_a_long_result_leads_with_its_verdict_and_loses_nothing(world, project):
    world.cli("install", "claude")
    lines = [f"price_{number} = {number}" for number in range(40)]
    project.write("a.py", "\n".join(lines) + "\n")
    found = [
        finding("a.py", line, title=f"Wrong {line}.", line=at, body=f"Größe{at} " * 180)
        for at, line in enumerate(lines, 1)
    ]
    world.codex.script = [{"read": {"path": "a.py"}}, answer(*found)]

    def read_on(seen):
        if call := re.search(r'\{"args".*\}(?=\]$)', claude.results(world)[-1]):
            world.claude.steps.append(read_on)
            return {"tool": claude.RUN, "input": json.loads(call[0])}
        return {"text": "Done."}

    world.claude.steps = [SKILL, claude.codexd("review"), read_on]
    claude.headless(project, allowed="Skill")
    _, *parts = claude.results(world)
    assert parts[0].startswith("[Exit 1: findings]\n") and "Needs changes" in parts[0][:200]
    assert len("".join(parts).encode()) > 64_000
    assert all(len(part.encode()) < 21_000 for part in parts)
    assert all(f"Wrong {line}." in "".join(parts) for line in lines)
