"""Reads the settings: the team's, then config.toml, the environment and the user's frontmatter."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from itertools import dropwhile
from pathlib import Path
from typing import Annotated, NamedTuple, get_args

import msgspec
from msgspec import Meta

from codexd import paths
from codexd.protocol.findings import Severity, Threshold, parse_severity
from codexd.protocol.jobs import Effort
from codexd.worktree import source

_Positive = Annotated[int, Meta(gt=0, le=10**12)]
_Natural = Annotated[int, Meta(ge=0, le=10**12)]
_Name = Annotated[str, Meta(pattern=r"^[^\s\"'\x00]+$")]


class TeamSettings(msgspec.Struct, frozen=True, rename="camel"):
    """What the team's committed file may set."""

    model: _Name | None = None
    fallback_model: _Name | None = None
    reasoning_effort: Effort = "medium"
    timeout_ms: _Positive = 800_000
    max_file_bytes: _Positive = 65_536
    debounce_ms: _Natural = 15_000
    debounce_max_ms: _Positive = 60_000
    surface_threshold: Severity = "med"
    block_on: Threshold = "off"
    wake_on: Threshold = "med"
    fail_on: Threshold = "med"
    base: _Name | None = None
    stop_wait_ms: _Natural = 120_000
    agent_files: bool = True


class ProjectSettings(TeamSettings, frozen=True, rename="camel"):
    """What the user's own frontmatter may set. It adds what costs or reveals something personal."""

    quota_reserve_percent: Annotated[float, Meta(ge=0, le=100)] = 10
    share_task: bool = False


class Settings(ProjectSettings, frozen=True, rename="camel"):
    """Every setting, with those that only config.toml may set."""

    quota_pause_ttl_ms: _Positive = 6 * 3_600_000
    failures_pause_ttl_ms: _Positive = 24 * 3_600_000
    max_log_bytes: _Positive = 2_000_000
    codex_binary: Annotated[str, Meta(min_length=1)] | None = None
    codex_profile: Annotated[str, Meta(pattern=r"^[\w.-]+$")] | None = None
    service_tier: _Name | None = None
    spend_credits: bool = False
    max_workers: Annotated[int, Meta(ge=1, le=32)] = 3
    max_turns: Annotated[int, Meta(ge=1, le=64)] = 4
    max_requests_per_hour: _Positive = 2000
    # Codex itself first retries a silent stream after 300 s.
    stall_timeout_ms: _Positive = 420_000
    worker_idle_ms: _Positive = 120_000
    idle_exit_ms: _Natural = 30 * 60_000
    allow_unsandboxed: bool = False
    given: frozenset[str] = frozenset()
    """The fields that somebody set, such as `debounce_ms`. It is no setting itself."""

    @property
    def background_turns(self) -> int:
        """How many turns background reviews may take. One is kept for work that is awaited."""
        return max(1, self.max_turns - 1)

    def by_key(self) -> dict[str, object]:
        """Give the values under the names that users write."""
        return {field.encode_name: getattr(self, field.name) for field in _FIELDS.values()}


VARIABLES = {
    "ASK_CODEX_MODEL": "model",
    "ASK_CODEX_FALLBACK_MODEL": "fallbackModel",
    "ASK_CODEX_REASONING_EFFORT": "reasoningEffort",
    "ASK_CODEX_TIMEOUT_MS": "timeoutMs",
    "ASK_CODEX_DEBOUNCE_MS": "debounceMs",
    "ASK_CODEX_DEBOUNCE_MAX_MS": "debounceMaxMs",
    "CODEX_PAIR_MAX_FILE_BYTES": "maxFileBytes",
    "CODEX_PAIR_QUOTA_PAUSE_TTL_MS": "quotaPauseTtlMs",
    "CODEX_PAIR_FAILURES_PAUSE_TTL_MS": "failuresPauseTtlMs",
    "CODEX_PAIR_MAX_LOG_BYTES": "maxLogBytes",
}
KILL_SWITCH = "CODEX_PAIR_DISABLED"

_FIELDS = {field.encode_name.lower(): field for field in msgspec.structs.fields(Settings)}
del _FIELDS["given"]
_PAIR = re.compile(
    r"""\s*(["']?)([\w-]+)\1\s*:\s*(?:"([^"]*)"|'([^']*)'|([^#].*?)?)(?:\s*(?<!\S)#.*)?"""
)
_FENCE = re.compile(r"\s*-{3,}\s*(#.*)?")
_MAX_LINE = 1000


class _Entry(NamedTuple):
    place: str
    key: str
    value: object


class SettingsFile(NamedTuple):
    """A file that holds settings. `name` says where it is, in a message about one of its lines."""

    name: str = ""
    text: str = ""
    problem: str = ""
    """Why the file cannot be read, if that is so."""

    @classmethod
    def unusable(cls, name: object, reason: source.NotText) -> "SettingsFile":
        problem = f"{name}: {reason}, so its settings are not used. {source.remedy(reason)}"
        return cls(str(name), "", problem)


NO_FILE = SettingsFile()


class Loaded(NamedTuple):
    settings: Settings
    context: str
    """The marker's text, less its frontmatter."""
    problems: tuple[str, ...]


def variables(env: Mapping[str, str]) -> dict[str, str]:
    """Pick the variables that hold settings."""
    return {name: env[name] for name in VARIABLES if env.get(name)}


