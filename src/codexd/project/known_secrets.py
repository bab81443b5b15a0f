"""The real secrets in projects' secret files and in clients' environments.

They are masked wherever they turn up. They stay in memory, and for as long as the daemon runs,
since a value that has been replaced is still in the old side of a change.
"""

import base64
import json
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote, unquote

from codexd import offload
from codexd.project import passwords
from codexd.project.passwords import Stretch
from codexd.project.randomness import is_surely_a_key
from codexd.worktree import source, stamps

_SETTING = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]++) ["']?[ \t]*+[=:>] [ \t]*+
    (?: "(?P<double>(?:\\.|[^"\\])*+)" | '(?P<single>[^']*+)'
      | (?:[|>]-?\n[ \t]++)? (?P<bare>(?![{\[]["{\s])(?:(?![ \t]\#|</)[^\n])++) )""",
    re.VERBOSE,
)
# These are `.pgpass`, `.netrc`, `.git-credentials`, and a file that is just one password.
_UNNAMED = re.compile(
    r"^[^\s:]++:[\d*]++:(?:[^\s:]++:){2}(\S+)$|(?<!\S)password[ \t]++([^\s=:]\S*+)|^(\w++://\S+)$"
    r"|\A\s*+([^\s=]++=*+)\s*+\Z",
    re.MULTILINE,
)
# `AUTH_USER` and `KEY_ROTATION` only mention a secret.
_HOLDS_ONE = re.compile(
    r"(?i)pass|pw|psk|secret|(?:token|key|auth|pat|salt|pepper|cred\w*)[\W_\d]*$"
)
_FILE = re.compile(r"/[A-Z]?[a-z]+(?:/[\w.@ -]*)*|[\w./-]+\.(?:json|ya?ml|pem|key|txt|p12|jks)")
_IN_ADDRESS = re.compile(r"""://[^\s:/@"']*+:([^\s/"']+)@""")
_WITHIN = re.compile(r"(?i)://[^\s/@]++@|(?:pass(?:word)?|pwd|secret|token) *=")
_CODE = re.compile(r"\w\(.*\)| [=(){}]")
_RUN = re.compile(r"[\w+/-]{20,}=*")
_ORDINARY = re.compile(
    r"""(?:my|db|app|dev|local|super|top|not|very|root|admin|user|default|secret|pass(?:word)?|key
    |token|development|production|staging|testing|localhost|postgres(?:ql)?|mysql|mariadb|mongo(?:db)?
    |redis|rabbitmq|minio|elastic|docker|keycloak|grafana|airflow|wordpress|database|insecure|secure
    |(?:dis|en)abled|required|optional|undefined|unknown|nothing|something|anything|[\W_])++
    |[\d.]{,9}[a-z]{,2}""",
    re.VERBOSE | re.IGNORECASE,
)

_values = offload.Shared("known secrets", frozenset[str]())
_adding = threading.Lock()
_read: dict[str, stamps.Stamp] = {}


def learn_environment(env: Mapping[str, str]) -> None:
    _add(_secrets_among(env.items()))


def is_secret_variable(name: str, value: str) -> bool:
    """Tell whether a variable may hold a secret, even one too short or plain to be masked."""
    by_name = passwords.is_secret_name(name) and not value.startswith("/")
    return by_name or bool(_WITHIN.search(value)) or any(_secrets_in(name, value))


@offload.blocking
def learn_files(paths: Iterable[str]) -> None:
    """Read those of these secret files that have changed."""
    for path in paths:
        if (stamp := stamps.of(path, follow=True)) and stamp != _read.get(path):
            with suppress(source.NotText):
                _add(_secrets_of(source.decode("", source.read_bytes(path) or b"")))
            if stamps.is_settled(stamp):
                _read[path] = stamp


@offload.heavy
def _secrets_of(text: str) -> set[str]:
    if "-----BEGIN " in text and "PRIVATE KEY" not in text and "=" not in text.partition("-")[0]:
        return set()  # A certificate is public.
    settings = [("password", "".join(groups)) for groups in _UNNAMED.findall(text)]
    for name, double, single, bare in _SETTING.findall(text):
        unescaped = re.sub(r"\\(.)", lambda escape: escape[1].replace("n", "\n"), double)
        settings += ((name, value) for value in {double, unescaped, single, bare.strip()} if value)
    settings += (("", line) for line in text.split("\n") if _RUN.fullmatch(line))
    named = (
        text[start:end] for start, end in passwords.spans(text.encode("ascii", "replace").decode())
    )
    return _secrets_among([*settings, *(("password", value) for value in named)])


def _secrets_among(settings: Iterable[tuple[str, str]]) -> set[str]:
    found, plain = set[str](), set[str]()
    for name, value in settings:
        secrets = set(_secrets_in(name, value))
        # A value may be a connection string, or JSON, with names of its own.
        inner = (
            passwords.spans(value.encode("ascii", "replace").decode()) if len(value) > 12 else ()
        )
        secrets |= set(filter(_is_telling, (value[start:end] for start, end in inner)))
        found |= secrets
        # A word that also names the database or its user is all over the project.
        plain |= set() if secrets else {value}
    return {value for value in found if not (value in plain and re.fullmatch(r"[a-z_-]+", value))}


def _secrets_in(name: str, value: str) -> Iterator[str]:
    if "://" in value or "\n" in value:
        found = [
            unquoted for part in _IN_ADDRESS.findall(value) for unquoted in (part, unquote(part))
        ]
        if not passwords.says_it_is_no_secret(name.lower().removesuffix("url")):
            found += filter(is_surely_a_key, re.findall(r"[\w+-]{16,}", value))
    elif passwords.is_secret_name(name):
        found = [value] if _HOLDS_ONE.search(name) or passwords.is_key(value) else []
    else:
        is_key = not passwords.says_it_is_no_secret(name) and _RUN.fullmatch(value)
        found = [value] if is_key and is_surely_a_key(value) else []
    return (value for value in found if _is_telling(value))


def _is_telling(value: str) -> bool:
    """To mask a common word would hide code, and would give the word away."""
    if (
        len(value) < (8 if value.isalpha() else 6)
        or _ORDINARY.fullmatch(value)
        or passwords.is_name(value)
    ):
        return False
    if _FILE.fullmatch(value):
        return False
    return passwords.is_key(value) or not (
        passwords.is_stand_in(value) or _CODE.search(value[:200])
    )


def _add(found: set[str]) -> None:
    spelt = set()
    for value in found:
        data = value.encode(errors="replace")
        encoded = base64.b64encode(data).decode().rstrip("=")
        spelt |= {value, quote(data, safe=""), json.dumps(value)[1:-1], encoded}
    with _adding:
        if not spelt <= _values.get():
            _values.set(_values.get() | spelt)


@lru_cache(maxsize=1)
def _with_tails(values: frozenset[str]) -> list[tuple[str, str]]:
    """Pair each value, in ASCII, with the end of a long run of letters in it, if it has one."""
    plain = {value.encode("ascii", "replace").decode() for value in values}
    return [(value, run[0][-18:] if (run := _RUN.search(value)) else "") for value in plain]


def spans(text: str, runs: str) -> Iterator[Stretch]:
    """Find the known values in an ASCII text, given its long runs of letters."""
    for value, tail in _with_tails(_values.get()):
        end = 0 if tail in runs else len(text)
        while (start := text.find(value, end)) >= 0:
            end = start + len(value)
            # A password that is one word may be part of a longer word by chance.
            around = text[max(start - 1, 0) : start], text[end : end + 1]
            if not (value.isalpha() and len(value) < 12 and any(map(str.isalpha, around))):
                yield start, end
