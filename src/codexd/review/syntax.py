"""What can be told about source text without a parser. Every answer is a good guess."""

import re
from typing import NamedTuple

LONG_LINE = 500
"""A line is judged by this many characters, so that minified text costs no more than code."""

WORD = re.compile(r"(?<!\w)[A-Za-z_]\w*")
KEYWORDS = frozenset(
    """
    and as assert async await bool break byte case catch char class const constructor continue def
    default defer defined del do double elif else elsif except extends false False finally float fn
    for foreach from func function go if import in instanceof int is lambda let long new nil None
    not null NULL of or pub raise return self Self short sizeof static struct super switch
    synchronized this throw true True try typeof unless unsigned until using var void when while
    with yield
    """.split()
)
"""Words that name nothing of a project's own. `select` and the like do in some languages."""

# A closing mark is optional throughout, since a failed match would be tried again further on.
_DOUBLE = r'"(?:[^"\\\n]|\\.)*+"?'
_SINGLE = r"'(?:[^'\\\n]|\\.)*+'?"
_CHARACTER = r"'(?:[^'\\\n]|\\[^\n][^'\n]{0,8})'"
_TRIPLE = r'""".*?(?:"""|\Z)' + r"|'''.*?(?:'''|\Z)"
_SLASHES = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_HASH = r"#(?<![^\s]#)[^\n]*"
_TEMPLATE = r"`(?:[^`\\]|\\.)*+`?"
_PATTERN = r"/(?:(?<=[(=,:!]/)|(?<=[=,:&|?n] /))(?! )(?:[^/\\\n]|\\[^\n]){1,200}+/"
_HERE = r"<<[-~]?['\"]?(?P<tag>[A-Z_]{2,20})\b.*?(?:\n[ \t]*(?P=tag)\b|\Z)"


class Language(NamedTuple):
    """A family of languages whose files can call each other's code."""

    name: str
    text: re.Pattern[str]
    """Matches comments and strings."""
    semicolons: bool = False


def _language(name: str, *text: str, semicolons: bool = False) -> Language:
    return Language(name, re.compile("|".join(text), re.S), semicolons)


PROSE = _language("prose", r"(?!)")
_OTHER = _language("other", _HASH, r"//(?<![^\s]//)[^\n]*", _DOUBLE, _CHARACTER)
_BRACES = (_SLASHES, _TRIPLE, _DOUBLE, _CHARACTER)
_LANGUAGES = {
    suffix: language
    for suffixes, language in {
        "py pyi pyx ipynb": _language("python", r"#[^\n]*", _TRIPLE, _DOUBLE, _SINGLE),
        "c h cc cpp cxx hh hpp m mm": _language("c", *_BRACES, semicolons=True),
        "java cs": _language("java", *_BRACES, semicolons=True),
        "kt kts scala groovy": _language("java", *_BRACES),
        "rs": _language("rust", _SLASHES, r'"(?:[^"\\]|\\.)*+"?', _CHARACTER, semicolons=True),
        "go": _language("go", _SLASHES, r"`[^`]*`?", _DOUBLE, _CHARACTER),
        "swift": _language("swift", *_BRACES),
        "php dart": _language("php", _SLASHES, _DOUBLE, _SINGLE),
        "js jsx mjs cjs ts tsx mts cts vue svelte": _language(
            "javascript", _SLASHES, _TEMPLATE, _DOUBLE, _SINGLE, _PATTERN
        ),
        "rb rake": _language("ruby", _HASH, _HERE, _DOUBLE, _SINGLE),
        "sh bash zsh fish": _language("shell", _HASH, _HERE, _DOUBLE, _SINGLE),
        "pl pm": _language("perl", _HASH, _HERE, _DOUBLE, _SINGLE),
        "json jsonc yaml yml toml ini cfg xml lock csv svg po": _OTHER._replace(name="data"),
        "md mdx markdown rst txt adoc": PROSE,
    }.items()
    for suffix in suffixes.split()
}

