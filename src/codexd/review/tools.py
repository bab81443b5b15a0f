"""The reviewer's two tools. They are all that it has, and they answer from a snapshot."""

import itertools
import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec
from msgspec import Struct

from codexd.changes.change import FileChange
from codexd.codex.request import ToolReply
from codexd.offload import LARGE_TEXT, blocking, heavy, in_process, in_thread
from codexd.protocol.rpc import CodexdError
from codexd.protocol.text import one_line
from codexd.review import search, views
from codexd.review.search import MatchingLine
from codexd.scope.files import ProjectFiles
from codexd.worktree import source

MAX_LINES = 400
MAX_MATCHES = 80
MAX_REPLY_CHARACTERS = 24_000
MAX_PATTERN = 1000
SEARCH_SECONDS = 5
_LONGEST_LINE = 2000
_FIRST_FILES = 100
_READ = "A file's numbered lines, or a folder's entries. before: a changed file's old text."
_SEARCH = "The project's lines that match a regex, with the lines around them if few match."


class _Read(Struct):
    path: str
    start: int | None = None
    end: int | None = None
    before: bool = False


class _Search(Struct):
    pattern: str
    glob: str | None = None


class _Refusal(Exception):
    """A call that cannot be answered. Its message tells the model what to do instead."""


def _specification(name: str, description: str, **kinds: str) -> dict[str, object]:
    fields = {field: {"type": kind} for field, kind in kinds.items()}
    schema = {"type": "object", "properties": fields, "required": list(fields)[:1]}
    return {"type": "function", "name": name, "description": description, "inputSchema": schema}


class ReviewerTools:
    specifications = (
        _specification(
            "read", _READ, path="string", start="integer", end="integer", before="boolean"
        ),
        _specification("search", _SEARCH, pattern="string", glob="string"),
    )

    def __init__(self, files: Callable[[], ProjectFiles], shown: Sequence[FileChange] = ()) -> None:
        """Answer from `files`, which is called in a thread. `shown` files read as they were."""
        self._files, self._shown = files, {change.path: change for change in shown}

    async def call(self, name: str, arguments: object) -> ToolReply:
        try:
            return await in_thread(self._answer, name, arguments)
        except (_Refusal, msgspec.ValidationError, CodexdError, RuntimeError) as refusal:
            cause = one_line(str(refusal), 400)
            return ToolReply(
                f"Error: {cause}", f"{one_line(name, 40)} failed: {cause}", success=False
            )

    @blocking
    def _answer(self, name: str, arguments: object) -> ToolReply:
        files = self._files()
        if files.problem:
            raise _Refusal(f"The project cannot be read: {files.problem}.")
        if name == "read":
            return self._read(files, msgspec.convert(arguments, _Read, strict=False))
        if name == "search":
            return _search(files, msgspec.convert(arguments, _Search))
        raise _Refusal("There is no such tool.")

    def _read(self, files: ProjectFiles, wanted: _Read) -> ToolReply:
        path = wanted.path if wanted.path in self._shown else files.inside(wanted.path[:4096])
        first, change = max(wanted.start or 1, 1), self._shown.get(path or "")
        if wanted.before:
            if not change:
                raise _Refusal(f"Only a file in this request has an old text, not {wanted.path}.")
            title = f"{change.old_path or path} before the change" + ", its start" * change.is_cut
            return _numbered(title, change.before, first, wanted.end)
        text = path and ((change and change.after) or files.text_of(path))
        if path and text is not None:
            return _numbered(path, text, first, wanted.end)
        if path is None or not (names := files.children(path)):
            # A private file gets the same answer as one that is not there.
            raise _Refusal(f"The project has no text file or folder {one_line(wanted.path)}.")
        rows = list(_fitting(iter(names[first - 1 : first - 1 + MAX_LINES])))
        more = first + len(rows)
        rest = [f"[{len(names)} entries. Go on with start={more}.]"] * (more <= len(names))
        return _reply(f"{path or '.'}/", rows + rest, f"listed {path or '.'}/")


