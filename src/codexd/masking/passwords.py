"""Finding the values that are given to names such as `password` or `api_key`, in any syntax."""

import re
import string
from collections.abc import Iterator
from functools import cache

from codexd.masking.randomness import is_surely_a_key, is_unworded, looks_random, looks_scrambled

Stretch = tuple[int, int]

# How the word that makes a name secret starts, and the rest of it. People choose these values.
_PASSWORDS = {
    "pass": "(?<!bypass)(?<!compass)(?:w|phrase|code|(?![a-z]))",
    "pw": "(?:o?r?d|(?![a-z]))",
    "ps": "(?:wr?d|[kw](?![a-z]))",
    "pasw": "",
    "pin": r"(?<![ s]pin)(?<!unpin)(?:_?code)?(?![\w-])",
    "secret": "",
    "cred": "(?:ential|(?=s?(?![a-z])))",
}
# Machines make these.
_KEYS = {
    "token": "(?!i[sz]e)",
    "key": "(?!word|board|code|frame)",
    "auth": "(?:ori[sz]ation|(?![a-z]))",
    "pat": "(?![a-z])(?:(?<![a-z]pat)|(?<=ghpat)|(?<=(?:hub|lab|git|ops|ado)pat))",
    "salt": "",
    "pepper": "",
    "seed": "(?![a-z(])",
    "signature": r"(?:(?<=access.signature)|(?<=accesssignature))",
    "bearer": "",
    "cookie": "",
}
_WORDS = _PASSWORDS | _KEYS
# Each search costs a pass over the text, so words are sought by letters that they share.
_STARTS = "p", "k", "s", "u", "re"
_SOUGHT_BY = {word: next(start for start in _STARTS if start in word) for word in _WORDS}
_NAME_LETTERS = string.ascii_letters + string.digits + "_.-"
_PASSWORD_WORD = re.compile("|".join(start + rest for start, rest in _PASSWORDS.items()))
_ONLY_PASSWORD = re.compile(r"(?:pass(?:w(?:or)?d|phrase)?|pwd?|secret)$", re.I)
_SECRET_WORD = re.compile("|".join(start + rest for start, rest in _WORDS.items()))
# A name that ends so says something about a secret, and does not hold one.
_ABOUT = tuple(
    """
    name id ref arn url uri endpoint path file dir type class field header label env var format
    pattern regex regexp algo algorithm version len length size policy prompt text message hint mode
    method scheme prefix char date _at sock time timeout ttl print digest sha commit hash hasher
    encoder provider manager helper handler ator error store storage backend
    """.split()
)
_HARMLESS_KEY = re.compile(
    r"(?:pub|public|publishable|site|cache|primary|foreign|sort|partition|idempotency|object|row"
    r"|host|node|gpg|socket|config)[_.-]?key|key.*pub"
)
# Tables and addresses have keys too.
_ANY_KEY = re.compile(r"^(?:[Kk]eys?|(?!.*(?:api|app|acc|auth|enc|priv|sign|mast|lic))[a-z]+key)$")

_QUOTED = r"""(?P<quote>\\?["'`])(?:(?P=quote){2})?
    (?P<value>(?:(?!(?P=quote))(?:\\.|[^\n])){6,}+)(?P=quote)"""
# A value without quotes ends at a space, or where the next setting or the enclosing text begins.
_BARE = r"""(?P<bare>(?!\\?["'`])(?:
    (?! [;&][a-z][a-z_ ]{1,30}= | \\n[a-z_]{3} | </[a-z]
      | (?:\\?["'`][])}]*+[,;]?|[,;])(?:\s|$) | ["'][,:]["'] )\S){6,}+)"""
