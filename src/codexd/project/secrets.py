"""Files that are never sent, and token-shaped strings that are masked. Both are best effort."""

import fnmatch
import re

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

# Each pattern starts with a literal, which lets the regex engine skip through the text.
_TOKENS = [
    re.compile(pattern)
    for pattern in (
        r"sk-(?<![\w-]sk-)(?=[\w-]{0,60}[\dA-Z])[\w-]{20,}",
        r"k_(?<=[sr]k_)(?:live|test)_\w{16,}",
        r"whsec_\w{20,}",
        r"gh[pousr]_[A-Za-z\d]{30,}",
        r"github_pat_\w{30,}",
        r"glpat-[\w-]{20,}",
        r"xox[a-z]-[A-Za-z\d-]{10,}",
        r"A[KS]IA[A-Z\d]{16}",
        r"AIza[\w-]{30,}",
        r"npm_[A-Za-z\d]{36}",
        r"pypi-[\w-]{50,}",
        r"hf_[A-Za-z\d]{30,}",
        r"SG\.[\w-]{20,64}\.[\w-]{20,}",
        r"eyJ(?<![\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*",
    )
]
# In these, only the group is the secret.
_IN_CONTEXT = [
    re.compile(r"://[^\s:/@\"']{0,100}:(?![$<{%])([^\s/@\"']{3,200})@"),
    re.compile(r"hooks\.slack\.com/services/([\w/]{20,})"),
    re.compile(r"Bearer (?=[\w.~+/-]{0,60}\d)([\w.~+/-]{20,}=*)"),
]
_SECRET_WORD = re.compile("secret|token|passw|api_?key|api-key|access_?key|private_?key")
_ASSIGNED = re.compile(
    r"""[\w-]{0,40}["']?\s{0,8}(?::\s?\w{1,10}\s)?(?::=|=>|[:=])\s{0,8}"""
    r"""(?:["']([^\s"'{}$<>]{12,})["']|([A-Za-z\d+/=_-]{20,})\s*?$)""",
    re.MULTILINE,
)
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----((?:(?!-----)[\s\S]){40,20000})-----END"
)


def is_secret_name(name: str) -> bool:
    name = name.casefold()
    return name.endswith(_ENDINGS) or _OTHER_NAMES.match(name) is not None


def is_secret_folder(name: str) -> bool:
    return name.lower() in SECRET_FOLDERS or name.lower().startswith(".env")


def is_secret(path: str) -> bool:
    *folders, name = path.lower().split("/")
    return is_secret_name(name) or any(map(is_secret_folder, folders))


def _looks_random(value: str, *, quoted: bool) -> bool:
    """Names, messages and placeholders rarely mix letters with digits."""
    is_name = not quoted and re.fullmatch(r"[A-Za-z]+\d{0,3}(_[A-Za-z]+\d{0,3})+", value)
    return bool(re.search(r"\d", value) and re.search("[A-Za-z]", value) and not is_name)


def mask(text: str) -> str:
    """`text` with tokens replaced. Every line keeps its number."""
    spans = [match.span() for pattern in _TOKENS for match in pattern.finditer(text)]
    spans += [m.span(1) for pattern in (*_IN_CONTEXT, _KEY_BLOCK) for m in pattern.finditer(text)]
    position = 0
    # The dotted capital I is the one character whose lower case is longer.
    for word in _SECRET_WORD.finditer(text.replace("\u0130", "I").lower()):
        if word.start() >= position and (match := _ASSIGNED.match(text, word.end())):
            group, position = match.lastindex or 0, match.end()
            if _looks_random(match[group], quoted=group == 1):
                spans.append(match.span(group))
    pieces, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            pieces += [text[position:start], MASK]
        pieces.append("\n" * text.count("\n", max(start, position), end))
        position = max(position, end)
    return "".join(pieces) + text[position:]
