"""The configuration of a thread: its tools, and which of the user's settings are undone."""

from collections.abc import Iterable

from codexd.codex.request import TurnRequest
from codexd.codex.setup import CodexSetup
from codexd.codex.worker import NO_GIT
from codexd.masking import known_secrets

# This turns off whatever would run, or read files, outside the sandbox.
_ISOLATED: dict[str, object] = {
    **{
        f"features.{name}": False
        for name in """
            apps plugins hooks memories goals view_image sleep_tool shell_snapshot tool_suggest
            browser_use computer_use unbounded_connection_retries
            """.split()
    },
    "features.multi_agent_v2.enabled": False,
    "agents.enabled": False,
    "notify": [],
    "tools.experimental_request_user_input.enabled": False,
    "allow_login_shell": False,
    "project_doc_max_bytes": 0,  # Codex would send AGENTS.md unmasked, so the prompt has it.
    "thread_unload_delay_secs": 0,
}
# A reviewer has no use for this text, which would be paid for in every request.
_LEAN: dict[str, object] = {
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
_NEUTRAL: dict[str, object] = {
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
"""The features that must stay tables, since we set keys inside them."""


def without_personal_settings(setup: CodexSetup, service_tier: str | None) -> dict[str, object]:
    """Undo the user's own Codex settings for a reviewer, apart from the chosen profile."""
    config = dict(_NEUTRAL)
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
    """Choose a thread's tools, without yet giving any of them access to files."""
    config = _ISOLATED | (_LEAN if request.instructions else {})
    if not request.access.writes:  # It could not read the skills.
        config |= {"skills.include_instructions": False, "skills.bundled.enabled": False}
    config["mcp_servers"] = {name: {"enabled": False} for name in mcp_servers}
    config["web_search"] = "live" if request.access.web_search else "disabled"
    config["features.image_generation"] = request.access.images
    config["shell_environment_policy"] = _environment(request)
    return config


def _environment(request: TurnRequest) -> dict[str, object]:
    """Choose the variables that commands see. No mode shows them the provider's key."""
    if not request.access.writes:
        return {"inherit": "core", "include_only": ["PATH", "HOME", "LANG"]}
    harmless = ("_PROXY", "_FILE", "_DIR")
    keys = [name for name in request.caller.account.needs if not name.upper().endswith(harmless)]
    env, own = request.caller.whole_env, request.access.variables
    keys += [name for name in env if known_secrets.is_secret_variable(name, env[name])]
    return {"ignore_default_excludes": False, "exclude": [*keys, *NO_GIT], "set": own}
