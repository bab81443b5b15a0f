"""Chooses what a debate is about, describes it to Codex, and notices when it has changed."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from codexd.jobs import choosing, revisions
from codexd.jobs.debate import kept
from codexd.jobs.debate.record import DebateRecord
from codexd.jobs.revisions import MAX_COMMITS
from codexd.jobs.target import Target
from codexd.jobs.workspace import Workspace
from codexd.offload import blocking
from codexd.protocol.debate import StartDebate, Subject
from codexd.protocol.jobs import Effort, StartReview
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import count, one_line, shorten
from codexd.review import prompts
from codexd.review.packing import Part
from codexd.scope.files import mask
from codexd.worktree import source
from codexd.worktree.git import Git, repository_of
from codexd.worktree.snapshots import Snapshots

_MAX_LIST = 20_000


def effort_for(files: int) -> Effort:
    return "medium" if files < 10 else "high" if files <= 50 else "xhigh"


@blocking
def pin(snapshots: Snapshots, place: Workspace, request: StartDebate) -> tuple[Target, Subject]:
    target, base = _choose(snapshots, place, request)
    span = target.span
    if base and span.old == span.new:
        raise _refusal(f"HEAD has no commits ahead of {base}. Commit the work, or give --base.")
    if not target.raw:
        left_out = ", ".join(f"{o.file} ({o.reason})" for o in target.excluded + target.unreviewed)
        why = f"only what is left out: {one_line(left_out, 600)}" if left_out else "no diff"
        raise _refusal(f"There is nothing to review in {span.label}: it has {why}.")
    if base and request.paths:
        target.notes.append("Only the paths that were named are included.")
    commits = int(place.git.text("rev-list", "--count", span.commits)) if span.new else 0
    if commits > MAX_COMMITS:
        target.notes.append(f"Codex is shown the messages of the last {MAX_COMMITS} commits only.")
    files = len(target.raw) + len(target.excluded) + len(target.unreviewed)
    return target, Subject(
        target=span.label,
        kind=request.kind,
        base=base,
        branch=(place.git.symbolic("HEAD") or "HEAD") if base else None,
        old=span.old,
        new=span.new,
        pinned=target.pinned,
        commits=commits,
        files_changed=files,
        effort=request.effort or effort_for(files),
        files=[change.path for change in target.raw],
        excluded=target.excluded,
        unreviewed=target.unreviewed,
        notes=target.notes,
    )


def _choose(
    snapshots: Snapshots, place: Workspace, request: StartDebate
) -> tuple[Target, str | None]:
    def choose(**options: Any) -> Target:
        return choosing.choose(snapshots, place, StartReview(cwd=request.cwd, **options))

    git, base, single = place.git, request.base, request.rounds == 1
    if not single and (request.commit or request.kind != "code"):
        raise _refusal("A debate is about a branch. For --commit or --kind, add --rounds 1.")
    if single and not base:
        target = choose(paths=request.paths, commit=request.commit)
        # With all work committed, the branch is the only thing that can be meant.
        is_chosen = target.raw or request.commit or request.paths or not git.commit_of("HEAD")
        if is_chosen or not revisions.default_base(git):
            return target, None
        branch = choose(base=(base := revisions.base_of_branch(place)))
        return (branch, base) if branch.raw else (target, None)
    if not repository_of(place.root):
        raise _refusal(f"{place.root} is not in a git repository. Name files, with --rounds 1.")
    if not git.commit_of("HEAD"):
        raise _refusal("The repository has no commits. Commit the work, or add --rounds 1.")
    base = base or revisions.base_of_branch(place)
    return choose(paths=request.paths, base=base, commit=request.commit), base


def _refusal(message: str) -> CodexdError:
    return CodexdError(Code.INVALID_PARAMS, message)


@blocking
def lead(target: Target, requests: Sequence[Sequence[Part]], request: StartDebate) -> str:
    left_out = [f"{o.file} ({o.reason})" for o in target.excluded + target.unreviewed]
    blocks = {
        "title": request.title,
        "description": request.description,
        "request": request.request,
        "background": request.context,
        "focus": request.focus,
        "commits": revisions.messages(target.files.scope.git, target.span, 2 * _MAX_LIST),
        "left-out": shorten("\n".join(left_out), _MAX_LIST),
    }
    if split := len(requests) > 1:
        blocks["all-files"] = shorten("\n".join(change.path for change in target.raw), _MAX_LIST)
    pieces = [
        *(prompts.fence(tag, mask(text)) for tag, text in blocks.items() if text.strip()),
        prompts.text("debate-split") if split else "",
        prompts.text("debate-opening"),
    ]
    return "\n".join(filter(None, pieces))


@blocking
def drift(record: DebateRecord, snapshots: Snapshots) -> list[str]:
    """Warn if the branch or the files have changed since the debate began."""
    subject, root = record.subject, Path(record.project)
    try:
        git = Git.of_user(root, record.variables)
        if subject.branch and (now := git.commit_of(subject.branch)) != subject.new:
            moved = f"has moved to {now[:12]}" if now else "is gone"
            return [f"The branch {subject.branch} {moved}. This is about {subject.pinned[:12]}."]
        changes = [] if subject.new else kept.shown(record, snapshots).changes
    except CodexdError as error:
        return [f"Whether the target has moved is not known: {error}"]
    if not (
        edited := [c.path for c in changes if c.has_text and _is_edited(root / c.path, c.after)]
    ):
        return []
    names = one_line(", ".join(edited), 400)
    return [f"{count(len(edited), 'file')} changed since the start ({names}). This is as it was."]


def _is_edited(path: Path, shown: str) -> bool:
    file = path.resolve()
    with suppress(source.NotText):
        return mask(source.read(file.parent, file.name) or "") != shown
    return True
