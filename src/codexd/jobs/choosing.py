"""Chooses the target that the options of `review` or `debate` name."""

from codexd.jobs import revisions
from codexd.jobs import target as targets
from codexd.jobs.revisions import Span
from codexd.jobs.target import Target
from codexd.jobs.workspace import Workspace
from codexd.offload import blocking
from codexd.protocol.jobs import StartReview
from codexd.protocol.rpc import Code, CodexdError
from codexd.worktree.git import repository_of
from codexd.worktree.snapshots import Snapshots


@blocking
def choose(snapshots: Snapshots, place: Workspace, request: StartReview) -> Target:
    """Read the target. `paths` alone are reviewed whole, and narrow any other choice down."""
    paths, base, commit, staged = request.paths, request.base, request.commit, request.staged
    options = {"--base": base, "--commit": commit, "a range": request.range, "--staged": staged}
    given = [name for name, value in options.items() if value]
    if request.text is not None:
        if given or paths:
            raise CodexdError(
                Code.INVALID_PARAMS, "Give standard input or another target, not both."
            )
        return targets.of_text(snapshots, place, request.text)
    if len(given) > 1:
        raise CodexdError(Code.INVALID_PARAMS, f"Give {given[0]} or {given[1]}, not both.")
    if paths and not given:
        return targets.of_paths(snapshots, place, paths)
    if not repository_of(place.root):
        how = "Name the files to review, or `.` for all of them."
        raise CodexdError(Code.INVALID_PARAMS, f"{place.root} is not in a git repository. {how}")
    git = place.git
    if commit:
        span = revisions.of_commit(git, commit)
    elif request.range:
        span = revisions.of_range(git, request.range)
    elif base:
        span = revisions.of_branch(git, base)
    else:
        span = Span("staged work" if staged else "uncommitted work", git.commit_of("HEAD"), None)
    target = targets.of_span(snapshots, place, span, paths, staged=staged)
    if base:
        targets.note_uncommitted(target)
    elif not (span.new or target.paths):
        what = "Nothing is staged." if staged else "All is committed."
        target.notes.append(f"{what} Name files, or give --base BRANCH or --commit HEAD.")
    return target
