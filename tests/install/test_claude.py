"""The plugin and its skills, in the real Claude Code."""

import json
import re

from tests.support import claude
from tests.support.world import CHECKOUT

SKILLS = sorted((CHECKOUT / "clients/claude-code/plugin/skills").glob("*/SKILL.md"))


def test_install_is_valid_repeatable_and_undone(world):
    settings = world.home / ".claude/settings.json"
    settings.parent.mkdir()
    settings.write_text('{"theme": "dark"}')

    def installed():
        world.cli("install", "claude")
        files = settings, *filter(lambda p: p.is_file(), (world.state / "claude-code").rglob("*"))
        return {file: file.read_bytes() for file in files}

    assert installed() == installed()
    for folder in ("claude-code", "claude-code/plugin"):
        world.run("claude", "plugin", "validate", "--strict", world.state / folder, check=0)
    world.run("claude", "plugin", "disable", "codexd@codexd", check=0)
    installed()
    assert json.loads(settings.read_text())["enabledPlugins"] == {"codexd@codexd": True}
    for _ in range(2):
        world.cli("uninstall", "claude")
    assert "codexd" not in settings.read_text()
    assert json.loads(settings.read_text())["theme"] == "dark"


def test_claude_runs_the_review_skill_without_codexd_on_its_path(world):
    project = world.project(marker=False)
    project.write("a.py", "x = 1  # BUG:high:Boom\n")
    world.cli("install", "claude")
    (world.bin / "codexd").unlink()

    def as_the_skill_says(ending):
        pattern = rf'`(\\"[^`]*codexd\\" {ending})`'
        return lambda seen: claude.bash(json.loads(f'"{re.search(pattern, seen)[1]}"'))

    world.claude.steps = [
        {"tool": "Skill", "input": {"skill": "codexd:review"}},
        as_the_skill_says("consent --json"),
        as_the_skill_says("review"),
    ]
    claude.headless(project, allowed="Skill")
    assert r"\"available\":true" in world.claude.requests[2]
    assert "Why: Boom" in world.claude.requests[3]
    assert "NEEDS_CHANGES" in world.claude.requests[3]


def test_every_skill_calls_real_commands_and_none_leaves_the_sandbox(world):
    texts = [skill.read_text() for skill in SKILLS]
    assert all("sandbox" in text and "unsandboxed" not in text for text in texts)
    called = {name for text in texts for name in re.findall(r'scripts/codexd" (\w+)', text)}
    assert called <= set(re.findall(r"^  (\w+) ", world.cli("--help").stdout, re.M))


def test_the_debate_skills_commands_need_no_permission_prompt(world):
    project = world.project(marker=False)
    project.sh("git checkout -qb work && echo x > a.py && git add -A && git commit -qm work")
    world.cli("install", "claude")
    codexd = f'"{world.state}/claude-code/plugin/scripts/codexd"'

    def submit(_):
        said = world.claude.conversations[-1][-1]["content"][0]["content"]
        before, after = re.search(
            r"(printf %s ').*?(' \| codexd debate .*?)\n", said, re.S
        ).groups()
        claim = {"severity": "low", "category": "scope", "title": r"It\u0027s wide"}
        body = json.dumps({"findings": [claim]}, indent=1).replace("\\\\", "\\")
        return claude.bash(before + body + after.replace("codexd", codexd))

    skill = {"tool": "Skill", "input": {"skill": "codexd:debate"}}
    world.claude.steps = [skill, claude.bash(f"{codexd} debate start"), submit]
    claude.headless(project, allowed="Skill")
    assert "It's wide" in world.claude.requests[3].rpartition("tool_result")[2]