@heavy
def _numbered(path: str, text: str, first: int, last: int | None) -> ToolReply:
    lines = source.lines(text)
    if first > len(lines):
        return _reply(path, [f"[The file has {len(lines)} lines.]"], f"read nothing of {path}")
    last = min(max(last or len(lines), first), len(lines))
    chosen = enumerate(lines[first - 1 : min(last, first - 1 + MAX_LINES)], first)
    rows = list(
        _fitting(
            f"{n}|{line[:_LONGEST_LINE]}"
            + " [cut: search finds the rest]" * (len(line) > _LONGEST_LINE)
            for n, line in chosen
        )
    )
    reached = first + len(rows) - 1
    if reached < last:
        rows.append(f"[The file has {len(lines)} lines. Go on with start={reached + 1}.]")
    return _reply(path, rows, f"read {path}:{first}-{reached}")


def _reply(title: str, rows: list[str], activity: str) -> ToolReply:
    """Give a result its heading, since Codex joins the results of calls that are made at once."""
    return ToolReply("\n".join([f"== {views.printable(title)}", *rows, ""]), activity)


def _fitting(rows: Iterator[str]) -> Iterator[str]:
    room = MAX_REPLY_CHARACTERS
    for row in rows:
        if (room := room - len(row) - 1) < 0:
            return
        yield row


def _search(files: ProjectFiles, wanted: _Search) -> ToolReply:
    if not 0 < len(wanted.pattern) <= MAX_PATTERN or len(wanted.glob or "") > MAX_PATTERN:
        raise _Refusal(f"Give a pattern of 1 to {MAX_PATTERN} characters.")
    try:
        found = _matches(files, wanted)
    except TimeoutError:
        raise _Refusal(
            f"The search took over {SEARCH_SECONDS} s. Simplify the pattern, or give a glob."
        ) from None
    except (re.error, RecursionError, OverflowError, ValueError) as error:
        raise _Refusal(f"The pattern or the glob is not valid: {error}.") from None
    around = min(MAX_MATCHES // 2 // max(len(found), 1), search.AROUND)
    rows, places = list[str](), []
    for path, group in itertools.groupby(found[:MAX_MATCHES], lambda match: match.path):
        some = list(group)
        near = {n: text for m in some for n, text in m.rows.items() if abs(n - m.line) <= around}
        near |= {m.line: m.rows[m.line] for m in some}
        rows += views.numbered(path, near, mark_gaps=around > 0)
        places.append(f"{path}:{','.join(str(match.line) for match in some)}")
    shown = list(_fitting(iter(rows)))
    if len(found) > MAX_MATCHES or len(shown) < len(rows):
        shown.append("[There are more. Narrow the pattern, or give a glob.]")
    sought = one_line(wanted.pattern, 100)
    activity = f"searched for {sought}: {', '.join(places) or 'no match'}"
    return _reply(f"search for {sought}", shown or ["[No match.]"], activity)


def _matches(files: ProjectFiles, wanted: _Search) -> list[MatchingLine]:
    """Find the first matches. Files are read in growing lots, as the first is mostly enough."""
    deadline, pattern, tree = time.monotonic() + SEARCH_SECONDS, wanted.pattern, files.tree
    words = search.required_words(pattern)
    any_case = bool(re.search(r"\(\?[a-zA-Z]*i", pattern))
    holding = tree.files_with(words, any_case=any_case, seconds=SEARCH_SECONDS)
    listed = holding if words else iter(tree.paths())
    paths = filter(_glob(files, wanted.glob), listed) if wanted.glob else listed
    found: list[MatchingLine] = []
    size = _FIRST_FILES
    while len(found) <= MAX_MATCHES and (lot := list(itertools.islice(paths, size))):
        if (left := deadline - time.monotonic()) <= 0:
            raise TimeoutError
        lot = files.visible(lot)
        work = partial(search.matches, tree, lot, pattern, MAX_MATCHES + 1 - len(found))
        is_light = (
            search.is_quick(pattern)
            and size == _FIRST_FILES
            and all(e.size < LARGE_TEXT for e in tree.entries(lot).values())
        )
        # Only a process can be stopped in the middle of a match.
        found += work() if is_light else in_process(work, seconds=int(left) + 1)
        size *= 8
    # A private file gets the same answer as one that is not there.
    glob = not found and wanted.glob
    if glob and not files.visible(filter(_glob(files, glob), tree.paths())):
        raise _Refusal(f"No file matches the glob {glob}, so nothing was searched.")
    return found


def _glob(files: ProjectFiles, glob: str) -> Callable[[str], bool]:
    inside = glob.removeprefix("!").removeprefix(f"{files.root}/").removeprefix("./")
    matches = search.matcher(["*" if inside in ("", ".") else inside])
    return lambda path: matches(path) != glob.startswith("!")
