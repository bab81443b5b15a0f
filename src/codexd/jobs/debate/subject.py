"""What a debate is about: found, pinned, described to Codex and kept. Blocks."""

import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from codexd.jobs import target as targets
from codexd.jobs.debate.record import DebateRecord
from codexd.jobs.target import Target
from codexd.jobs.workspace import Workspace
from codexd.project import secrets
from codexd.protocol.debate import StartDebate, Subject
from codexd.protocol.jobs import Effort
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import count, one_line, shorten
from codexd.review import answers, prompts
from codexd.review.change import FileChange
from codexd.review.requests import Part
from codexd.worktree import git, source

_BASES = ("origin/main", "origin/master", "main", "master")
_MAX_COMMITS = 200
_MAX_LIST = 20_000


class _Snapshot(msgspec.Struct):
    """The target's texts, which a restart, an edit or a rebase cannot take away."""

    changes: list[FileChange]
    requests: list[list[tuple[str, str, str]]]


def effort_for(files: int) -> Effort:
    return "medium" if files < 10 else "high" if files <= 50 else "xhigh"


def pin(place: Workspace, request: StartDebate) -> tuple[Target, Subject]:
    root, (target, base) = place.root, _choose(place, request)
    if base and target.old == target.new:
        raise _refusal(f"HEAD has no commits ahead of {base}. Commit the work, or give --base.")
    if not target.changes:
        left_out = ", ".join(f"{o.file} ({o.reason})" for o in target.excluded + target.unreviewed)
        why = f"only what is left out: {one_line(left_out, 600)}" if left_out else "no diff"
        raise _refusal(f"There is nothing to review in {target.label}: it has {why}.")
    if base and request.paths:
        target.notes.append("Only the paths that were named are included.")
    commits = int(git.run(root, "rev-list", "--count", _span(target))) if target.new else 0
    if commits > _MAX_COMMITS:
        target.notes.append(f"Codex is shown the messages of the last {_MAX_COMMITS} commits only.")
    files = len(target.changes) + len(target.excluded) + len(target.unreviewed)
    return target, Subject(
        target=target.label,
        kind=request.kind,
        base=base,
        branch=(_symbolic(root, "HEAD") or "HEAD") if base else None,
        old=target.old,
        new=target.new,
        pinned=target.pinned,
        commits=commits,
        files_changed=files,
        effort=request.effort or effort_for(files),
        files=[change.path for change in target.changes],
        excluded=target.excluded,
        unreviewed=target.unreviewed,
        notes=target.notes,
    )


def _choose(place: Workspace, request: StartDebate) -> tuple[Target, str | None]:
    root, base, single = place.root, request.base, request.rounds == 1
    if not single and (request.commit or request.kind != "code"):
        raise _refusal("A debate is about a branch. For --commit or --kind, add --rounds 1.")
    if single and not base:
        target = targets.pin(place, None, request.commit, request.paths)
        # With all work committed, the branch is the only thing that can be meant.
        if target.changes or request.commit or request.paths or not (base := _find_base(root)):
            return target, None
        branch = targets.pin(place, base, None, ())
        return (branch, base) if branch.changes else (target, None)
    if not git.repository_of(root):
        raise _refusal(f"{root} is not in a git repository. Name files, with --rounds 1.")
    if not git.commit_of(root, "HEAD"):
        raise _refusal("The repository has no commits. Commit the work, or add --rounds 1.")
    if not (base := base or _find_base(root)):
        raise _refusal(f"None of origin's HEAD, {', '.join(_BASES)} exists. Give --base.")
    return targets.pin(place, base, request.commit, request.paths), base


def _refusal(message: str) -> CodexdError:
    return CodexdError(Code.INVALID_PARAMS, message)


def _find_base(root: Path) -> str | None:
    if not git.commit_of(root, "HEAD"):
        return None
    names = _symbolic(root, "refs/remotes/origin/HEAD"), *_BASES
    return next((name for name in names if name and git.commit_of(root, name)), None)


def _symbolic(root: Path, ref: str) -> str:
    output = git.run(root, "symbolic-ref", "--quiet", "--short", ref, ok=(0, 1))
    return output.decode(errors="replace").strip()


def _span(target: Target) -> str:
    return f"{target.old}..{target.new}" if target.old else f"{target.new}"


def instructions(request: StartDebate) -> str:
    names = ["reviewer", f"kind-{request.kind}", *["adversarial"] * request.adversarial]
    return "\n".join(map(prompts.text, [*names, "debate-rules"]))


def lead(target: Target, request: StartDebate) -> str:
    blocks = {
        "title": request.title,
        "description": request.description,
        "request": request.request,
        "background": request.context,
        "focus": request.focus,
    }
    if target.new:
        options = f"--max-count={_MAX_COMMITS}", "--format=commit %h%n%B"
        log = git.run(target.place.root, "log", *options, _span(target), "--")
        blocks["commits"] = answers.clean(log.decode(errors="replace"), 2 * _MAX_LIST)
    left_out = [f"{o.file} ({o.reason})" for o in target.excluded + target.unreviewed]
    blocks["left-out"] = shorten("\n".join(left_out), _MAX_LIST)
    if split := len(target.requests) > 1:
        blocks["all-files"] = shorten("\n".join(c.path for c in target.changes), _MAX_LIST)
    pieces = [
        target.place.context(),
        *(prompts.fence(tag, secrets.mask(text)) for tag, text in blocks.items() if text.strip()),
        prompts.text("other-revision") if target.new else "",
        prompts.text("debate-split") if split else "",
        prompts.text("debate-opening"),
    ]
    return "\n".join(filter(None, pieces))


def freeze(target: Target) -> bytes:
    changes = [FileChange(c.path, c.before, c.after, c.hunks) for c in target.changes]
    requests = [[(p.change.path, p.view, p.label) for p in parts] for parts in target.requests]
    return zlib.compress(msgspec.json.encode(_Snapshot(changes, requests)))


def thaw(record: DebateRecord) -> Target:
    kept = msgspec.json.decode(zlib.decompress(record.snapshot), type=_Snapshot)
    by_path, subject = {change.path: change for change in kept.changes}, record.subject
    requests = [[Part(by_path[path], *rest) for path, *rest in parts] for parts in kept.requests]
    place = Workspace.at(record.folder, {})
    return Target(place, subject.target, subject.old, subject.new, kept.changes, requests)


def drift(record: DebateRecord) -> list[str]:
    """Warnings that what is on disk is no longer what is debated."""
    subject, root = record.subject, Path(record.project)
    try:
        if subject.branch and (now := git.commit_of(root, subject.branch)) != subject.new:
            moved = f"has moved to {now[:12]}" if now else "is gone"
            return [f"The branch {subject.branch} {moved}. This is about {subject.pinned[:12]}."]
        edited = [] if subject.new else [c.path for c in thaw(record).changes if _edited(root, c)]
    except CodexdError as error:
        return [f"Whether the target has moved is not known: {error}"]
    if not edited:
        return []
    names = one_line(", ".join(edited), 400)
    return [f"{count(len(edited), 'file')} changed since the start ({names}). This is as it was."]


def _edited(root: Path, change: FileChange) -> bool:
    file = (root / change.path).resolve()
    with suppress(source.NotText):
        return secrets.mask(source.read(file.parent, file.name) or "") != change.after
    return True
