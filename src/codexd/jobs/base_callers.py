"""Finding the code that a base has gained, and that uses a definition which the branch changes.

No review of the branch has seen that code, though every line of the branch may have been read.
"""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from codexd.changes.change import RawChange
from codexd.offload import blocking, heavy
from codexd.protocol.findings import Finding
from codexd.protocol.text import one_line
from codexd.review import syntax
from codexd.review.outline import Outline
from codexd.scope.files import ProjectFiles
from codexd.worktree import diff, source

_MAX_NAMED = 10
_LONGEST_SIGNATURE = 40


@blocking
def gained(
    base: ProjectFiles, changes: Sequence[RawChange], read_at: Mapping[str, str]
) -> dict[str, tuple[str, ...]]:
    """Describe the new uses, by changed file. `read_at` has the commit of each one's review."""
    git, by_fork = base.scope.git, defaultdict(list)
    heads = git.objects(read_at.values())
    forks = {head: git.merge_base(head, base.head or head) for head in heads}
    for change in changes:
        if (fork := forks.get(read_at.get(change.path, ""))) and fork != base.head:
            by_fork[fork].append(change)
    notes = {}
    for fork, some in by_fork.items():
        names = {change.path: _redefined(change) for change in some}
        then = base.at(fork)
        lines = _new_lines(then, base, set[str]().union(*names.values()))
        for path, own in names.items():
            if uses := [line for line in lines if _uses(line[1], own)]:
                said = [f"the base now has, in {file}: {one_line(code)}" for file, code in uses]
                rest = [f"and {len(said) - _MAX_NAMED} more such lines"] * (len(said) > _MAX_NAMED)
                notes[path] = (*said[:_MAX_NAMED], *rest)
    return notes


@blocking
def files_with_callers(changes: Sequence[RawChange], findings: Sequence[Finding]) -> set[str]:
    """Find the files of those findings whose quotes use a definition that the changes alter."""
    names = set[str]().union(*map(_redefined, changes))
    return {finding.file for finding in findings if _uses(finding.quote, names)}


@heavy
def _redefined(change: RawChange) -> set[str]:
    """List the names whose signature a change alters or removes, and a module that goes."""
    old, names = Outline(change.path, change.before), set()
    for hunk in diff.hunks(old.lines, source.lines(change.after)):
        names |= set(map(old.offers, range(hunk.old_start, hunk.old_end)))
        depth = 0  # A signature that is still open above the hunk goes on in it.
        for index in range(hunk.old_start - 1, max(hunk.old_start - _LONGEST_SIGNATURE, -1), -1):
            if (depth := depth + old.lines[index].count("(") - old.lines[index].count(")")) > 0:
                names.add(old.offers(index))
                break
    if change.old_path or (change.before and not change.after):
        names.add(os.path.basename(change.old_path or change.path).partition(".")[0])
    return {name for name in names if name}


def _new_lines(then: ProjectFiles, now: ProjectFiles, names: set[str]) -> list[tuple[str, str]]:
    changed = {change.path for change in now.tree.differences_from(then.tree)} if names else set()
    paths = changed.intersection(now.tree.grep_words(names, "-l")) if changed else changed
    old = then.texts(paths)
    return [
        (path, line)
        for path, text in sorted(now.texts(paths).items())
        for line in sorted(set(source.lines(text)).difference(source.lines(old.get(path, ""))))
    ]


def _uses(line: str, names: set[str]) -> bool:
    """Whether a line calls or imports one of the names, or has one that is no everyday word."""
    found = names.intersection(re.findall(r"\w+", line))
    is_import = re.search(r"\b(import|require|include|use)\b", line)
    return any(is_import or f"{name}(" in line or syntax.is_compound(name) for name in found)
