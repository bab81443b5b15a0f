"""The configuration of a thread: which tools it has, and what they can reach."""

import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from codexd import paths
from codexd.codex.request import TurnRequest
from codexd.codex.setup import CodexSetup
from codexd.offload import blocking
from codexd.project import secrets

# Unguessable, because a project's own Codex configuration could add to a profile it can name.
PROFILE = f"codexd-{os.urandom(4).hex()}"
# Codex's time to start a thread grows with the square of this number.
MAX_HIDDEN = 250

# At each turn Codex runs git in the project, outside the sandbox, which would execute the
# repository's filters and send its remotes upstream. Commands do not inherit this.
NO_GIT = {"GIT_DIR": os.devnull}

# Whatever would run, or read files, outside the sandbox.
_ISOLATED: dict[str, object] = {
    **{
        f"features.{name}": False
        for name in """
            apps plugins hooks memories goals view_image sleep_tool shell_snapshot tool_suggest
            browser_use computer_use image_generation unbounded_connection_retries
            """.split()
    },
    "features.multi_agent_v2.enabled": False,
    "agents.enabled": False,
    "notify": [],
    "web_search": "disabled",
    "tools.experimental_request_user_input.enabled": False,
    "allow_login_shell": False,
    "thread_unload_delay_secs": 0,
}
# Text that a reviewer has no use for, and that would be paid for in every request.
_LEAN: dict[str, object] = {
    "project_doc_max_bytes": 0,
    "include_permissions_instructions": False,
    "include_apps_instructions": False,
    "include_collaboration_mode_instructions": False,
    "include_environment_context": False,
    "features.unified_exec_tty": False,
    "features.code_mode.excluded_tool_namespaces": ["clock"],
}
# Current models call tools from JavaScript, and Codex can keep its own out of that by namespace.
# Other models gain nothing by it, and their providers may not know namespaces.
NO_TOOLS_OF_CODEX = {"features.code_mode.excluded_tool_namespaces": ["clock", "functions"]}
# A thread cannot unset what the user has set, so each of these is given a value.
_UNPERSONAL: dict[str, object] = {
    "developer_instructions": "",
    "personality": "none",
    "service_tier": "default",
    "model_verbosity": "low",
    "model_reasoning_summary": "none",
    "tools.update_plan.enabled": False,
    "features.code_mode.direct_only_tool_namespaces": [],
}
# These decide how Codex logs in and connects, and change nothing that the model is sent.
_CONNECTING = {
    "enable_request_compression",
    "psp",
    "respect_system_proxy",
    "secret_auth_storage",
    "system_proxy_fallback",
    "use_agent_identity",
}
# These defaults may differ by model, so they are given only in place of a user's value.
_IF_SET = {
    "tool_output_token_limit": 10_000,
    "features.code_mode.default_exec_yield_time_ms": 30_000,
}
_TABLES = {"code_mode", "multi_agent_v2"}
"""We set keys inside these features."""
# Codex's own instructions send the model to these.
_OPEN_IN_CODEX_HOME = {"skills", "generated_images", "tmp", "AGENTS.md"}
_CREDENTIAL_STORES = """
    .claude .gemini .cursor .config/gh .config/gcloud .config/hub .config/op
    .config/git/credentials .config/github-copilot .config/rclone .cargo/credentials.toml
    .cargo/credentials .gem/credentials .m2/settings.xml .gradle/gradle.properties .terraform.d
    .local/share/keyrings .cache/huggingface/token .bash_history .zsh_history .mozilla
    .config/google-chrome .config/chromium Library/Keychains Library/Cookies
    """.split()


def unpersonal(setup: CodexSetup, service_tier: str | None) -> dict[str, object]:
    """What undoes the user's own Codex settings for a reviewer, apart from the chosen profile."""
    config = dict(_UNPERSONAL)
    for name, default in setup.changed_features.items():
        if name not in _CONNECTING:
            is_table = name in _TABLES or isinstance(setup.value(f"features.{name}"), dict)
            config[f"features.{name}{'.enabled' * is_table}"] = default
    config |= {key: usual for key, usual in _IF_SET.items() if setup.value(key)}
    # Codex sends these labels with every request. They can be emptied, but not removed.
    if labels := setup.config.get("responses_api_metadata"):
        config["responses_api_metadata"] = dict.fromkeys(labels, "")
    return config | setup.profile | ({"service_tier": service_tier} if service_tier else {})