_MODIFIERS = (
    r"(?:(?:export|default|declare|pub(?:\([\w ]+\))?|public|private|protected|internal|static"
    r"|final|abstract|sealed|async|unsafe|extern|inline|override|open|data|typedef|readonly"
    r"|const(?= fn| enum))\s+)*+"
)
_NAME = r"([A-Za-z_]\w*+)"
_FUNCTION = re.compile(
    rf"{_MODIFIERS}(?:def|defp|fn|func|function|fun|sub|proc|macro_rules!)[\s*]+"
    rf"(?:\([^()]*\)\s*|self\.)?{_NAME}"
    rf"|{_MODIFIERS}(?:(?:const|let|var)\s+)?(?:\w+\.)*+#?{_NAME}\s*(?::[^=]*=|[:=])\s*(?:async\s*)?"
    r"(?:function\b|func\(|(?:\w+|\([^()]*\)(?::[^=]*)?)\s*=>|\($(?<=async \())"
)
_TYPE = re.compile(
    rf"{_MODIFIERS}(?:(?:class|trait|interface|type|module|mod|record|object|protocol)\s+{_NAME}"
    rf"|(?:struct|enum|union)\s+{_NAME}\s*(?:[{{(<:;]|$|implements))"
)
_VALUE = re.compile(
    rf"#\s*define\s+{_NAME}"
    rf"|{_MODIFIERS}(?:const|let|var|val|static)\s+(?:mut\s+)?{_NAME}\s*(?:[:=]|[\w.*\[\]]+$)"
    rf"|(?:[\w<>\[\].]++[\s*&]++)*{_NAME}(?:\[\w*\])?\s*(?::[^=]+)?=(?![=>~])"
)
_TYPE_FIRST = re.compile(rf"(?:[\w<>\[\],.?]++[\s*&]++)+{_NAME}(?:\[\w*\])?(?: ?: ?\d+)?;")
_NAME_FIRST = re.compile(rf"{_MODIFIERS}{_NAME}(?:\??: \S|\s+[\w.*\[\]]+(?:\s+\"|$))")
_SIGNATURE = re.compile(rf"((?:[\w<>\[\],.?:]++[\s*&]++)*)(?:\w+::)*+#?{_NAME}\s*(?:<[^()]*>)?\(")
_STATEMENT = re.compile(
    r"(?:if|else|elif|elsif|unless|for|foreach|while|do|switch|case|when|try|catch|except"
    r"|with|return|new|throw|raise|await|yield|assert|go|defer|not|and|or|in|lambda|echo|puts)\b"
)
_COMPOUND = re.compile(r"[^\W_]_+[^\W_]|[a-z\d][A-Z]|[A-Z]{2}[a-z]")
_IMPORT = re.compile(
    r"\s*(?:import\b(?!\s*[.(]\S)|from\s+\S+\s+import\b|#\s*(?:include|import)\b|package\s+\S+$"
    r"|(?:pub(?:\(\w+\))?\s+)?(?:use|using|extern crate)\s+[\w:{]|require(?:_relative)?[ (]['\"]"
    r"|(?:const|let|var)\s[^=]*=\s*require\(|(?:export|\})[^=(]*\sfrom\s|(?:source|\.)\s+\S+$)"
)


def language_of(path: str) -> Language:
    return _LANGUAGES.get(path.rpartition(".")[2].lower(), _OTHER)


def code_of(text: str, language: Language) -> str:
    """`text` with the same lines, no comments, and a lone `"` for each line of a string."""

    def blank(match: re.Match[str]) -> str:
        breaks = match[0].count("\n")
        return "\n" * breaks if match[0].startswith(("#", "//", "/*")) else '"' + '\n"' * breaks

    return language.text.sub(blank, text)


def is_compound(name: str) -> bool:
    """Whether a name has several words, and so is likely to mean one thing in a project."""
    return bool(_COMPOUND.search(name))


def is_import(line: str) -> bool:
    return bool(_IMPORT.match(line[:LONG_LINE]))


def function_name(line: str, language: Language) -> str | None:
    """The function whose definition starts on a line. A prototype is not one."""
    code = line[:LONG_LINE].strip()
    if match := _FUNCTION.match(code):
        return match[1] or match[2]
    if language.name in ("python", "ruby", "go", "rust") or _STATEMENT.match(code):
        return None
    match = _SIGNATURE.match(code)
    if not match or match[2] in KEYWORDS - {"constructor"} or code.endswith(";"):
        return None
    has_type = bool(match[1]) and not match[1].rstrip().endswith((",", ":", "?"))
    has_body = code.endswith("{") and code.count("(") == code.count(")")
    return match[2] if has_type or has_body or (language.semicolons and line[0].isalpha()) else None


def type_name(line: str) -> str | None:
    match = _TYPE.match(line[:LONG_LINE].strip())
    return match and (match[1] or match[2])


def field_name(line: str, language: Language) -> str | None:
    """The name that a line declares, given that it is not in a function."""
    pattern = _TYPE_FIRST if language.name in ("c", "java") else _NAME_FIRST
    match = pattern.match(line[:LONG_LINE].strip())
    return match[1] if match and language.name != "ruby" else None


def value_name(line: str) -> str | None:
    """The constant or variable that a line gives a value to."""
    code = line[:LONG_LINE].strip()
    match = None if _STATEMENT.match(code) else _VALUE.match(code)
    return match and (match[1] or match[2] or match[3])
