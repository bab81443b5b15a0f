"""Files that are never sent, and token-shaped strings that are masked. Both are best effort."""

import fnmatch
import re
import string
from collections.abc import Iterator
from functools import cache

MASK = "[masked]"

SECRET_FOLDERS = frozenset(
    """
    .ssh .gnupg .aws .azure .kube .docker .gcloud .password-store .secrets .terraform .codex
    """.split()
)
_SECRET_FILES = """
    .env* *.env .dev.vars .flaskenv *.pem *.key *.crt *.cer *.der *.p8 *.p12 *.pfx *.jks
    *.keystore *.keytab *.ppk *.gpg *.kdbx *.ovpn *.keychain *.keychain-db *.secret
    *.secrets id_rsa* id_dsa* id_ecdsa* id_ed25519* .netrc _netrc .npmrc .pypirc .pgpass
    .my.cnf .htpasswd htpasswd .git-credentials .dockercfg .s3cfg .boto .vault-token
    kubeconfig *.kubeconfig .claude.json credentials .credentials* *credentials.json
    *credentials.y*ml *credentials.toml credentials.ini credentials.csv credentials.xml
    auth.json token.json secret.json secret.y*ml secrets.json secrets.y*ml secrets.toml
    secrets.ini secrets.txt service[-_]account*.json serviceaccount*.json
    client_secret*.json *.tfstate *.tfstate.* *.tfvars *.tfvars.json
    """.split()
# Every name in a project is tried before each review, and a leading `*` is slow in a pattern.
_ENDINGS = tuple(name[1:] for name in _SECRET_FILES if re.fullmatch(r"\*[\w.-]+", name))
_OTHER_NAMES = re.compile(
    "|".join(fnmatch.translate(name) for name in _SECRET_FILES if name[1:] not in _ENDINGS)
)

_Range = tuple[int, int]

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
_LONG_RUN = re.compile(b"x" * 20 + b"x*")

# In these only the group is the secret. A leading literal lets the engine skip through the text.
_URL_PASSWORD = re.compile(
    r"""://[^\s:/@"']*+:(?![$<{]|\(\\|%(?![\dA-Fa-f]{2})|\d+[?#,][\w-]*=)([^\s/"']{3,})@"""
)
_PLACEHOLDER = re.compile(
    r"(?:your[_-]?)?(?:pass(?:wd|word)?|pwd|secret|token)|foo|bar|test|x+|\*+|\.+|\[\w+\]", re.I
)
_IN_CONTEXT = {
    "Bearer ": r"([\w.~+/-]{20,}=*)",
    "Basic ": r"(?<=: Basic |.[\"']Basic )([A-Za-z\d+/]{16,}=*)",
    "Token ": r"(?<=: Token |.[\"']Token )([\w.-]{20,})",
    "hooks.slack.com/": r"(?:services|workflows|triggers)/([\w/]{20,})",
    "/api/webhooks/": r"\d++/([\w-]{60,})",  # Discord
    ":AA": r"(?<=\d{8}:AA)([\w-]{30,})",  # Telegram
}