_VALUE = f"(?:[bru@n]?{_QUOTED}|{_BARE})"
_CLOSING = r"""(?:\\?["'`]\]?|\[\d*+\]|\*\*)?+"""
# These are sought in lower case. A name is consumed even if nothing is assigned to it.
_AFTER_NAME = rf"""(?!(?<=[^\w.-]key)s?\b(?![^\n"'`]{{,20}}+["'`]))
    (?P<rest>[\w-]*+(?:\.[\w.-]{{1,30}}+(?==[^=]|["']))?){_CLOSING}(?:(?:
    (?P<assigned>
        [ \t]*+ (?:(?::[ ][\w \t.&\[\]?|'<>]{{1,40}}+|:?str(?:ing)?[ \t]*+)(?==))?
        (?:=>|<-|(?:[?:!]|\|\|)?=++|:(?!:)-?) (?:\*\*[ ])? [ \t]*+ (?:(?:&|!!)[\w-]++[ ](?=\S))?
        (?:(?:[|>]-?|\(|\\)?\r?\n[ \t]++)?
      | (?:(?:</\w++|[ ]\w++="\w++)?+\W{{1,40}}+(?:[a-z]{{1,9}}:?)??|[ ]\{{[^{{}}]{{1,200}}?\s)
        (?:value|default)["']?[ \t]*+[:=>][ \t]*+
      | </key>\s*+<string> | >(?:<!\[cdata\[)?(?=\S{{6,200}}?</) | \((?=["']) )
    (?:(?!new|await|not|mut)[a-z]{{3,10}}[ ](?=[\w.~+/-]{{16}}))?
  | (?:[,;|]|[ \t]++(?:[^\s"'`]{{1,5}}+[ \t]++){{,2}})(?![a-z]++=\w)
){_VALUE})?"""
# No list of syntaxes is complete, so any string or word near such a name is judged too.
_REACH = 120
# One that is given to another name, as in `response="…"`, is that name's business.
_STRING = re.compile(
    r"""["'`](?<![\w\]]=["'])(?![a-z_./]++["'`])(?=(?P<value>[^\s"'`\\]{8,}+)\\?["'`])
    | ["'](?<=value=["']|fault=["'])(?=(?P<default>[^\s"'`\\]{8,}+)["'])""",
    re.VERBOSE,
)
_WORD = re.compile(
    r"""(?:[\s>(]|\[(?<=[\[A ]\[)|\{(?<=\bq\{))(?![-=>]|0x|\w+=[^=]|[\[{]|q\{)
    (?P<bare>(?=[^\s"'`]*?\d)[^\s"'`(),.<\\]{8,}?)(?=</\w|\]\]|[])}]?[,;]?(?:\s|\Z))""",
    re.VERBOSE,
)
_CHOSEN = re.compile(
    r"[A-Za-z@\d]{4,}[@#_-]?(?<!\d)\d{2,4}[!#*]?|[A-Z][a-z@\d]{8,}|(?:[a-z]{4,}-){3}[a-z]+"
)
_WORDS_AND_NUMBER = re.compile(r"(?:[A-Za-z]{3,}+-){2,4}+\d{3,6}[!#*]?")
_NO_PASSWORD = re.compile(r"://|\\[nrtx\d]|%[sdv]|^[/.]\w+[/.]|\.[a-z]{2,4}(?::\d+)?$|\d\.\d+\.\d")
# The name's next string is likely to be its value, so it may be made of words.
_UP_TO_A_STRING = re.compile(r"""["'`]?[^\n"'`]*+["']?(?<!\w\[)""")
_QUOTE_OR_DIGIT = re.compile("[\"'`0-9]")
_DIGITS = re.compile(r"[0-9](?:[A-Za-z]|\d(?<=[a-z@#_-]\d\d))")
# A value may stand alone on the next line, if the name's line leads up to it.
_BELOW = re.compile(
    r"""(?:(?<=[(\[>:,])|(?<=EO[FT])|(?=\r?\n[ ]*+-[ ]))(?:\r?\n){1,2}+
    (?:(?:[ \t]*+\w++:.*\n){1,3}?(?=[ \t]*+(?:value|default):))?
    [ \t]*+(?:-[ ]|(?:value|default):[ ])?
    (?:["'](?P<value>\S{8,})["'],?|(?P<bare>(?!\[)\S{8,}+))\r?$""",
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)

