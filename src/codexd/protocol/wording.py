"""Puts states and results into words, so that the terminal, `tui` and editors all say the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from codexd.protocol.findings import Finding, place_of, reaches, status_of, tally
from codexd.protocol.jobs import Job, Omission, ReviewResult, TaskResult
from codexd.protocol.status import Pause, QuotaWindow, Status, resume_command
from codexd.protocol.text import clock, count, duration, file_name, listing, one_line

COLOURS = {
    **dict.fromkeys(("active", "clean", "done"), "green"),
    **dict.fromkeys(("paused", "auto-paused", "findings"), "yellow"),
    **dict.fromkeys(("off", "cannot review", "failed"), "red"),
    **dict.fromkeys(("running", "cached"), "cyan"),
}
"""The colour of each state of a project or a job, and of each outcome of a review."""
_NAMED = 5
_COMMANDS_SHOWN = 20
_CUT_SHORT = "The job did not finish."
_TO_SETTLE = " It fails `check` until a person runs `codexd ack` on it, or a dispute is won."


def state(status: Status) -> str:
    return "cannot review" if status.reason and status.state != "off" else status.state


def until(pause: Pause) -> str:
    """Say when a pause ends, as in " until 20:47", if a time will end it."""
    return f" until {clock(pause.until)}" if pause.until and pause.kind != "login" else ""


def ending(pause: Pause) -> str:
    """Say how a pause ends. `resume` brings no quota back, so it is not advised for that."""
    when = clock(pause.until or 0)
    return {
        "manual": f"with `{resume_command(pause)}`",
        "login": "by itself after `codex login`",
        "failures": f"when a review works. The next try is at {when}, or now with `codexd resume`",
        "credits": f"by itself at {when}, or as soon as that is set",
        "quota": f"by itself at {when}" if pause.until else "when Codex answers again",
    }.get(pause.kind, f"by itself at {when}, or now with `codexd resume`")


def quota(window: QuotaWindow) -> str:
    limit = f" of the limit for {duration(window.minutes * 60)}" if window.minutes else ""
    reset = f", resets {clock(window.resets_at)}" if window.resets_at else ""
    return f"{window.used_percent:g}% used{limit}{reset}"


def is_incomplete(result: ReviewResult) -> bool:
    return bool(result.unreviewed or result.unconfirmed) or result.verdict == "NOTHING_REVIEWED"


def outcome(job: Job, result: ReviewResult) -> str:
    """Put a verdict into words. SAFE would claim more than a review can know."""
    if job.kind != "check":
        return result.verdict.replace("SAFE", "Passed").replace("_", " ").capitalize()
    if result.failing:
        return "Failed"
    return "Incomplete" if is_incomplete(result) or job.partial else "Passed"


def summary(job: Job, result: ReviewResult) -> str:
    """Say what was read and what is open."""
    unread = f" and {len(result.unreviewed):,} not" * bool(result.unreviewed)
    read = f"{count(len(result.reviewed) + len(result.covered), 'file')} reviewed{unread}"
    read = "nothing to review" if result.verdict == "NOTHING_TO_REVIEW" else read
    groups = {
        "Dismissed only by an agent": result.dismissed_by_agent,
        "Not confirmed as fixed": result.unconfirmed,
        "Dismissed by this branch": result.dismissed_by_branch,
    }
    found = [f"{label}: {_severities(some)}." for label, some in groups.items() if some]
    if result.findings:
        reason = ", but failOn is off" if result.fail_on == "off" else ", too mild to fail it"
        mild = reason * (job.kind == "check" and not result.failing)
        found.insert(0, f"Open findings: {_severities(result.findings)}{mild}.")
    elif not found and (result.reviewed or result.covered or not result.unreviewed):
        found = ["It brings in no open finding." if job.kind == "check" else "It found nothing."]
    return " ".join([f"{read} ({result.target}).", *found, *[_CUT_SHORT] * job.partial])


def _severities(findings: Sequence[Finding]) -> str:
    return tally(Counter(finding.severity for finding in findings))


def set_aside(result: ReviewResult) -> Iterator[tuple[Finding, str]]:
    """Yield each finding that is not open but that a person should look at, with the reason."""
    for finding in result.unconfirmed:
        yield finding, "Its code has changed, but no reviewer has said that it is fixed."
    for finding in result.dismissed_by_agent:
        settle = _TO_SETTLE * reaches(finding.severity, "high")
        yield finding, f"{status_of(finding)}. Its reason: {_reason(finding)}{settle}"
    for f in result.dismissed_by_branch:
        yield f, f"This branch dismisses it for everyone, in {f.shared}: {_reason(f)}"


def _aside_lines(result: ReviewResult) -> list[str]:
    return [f"{place_of(f)}: {f.title} ({f.severity}, {f.id}). {x}" for f, x in set_aside(result)]


def still_held(result: ReviewResult) -> list[str]:
    """Describe the findings that no list of open ones has, but that a check does not let go."""
    advice = ["`codexd check` asks a reviewer."] * bool(result.unconfirmed)
    return _aside_lines(replace(result, dismissed_by_branch=[])) + advice


def _reason(finding: Finding) -> str:
    return one_line(finding.reason or "none", 4096).rstrip(".") + "."


def some_files(files: Sequence[str], most: int = _NAMED) -> str:
    return listing(list(map(file_name, files)), most)


def omitted(label: str, omissions: Sequence[Omission], *, brief: bool = False) -> list[str]:
    """Name the files left out. If `brief`, they take a few lines, so findings stay on screen."""
    if not brief or len(omissions) <= _NAMED:
        return [f"{label}: {file_name(o.file)} ({o.reason})" for o in omissions]
    by_reason = defaultdict(list)
    for omission in omissions:
        by_reason[omission.reason].append(omission.file)
    groups = sorted(by_reason.items(), key=lambda group: -len(group[1]))
    lines = [f"{label}: {some_files(files)} ({reason})" for reason, files in groups[:_NAMED]]
    return [*lines, f"{label} in all: {count(len(omissions), 'file')}. --json names each."]


def review_caveats(result: ReviewResult, *, brief: bool = False) -> list[str]:
    """List what a review did not read or could not settle, and its notes."""
    unread = omitted("Not reviewed", result.unreviewed, brief=brief)
    return [*unread, *result.notes, *_aside_lines(result)]


def commands(result: TaskResult, width: int = 200) -> Iterator[str]:
    """List the last commands that Codex ran, each with its exit code."""
    if ran := result.commands:
        rest = f" These are the last {_COMMANDS_SHOWN}; --json has all."
        yield f"Codex ran {count(len(ran), 'command')}.{rest * (len(ran) > _COMMANDS_SHOWN)}"
    for run in ran[-_COMMANDS_SHOWN:]:
        end = "stopped" if run.exit_code is None else f"exit {run.exit_code}"
        yield f"  {end:<9}{one_line(run.command, width - 11)}"


def work_doubts(result: TaskResult) -> Iterator[str]:
    """Yield each reason to look closely at the work of a task or a fix."""
    tests = [run for run in result.commands if run.is_test]
    if tests and tests[-1].exit_code != 0:
        yield f"The last test did not pass: {one_line(tests[-1].command, 50)}"
    elif not tests and result.files_changed and result.mode != "image":
        yield "No test ran, going by the commands' names."
    if left := [id for id in result.to_fix if id not in result.fixed]:
        yield f"Not confirmed as fixed: {', '.join(left)}."
    if result.worktree and result.work and not result.review:
        yield "This work has not been reviewed."


def work_caveats(result: TaskResult) -> list[str]:
    """List the changed files that have no copy, and the job's notes."""
    fate, why = "Undo cannot restore", "secret, ignored by git or over the size limit"
    if result.worktree:
        fate, why = "Not kept from the worktree", "build output, or over the size limit"
    unsaved = f"{fate}: {some_files(result.unsaved, 30)} ({why})."
    return [unsaved, *result.notes] if result.unsaved else result.notes
