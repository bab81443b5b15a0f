"""The conflicts that git marked in a file, and that an edit has resolved. It is pure."""

import re

_CONFLICT = re.compile(
    r"^<{7} .*\n(?P<ours>(?:(?![<|=>]{7}).*\n)*+)(?:\|{7}.*\n(?:(?![<|=>]{7}).*\n)*+)?"
    r"={7}\n(?P<theirs>(?:(?![<|=>]{7}).*\n)*+)>{7} .*\n",
    re.MULTILINE,
)


def unmatchable(before: str, after: str) -> str:
    """Blank out the resolved conflicts in `before`, so that a diff shows each resolution whole."""
    return _CONFLICT.sub(
        lambda found: found[0] if found[0] in after else "\0\n" * found[0].count("\n"), before
    )


def sides(before: str, after: str) -> list[str]:
    """Rebuild `before` as each branch had it, at the conflicts that `after` has resolved."""

    def side(name: str) -> str:
        return _CONFLICT.sub(lambda found: found[0 if found[0] in after else name], before)

    return list(dict.fromkeys(map(side, ("ours", "theirs")))) if "<<<<<<< " in before else [before]