_TEMPLATE = re.compile(
    r"[$#%]\{[a-zA-Z_]\w|\{\{|<%|^\$\(?[A-Za-z_]{2}[\w ]*\)?\W*$|^\$\([a-z]{2}|^<[\w .-]+>|^%\w+%$"
    r"|\{[a-z_.]*\}|^%\(\w+\)s|^[+.,]\$?[\w.]+[+.,]$|\[masked\]|^@\w+@$"
)
_STAND_IN = re.compile(
    r"(?<![a-z])(?:test|example|dummy|fake|mock|sample|your|invalid|wrong)(?![a-z])"
    r"|change.?(?:me|th)|replace.?(?:me|th)|placeholder|redacted|x{5}|\*{4}|\.{3}",
    re.I,
)
_ADDRESS = re.compile(r"[a-z][a-z\d+]*+://|(?:\.\.?|~|/[a-z]{2,}+)/|arn:|urn:")
_REGEX = re.compile(r"\[[^][]*(?:a-z|A-Z|0-9)|\\[dsw][*+]")
_SEGMENT = re.compile(r"[\w+-]{16,}")
# The digits in these do not make a name look like a password.
_TERM = re.compile(
    r"(?:sha|md|base|utf|int|float|aes|rsa|oauth|pbkdf|argon|pkcs|ed|ec|[ehr]s|(?<![a-z])[bfiksuvx])"
    r"[_-]?(?:25519|128|256|384|509|512|12|16|32|64|[1-58])(?!\d)",
    re.I,
)
# Without quotes, these are expressions, variables and flags.
_CODE = re.compile(
    r"""[\\&*!@$:-]*+[A-Za-z_]\w*+
        (?:(?:[?!]?\.|::|->)[A-Za-z_$\#]|[(\[<{]|!\(|[?!]?[)\]}]++\W*+$|:$)
    | [\\&*!@$:]*+ (?: [a-z]++ | (?:[a-z]{1,5}+|\w*?(?:pass|secret)[a-z]*+)\d
        | [a-z]++\d?[A-Z_]\w*?[A-Za-z]\d? | [A-Za-z\d]*+(?:_[A-Za-z][A-Za-z\d]*+)++ )$
    | [(\[{<] | --?[a-z]""",
    re.VERBOSE,
)
_SURELY_CODE = re.compile(
    r"""[a-z_][a-z\d_]{0,11}+[.(][\w.()\[\]'",]{1,40}+|[a-z]++(?=\w*?(?:Key|Token))\w{1,30}+"""
    r"""|0x[\dA-Fa-f]{,16}L?|%[a-z]\w+\[.*|\$\(["'].*"""
)
_VERSION = re.compile(r"[v^~>=<]*\d+\.\d+\.[\w./+-]*")
_PLACE = re.compile(r"[a-z\d_-]+(?:([./])[a-z\d_-]+)(?:\1[a-z\d_-]+)+")
_DECORATED = re.compile(r"\d|[!@#$%^&*?+~]")
_ONE_PIECE = re.compile(r"[^_./: -]{12,}")
_PHRASE = re.compile(r"[a-z]{12,}|[a-z]{3,}+([ .-])[a-z]{3,}+(?:\1[a-z]{3,}+){2,}")
_FEW_WORDS = re.compile(r"[^\s()]++(?: [^\s()]++){1,3}")
_PROSE = re.compile(r"\b(?:the|not|must|for|and|with|was|has|are)\b")


def spans(text: str, lower: str) -> Iterator[Stretch]:
    """Find the secret values in an ASCII text. `lower` is the same text in lower case."""
    for start in _STARTS:
        position, search = lower.find(start), _naming(start).search
        while position >= 0 and (word := search(lower, position)):
            position = word.end()
            found = _named(text, word, word) if word.lastgroup in ("value", "bare") else []
            # What was no secret may lead to one. Going back far would not be linear.
            if not found and position - word.start() < 300:
                position = word.end("rest")
            yield from found or _near(text, word)


