"""Files that are never sent, and token-shaped strings that are masked. Both are best effort."""

import fnmatch
import re
import string
from collections.abc import Iterator
from functools import cache

from codexd.masking import known_secrets, passwords, unnamed
from codexd.masking.passwords import Stretch
from codexd.masking.randomness import looks_random
from codexd.offload import heavy

MASK = "[masked]"

# In a project, these may also hold the source with which the tool is run.
_TOOL_FOLDERS = frozenset(".aws .azure .kube .docker .gcloud".split())
SECRET_FOLDERS = _TOOL_FOLDERS | set(
    ".ssh .gnupg .password-store .secrets .terraform .codex".split()
)
_SECRET_FILES = """
    .env* *.env .dev.vars* .flaskenv *.pem *.key *.crt *.cer *.der *.p8 *.p12 *.pfx *.jks
    *.keystore *.keytab *.ppk *.gpg *.kdbx *.ovpn *.keychain *.keychain-db *.secret
    *.secrets id_rsa* id_dsa* id_ecdsa* id_ed25519* .netrc _netrc .npmrc .pypirc .pgpass
    .my.cnf .htpasswd htpasswd .git-credentials .dockercfg .s3cfg .boto .vault-token
    .vault[-_]pass* kubeconfig *.kubeconfig .claude.json credentials .credentials*
    *credentials.json *credentials.y*ml *credentials.toml auth.json token.json
    service[-_]account*.json serviceaccount*.json client_secret*.json *-firebase-adminsdk-*.json
    *.tfstate *.tfstate.* *.tfvars *.tfvars.json
    """.split()
_STAGE = r"(?:prod|dev|stag|test|local|live|qa|uat|ci|private|old|backup|new)[a-z]{0,8}\d*"
_SECRET_DATA = (
    rf"(?:(?:{_STAGE}[._-]|.*\.)?(?:secrets?|credentials?|creds|passwords)|(?:db|app|api)[_-]"
    rf"(?:secrets|credentials))(?:[._-]{_STAGE}|\.(?!schema)[\w-]+(?=\.\w+\Z))*"
    r"\.(?:json|ya?ml|toml|ini|txt|xml|csv|properties|conf|cfg)\Z"
)
# What editors, file managers and people add to the name of a copy.
_OF_A_COPY = re.compile(
    rf"(?:[._-](?:bak|bkp|orig|saved?|sw[op]|te?mp|copy|{_STAGE}|\d+)|~|#)$|^#"
    r"|(?: \(\d+\)|(?: -)? copy(?: \d+)?| \d+)(?=\.\w+$|$)"
)
_CODE = tuple(
    """
    .py .js .mjs .cjs .ts .tsx .go .rs .rb .java .kt .cs .c .h .cpp .php .sh .ps1 .sql .tf .bicep
    .md
    """.split()
)
_TOOL_SOURCE = re.compile(
    r"(?!.*(?:kubeconfig|^config\.y|cred|secret))"
    r"(?:.*(?:(?:docker|container|make)file|task-?def|\.(?:ya?ml|conf|cnf|ini|template)$)|.*ignore$)"
)
_TOOL_STATE = frozenset("cache http-cache sso cli machine trust contexts secrets".split())
# Translations and workflows are named after their subject, such as `auth.json`.
_NAMED_BY_SUBJECT = re.compile(
    r"(?:^|/)(?:(?:locales?|i18n|l10n|lang|translations)/.*|\.github/workflows/)"
    r"[a-z-]*(?:auth|token|secret|credential|password)s?\.(?:json|ya?ml)$"
)
# Every name in a project is tried before each review, and a leading `*` is slow in a pattern.
_ENDINGS = tuple(name[1:] for name in _SECRET_FILES if re.fullmatch(r"\*[\w.-]+", name))
_OTHER_NAMES = re.compile(
    "|".join(
        [_SECRET_DATA, *(fnmatch.translate(n) for n in _SECRET_FILES if n[1:] not in _ENDINGS)]
    )
)

# No repeat below has an upper bound that a longer secret could slip past. To stay linear, a pattern
# that can fail after a long repeat must not be able to start again within it.