# These are sought in lower case. A name is consumed even if nothing is assigned to it.
# A value that is only `beside` the name, as a default or an argument is, must look random.
_VALUE = r"""(?P<rest>[\w-]*+)(?:
    (?:["']?\]?|\[\d*+\]) [ \t]*+ (?:(?::[\w \t.&\[\]?|'<>]{1,40}+|string[ \t]*+)(?==))?
    (?::=|=>|\?=|[:=]) \s*+
    (?: (?:\(\s*+)?[bru@]?["'`](?P<quoted>(?!\$)[^\s"'`{}<>]{12,}+)["'`]
      | (?P<bare>[a-z\d+/_-]{20,}+=*+)(?=[&"']|;[a-z]|[ \t\r]*+(?:$|(?<=\s)\#)) )
  | (?: =(?=[a-z\d+/_-]{20,}+=*+[ ;]) | >(?=[\w+/=-]++</) | ["']?\r?\n[ \t]*+value:[ \t]++["']?
      | (?:["'],[ \t]*+|(?:["']?[])])?[ \t]++(?:(?:\|\||\?\?|or)[ \t]++)?)["'](?=[\w+/=-]++["']) )
    (?P<beside>[\w+/=-]{20,}+)
)?"""
_ASSIGNMENTS = {
    word: re.compile(word + rest + _VALUE, re.VERBOSE | re.MULTILINE)
    for word, rest in {
        "secret": "",
        "pass": "(?:w|phrase)",
        "token": "(?!i[sz]e)",
        "key": """(?:(?<=apikey)|(?<=api[_-]key)|(?<=accesskey)|(?<=access[_-]key)
            |(?<=privatekey|accountkey)|(?<=private[_-]key))""",
    }.items()
}
_ASSIGNMENTS["authorization"] = re.compile(
    r"""authorization(?P<rest>)["']?\]?[ \t]*+[:=,][ \t]*+["']?(?:[a-z]{3,10}[ ])?
        (?P<beside>[\w.~+/-]{20,}+=*+)(?=["']|\s*?$)""",
    re.VERBOSE | re.MULTILINE,
)
_CHOSEN_BY_PEOPLE = ("secret", "pass")
# Such a name says something about a secret, and does not hold one.
_ABOUT = re.compile(
    r"(?:name|id|ref|arn|ur[il]|endpoint|path|file|dir|type|class|field|header|label|format"
    r"|pattern|regex|algorithm|encoder|version)s?$"
)
_STAND_IN = re.compile(r"(?<![a-z])(?:test|example|dummy|fake|mock|sample)(?![a-z])", re.I)
_IDENTIFIER = re.compile(r"[A-Za-z\d]++(?:_[A-Za-z][A-Za-z\d]*+)++|(?>\w+?(?:Secret|Passw))\w*")
_ADDRESS = re.compile(r"[a-z][a-z\d+]*+://|(?:\.\.?|~)/|arn:|urn:")
_REGEX = re.compile(r"\[[^][]*(?:a-z|A-Z|0-9)|\\[dsw][*+]")
_SEPARATOR = re.compile(r"[_./:-]")
_PIECE = re.compile(r"[A-Za-z\d]+")
_UNBROKEN = re.compile(r"[A-Za-z\d]{12}")
_ALGORITHM = re.compile(r"SHA\d|Hmac|PBKDF")
_SEGMENT = re.compile(r"[\w+-]{16,}")

_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}(?![a-z])")
# Hexadecimal, and runs of letters that English hardly has.
_UNSAYABLE = re.compile(
    r"^[a-f]+$|^[^aeiouy]+$|[^aeiouy]{5}|(.)\1\1"
    r"|q[^u]|j[^aeious]|[vz][^aeiouylz]|[^aeiounr][xz]|[^aeiouscd]q"
)
_DIGITS_WITHIN = re.compile(r"\d[A-Za-z]")

_ESCAPE = re.compile(r"\\[nrt]")
_URL_ESCAPE = re.compile("%(?:20|22|3D)")

_KEY_BEGINS = re.compile(r"BEGIN (?<=----[- ]BEGIN )[A-Z\d ]*PRIVATE KEY")
_KEY_ENDS = re.compile(r"----[- ](?:(END)|BEGIN) ")
_BASE64 = re.compile(r"(?<![A-Za-z\d+/])[+/]*+[A-Za-z\d][A-Za-z\d+/]*+=*")
_ONLY_BASE64 = re.compile(r"(?: BLOCK)? ?-+\s*+([A-Za-z\d+/=\s]{40,})")
# What stands between the lines of a key that is in a string or a comment.
_GLUE = re.compile(r"""[\s"'`+,.\\#*/>=]*""")


def is_secret_name(name: str) -> bool:
    name = name.casefold()
    return name.endswith(_ENDINGS) or _OTHER_NAMES.match(name) is not None


def is_secret_folder(name: str) -> bool:
    return name.lower() in SECRET_FOLDERS or name.lower().startswith(".env")


def is_secret(path: str) -> bool:
    *folders, name = path.lower().split("/")
    return is_secret_name(name) or any(map(is_secret_folder, folders))


def mask(text: str) -> str:
    """`text` with tokens replaced. Every line keeps its number."""
    # One byte for each character, so that a position in any of these holds for all.
    data = text.encode("ascii", "replace")
    plain = data.decode()
    spans = list(_assigned(plain))
    # An escape would otherwise join the key that follows it.
    if "\\" in plain:
        plain = _ESCAPE.sub("  ", plain)
    if "%" in plain:
        plain = _URL_ESCAPE.sub("   ", plain)
    spans += _known_formats(plain, data)
    spans += _in_context(plain)
    if "://" in text:
        spans += _url_passwords(text)
    if "PRIVATE KEY" in plain:
        spans += _private_keys(plain)
    return _replace(text, spans) if spans else text


def _replace(text: str, spans: list[_Range]) -> str:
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


def _known_formats(text: str, data: bytes) -> Iterator[_Range]:
    """A start is first sought in the long runs alone, so a further format costs next to nothing."""
    runs = " ".join({text[m.start() : m.end()] for m in _LONG_RUN.finditer(data.translate(_SHAPE))})
    for start, rest in _FORMATS.items() if runs else ():
        if start in runs and _pattern(start, rest).search(runs):
            for match in _pattern(start, rest).finditer(text):
                if not match.lastindex or _looks_random(match[1]):
                    yield match.span()