def _near(text: str, word: re.Match[str]) -> list[Stretch]:
    """Find the secrets on a name's line and below it, in whatever syntax."""
    start, end = word.start(), word.end("rest")
    if text[start:end] in ("key", "keys") and text[start - 1 : start] not in ("_", "-", "."):
        return []  # It is the commonest word by far, and says too little.
    earliest, reach = max(start - _REACH, 0), end + 2 * _REACH
    first = max(text.rfind("\n", earliest, start), earliest)
    if (last := text.find("\n", end, reach)) < 0:
        # A string that opens within reach is judged whole, however long it is.
        opening = max(text.rfind(quote, end, reach) for quote in "\"'`")
        string = _STRING.match(text, opening) if opening >= 0 else None
        last = max(reach, string.end(string.lastgroup or 0) + 2 if string else 0)
    around: list[re.Match[str]] = []
    if _QUOTE_OR_DIGIT.search(text, first, last):
        around += _STRING.finditer(text, first, last)
        around += _WORD.finditer(text, first, last) if _DIGITS.search(text, first, last) else ()
    if below := _BELOW.match(text, last, last + 3 * _REACH):
        around.append(below)
    found: list[Stretch] = []
    for given in around:
        value, place = given[given.lastgroup or 0], given.start(given.lastgroup or 0)
        is_next = given.lastgroup != "bare" and _UP_TO_A_STRING.fullmatch(text, end, place - 1)
        is_chosen = _CHOSEN.fullmatch(value) or _WORDS_AND_NUMBER.fullmatch(value)
        is_likely = is_next or is_chosen or is_unworded(value)
        if is_likely and not place <= start < place + len(value):
            found += _named(text, word, given)
    return found


@cache
def _naming(start: str) -> re.Pattern[str]:
    """Compile the pattern for the names whose secret word is sought by `start`."""
    words = (word for word in _WORDS if _SOUGHT_BY[word] == start)
    rests = "|".join(f"{word.partition(start)[2]}(?<={word}){_WORDS[word]}" for word in words)
    return value_after(start, f"(?:{rests})", _AFTER_NAME)


@cache
def value_after(start: str, rest: str, value: str = _VALUE) -> re.Pattern[str]:
    """Compile one pattern for each start, since a leading literal lets the engine skip ahead."""
    return re.compile(f"{re.escape(start)}{rest}(?x:{value})")


def _named(text: str, word: re.Match[str], given: re.Match[str]) -> list[Stretch]:
    start, end = given.span(given.lastgroup or 0)
    value, bare = text[start:end], given.lastgroup == "bare"
    if (len(value) < 10 and value.isalpha()) or (bare and _SURELY_CODE.fullmatch(value)):
        return []
    before = text[max(word.start() - 30, 0) : word.start()]
    outside = before.rstrip(_NAME_LETTERS)
    name = before[len(outside) :] + text[word.start() : word.end("rest")]
    beside = given is not word or word["assigned"] is None
    if bare and outside.endswith("${") and "}" in value:
        value = value[: value.rfind("}")]  # It is a variable's default.
    if _ADDRESS.match(value) or "://" in value:
        # A reviewer must see where an address leads, but it may have a key in it.
        segments = _SEGMENT.finditer(text, start, end) if "://" in value and not beside else ()
        return [part.span() for part in segments if looks_random(part[0])]
    return [(start, start + len(value))] * _holds_secret(name, value, bare=bare, beside=beside)


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_WORD.search(name.lower())) and not says_it_is_no_secret(name)


def says_it_is_no_secret(name: str) -> bool:
    name = name.lower().removesuffix("android")
    is_about = name.endswith(_ABOUT) or name.removesuffix("s").endswith(_ABOUT)
    return is_about or ("key" in name and bool(_HARMLESS_KEY.search(name)))


def is_name(value: str) -> bool:
    """Tell whether a value is the name of a variable, or of a secret that is kept elsewhere."""
    if re.fullmatch(r"[A-Z][A-Z\d]*_[A-Z][A-Z\d]*(_[A-Z\d]+)*", value):
        return True
    is_slug = re.fullmatch(r"[a-z]+\d?([_./-]([a-z]+\d?|\d))+", value)
    return bool(is_slug and _mentions_a_secret(value))