# Keys that are known by their form: how each starts, and the rest of it. Each has 20 characters or
# more, all from `_KEY_LETTERS`. Where ordinary names start alike, a group holds the random part.
_FORMATS = {
    "AGE-SECRET-KEY-": r"[A-Z\d-]{50,}",
    "AIza": r"(?<![A-Za-z\d]AIza)[\w-]{30,}",  # Google
    "AKIA": r"(?<![A-Za-z\d]AKIA)[A-Z\d]{16,}",  # AWS
    "ASIA": r"(?<![A-Za-z\d]ASIA)[A-Z\d]{16,}",
    "ATATT3": r"[\w=-]{50,}",  # Atlassian
    "GOCSPX-": r"[\w-]{24,}",  # Google
    "PMAK-": r"[a-f\d]{24}-[a-f\d]{30,}",  # Postman
    "SG.": r"[\w-]{20,}+\.[\w-]{20,}",  # SendGrid
    "dapi": r"[a-f\d]{32,}",  # Databricks
    "dckr_": r"[op]at_[\w-]{24,}",  # Docker
    "dop_v1_": r"[a-f\d]{60,}",  # DigitalOcean
    "dp.": r"(?:pt|sa|ct|st(?:\.[\w-]++(?=\.\w))?)\.[A-Za-z\d]{40,}",  # Doppler
    "eyJ": r"(?<![\w-]eyJ)[\w-]{8,}+(?:\.[\w-]*+){2}(?:\.[\w-]++)*+",  # a JSON Web Token
    "fm2_": r"[\w+/=]{100,}",  # Fly.io
    "gh": r"[pousr]_[A-Za-z\d]{30,}",  # GitHub
    "github_pat_": r"\w{30,}",
    "gl": r"(?:pat|ptt|rt|dt|oas|cbt|soat|agent)-[\w-]{20,}(?:\.\w++)*+",  # GitLab
    "glc_eyJ": r"[\w+/=]{30,}",  # Grafana
    "glsa_": r"\w{40,}",
    "gsk_": r"[A-Za-z\d]{48,}",  # Groq
    "hf_": r"[A-Za-z\d]{30,}",  # Hugging Face
    "hvs.": r"([\w-]{24,})",  # Vault
    "lin_api_": r"[A-Za-z\d]{40,}",  # Linear
    "npm_": r"[A-Za-z\d]{36,}",
    "ntn_": r"[A-Za-z\d]{40,}",  # Notion
    "ops_eyJ": r"[\w+/=-]{50,}",  # 1Password
    "pplx-": r"[A-Za-z\d]{40,}",  # Perplexity
    "pscale_": r"(?:tkn|pw|oauth)_[\w.=-]{30,}",  # PlanetScale
    "pul-": r"[a-f\d]{40,}",  # Pulumi
    "pypi-": r"([\w-]{50,})",
    "r8_": r"[A-Za-z\d]{37,}",  # Replicate
    "rk_": r"(?:live|test)_\w{16,}",  # Stripe
    "rubygems_": r"[a-f\d]{48,}",
    "sb": r"(?:p_[a-f\d]{40,}|_secret_[\w-]{30,})",  # Supabase
    "shp": r"(?:at|ca|pa|ss)_[A-Fa-f\d]{32,}",  # Shopify
    "sk-": r"(?<![\w-]sk-)(?!ssh-|ecdsa-)([\w-]{20,})",  # OpenAI, Anthropic and others
    "sk_": r"(?:live|test)_\w{16,}",  # Stripe
    "sntry": r"[su]_[\w+/=]{50,}",  # Sentry
    "sq0": r"(?:atp|csp)-[\w-]{22,}",  # Square
    "tskey-": r"([\w-]{20,})",  # Tailscale
    "whsec_": r"[\w+/=]{20,}",  # Stripe
    "xai-": r"[A-Za-z\d]{60,}",
    "xapp-": r"\d-[A-Za-z\d-]{20,}",  # Slack
    "xox": r"[a-z]-[A-Za-z\d-]{15,}",
    "ya29.": r"[\w.-]{30,}",  # Google
}
_KEY_LETTERS = (string.ascii_letters + string.digits + "_-.+/=").encode()
_SHAPE = bytes(ord("x" if byte in _KEY_LETTERS else " ") for byte in range(256))

