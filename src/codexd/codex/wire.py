"""The parts of app-server's protocol that codexd reads, under the names its schema gives them."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw

T = TypeVar("T")


def decode(data: Raw, kind: type[T], field: str = "") -> T:
    """Decode a result or a notification's parameters, or only one `field` of them."""
    if field:
        data = decode(data, dict[str, Raw]).get(field, Raw(b"null"))
    return msgspec.json.decode(data, type=kind)


class Message(msgspec.Struct):
    """A response, a notification, or a request to us."""

    id: int | str | None = None
    method: str | None = None
    params: Raw = Raw(b"{}")
    result: Raw = Raw(b"{}")
    error: dict[str, Any] | None = None


class Camel(msgspec.Struct, rename="camel"):
    pass


class Addressed(Camel):
    thread_id: str | None = None


class Identified(Camel):
    id: str


class ThreadStartResponse(Camel):
    thread: Identified
    model: str
    active_permission_profile: Identified | None = None


class CommandAction(Camel):
    type: str
    path: str | None = None
    query: str | None = None
    command: str = ""


class FileUpdateChange(Camel):
    path: str


class ThreadItem(Camel):
    type: str
    id: str = ""
    text: str = ""
    command: str = ""
    command_actions: list[CommandAction] = []
    exit_code: int | None = None
    changes: list[FileUpdateChange] = []
    saved_path: str | None = None
    query: str = ""


class DynamicToolCallParams(Camel):
    tool: str
    arguments: Any


class TurnError(Camel):
    message: str
    codex_error_info: str | dict[str, Any] | None = None


class ErrorNotification(Camel):
    error: TurnError
    will_retry: bool


class TurnSummary(Camel):
    status: str
    items: list[ThreadItem] = []
    error: TurnError | None = None


class TokenUsageBreakdown(Camel):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0


class ThreadTokenUsage(Camel):
    last: TokenUsageBreakdown


class ThreadTokenUsageUpdatedNotification(Camel):
    turn_id: str
    token_usage: ThreadTokenUsage


class RateLimitWindow(Camel):
    used_percent: float
    window_duration_mins: int | None = None
    resets_at: float | None = None


class CreditsSnapshot(Camel):
    has_credits: bool
    unlimited: bool

    @property
    def can_pay(self) -> bool:
        return self.has_credits or self.unlimited


class RateLimitSnapshot(Camel):
    limit_id: str | None = None
    primary: RateLimitWindow | None = None
    secondary: RateLimitWindow | None = None
    credits: CreditsSnapshot | None = None
    rate_limit_reached_type: str | None = None


class GetAccountRateLimitsResponse(Camel):
    rate_limits: RateLimitSnapshot
    ordinary_usage_allowed: bool | None = None


class GetAccountResponse(Camel):
    requires_openai_auth: bool
    account: dict[str, Any] | None = None
    workspace_routing: dict[str, Any] | None = None


class ExperimentalFeature(Camel):
    name: str
    enabled: bool
    default_enabled: bool


class SkillMetadata(Camel):
    path: str


class SkillsListEntry(Camel):
    skills: list[SkillMetadata]


class ConfigRequirements(Camel):
    allowed_approval_policies: list[object] | None = None
    allowed_permission_profiles: dict[str, bool] | None = None
    allowed_sandbox_modes: list[object] | None = None
    allowed_web_search_modes: list[object] | None = None
    feature_requirements: dict[str, bool] | None = None
    cli_auth_credentials_store: str | None = None


class ConfigRequirementsReadResponse(Camel):
    requirements: ConfigRequirements | None = None


class Model(Camel):
    model: str
    is_default: bool = False
    upgrade: str | None = None


class CommandExecResponse(Camel):
    exit_code: int
    stdout: str
    stderr: str