def body(text: str) -> str:
    """Give a context's text, less its frontmatter."""
    return _split(SettingsFile(text=text), [])[1]


def load(
    env: Mapping[str, str],
    marker: Path | None = None,
    marker_text: str = "",
    team: SettingsFile = NO_FILE,
) -> Loaded:
    """Combine the sources. config.toml is read on every call, so that an edit applies at once."""
    path = paths.config()
    try:
        config = SettingsFile(str(path), source.decode(path.name, source.read_bytes(path) or b""))
    except source.NotText as reason:
        config = SettingsFile.unusable(path, reason)
    problems = [file.problem for file in (config, team) if file.problem]
    head, context = _split(SettingsFile(str(marker), marker_text), problems)
    from_env = (_Entry(f"${name}", VARIABLES[name], env[name]) for name in variables(env))
    values = _check(_frontmatter(_split(team, problems)[0], problems), TeamSettings, problems)
    values |= _check(_toml(config, problems), Settings, problems)
    values |= _check(from_env, Settings, problems)
    values |= _check(_frontmatter(head, problems), ProjectSettings, problems)
    chosen = msgspec.structs.replace(Settings(), given=frozenset(values), **values)
    return Loaded(chosen, context, tuple(problems))


def _lines(file: SettingsFile) -> list[tuple[str, str]]:
    """List a file's lines, each after its place."""
    lines = enumerate(re.split("[\r\n]", file.text), 1)
    return [(f"{file.name}:{number}", line) for number, line in lines]


def _split(file: SettingsFile, problems: list[str]) -> tuple[list[tuple[str, str]], str]:
    """Split a context into its frontmatter's lines and its body."""
    lines = list(dropwhile(lambda placed: not placed[1].strip(), _lines(file)))
    if lines and _FENCE.fullmatch(lines[0][1]):
        for end in range(1, len(lines)):
            if _FENCE.fullmatch(lines[end][1]):
                return lines[1:end], "\n".join(line for _, line in lines[end + 1 :]).strip()
        problems.append(f"{lines[0][0]}: the frontmatter has no closing ---, so it is not used")
    return [], file.text.strip()


def _frontmatter(head: list[tuple[str, str]], problems: list[str]) -> Iterator[_Entry]:
    # codex-pair's frontmatter is flat `key: value` lines, some of which YAML would refuse.
    for place, line in head:
        if len(line) <= _MAX_LINE and (pair := _PAIR.fullmatch(line.rstrip())):
            yield _Entry(place, pair[2], pair[3] or pair[4] or pair[5] or "")
        elif line.strip() and not line.lstrip().startswith("#"):
            problems.append(f"{place}: expected `key: value`")


def _toml(config: SettingsFile, problems: list[str]) -> Iterator[_Entry]:
    # The file is flat. Parsing by line gives line numbers, and one bad line spoils no other.
    for place, line in _lines(config):
        if line.lstrip().startswith("["):
            problems.append(f"{place}: this file has no tables; the rest is not used")
            return
        try:
            yield from (_Entry(place, *pair) for pair in tomllib.loads(line).items())
        except (ValueError, RecursionError):
            problems.append(f'{place}: expected `key = 1` or `key = "text"`')


def _check(
    entries: Iterator[_Entry], allowed: type[TeamSettings], problems: list[str]
) -> dict[str, object]:
    values: dict[str, object] = {}
    for place, key, value in entries:
        spelling = re.sub("[-_]", "", key).lower()
        field = _FIELDS.get(spelling)
        if field is None:
            close = difflib.get_close_matches(spelling, _FIELDS, n=1, cutoff=0.75)
            hint = f" (did you mean {_FIELDS[close[0]].encode_name}?)" if close else ""
            problems.append(f"{place}: unknown setting {key}{hint}")
        elif field.name not in allowed.__struct_fields__:
            own = "your own context.md or " * (field.name in ProjectSettings.__struct_fields__)
            problems.append(f"{place}: {key} can only be set in {own}{paths.config()}")
        else:
            try:
                converted = _convert(field, value)
            except ValueError:
                problems.append(f"{place}: {key} cannot be {value!r}; use {_expected(field)}")
                continue
            if values.get(field.name, converted) != converted:
                problems.append(f"{place}: {key} is set twice; this line wins")
            values[field.name] = converted
    return values


def _convert(field: msgspec.structs.FieldInfo, value: object) -> object:
    if field.type in (Severity, Threshold, Effort, bool):
        word = str(value).strip().lower()
        if field.type is bool:
            value = {"yes": True, "on": True, "no": False, "off": False}.get(word, word)
        elif field.type == Effort:
            value = "medium" if word == "med" else word
        else:
            value = "off" if word in ("off", "false", "none") else parse_severity(word)
    elif isinstance(value, str):
        value = value.strip()
        if value == "" and field.default is None:
            return None
    return msgspec.convert(value, field.type, strict=False)


def _expected(field: msgspec.structs.FieldInfo) -> str:
    match msgspec.inspect.type_info(field.type):
        case msgspec.inspect.LiteralType():
            return "one of " + ", ".join(get_args(field.type))
        case msgspec.inspect.IntType(gt=gt, ge=ge, le=le):
            return f"a whole number from {ge if gt is None else gt + 1} to {le:,}"
        case msgspec.inspect.FloatType(ge=least, le=most):
            return f"a number from {least} to {most}"
        case msgspec.inspect.BoolType():
            return "true or false"
    return "a name"
