"""The map: the code beyond the views that a change depends on, or that depends on it."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from codexd.offload import heavy
from codexd.review import excerpts, places, subjects, syntax, views
from codexd.review.outline import Outline
from codexd.review.packing import Part, changes_in
from codexd.review.places import Hit, Place
from codexd.review.subjects import ChangedFile, ChangedName
from codexd.scope.words import FirstMentions, WordIndex

_MAX_NAMES, _MAX_PLACES, _MAX_FILES, _MAX_LONERS = 80, 400, 30, 8
_LIST_BYTES, _CODE_BYTES = 1800, 4500
"""The map grows with the change up to these sizes, so that a small edit stays a small request."""
_LEAST_SCORE, _LEAST_SHOWN = 0.01, 0.2
_SAME_PLACE, _SAME_FUNCTION = 10, 60
"""Whoever reads a line also sees those this close to it, and more of its own function."""
_CUT = "These names are on too many lines to search them all, so other uses may be missing."


@heavy
def describe(parts: Sequence[Part], files: WordIndex, quotes: Sequence[str] = ()) -> str:
    """The map, or "" if there is nothing to point at. `quotes` are those of earlier findings.

    It has rows such as `path: name 12-30* 40, other 7`, where `*` marks a definition, and then the
    code of the places that matter most.
    """
    changed = {
        c.path: ChangedFile(c, "\n".join(part.view for part in parts if part.change.path == c.path))
        for c in changes_in(parts)
    }
    wanted = {s.name: s for s in subjects.find(list(changed.values()), quotes)[:_MAX_NAMES]}
    hits, is_cut = _search(wanted.values(), files, changed)
    tied = places.ties(wanted.values(), hits)
    found = [place for name, s in wanted.items() for place in places.of(s, hits[name], tied)]
    shown = defaultdict(set, {path: set(file.shown) for path, file in changed.items()})
    found = [p for p in found if p.is_orphan or p.line - 1 not in shown[p.path]]
    found = sorted((p for p in found if p.score >= _LEAST_SCORE), reverse=True)

    paths = list(dict.fromkeys(p.path for p in found if p.path not in changed))[:_MAX_FILES]
    outlines = {path: Outline(path, text) for path, text in files.texts(paths).items()}
    outlines |= {path: file.outline for path, file in changed.items()}
    near = (p for p in found[:_MAX_PLACES] if p.path in paths or p.path in changed)
    best = list(_confirmed(near, wanted, outlines))

    hunks = [hunk for file in changed.values() for hunk in file.change.hunks]
    size = sum(hunk.old_end - hunk.old_start + hunk.new_end - hunk.new_start for hunk in hunks)
    code = _code(best, outlines, shown, min(1000 + 120 * size, _CODE_BYTES))
    rows = [*_list((p for p in best if p.is_orphan), outlines, _LIST_BYTES)]
    more = " (there may be more)" * (sum(p.is_orphan for p in found) >= _MAX_FILES)
    rows[:0] = [f"Removed, but still used{more}:"] * bool(rows)
    unseen = (p for p in best if not p.is_orphan and p.line - 1 not in shown[p.path])
    rest = [*_list(unseen, outlines, min(700 + 50 * size, _LIST_BYTES))]
    rows += ["Other names:"] * bool(rows and rest) + rest
    before = "".join(file.change.before for file in changed.values())
    loners = {name: _loner(s, hits[name], before) for name, s in wanted.items() if not is_cut}
    for title in sorted(set(loners.values()) - {""}):
        rows.append(
            f"{title}: {', '.join([n for n in loners if loners[n] == title][:_MAX_LONERS])}"
        )
    return "\n".join([*rows, *[_CUT] * is_cut, *code])


def _search(
    wanted: Collection[ChangedName], files: WordIndex, changed: Mapping[str, ChangedFile]
) -> tuple[dict[str, list[Hit]], bool]:
    """The lines that have each name, and whether the search was cut short."""
    public = {subject.name for subject in wanted if not subject.is_private}
    hits = {
        subject.name: [
            Hit.at(path, file.outline, index + 1)
            for path, file in changed.items()
            for index in file.outline.places(subject.name)
            if path in subject.homes or not subject.is_private
        ]
        for subject in wanted
    }
    lines = files.lines_with(sorted(public))
    unusual = {name for name in public if not syntax.WORD.fullmatch(name)}
    for path, line, text in lines:
        if path not in changed:
            for name in public.intersection(syntax.WORD.findall(text)) | unusual:
                hits[name] += [Hit(path, line, text)] * (name in text)
    return hits, isinstance(lines, FirstMentions)


def _confirmed(
    found: Iterable[Place], wanted: Mapping[str, ChangedName], outlines: Mapping[str, Outline]
) -> Iterator[Place]:
    """Judge each place again within its file, where a long comment or string shows as one."""
    for place in found:
        if not (file := outlines.get(place.path)):
            yield place
        elif place.line <= len(file.lines):
            role = places.role_of(wanted[place.name], Hit.at(place.path, file, place.line))
            if role == "definition" or (role and not place.is_definition):
                yield place._replace(is_definition=role == "definition")


def _loner(subject: ChangedName, hits: Sequence[Hit], before: str) -> str:
    """The heading for a new name that is only used, or for a new setting that is only set."""
    if subject.is_plain or len(hits) > _MAX_FILES or subject.name in before:
        return ""
    judged = [(hit, places.role_of(subject, hit)) for hit in hits]
    roles = {role for _, role in judged} - {None, "imports"}
    uses = (hit for hit, role in judged if role == "use")
    if roles == {"use"} and not any(_may_declare(subject, hit) for hit in uses):
        return "New, and defined nowhere in the project, so a library's or missing"
    is_called = any(spelling.endswith("(") for spelling in subject.spellings)
    # A mention that we cannot judge, such as a struct's tag, may be what reads it.
    in_code = (role for hit, role in judged if syntax.language_of(hit.path) is not syntax.PROSE)
    may_be_read = any(role in (None, "use") for role in in_code)
    return "New, and read nowhere" * bool(roles and not may_be_read and not is_called)


def _may_declare(subject: ChangedName, hit: Hit) -> bool:
    """Whether a seeming use may be a parameter, or a member of an enum or a struct."""
    is_member = re.fullmatch(rf"{re.escape(subject.name)}(?:;|[ \t].*|.*,)?", hit.code.strip())
    return bool(is_member) or not any(spelling in hit.text for spelling in subject.spellings)


def _code(
    best: Iterable[Place], outlines: Mapping[str, Outline], shown: dict[str, set[int]], budget: int
) -> list[str]:
    """The rows of the short bodies that fit. Their lines are added to `shown`."""
    chosen: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for place in best:
        if place.score >= _LEAST_SHOWN and (file := outlines.get(place.path)):
            fresh = excerpts.body(file, place.line - 1) - shown[place.path]
            cost = sum(len(file.lines[at].encode()) + 6 for at in fresh) + len(place.path)
            if fresh and cost <= min(budget, _CODE_BYTES // 2):
                budget -= cost
                shown[place.path] |= fresh
                chosen[place.path] |= {at + 1: file.lines[at] for at in fresh}
    return [row for path, lines in chosen.items() for row in views.numbered(path, lines)]


def _are_close(file: Outline | None, line: int, other: int) -> bool:
    if file and _SAME_PLACE <= abs(line - other) < _SAME_FUNCTION:
        return any(other - 1 in file.block(at) for at in file.functions(line - 1)[:1])
    return abs(line - other) < _SAME_PLACE


def _list(best: Iterable[Place], outlines: Mapping[str, Outline], budget: int) -> Iterator[str]:
    """List the places that fit, by folder and file. One of several close ones stands for all."""
    folders: dict[str, dict[str, dict[str, dict[int, str]]]] = {}
    for _, path, line, name, is_definition, is_orphan in best:
        folder, file = os.path.split(path)
        files = folders.get(folder, {})
        names = files.get(file, {})
        end = outlines[path].block(line - 1).stop if is_definition and path in outlines else line
        mark = str(line) + f"-{end}" * (end > line) + "*" * is_definition
        cost = len(mark) + 1 + (len(name) + 2) * (name not in names)
        cost += (len(file) + 3) * (not names) + len(folder) * (not files)
        listed = (at for marks in names.values() for at in marks if not is_orphan)
        if cost <= budget and not any(_are_close(outlines.get(path), line, at) for at in listed):
            budget -= cost
            names.setdefault(name, {})[line] = mark
            folders.setdefault(folder, files)[file] = names
    for folder, files in folders.items():
        has_heading = bool(folder) and len(files) > 1
        yield from [views.printable(f"{folder}/")] * has_heading
        for file, names in files.items():
            marks = (" ".join([name, *(at[n] for n in sorted(at))]) for name, at in names.items())
            label = views.printable(f" {file}" if has_heading else os.path.join(folder, file))
            yield f"{label}: {', '.join(marks)}"