# In these only the group is the secret. A leading literal lets the engine skip through the text.
_URL_PASSWORD = re.compile(
    r"""://[^\s:/@"']*+:(?![$<{]|\(\\|%(?![\dA-Fa-f]{2})|\d+[?#,][\w-]*=)([^\s/"']{3,})@"""
)
_PLACEHOLDER = re.compile(
    r"(?:your[_-]?)?(?:pass(?:wd|word)?|pwd|secret|token)|foo|bar|test|x+|\*+|\.+|\[\w+\]", re.I
)
_IN_CONTEXT = {
    "Basic ": r"(?<=: Basic |.[\"']Basic )([A-Za-z\d+/]{16,}=*)",
    "//": r"(?<=://)([\da-f]{32,})@",  # A key in the place of a user's name, as at Sentry.
    "hooks.slack.com/": r"(?:services|workflows|triggers)/([\w/]{20,})",
    "/api/webhooks/": r"\d++/([\w-]{60,})",  # Discord
    ":AA": r"(?<=\d{8}:AA)([\w-]{30,})",  # Telegram
}

_ESCAPE = re.compile(r"\\[nrt]")
_URL_ESCAPE = re.compile("%(?:20|22|3D)")

_KEY_BEGINS = re.compile(r"BEGIN (?<=----[- ]BEGIN )[A-Z\d ]*PRIVATE KEY")
_KEY_ENDS = re.compile(r"----[- ](?:(END)|BEGIN) ")
_BASE64 = re.compile(r"(?<![A-Za-z\d+/])[+/]*+[A-Za-z\d][A-Za-z\d+/]*+=*")
_ONLY_BASE64 = re.compile(r"(?: BLOCK)? ?-+\s*+([A-Za-z\d+/=\s]{40,})")
# What stands between the lines of a key that is in a string or a comment.
_GLUE = re.compile(r"""[\s"'`+,.\\#*/>=]*""")

_KIND_SECRET = re.compile(r"""kind["']?: *["']?Secret\b""")
_DOCUMENT = re.compile(r"(?:^(?!---|```).*\n?)+", re.M)
_DATA = re.compile(
    r"""^([ ]*+)(?:data|stringData):[ ]*+(?:\#.*)?\r?\n
      ((?:(?:\1[ ].*|[ ]*+(?:[#{].*)?\r?)(?:\n|\Z))*+)
    | \b(?:data|stringData)["']?:[ ]*+\{(?!\{)((?:"(?:\\.|[^"\\])*+"|[^{}"])*+)""",
    re.M | re.X,
)
_YAML_VALUE = re.compile(
    r"""^([ ]++)["']?[\w.-]++["']?:[ ]*+(?:[|>][+-]?)?(?:\r?\n\1[ ]++)?+(\S.*(?:\n+\1[ ].*)*+)""",
    re.M,
)
_FLOW_VALUE = re.compile(r""":(\s*+)("(?:\\.|[^"\\])++"|[^\s,]++)""")


def is_secret_name(name: str) -> bool:
    name = name.casefold()
    # Code only mentions a secret in its name, as `id_rsa.go` does, but `.env.js` holds them.
    if name.endswith(_CODE) and (not name.startswith(".") or name.endswith(".d.ts")):
        return False
    while not (name.endswith(_ENDINGS) or _OTHER_NAMES.match(name)):
        name, was_a_copy = _OF_A_COPY.subn("", name)
        if not was_a_copy:
            return False
    return True


def is_secret_folder(name: str) -> bool:
    name = name.lower()
    return name in SECRET_FOLDERS or (name.startswith(".env") and name != ".envoy")


def is_secret(path: str) -> bool:
    """Judge a file by its path. A folder's path ends in a slash."""
    *folders, name = path.lower().split("/")
    if secret := set(filter(is_secret_folder, folders)):
        inner = folders[min(map(folders.index, secret)) :]
        is_source = not name or name.endswith(_CODE) or _TOOL_SOURCE.match(name)
        if not (secret <= _TOOL_FOLDERS and _TOOL_STATE.isdisjoint(inner) and is_source):
            return True
    return is_secret_name(name) and not _NAMED_BY_SUBJECT.search(path.lower())


