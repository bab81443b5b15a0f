"""Which commands need how much approval. A command that is not named here needs the most."""

from codexd.bridge import names

_HARMLESS = {
    *("findings", "dispute", "status", "doctor", "log", "stats", "--help", "--version"),
    *("review", "check", "pre-push", "debate", "jobs", "wait", "result"),
}
_HARMLESS_FORMS = {("consent",), ("init", "--draft"), ("chat", "--list")}
_ACK_OPTIONS = {"--reason", "--undo", "--json", "--help"}
"""The options of an unprompted `ack`. Others could dismiss every finding, or one for the team."""
_READING_MODES = {"ask", "rescue"}
_READING_OPTIONS = {
    *("-", "--mode", "--resume", "--tried", "--repro", "--ruled-out"),
    *("--model", "--effort", "--timeout", "--background", "--json"),
}


def is_unprompted(args: list[str]) -> bool:
    """Whether it only reads findings, disputes one, or dismisses those that it names by id."""
    match args:
        case ["findings" | "dispute", *_]:
            return True
        case ["ack", *words]:
            return _has_only(_ACK_OPTIONS, words)
        case ["wait" | "result", job, *_]:  # A dispute may outlast its command.
            return job.startswith("dispute-")
    return False


def is_harmless(args: list[str]) -> bool:
    """Whether a skill may run it unasked.

    Such a command changes none of the user's files, lets no Codex write or search the web, and
    neither stops a job nor pauses or resumes reviews.
    """
    if not args or args[0] in _HARMLESS or args[1:] == ["--help"] or is_unprompted(args):
        return True
    if args[0] == "task":
        return _has_only(_READING_OPTIONS, args[1:]) and _modes(args) <= _READING_MODES
    return tuple(args[:-1] if args[-1] == "--json" else args) in _HARMLESS_FORMS


def tool_for(args: list[str]) -> str:
    """Name the tool that runs a command. `run` is marked read-only, so it closes no finding."""
    closes = args[:1] in (["ack"], ["dispute"]) and args[1:] != ["--help"]
    return names.RUN if is_harmless(args) and not closes else names.WRITE


def _has_only(options: set[str], words: list[str]) -> bool:
    """Whether no other option is given. Every word that could be an option counts as one."""
    given = (word.partition("=")[0] for word in words if not word.startswith("- "))
    return all(name in options for name in given if name.startswith("-"))


def _modes(words: list[str]) -> set[str]:
    modes = set()
    for word, following in zip(words, [*words[1:], ""], strict=True):
        name, joined, value = word.partition("=")
        if name == "--mode":
            modes.add((value if joined else following).lower())
    return modes
