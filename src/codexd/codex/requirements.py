"""Checks a task against managed requirements, which Codex would otherwise enforce in silence."""

from codexd.codex import wire
from codexd.codex.request import Access

_SANDBOX_MODES = {
    "read": "read-only",
    "write": "workspace-write",
    "everything": "danger-full-access",
}


def forbidden(access: Access, rules: wire.ConfigRequirements) -> str | None:
    """Say why a thread cannot have this access. Nothing that a reviewer needs is forbidden."""
    features, profiles = rules.feature_requirements or {}, rules.allowed_permission_profiles
    if access.web_search and "live" not in _allowed(rules.allowed_web_search_modes, "live"):
        return "live web search (allowed_web_search_modes)"
    if access.images and features.get("image_generation") is False:
        return "making images (features.image_generation)"
    if not (mode := _SANDBOX_MODES.get(access.files)):
        return None
    if mode not in _allowed(rules.allowed_sandbox_modes, mode):
        return f"the sandbox mode {mode} (allowed_sandbox_modes)"
    if profiles is not None and not (access.files == "everything" and profiles.get(f":{mode}")):
        return "the permission profile that it runs under (allowed_permission_profiles)"
    if features.get("shell_tool") is False:
        return "a shell (features.shell_tool)"
    if not approval_policy(rules, "on-request"):
        return "commands that nobody approves (allowed_approval_policies)"
    return None


def approval_policy(rules: wire.ConfigRequirements, wanted: str) -> str | None:
    """Pick an allowed policy that runs sandboxed commands unattended, preferring `wanted`."""
    allowed = _allowed(rules.allowed_approval_policies, wanted)
    return next((p for p in (wanted, "on-request", "never") if p in allowed), None)


def _allowed(listed: list[object] | None, wanted: str) -> list[object]:
    return [wanted] if listed is None else listed