def mask(text: str) -> str:
    """Replace the secrets in a text. Every line keeps its number."""
    # One byte for each character, so that a position in any of these holds for all.
    data = text.encode("ascii", "replace")
    plain = as_written = data.decode()
    # An escape would otherwise join the key that follows it.
    if "\\" in plain:
        plain = _ESCAPE.sub("  ", plain)
    if "%" in plain:
        plain = _URL_ESCAPE.sub("   ", plain)
    runs, lower = _long_runs(plain, data), as_written.lower()
    spans = [*passwords.spans(as_written, lower), *unnamed.spans(as_written, lower)]
    spans += known_secrets.spans(as_written, runs)
    spans += _known_formats(plain, runs)
    spans += _in_context(plain, runs)
    in_urls = _URL_PASSWORD.finditer(text)
    spans += (match.span(1) for match in in_urls if not _PLACEHOLDER.fullmatch(match[1]))
    if "PRIVATE KEY" in plain:
        spans += _private_keys(plain)
    if "Secret" in text and _KIND_SECRET.search(text):
        spans += _kubernetes_data(text)
    return _replace(text, spans) if spans else text


@heavy
def mask_known(text: str) -> str:
    """Replace only the values that are known to be secret, in a text that was put together."""
    plain = (data := text.encode("ascii", "replace")).decode()
    return _replace(text, list(known_secrets.spans(plain, _long_runs(plain, data))))


def _replace(text: str, spans: list[Stretch]) -> str:
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        pieces.append("\n" * text.count("\n", max(start, position), end))
        position = max(position, end)
    return "".join(pieces) + text[position:]


@cache
def _pattern(start: str, rest: str) -> re.Pattern[str]:
    return re.compile(re.escape(start) + rest)


def _long_runs(text: str, data: bytes) -> str:
    """Join the runs of 20 letters or more. Keys are first sought there, which costs very little."""
    shape, runs, end = data.translate(_SHAPE) + b" ", set(), 0
    while (start := shape.find(b"x" * 20, end)) >= 0:
        runs.add(text[start : (end := shape.index(b" ", start))])
    return " ".join(runs)


def _known_formats(text: str, runs: str) -> Iterator[Stretch]:
    for start in filter(runs.__contains__, _FORMATS) if runs else ():
        if (pattern := _pattern(start, _FORMATS[start])).search(runs):
            for match in pattern.finditer(text):
                if not match.lastindex or looks_random(match[1]):
                    yield match.span()


def _in_context(text: str, runs: str) -> Iterator[Stretch]:
    for start, rest in _IN_CONTEXT.items():
        if start.lstrip(":") in (text if " " in start else runs):
            matches = _pattern(start, rest).finditer(text)
            yield from (match.span(1) for match in matches if looks_random(match[1]))


def _kubernetes_data(text: str) -> Iterator[Stretch]:
    """Find each value of a Secret. Its names say nothing, and base64 hides its form."""
    for document in _DOCUMENT.finditer(text):
        for data in (
            _DATA.finditer(text, *document.span()) if _KIND_SECRET.search(document[0]) else ()
        ):
            pattern, block = (_FLOW_VALUE, data.span(3)) if data[3] else (_YAML_VALUE, data.span(2))
            for match in pattern.finditer(text, *block):
                value = match[2].strip("\"' \r")
                if value and not re.fullmatch(r"#.*|\{\{.*\}\}|\$\{.*\}|<.*>", value):
                    yield (start := match.start(2) + match[2].index(value)), start + len(value)


def _private_keys(text: str) -> Iterator[Stretch]:
    for header in _KEY_BEGINS.finditer(text):
        footer = _KEY_ENDS.search(text, header.end())
        start, end = header.end(), footer.start() if footer else len(text)
        ended = bool(footer and footer[1])
        body = _ONLY_BASE64.fullmatch(text, start, end) if ended else None
        if body and looks_random(body[1]):
            yield body.span(1)
        else:
            yield from _key_lines(text, start, end, ended=ended)


def _key_lines(text: str, start: int, end: int, *, ended: bool) -> list[Stretch]:
    """Find a key's lines after a header, which may also be followed by code that handles keys."""
    spans: list[Stretch] = []
    in_key = False
    for match in _BASE64.finditer(text, start, end):
        line = match[0]
        if in_key and _GLUE.fullmatch(text, spans[-1][1], match.start()):
            if in_key := ended or len(line) >= 40 or line.endswith("=") or looks_random(line):
                spans[-1] = spans[-1][0], match.end()
        else:
            is_last = bool(spans) and text.startswith(('="', "='"), match.end() - 1)
            is_last &= len(line) % 4 == 0 and looks_random(line)
            if in_key := is_last or (len(line) >= 20 and looks_random(line)):
                spans.append(match.span())
    return spans
