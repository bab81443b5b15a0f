"""Telling what a machine made up from what a person wrote."""

import re

_PIECE = re.compile(r"[A-Za-z\d]+")
_UNBROKEN = re.compile(r"[A-Za-z\d]{12}")
_ALGORITHM = re.compile(r"SHA\d|Hmac|PBKDF")
_WORD = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{3,}(?![a-z])")
# Hexadecimal, and runs of letters that English hardly has.
_UNSAYABLE = re.compile(
    r"^[a-f]+$|^[^aeiouy]+$|[^aeiouy]{5}|(.)\1\1"
    r"|q[^u]|j[^aeious]|[vz][^aeiouylz]|[^aeiounr][xz]|[^aeiouscd]q"
)
_DIGITS_WITHIN = re.compile(r"\d[A-Za-z]")
# Names and expressions seldom have these neighbours.
_JUMBLE = re.compile(
    r"\d(?=[A-Za-z])|[a-z](?=[A-Z](?![a-z]{2}))|[A-Z](?=[A-Z][a-z](?![a-z]{2}))"
    r"|[A-Za-z\d](?=[!@#$%^&*?~])|[])}#^~](?=[A-Za-z\d])"
)


def looks_scrambled(value: str) -> bool:
    """Tell a generated password, which may be short and have punctuation, from code."""
    pieces = _PIECE.findall(value)
    is_wordy = sum(map(_in_words, pieces)) >= 0.55 * sum(map(len, pieces))
    least = max(4, len(value) // 4) if is_wordy else max(2, len(value) // 10)
    return len(_JUMBLE.findall(value)) >= least


def is_surely_a_key(value: str) -> bool:
    """Tell a key from the names of models and algorithms, which can look random too."""
    return bool(_UNBROKEN.search(value)) and not _ALGORITHM.search(value) and looks_random(value)


def is_unworded(value: str) -> bool:
    """Tell whether words make up too little of a value for it to be a name or an expression."""
    return sum(map(_in_words, _PIECE.findall(value))) < 0.45 * len(value)


def looks_random(value: str) -> bool:
    """Tell letters and digits that a machine chose from a name, a path or a model's id."""
    pieces = _PIECE.findall(value)
    if not (any(map(str.isdigit, value)) and any(map(str.isalpha, value))):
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
    """Count the letters that are in words that could be said aloud."""
    words = (word.lower() for word in _WORD.findall(piece) if len(word) > 2)
    return sum(len(word) for word in words if not _UNSAYABLE.search(word))
