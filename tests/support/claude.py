"""Running the real Claude Code, headless or in tmux."""

import json
import shutil
import sys

import pytest

RUN, WRITE = (f"mcp__plugin_codexd_cli__{name}" for name in ("run", "write"))

needs_sandbox = pytest.mark.skipif(
    sys.platform == "linux" and not (shutil.which("bwrap") and shutil.which("socat")),
    reason="Claude Code's sandbox needs bubblewrap and socat",
)


def write(project, path, content):
    return {"tool": "Write", "input": {"file_path": str(project.root / path), "content": content}}


def bash(command):
    return {"tool": "Bash", "input": {"command": command}}


def codexd(*args, tool=RUN, **more):
    return {"tool": tool, "input": {"args": args, **more}}


def results(world):
    """The text that each tool call of the latest conversation returned."""
    contents = (m["content"] for m in world.claude.conversations[-1] if m["role"] == "user")
    blocks = (block for content in contents if isinstance(content, list) for block in content)
    given = (block["content"] for block in blocks if block["type"] == "tool_result")
    return [c if isinstance(c, str) else "".join(part["text"] for part in c) for c in given]


def turn_sandbox_on(world):
    """At its strictest: no command may ask to leave it."""
    path = world.home / ".claude/settings.json"
    sandbox = dict.fromkeys(("enabled", "failIfUnavailable", "autoAllowBashIfSandboxed"), True)
    sandbox["allowUnsandboxedCommands"] = False
    path.write_text(json.dumps(json.loads(path.read_text()) | {"sandbox": sandbox}))


def headless(project, prompt="go", *options, allowed="Bash,Write,Edit,Read,Skill,Agent"):
    command = "claude", "-p", prompt, "--permission-mode", "acceptEdits", *options
    return project.world.run(*command, f"--allowedTools={allowed}", cwd=project.root, check=0)


def skip_first_run_dialogs(project):
    world = project.world
    path = world.home / ".claude.json"
    known = json.loads(path.read_text()) if path.exists() else {}
    known |= {
        "hasCompletedOnboarding": True,
        "theme": "dark",
        "customApiKeyResponses": {"approved": [world.env["ANTHROPIC_API_KEY"]], "rejected": []},
        "projects": {str(project.root): {"hasTrustDialogAccepted": True}},
    }
    path.write_text(json.dumps(known))
