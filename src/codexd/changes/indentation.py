"""Where the blanks at either end of a line have no meaning. It is pure.

`review.syntax` may guess, but a mistake here would hide a change. So a language that is not listed
has no such place, and nor has a file from the point where it could be read in two ways.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from codexd.offload import blocking, heavy
from codexd.worktree import diff

REASON = "only indentation changed"

_BLANKS = " \t"
_Spans = Iterator[tuple[int, int]]
"""The parts of a text in which blanks may have a meaning."""

_CONTINUED = re.compile(r"(?:\\[\da-fA-F]*|\?\?/)[ \t]*\n")
_QUOTED = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'"""
_SCRIPT_TOKEN = re.compile(
    rf"(?P<comment>//[^\n\r\u2028\u2029]*|/\*.*?\*/|\A#![^\n]*)|{_QUOTED}|[\w$]+|<<|\S", re.S
)
_TEMPLATE_TEXT = re.compile(r"(?:[^`\\$]|\\.|\$(?!\{))*+(`|\$\{)", re.S)
_REGEX = re.compile(r"/(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*+\])++/")
_MAY_OPEN = re.compile(r"`|/\*|<[\w>]|\\\s*$")
_BEFORE_A_VALUE = frozenset("( [ { , ; : ? = & | return".split())
_OPERAND = re.compile(
    r"(?!(?:return|yield|await|default|case|else|do|in|of|throw|typeof|void|new|delete|extends"
    r"|instanceof)$)[\w$)\]'\"`]"
)


def _kept(pattern: str, text: str) -> _Spans:
    """Find what the group `kept` matches. The rest of the pattern steps over what would mislead."""
    return (match.span() for match in re.finditer(pattern, text, re.S) if match["kept"])


def _script(text: str, *, jsx: bool) -> _Spans:
    """Find JavaScript's templates. They nest, and a slash may start a regex or divide."""
    at, last, end = 0, ";", 0
    braces: list[str] = []
    while match := _SCRIPT_TOKEN.search(text, at):
        token, (start, at) = match[0], match.span()
        if match["comment"]:
            continue
        if token == "`" or (token == "}" and braces and braces.pop() == "${"):
            if not (piece := _TEMPLATE_TEXT.match(text, at)):
                break
            yield start, (at := piece.end())
            braces += ["${"] * (piece[1] == "${")
            token = piece[1][-1]
        elif token == "{":
            braces.append(token)
        elif token == "/" and last != ")" and _OPERAND.match(last) and "\n" not in text[end:start]:
            pass  # It divides.
        elif token == "/" and (regex := _REGEX.match(text, start)):
            rest = text[at : text.find("\n", at) % (len(text) + 1)]
            if last in _BEFORE_A_VALUE:
                at, token = regex.end(), ")"
            elif "${" in braces or _MAY_OPEN.search(rest):
                break
            else:  # Read either way, nothing on this line reaches the next.
                at, token = at + len(rest), "/"
        elif token in ("'", '"') or (
            token == "<" and (jsx or not start) and not _OPERAND.match(last)
        ):
            break  # This is a string with no end, or markup, whose text may hold any quotes.
        last, end = token, at
    else:
        return
    yield start, len(text)


_GO = rf"(?P<kept>`[^`]*`?|/\*.*?\*/|\n[ \t]*//(?:go:|line )[^\n]*)|//[^\n]*|{_QUOTED}"
_RUST = (
    r"""(?P<kept>\b[bc]?r(?P<marks>#*)".*?"(?P=marks)|"(?:[^"\\]|\\.)*+"|/\*(?:(?!/\*).)*?\*/"""
    r"""|(?:"|/\*).*)|//[^\n]*|'(?:[^'\\]|\\.[^'\n]*)'"""
)
# Such strings are rare, so all from the first to the last is taken for one.
_RAW_STRINGS = r'(?P<kept>\b(?:u8|[uUL])?R"\S*\(.*")'
_TEXT_BLOCKS = r'(?P<kept>(?:@\$?"|\\u+0022).*|"""(?:.*(?:@\$?"|\\u+0022).*|.*"""))'
_LANGUAGES: dict[str, Callable[[str], _Spans]] = {
    suffix: spans
    for suffixes, spans in {
        "c h cc cpp cxx hh hpp": partial(_kept, _RAW_STRINGS),
        "java cs kt kts": partial(_kept, _TEXT_BLOCKS),
        "go": partial(_kept, _GO),
        "rs": partial(_kept, _RUST),
        "js jsx mjs cjs tsx": partial(_script, jsx=True),
        "ts mts cts": partial(_script, jsx=False),
        "css scss json jsonc": partial(_kept, r"(?P<kept>(?!))"),
    }.items()
    for suffix in suffixes.split()
}


@blocking
def is_all_that_changed(path: str, before: str, after: str) -> bool:
    before, after = before.removesuffix("\n"), after.removesuffix("\n")
    is_possible = before != after and before.count("\n") == after.count("\n")
    return is_possible and reindented(after, before, path) == after


def reindented(model: str, text: str, path: str) -> str:
    """Indent each line of `text` as it is in `model`, wherever that has no meaning in both."""
    _, dot, suffix = path.rpartition(".")
    return _reindented(model, text, suffix) if dot and suffix in _LANGUAGES else text


@heavy
def _reindented(model: str, text: str, suffix: str) -> str:
    ours, theirs = text.split("\n"), model.split("\n")
    gone, new = Counter(ours) - Counter(theirs), Counter(theirs) - Counter(ours)
    if {line.strip(_BLANKS) for line in gone}.isdisjoint(line.strip(_BLANKS) for line in new):
        return text
    our_breaks, their_breaks = (_meaningful_breaks(side, suffix) for side in (text, model))
    for i, j in _pairs(*([line.strip(_BLANKS) for line in side] for side in (ours, theirs))):
        # Break number `i` ends line `i`.
        start, end = (i + n in our_breaks or j + n in their_breaks for n in (-1, 0))
        if _trimmed(ours[i], start, end) == _trimmed(theirs[j], start, end):
            ours[i] = theirs[j]
    return "\n".join(ours)


def _trimmed(line: str, keep_start: bool, keep_end: bool) -> str:
    if (keep_start or keep_end) and not line.strip(_BLANKS):
        return line
    line = line if keep_start else line.lstrip(_BLANKS)
    return line if keep_end else line.rstrip(_BLANKS)


def _pairs(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """Pair the indexes of the lines that two versions share."""
    i = j = 0
    for hunk in [*diff.hunks(old, new), diff.Hunk(len(old), 0, len(new), 0)]:
        yield from zip(range(i, hunk.old_start), range(j, hunk.new_start), strict=True)
        i, j = hunk.old_end, hunk.new_end


def _meaningful_breaks(text: str, suffix: str) -> set[int]:
    """Find the line breaks beside which a blank may have a meaning. The text's ends count too."""
    text = f"{text}\n"
    spans = [*_LANGUAGES[suffix](text), *(match.span() for match in _CONTINUED.finditer(text))]
    breaks = {-1, 0} if text.lstrip().startswith("#!") else set()
    line = counted = 0
    for start, end in sorted(spans):
        line, counted = line + text.count("\n", counted, start), start
        breaks.update(range(line, line + text.count("\n", start, end)))
    return breaks
