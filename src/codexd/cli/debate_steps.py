"""What the agent is to do next, with the command and the JSON. No model's text goes in here."""

import json

from codexd.protocol.debate import CATEGORIES, Debate, Row

_FINDING = {
    "file": "PATH",
    "line_start": 1,
    "line_end": 1,
    "quote": "THE FAULTY LINE, EXACTLY",
    "severity": "critical|high|med|low",
    "category": "|".join(CATEGORIES),
    "title": "ONE LINE",
    "body": "WHAT GOES WRONG, AND WHEN",
    "recommendation": "THE FIX",
}
_ASSESSED = ("code_quality", "description_accuracy", "commit_hygiene", "scope")
_WAIT = "--timeout 100s"


def next_step(debate: Debate) -> str:
    show = f"`codexd debate show {debate.id} {_WAIT}`"
    match debate.state:
        case "awaiting_analysis":
            return _submit(debate)
        case "awaiting_codex":
            return f"Codex is still on round {debate.round}. Repeat {show} until it has answered."
        case "awaiting_client":
            return (
                "Codex's round waits for its credentials, which the daemon does not store. "
                f"Run {show} with the environment that started the debate."
            )
        case "awaiting_reply":
            return _reply(debate)
    return _ending(debate)


def _submit(debate: Debate) -> str:
    if debate.new:
        span = f"{debate.old[:12]}..{debate.new[:12]}" if debate.old else debate.new[:12]
        diff = f"git diff {span}" if debate.old else f"git show {span}"
        what = f"`{diff}` and `git log {span}`"
    elif debate.target == "uncommitted work":
        what = "the uncommitted and untracked work in the files above"
    else:
        what = "the whole of the files above"
    lines = [f'{{"findings": [{json.dumps(_FINDING)}]']
    if debate.max_rounds > 1:
        lines = [f"{lines[0]},", f' "assessment": {json.dumps(dict.fromkeys(_ASSESSED, "..."))}']
    return "\n".join(
        [
            f"Review {what} yourself, changing nothing. Codex is reviewing the same, and its "
            "findings are sealed until you send yours:",
            _command("submit", debate, "\n".join(lines) + "}"),
            'Send {"findings": []} if you find nothing. A finding about the description, the '
            "commits or the scope needs no file. Severity: critical, data loss or a breach; high, "
            "wrong in normal use; med, wrong in an edge case; low, minor.",
        ]
    )


def _reply(debate: Debate) -> str:
    positions = ",\n".join(
        f"  {json.dumps(_position(row))}" for row in debate.table if row.disputed
    )
    body = f'{{"round": {debate.round + 1}, "positions": [\n{positions}\n], "findings": []}}'
    return "\n".join(
        [
            "Check each open point against the code, then give your position on it:",
            _command("reply", debate, body),
            "Accept or dispute an ISSUE; maintain or withdraw a FINDING. `severity` is optional, "
            "and is the one you give it now. Leave `evidence` empty if you have nothing new. New "
            "`findings` have the fields of your first ones. A point you pass over stays open.",
            _correction(debate),
        ]
    )


def _position(row: Row) -> dict[str, str]:
    id = row.ids[0]
    choices = "maintain|withdraw" if id.startswith("FINDING") else "accept|dispute"
    severity = row.agent or row.disputed or ""
    return {"id": id, "position": choices, "severity": severity, "evidence": "..."}


def _correction(debate: Debate) -> str:
    return (
        "Matches are only proposed, by category and place. If one is wrong or missing, "
        f"`codexd debate match {debate.id} FINDING-n [ISSUE-n ...]` sets that finding's matches, "
        "and uses no round."
    )


def _ending(debate: Debate) -> str:
    report = f"`codexd debate report {debate.id}`"
    if debate.missing:
        return f"Tell the user that one reviewer is missing, and show the partial {report}."
    if debate.may_go_on and debate.outcome == "stalemate":
        return (
            "Show the user both sides of each dispute, and ask whether to go on. "
            f"If not, show {report}. If so:\n{_reply(debate)}"
        )
    if debate.may_go_on:
        return (
            "There can be no MERGE while a must-pass finding has no answer from the other side. "
            f"Reply once more, then show the user {report}.\n{_reply(debate)}"
        )
    step = (
        "Show the user what is agreed and both sides of each conflict; the user settles those. "
        f"{report} has it all."
        if debate.max_rounds == 1
        else f"Show the user {report}."
    )
    authors = {point.author for row in debate.table for point in row.findings}
    can_correct = len(authors) == 2 and debate.outcome != "stopped"
    return f"{step}\n{_correction(debate)}" if can_correct else step


def _command(name: str, debate: Debate, body: str) -> str:
    """Write a step as a pipe, since Claude Code's permission rules cannot match a here-document."""
    command = f"printf %s '{body}' | codexd debate {name} {debate.id} {_WAIT}"
    return f"\n{command}\n\nWrite an apostrophe in the JSON as \\u0027."
