"""What came of a dispute, and what has become of the work of a task or a fix, as text."""

from pathlib import Path

from codexd.cli import output
from codexd.cli.output import say, style
from codexd.protocol.jobs import DisputeResult, Job, TaskResult
from codexd.protocol.text import count, listing, one_line

_COMMANDS_SHOWN = 20
_NEXT_STEPS = {
    "waiting": "Your files are unchanged. `codexd apply {0}` brings this in, and "
    "`codexd discard {0}` drops it.",
    "applied": "`codexd undo {0}` takes this back.",
    "undone": "This was undone. `codexd apply {0}` brings it in again.",
    "discarded": "This was discarded.",
}


def dispute(result: DisputeResult) -> None:
    if not result.ruling:
        return
    finding, is_upheld = result.finding, result.ruling == "upheld"
    say(output.heading(finding, finding.id))
    say(output.wrap(finding.title, 9), "\n")
    label = style(f"{result.ruling.upper()}: ", "yellow" if is_upheld else "green", bold=True)
    say(output.wrap(result.reason, len(result.ruling) + 2, label))
    for place in result.evidence:
        doubt = "" if place.anchored else " (this quote is not in the code)"
        say("\n", style(f"{one_line(place.file, 4096)}:{place.line}", bold=True), doubt)
        say(style("\n".join(f"    {line}" for line in place.quote.split("\n")), dim=True))
        say(output.wrap(place.body or place.title, 4))
    say(f"\nThe finding is {finding.status}.")


def work(job: Job, result: TaskResult) -> None:
    """Say what was tested and fixed, and what to do next. This follows the diff and the verdict."""
    _commands(result)
    if result.fixed:
        say(output.wrap(f"The review finds these fixed: {', '.join(result.fixed)}."))
    if job.ended and (left := [id for id in result.to_fix if id not in result.fixed]):
        say(output.wrap(f"No review finds these fixed: {', '.join(left)}."))
    if result.worktree and result.work and not result.review:
        say("This work has not been reviewed.")
    elif result.worktree and not result.work:
        say("No file was changed.")
    _caveats(result)
    if result.work:
        say(output.wrap(_NEXT_STEPS[result.work].format(job.id)))


def work_moved(job: Job, result: TaskResult) -> None:
    names = [one_line(file, 4096) for file in result.files_changed if file not in result.unsaved]
    files = f"{count(len(names), 'file')} ({listing(names, 20)})"
    if not Path.cwd().resolve().is_relative_to(job.project):
        files += f" in {one_line(job.project, 4096)}"
    if result.work == "discarded":
        return say(f"Discarded {job.id}.")
    if result.work == "applied":
        say(output.wrap(f"Applied {job.id}: {files}."))
        verdict = result.review.verdict if result.review else "none"
        if result.worktree and (job.partial or verdict != "SAFE"):
            unfinished = "The job did not finish. " * job.partial
            say(style(f"{unfinished}Its review's verdict: {verdict}.", "yellow"))
        if result.fixed:
            say(output.wrap(f"Fixed: {', '.join(result.fixed)}."))
        hint = "`codexd undo {}` takes it back."
    else:
        say(output.wrap(f"Undid {job.id}: {files}."))
        if result.fixed:
            say(output.wrap(f"This takes back the fix of {', '.join(result.fixed)}."))
        hint = "`codexd apply {}` brings it in again."
    _caveats(result)
    return say(hint.format(job.id))


def _commands(result: TaskResult) -> None:
    if result.commands:
        shown = min(len(result.commands), _COMMANDS_SHOWN)
        rest = f" These are the last {shown}; --json has all." * (shown < len(result.commands))
        say(f"\nCodex ran {count(len(result.commands), 'command')}.{rest}")
    for ran in result.commands[-_COMMANDS_SHOWN:]:
        end = "stopped" if ran.exit_code is None else f"exit {ran.exit_code}"
        say(f"  {end:<9}{one_line(ran.command, output.width() - 11)}")
    if warning := _about_tests(result):
        say(style(warning, "yellow", bold=True))


def _about_tests(result: TaskResult) -> str:
    tests = [ran for ran in result.commands if ran.is_test]
    if tests and tests[-1].exit_code != 0:
        return f"The last test did not pass: {one_line(tests[-1].command, 50)}"
    is_code = result.files_changed and result.mode != "image"
    return "No test ran, going by the commands' names." if is_code and not tests else ""


def _caveats(result: TaskResult) -> None:
    if result.unsaved:
        names = listing([one_line(path, 4096) for path in result.unsaved], 30)
        fate, why = "Undo cannot restore", "secret, ignored by git or over the size limit"
        if result.worktree:
            fate, why = "Not kept from the worktree", "build output, or over the size limit"
        say(output.wrap(f"{fate}: {names} ({why})."))
    for note in result.notes:
        say(output.wrap(note))
