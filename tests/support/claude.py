"""Running the real Claude Code, headless or in tmux."""

import json


def write(project, path, content):
    return {"tool": "Write", "input": {"file_path": str(project.root / path), "content": content}}


def bash(command):
    return {"tool": "Bash", "input": {"command": command}}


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
