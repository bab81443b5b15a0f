"""The plugin and its skills, in the real Claude Code."""

import json
import re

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


def test_every_skill_calls_real_commands_and_none_may_write_unasked(world):
    texts = [skill.read_text() for skill in SKILLS]
    assert all("@HOW_TO_RUN@" in text and "unsandboxed" not in text for text in texts)
    assert {tools for t in texts for tools in re.findall("allowed-tools:(.*)", t)} == {" @RUN@"}
    called = {name for text in texts for name in re.findall(r"`codexd (\w+)", text)}
    assert called <= set(re.findall(r"^  (\w+) ", world.cli("--help").stdout, re.M))


def test_a_claude_code_that_cannot_run_the_hooks_is_refused(world):
    (world.bin / "claude").unlink()
    (world.bin / "claude").write_text("#!/bin/sh\necho '2.1.99 (Claude Code)'\n")
    (world.bin / "claude").chmod(0o755)
    assert "need 2.1.139. Run `claude update`" in world.cli("install", "claude", check=3).stderr
    assert not (world.state / "claude-code").exists()