def _mentions_a_secret(value: str) -> bool:
    return any(map(_SECRET_WORD.match, re.findall("[a-z]+", value)))


def is_stand_in(value: str) -> bool:
    """Tell whether a value only stands for a secret, or says where one is."""
    return bool(_TEMPLATE.search(value) or _STAND_IN.search(value) or _ADDRESS.match(value))


def _holds_secret(name: str, value: str, *, bare: bool, beside: bool) -> bool:
    """Judge a value by its name. One that only stands `beside` the name must say more itself."""
    if beside and _NO_PASSWORD.search(value):
        return False
    is_for_people = bool(_PASSWORD_WORD.search(name.lower()))
    if says_it_is_no_secret(name):  # Vault's `secret_id` is one all the same.
        return is_for_people and not beside and is_key(value, 32)
    if is_for_people and not beside and _FEW_WORDS.fullmatch(value) and _ONLY_PASSWORD.search(name):
        return _is_no_label(value, is_constant=name.isupper())
    if is_for_people:
        return is_password(value, bare=bare) and (not beside or _is_strong(value))
    if _ANY_KEY.search(name):
        return not (beside or bare) and is_key(value, 20) and ":" not in value
    # People also make up the tokens of their own services.
    is_one_piece = not beside and (_CHOSEN if bare else _ONE_PIECE).fullmatch(value)
    if (is_one_piece or _WORDS_AND_NUMBER.fullmatch(value)) and re.search(
        "(?i)api|token|auth", name
    ):
        return is_password(value) and _is_strong(value)
    return is_key(value, 12 if beside else 10)


def _is_no_label(words: str, *, is_constant: bool) -> bool:
    """Tell a password with spaces from a label or a message. Those seldom start in lower case."""
    if is_stand_in(words) or _mentions_a_secret(words.lower()) or _PROSE.search(words):
        return False
    is_plain = re.fullmatch("[a-z ]{12,}", words) and (is_constant or _PHRASE.fullmatch(words))
    return bool(is_plain) or any(map(is_password, re.findall(r"[A-Za-z]{2,}\d\S*", words)))


def is_password(value: str, *, bare: bool = False) -> bool:
    """Tell a password from what else is given to such a name: code, labels and other names."""
    if is_name(value) or _VERSION.fullmatch(value):
        return False
    if is_key(value, 8):
        return True
    if is_stand_in(value) or _REGEX.search(value):
        return False
    if _PHRASE.fullmatch(value):
        return not (_mentions_a_secret(value) or _PROSE.search(value) or (bare and "." in value))
    if " " in value or (bare and _CODE.match(value)):
        return False
    plain = "" if _PLACE.fullmatch(value) else _TERM.sub("", value)
    return bool(_DECORATED.search(plain, 1) and re.search("[A-Za-z].*[A-Za-z]", plain))


def stands_alone(value: str, *, bare: bool) -> bool:
    """Tell whether a value can only be a password, though nothing names it so."""
    if (bare and _SURELY_CODE.fullmatch(value)) or _NO_PASSWORD.search(value):
        return False
    is_like_one = looks_scrambled(value) or looks_random(value) or _CHOSEN.fullmatch(value)
    return bool(is_like_one) and is_password(value, bare=bare) and _is_strong(value)


def _is_strong(value: str) -> bool:
    plain = _TERM.sub("", value)
    is_mixed = all(re.search(kind, plain) for kind in ("[a-z]", r"\d", r"[A-Z!@#$%^&*?]|\d\d"))
    is_phrase = "-" in value and _PHRASE.fullmatch(value)
    return is_key(value, 10) or (len(value) >= 8 and bool(is_mixed or is_phrase))


def is_key(value: str, least: int = 12) -> bool:
    if len(value) < least or " " in value or _VERSION.fullmatch(value) or _REGEX.search(value):
        return False
    if re.fullmatch(r"[\w+/=.:-]+", value) and is_surely_a_key(value):
        return True
    return looks_scrambled(value) and not (len(value) < 24 and _TEMPLATE.search(value))
