"""Finding the passwords that no name announces: those of a command, or after a user's name."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from codexd.masking import passwords
from codexd.masking.passwords import Stretch


class _Place(NamedTuple):
    """Where a password may stand. The clues are sought in its line, up to the value."""

    start: str
    rest: str
    sure: str = "(?!)"
    """The clue after which the value can only be a password."""
    likely: str = ""
    """The clue after which a value is one if it looks like one."""


_USER = r"(?:\b(?:admin\w*|root|sa|demo|guest)|\w@[\w.-]+\.[a-z]+)"
_SERVICE = (
    r"user(?![ _-]?(?:id|agent))|log[ _-]?[io]n|sign[ _-]?(?:in|up)|auth(?!or)|cred|account"
    r"|connect|keystore|sql|mongo|redis|postgres|pdo|sequelize|ldap|smtp|imap|ftp|ssh|wifi|wlan"
)
# A search skips ahead to its start, and the rarer that is, the sooner it ends.
_PLACES = (
    _Place(
        "-",
        r"""(?<= -)(?:(?:u|-user)[ =]?["']?[^\s:,]{,80}+[:,]|p ?|[akw] )""",
        # Each flag means a password only for its own commands.
        sure=r"(?:\b(?:curl\b.*:|lftp.*,)|\bldap.* -w|\bredis-cli\b.* -a|\bopenssl enc.* -k"
        r"|\b(?:mysql|maria|mongo|sqlcmd|sshpass|mosquitto|(?:un)?(?:zip|rar)\b|7z|login\b).* -p"
        r"|^(?!.* run ).* -(?:u|-user\w*)[ =][a-z].* -p) ?\Z",
        likely=r"(?<!mkdir) -p \Z",
    ),
    _Place("/", "(?<= /)(?:p[ :]| )", likely=rf"""(?:/p.|{_USER}[`"'*]* / )\Z"""),
    _Place(
        ",",
        r""" ?+(?=["'](?:[^\s"'\d!#$%^&*?@]*+[\d!#$%^&*?@]|[a-z]++-\w++-\w++-))""",
        likely=rf"""{_USER}["'], ?\Z|(?:{_SERVICE})[^=]*=?[(\[]|["']-u["'].*["']-p["'], ?\Z""",
    ),
    _Place("fied ", r"(?<=identified )(?:with \w+ )?by ", sure=""),
    _Place("ypt", r"(?<=crypt)[.:]++\w++\(b?(?=[\"'])"),
    _Place(":5432:", r"[\w*]++:\w++:", sure=""),
    _Place(":", r"\d{2,5}+:[a-z][\w.-]*+:(?![\da-f]{,4}:)", sure=r"\w\.\w++:\d++:[^:]++:\Z"),
    _Place("@", r"(?<=\w@)[\w-]++\.[\w.-]++:(?!\d++\W|[\w-]++/[\w-]++[./\s])"),
)
# Here what follows a password gives it away.
_BEFORE = {
    r"@(?<=[^\s/:\"'(]@)(?:tcp\(|(?://)?[\w.-]++:\d|[A-Z]++\d?\s)": (
        r"(?<![\w/.@-])[a-z]\w*+[:/]([^\s/:]+)\Z"
    ),
    r"\| *(?:sudo -S|(?:sudo )?chpasswd)": r"""echo ["']?(?:\w+:)?([^\s"']++)["']? *\Z""",
}
# A command that names its user may have the password in any of its other words.
_NAMES_A_USER = re.compile(
    r"u(?:(?<= -u) |ser(?:(?<=[/-]user)(?:name)?[ :=]|(?<=[ _]user) \S++ )).*"
)
_WORD = re.compile(
    r"""[ ](?!(?<=-[uU][ ])(?![a-z]++%))(?!["']?(?:-|[\w-]++=[^=])|[a-z-]++\s)["']?(?:[a-z]++%)?
    ([^\s"']{9,}+)["']?(?!\S)""",
    re.VERBOSE,
)
_REACH = 300


def spans(text: str, lower: str) -> Iterator[Stretch]:
    """Find such passwords in an ASCII text. `lower` is the same text in lower case."""
    for start, rest, sure, likely in _PLACES:
        for match in passwords.value_after(start, rest).finditer(lower):
            span, bare = match.span(match.lastgroup or 0), bool(match["bare"])
            value, place = text[slice(*span)], span[0] if bare else match.start("quote")
            line = lower[max(place - _REACH, 0) : place].replace("\\\n", " ").rpartition("\n")[2]
            if re.search(sure, line):
                yield from [span] * passwords.is_password(value, bare=bare)
            elif re.search(likely, line) and passwords.stands_alone(value, bare=bare):
                yield span
    for user in _NAMES_A_USER.finditer(lower):
        before = text[max(user.start() - _REACH, 0) : user.start()]
        command = before.rpartition("\n")[2].rpartition("&&")[2]
        if len(command + user[0]) < _REACH:
            words = _WORD.finditer(text, user.start() - len(command), user.end())
            yield from (
                word.span(1) for word in words if passwords.stands_alone(word[1], bare=True)
            )
    for end, pattern in _BEFORE.items():
        for match in re.finditer(end, text):
            found = re.compile(pattern).search(text, match.start() - _REACH, match.start())
            if found and passwords.is_password(found[1]):
                yield found.span(1)
