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
from codexd.masking import passwords, unnamed
from codexd.masking.passwords import Stretch
from codexd.masking.randomness import is_surely_a_key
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
_IN_A_TABLE = re.compile(r"[a-z]++(?:[._/:][a-z]++\d?)+")
_DECORATED = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.+[!#%^&*?]|.+@[^.]*$)[^\s/:]{8,64}")
_CERTIFICATE = re.compile(r"-----BEGIN (?:CERTIFICATE|PUBLIC KEY)-----[^-]*")
_RUN = re.compile(r"[\w+/-]{20,}=*")
_ORDINARY = re.compile(
    r"""(?:my|db|app|dev|local|super|top|not|very|root|admin|user|default|secret|pass(?:word)?|key
    |token|development|production|staging|testing|localhost|postgres(?:ql)?|mysql|mariadb|mongo(?:db)?
    |redis|rabbitmq|minio|elastic|docker|keycloak|grafana|airflow|wordpress|database|insecure|secure
    |(?:dis|en)abled|required|optional|undefined|unknown|nothing|something|anything|[\W_])++
    |[\d.]{,9}[a-z]{,2}""",
    re.VERBOSE | re.IGNORECASE,
)

# Key files bring thousands of long values, so a text is sampled for them and not searched.
_SAMPLE, _STEP = 10, 8

_adding = threading.Lock()
_read: dict[str, stamps.Stamp] = {}


def _known() -> frozenset[str]:
    values: frozenset[str] = offload.shared.get(__name__, frozenset())
    return values


def learn_environment(env: Mapping[str, str]) -> None:
    _add(_secrets_among(env.items()))


def count() -> int:
    """Count the known values. None is forgotten, so the number changes whenever they do."""
    return len(_known())


def is_secret_variable(name: str, value: str) -> bool:
    """Tell whether a variable may hold a secret, even one too short or plain to be masked."""
    by_name = passwords.is_secret_name(name) and not value.startswith("/")
    return by_name or bool(_WITHIN.search(value)) or bool(_secrets_among([(name, value)]))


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
    """Find the secrets in a secret file of any format."""
    text = _CERTIFICATE.sub("", text)
    settings = [("password", "".join(groups)) for groups in _UNNAMED.findall(text)]
    for name, double, single, bare in _SETTING.findall(text):
        unescaped = re.sub(r"\\(.)", lambda escape: escape[1].replace("n", "\n"), double)
        for value in {double, unescaped, single, bare.strip()} - {""}:
            # In such a file, what looks like a password is one under nearly any name.
            is_one = _DECORATED.fullmatch(value) and not passwords.says_it_is_no_secret(name)
            settings.append(("password" if is_one else name, value))
    settings += (("", line) for line in text.split("\n") if _RUN.fullmatch(line))
    return _secrets_among(settings) | set(filter(_is_telling, _named_in(text)))


def _secrets_among(settings: Iterable[tuple[str, str]]) -> set[str]:
    found, plain = set[str](), set[str]()
    for name, value in settings:
        # A value may be a connection string, or JSON, with names of its own.
        secrets = set(filter(_is_telling, (*_candidates(name, value), *_named_in(value))))
        found |= secrets
        plain |= set() if secrets else {value}
    # A word that also names the database or its user is all over the project.
    return {value for value in found if not (value in plain and re.fullmatch(r"[a-z_-]+", value))}


def _named_in(text: str) -> Iterator[str]:
    plain = text.encode("ascii", "replace").decode() if len(text) > 12 else ""
    for find in (passwords.spans, unnamed.spans) if plain else ():
        yield from (text[start:end] for start, end in find(plain, plain.lower()))


def _candidates(name: str, value: str) -> Iterator[str]:
    if "://" in value or "\n" in value:
        for password in _IN_ADDRESS.findall(value):
            yield from (password, unquote(password))
        if not passwords.says_it_is_no_secret(name.lower().removesuffix("url")):
            yield from filter(is_surely_a_key, re.findall(r"[\w+-]{16,}", value))
    elif passwords.is_secret_name(name):
        if _HOLDS_ONE.search(name) or passwords.is_key(value):
            yield from [value] * (not ("key" in name.lower() and _IN_A_TABLE.fullmatch(value)))
    elif not passwords.says_it_is_no_secret(name) and _RUN.fullmatch(value):
        yield from filter(is_surely_a_key, [value])


def _is_telling(value: str) -> bool:
    """Rule out what is common. To mask such a word would hide code, and give the word away."""
    is_short = len(value) < (8 if value.isalpha() else 6)
    if is_short or _ORDINARY.fullmatch(value) or _FILE.fullmatch(value) or passwords.is_name(value):
        return False
    is_filler = passwords.is_stand_in(value) or _CODE.search(value[:200])
    return passwords.is_key(value) or not is_filler


def _add(found: set[str]) -> None:
    spelt = set()
    for value in found:
        data = value.encode(errors="replace")
        encoded = base64.b64encode(data).decode().rstrip("=")
        spelt |= {value, quote(data, safe=""), json.dumps(value)[1:-1], encoded}
    with _adding:
        if not spelt <= _known():
            offload.shared[__name__] = _known() | spelt


@lru_cache(maxsize=1)
def _by_sample(values: frozenset[str]) -> dict[str, list[str]]:
    """File the values, in ASCII, under what a sample of their long run could read, or under ""."""
    index: dict[str, list[str]] = {"": []}
    for value in {value.encode("ascii", "replace").decode() for value in values}:
        # An escape may have taken the first two letters of the run.
        run = found[0][2:] if (found := _RUN.search(value)) else ""
        for sample in {run[start : start + _SAMPLE] for start in range(_STEP)}:
            index.setdefault(sample, []).append(value)
    return index


def spans(text: str, runs: str) -> Iterator[Stretch]:
    """Find the known values in an ASCII text, given its long runs of letters."""
    index = _by_sample(_known())
    starts = range(0, len(runs) if len(index) > 1 else 0, _STEP)
    samples = {"", *(runs[start : start + _SAMPLE] for start in starts)}
    for value in {value for sample in index.keys() & samples for value in index[sample]}:
        end = 0
        while (start := text.find(value, end)) >= 0:
            end = start + len(value)
            # A password that is one word may be part of a longer word by chance.
            around = text[max(start - 1, 0) : start], text[end : end + 1]
            if not (value.isalpha() and len(value) < 12 and any(map(str.isalpha, around))):
                yield start, end