def isolated(request: TurnRequest, mcp_servers: Iterable[str]) -> dict[str, object]:
    """The tools of a thread, before any is given access to files."""
    config = _ISOLATED | (_LEAN if request.instructions else {})
    if not request.access.writes:  # skills lie where it cannot read
        config |= {"skills.include_instructions": False, "skills.bundled.enabled": False}
    config["mcp_servers"] = {name: {"enabled": False} for name in mcp_servers}
    config["web_search"] = "live" if request.access.web_search else "disabled"
    config["features.image_generation"] = request.access.images
    config["shell_environment_policy"] = _environment(request)
    return config


def _environment(request: TurnRequest) -> dict[str, object]:
    """What commands see. No mode shows them the provider's key."""
    if not request.access.writes:
        return {"inherit": "core", "include_only": ["PATH", "HOME", "LANG"]}
    harmless = ("_PROXY", "_FILE", "_DIR")
    keys = [name for name in request.caller.account.needs if not name.upper().endswith(harmless)]
    scratch = request.access.scratch
    moved = (
        dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME", "npm_config_cache"), scratch) if scratch else {}
    )
    return {"ignore_default_excludes": False, "exclude": [*keys, *NO_GIT], "set": moved}


def in_own_namespace(tools: Sequence[Mapping[str, object]]) -> dict[str, object]:
    return {"type": "namespace", "name": "project", "description": "", "tools": tools}


def without_shell() -> dict[str, object]:
    return {"features.shell_tool": False}


@blocking
def confined(
    request: TurnRequest, hidden: Iterable[str], codex_files: Iterable[str]
) -> dict[str, object]:
    """A permission profile that denies the `hidden` paths, and the user's credentials."""
    writing = request.access.files == "write"
    inside: dict[str, object] = {".": "write" if writing else "read"}
    filesystem: dict[str, object] = {":workspace_roots": inside}
    for path in hidden:
        (filesystem if os.path.isabs(path) else inside)[_literal(path, request.root / path)] = (
            "deny"
        )
    if writing:
        filesystem |= {":root": "read"} | (
            {scratch: "write"} if (scratch := request.access.scratch) else {}
        )
    else:
        filesystem |= {":minimal": "read"}
        filesystem |= {f"{folder}/**": "deny" for folder in opened_by_minimal()}
        # With nothing denied, a command that the user's Codex rules allow skips the sandbox.
        inside.setdefault(".git", "deny")
    needed = list(map(Path, codex_files))
    for store in _private_paths(request, needed):
        if (writing or store.is_relative_to(request.root)) and not request.root.is_relative_to(
            store
        ):
            filesystem[_literal(str(store), store)] = "deny"
    filesystem |= dict.fromkeys(map(str, needed), "read")
    profile = {"filesystem": filesystem, "network": {"enabled": request.access.network}}
    return {"default_permissions": PROFILE, "permissions": {PROFILE: profile}}


def opened_by_minimal() -> tuple[str, ...]:
    """On macOS `:minimal` lets commands read and write these. Only a pattern overrules that."""
    return ("/private/tmp", "/private/var/tmp") if sys.platform == "darwin" else ()


def _literal(name: str, path: Path) -> str:
    """Codex reads `app/[id]/.env` as a pattern, which would not match that file."""
    escaped = re.sub(r"[][*?]", r"[\g<0>]", name)
    return name if escaped == name else escaped + ("/**" if path.is_dir() else "")


def _private_paths(request: TurnRequest, needed: list[Path]) -> set[Path]:
    home = Path(request.caller.env.get("HOME") or Path.home())
    names = os.listdir(home) if home.is_dir() else []
    stores = [*filter(secrets.is_secret_name, names), *secrets.SECRET_FOLDERS, *_CREDENTIAL_STORES]
    ours = paths.home(), paths.socket().parent, paths.config().parent
    private = {path.resolve() for path in (*(home / name for name in stores), *ours)}
    # Nothing inside a denied folder can be allowed again, and Codex's home may hold Codex itself.
    codex_home = Path(request.caller.account.home).resolve()
    private.discard(codex_home)
    for entry in codex_home.iterdir() if codex_home.is_dir() else ():
        if entry.name not in _OPEN_IN_CODEX_HOME:
            private.add(entry.resolve())
    return {p for p in private if p.exists() and not any(n.is_relative_to(p) for n in needed)}