def _in_context(text: str) -> Iterator[_Range]:
    for start, rest in _IN_CONTEXT.items():
        if start in text:
            matches = _pattern(start, rest).finditer(text)
            yield from (match.span(1) for match in matches if _looks_random(match[1]))


def _url_passwords(text: str) -> Iterator[_Range]:
    return (m.span(1) for m in _URL_PASSWORD.finditer(text) if not _PLACEHOLDER.fullmatch(m[1]))


def _assigned(text: str) -> Iterator[_Range]:
    """Values that are given to a name such as `password` or `api_key`."""
    lower = text.lower()
    for word, pattern in _ASSIGNMENTS.items():
        for match in pattern.finditer(lower) if word in lower else ():
            if (group := match.lastgroup or "rest") == "rest":
                continue
            start, end = match.span(group)
            value = text[start:end]
            if _ADDRESS.match(value):
                # A reviewer must see where an address leads, but it may have a key in it.
                segments = _SEGMENT.finditer(text, start, end)
                yield from (part.span() for part in segments if _looks_random(part[0]))
            elif group == "beside":
                if _is_surely_a_key(value) and not _ABOUT.search(match["rest"]):
                    yield start, end
            elif _is_secret_value(word, match["rest"], value, quoted=group == "quoted"):
                yield start, end


def _is_secret_value(word: str, rest: str, value: str, *, quoted: bool) -> bool:
    """`rest` is what follows the secret word in the name."""
    if _REGEX.search(value):
        return False
    if _looks_random(value):
        return True
    if not _has_letter_and_digit(value) or _ABOUT.search(rest) or _STAND_IN.search(value):
        return False
    if "$" in value or value.startswith("/") or (not quoted and _IDENTIFIER.fullmatch(value)):
        return False
    # People make passwords of words, and a short key may spell some by chance.
    return word in _CHOSEN_BY_PEOPLE or (quoted and not rest and not _SEPARATOR.search(value))


def _is_surely_a_key(value: str) -> bool:
    """The names of models and algorithms can look random too."""
    return bool(_UNBROKEN.search(value)) and not _ALGORITHM.search(value) and _looks_random(value)


def _has_letter_and_digit(value: str) -> bool:
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def _looks_random(value: str) -> bool:
    """Whether a machine made it, as opposed to a name, a path or a model's id."""
    pieces = _PIECE.findall(value)
    if not _has_letter_and_digit(value):
        # A key may have no digit by chance, but then its case changes all the time.
        mixed = (p for p in pieces if len(p) >= 16 and not (p.islower() or p.isupper()))
        return any(_in_words(piece) < 0.6 * len(piece) for piece in mixed)
    in_words = 0
    for piece in pieces:
        letters, switches = _in_words(piece), len(_DIGITS_WITHIN.findall(piece))
        # In a long name each digit ends a word, and a capital starts the next.
        unbroken = len(piece) >= 16 and (piece.islower() or piece.isupper())
        if len(piece) >= 10 and (unbroken or switches > 2 or letters < 0.7 * len(piece)):
            return True
        in_words += letters
    return in_words < 0.55 * sum(map(len, pieces))


def _in_words(piece: str) -> int:
    """How many of its letters are in words that could be said aloud."""
    words = (word.lower() for word in _WORD.findall(piece) if len(word) > 2)
    return sum(len(word) for word in words if not _UNSAYABLE.search(word))


def _private_keys(text: str) -> Iterator[_Range]:
    for header in _KEY_BEGINS.finditer(text):
        footer = _KEY_ENDS.search(text, header.end())
        start, end = header.end(), footer.start() if footer else len(text)
        ended = bool(footer and footer[1])
        body = _ONLY_BASE64.fullmatch(text, start, end) if ended else None
        if body and _looks_random(body[1]):
            yield body.span(1)
        else:
            yield from _key_lines(text, start, end, ended=ended)


def _key_lines(text: str, start: int, end: int, *, ended: bool) -> list[_Range]:
    """The key in what follows a header. That may be code that only reads or writes keys."""
    spans: list[_Range] = []
    in_key = False
    for match in _BASE64.finditer(text, start, end):
        line = match[0]
        if in_key and _GLUE.fullmatch(text, spans[-1][1], match.start()):
            if in_key := ended or len(line) >= 40 or line.endswith("=") or _looks_random(line):
                spans[-1] = spans[-1][0], match.end()
        else:
            is_last = bool(spans) and text.startswith(('="', "='"), match.end() - 1)
            is_last &= len(line) % 4 == 0 and _looks_random(line)
            if in_key := is_last or (len(line) >= 20 and _looks_random(line)):
                spans.append(match.span())
    return spans
