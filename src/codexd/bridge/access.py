"""Which commands need how much approval. A command that is not named here needs the most."""

UNPROMPTED = {"findings", "ack", "dispute"}
"""These read, dismiss or dispute findings, and nobody is asked."""

_HARMLESS = {
    *UNPROMPTED,
    *("status", "doctor", "log", "stats", "pause", "resume", "--help", "--version"),
    *("review", "check", "debate", "jobs", "wait", "result", "cancel"),
}
_HARMLESS_FORMS = {("consent",), ("init", "--draft"), ("chat", "--list")}
_READING_MODES = {"ask", "rescue"}
_READING_OPTIONS = {
    *("-", "--mode", "--resume", "--tried", "--repro", "--ruled-out"),
    *("--model", "--effort", "--timeout", "--background", "--json"),
}


def is_unprompted(args: list[str]) -> bool:
    """A dispute may outlast its command, so its ruling can be fetched too."""
    is_ruling = args[:1] in (["wait"], ["result"]) and "".join(args[1:2]).startswith("dispute-")
    return bool(args) and (args[0] in UNPROMPTED or is_ruling)


def is_harmless(args: list[str]) -> bool:
    """Whether it changes none of the user's files, and lets no Codex write or search the web."""
    if not args or args[0] in _HARMLESS or args[1:] == ["--help"]:
        return True
    if args[0] == "task":
        return _only_reads(args[1:])
    return tuple(args[:-1] if args[-1] == "--json" else args) in _HARMLESS_FORMS


def _only_reads(words: list[str]) -> bool:
    """Every word that could be an option counts as one, so no parser can find a wider mode."""
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, joined, value = word.partition("=")
        if name.startswith("-") and name not in _READING_OPTIONS and not name.startswith("- "):
            return False
        if name == "--mode" and (value if joined else following).lower() not in _READING_MODES:
            return False
    return True
