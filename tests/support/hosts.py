"""The real Copilot CLI and OpenCode. Both talk to the world's scripted Claude."""

import json
import os
import shutil

import pytest

from tests.support import file_server
from tests.support.world import CHECKOUT

_INSTALLED = CHECKOUT / ".ci/tools/hosts"


def call(tool, **arguments):
    return {"tool": tool, "input": arguments}


def _link(world, name):
    variable = f"CODEXD_TEST_{name.upper()}"
    found = os.environ.get(variable) or shutil.which(name, path=_INSTALLED) or shutil.which(name)
    if not found:
        pytest.skip(f"`{name}` is missing: run .ci/install-hosts, or set {variable}")
    (world.bin / name).symlink_to(found)


def set_up_copilot(project, model="claude-sonnet-4.5"):
    world, home = project.world, project.world.home / ".copilot"
    _link(world, "copilot")
    world.env |= {
        "COPILOT_OFFLINE": "true",
        "COPILOT_AUTO_UPDATE": "false",
        "COPILOT_PROVIDER_TYPE": "anthropic",
        "COPILOT_PROVIDER_BASE_URL": world.claude.url,
        "COPILOT_PROVIDER_API_KEY": "dummy-copilot-key",
        "COPILOT_MODEL": model,
        # It unpacks 235 MB there at its first start.
        "XDG_CACHE_HOME": str(_INSTALLED / "cache"),
    }
    home.mkdir()
    program, *args = file_server.COMMAND
    server = {"type": "local", "command": program, "args": args, "tools": ["*"]}
    (home / "mcp-config.json").write_text(json.dumps({"mcpServers": {"files": server}}))
    (home / "config.json").write_text(json.dumps({"trustedFolders": [str(project.root)]}))
    world.cli("install", "copilot")


def set_up_opencode(world):
    """Its models are `anthropic/claude-sonnet-4-5`, and `anthropic/gpt-5`, which patches."""
    _link(world, "opencode")
    world.env |= {
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "npm_config_offline": "true",
    }
    options = {"baseURL": f"{world.claude.url}/v1", "apiKey": "dummy-opencode-key"}
    config = {
        "model": "anthropic/claude-sonnet-4-5",
        "autoupdate": False,
        "provider": {"anthropic": {"models": {"gpt-5": {}}, "options": options}},
        "mcp": {"files": {"type": "local", "command": file_server.COMMAND}},
    }
    world.cli("install", "opencode")
    (world.home / ".config/opencode/opencode.json").write_text(json.dumps(config))
