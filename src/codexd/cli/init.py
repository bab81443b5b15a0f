"""`init`, which takes a project from nothing to working reviews."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import BinaryIO

import click

from codexd import client
from codexd.cli import checks, hosts, options, output
from codexd.cli.checks import Check
from codexd.install import claude, draft
from codexd.project import marker, settings, state_files
from codexd.protocol import api
from codexd.protocol.rpc import Code, CodexdError, Empty
from codexd.protocol.status import Health
from codexd.worktree import git, source

_TEAM_SETTINGS = """\
---
# Settings for every clone and for CI. Each person's own settings win over them.
failOn: med
---
"""


@click.command()
@click.argument(
    "path", type=click.Path(exists=True, file_okay=False, path_type=Path), required=False
)
@click.option("-y", "--yes", is_flag=True, help="Ask nothing.")
@click.option("--draft", "only_draft", is_flag=True, help="Print the draft and change nothing.")
@click.option("--context", type=click.File("rb"), help="Use this file (- for stdin) as context.md.")
@click.option("--share-task", is_flag=True, help="Let reviews see your latest prompt.")
@click.option("--team", is_flag=True, help=f"Also create {marker.EXAMPLE}/, to commit.")
@options.json
def init(
    path: Path | None,
    yes: bool,
    only_draft: bool,
    share_task: bool,
    team: bool,
    context: BinaryIO | None,
    as_json: bool,
) -> int:
    """Turn background reviews on in a project.

    It drafts .codex-pair/context.md, hooks into your coding agents and checks Codex.
    An existing context.md is never overwritten. PATH defaults to the top of the repository.

    \b
    Examples:
      codexd init
      codexd init --yes ~/src/shop
    """
    if as_json and not yes:
        raise click.UsageError("--json cannot ask questions, so add --yes.")
    root = _root(path)
    file = root / marker.MARKER
    exists = os.path.lexists(file)
    try:
        given = context and source.decode(file.name, context.read())
    except source.NotText as reason:
        raise click.BadParameter(str(reason), param_hint="--context") from None
    if context and not (given or "").strip():
        raise click.BadParameter("it is empty", param_hint="--context")
    text = (draft.read(root, marker.MARKER) or "") if exists else given or draft.draft(root)
    if share_task and not exists:
        text = _sharing(text)
    if only_draft:
        output.say(text.rstrip())
        return 0
    if exists and (given or share_task):
        raise CodexdError(
            Code.CONFLICT, f"{file} exists and is never overwritten. Edit it instead."
        )
    project = marker.find(root, os.environ)
    needs_consent = not exists or bool(project and project.off)
    if needs_consent and not yes:
        text = _approved(file, text, editable=not exists)
    _write(root, None if exists else text)

    results = [Check("project", "ok", f"{'Kept' if exists else 'Wrote'} {file}")]
    ask = not yes and sys.stdin.isatty()
    results += hosts.set_up(ask=ask)
    results += checks.codex(_health(ask=ask))
    results += _team_folder(root, text, wanted=team, ask=ask and not exists)
    status = client.call(api.STATUS, api.Where(path=str(root)))
    results += [check for check in checks.project(status) if check.result != "ok"]
    results += checks.codex_pair(status)
    awaited = checks.awaited(status)
    facts = {"project": str(root), "created": not exists, "hooked": not awaited}
    code = checks.conclude(results, as_json, **facts)
    if as_json:
        return code
    if yes or not needs_consent:
        output.say("\n", output.wrap(_terms(file, text)))
    closing = "Reviews begin once that is fixed." if code else awaited or "Reviews are on."
    rules = marker.TEAM_CONTEXT if (root / marker.TEAM_CONTEXT).exists() else marker.MARKER
    advice = f"Add your project's invariants to {rules}; `codexd status` shows the rest."
    output.say("\n", output.wrap(f"{closing} {advice}"))
    if not code and claude.lacks_status_line(root):
        _offer_status_line(ask=ask)
    return code


def _root(path: Path | None) -> Path:
    root = (path or Path.cwd()).resolve()
    if not path:
        project = marker.find(root, {})
        root = project.owner if project else marker.top(root)
    if marker.holds_home(root):
        raise click.UsageError(
            f"{root} cannot be a project. Run `codexd init` in a folder below it."
        )
    if (root / marker.FOLDER).is_symlink():
        raise CodexdError(Code.CONFLICT, f"{root / marker.FOLDER} is a link. Remove it first.")
    return root


def _sharing(text: str) -> str:
    """Turn `shareTask` on in a draft's frontmatter."""
    if settings.body(text) == text.strip():
        return f"---\nshareTask: true\n---\n{text}"
    fence, _, rest = text.lstrip().partition("\n")
    return f"{fence}\nshareTask: true\n" + re.sub(r"(?im)^\s*share[-_]?task\s*:.*\n", "", rest)


def _terms(file: Path, text: str) -> str:
    """Say what the user agrees to: what is sent, and whether findings wake the agent."""
    team = marker.team_file(file.parents[1])
    chosen = settings.load(os.environ, file, text, team).settings
    rules = "context.md" + f", {marker.TEAM_CONTEXT}" * bool(team.text) + ", any REVIEW.md"
    rules += ", AGENTS.md and CLAUDE.md with their imports and rules," * chosen.agent_files
    prompts = (
        "Your prompts are sent too (shareTask)"
        if chosen.share_task
        else "Your prompts are not sent; with shareTask the reviewer can judge a change by its aim"
    )
    waking = (
        "No finding wakes an idle agent."
        if chosen.wake_on == "off"
        else f"A {chosen.wake_on} finding or worse wakes an idle agent, which may then edit again "
        "(`wakeOn: off` stops that)."
    )
    return (
        f"What is sent: {rules} and each change that your agent makes here, with the code "
        "around it. It goes through your Codex to OpenAI (or the provider set there), on your "
        "quota, and the reviewer may read the project's other source. Secret files such as .env, "
        "and all that git or .codex-pair/ignore ignores, "
        f"stay here, and tokens are masked as far as they can be recognised. {prompts}.\n{waking}"
    )


def _approved(file: Path, text: str, *, editable: bool) -> str:
    choices = ["create", "edit", "cancel"] if editable else ["use", "cancel"]
    shown = None
    while True:
        if shown != text:
            output.say(
                output.style(f"{'Draft of' if editable else 'git tracks'} {file}:", bold=True)
            )
            output.say(
                "\n", output.wrap(text.rstrip(), 4), "\n\n", output.wrap(_terms(file, text)), "\n"
            )
            if editable and _sharing(text) != text:
                output.say(output.wrap("Type `share` to turn shareTask on."))
            shown = text
        click.echo(f"{', '.join(choices[:-1]).capitalize()} or cancel? [{choices[0]}] ", nl=False)
        if not (line := sys.stdin.readline()):
            output.say()
            raise click.UsageError("There is nobody to ask. Add --yes to accept the draft.")
        answer = line.strip().lower()
        if answer in ("", "y", "yes", choices[0]):
            return text
        if answer in ("cancel", "n", "no", "q"):
            output.say("Nothing was changed.")
            raise click.exceptions.Exit(0)
        if answer in ("edit", "e") and editable:
            text = click.edit(text, extension=".md") or text
        elif answer == "share" and editable:
            text = _sharing(text)
        else:
            output.say("Type one of those words in full.")


def _write(root: Path, text: str | None) -> None:
    folder = root / marker.FOLDER
    folder.mkdir(exist_ok=True)
    state_files.keep_out_of_git(folder)
    if text is not None:
        with (root / marker.MARKER).open("x", encoding="utf-8") as file:
            file.write(text)
    marker.record_consent(root)


def _team_folder(root: Path, text: str, *, wanted: bool, ask: bool) -> list[Check]:
    """Offer to start the team's file from the user's context, without the user's settings."""
    file = root / marker.TEAM_CONTEXT
    if os.path.lexists(file) or file.parent.is_symlink():
        return [Check("team", "ok", f"{file} applies, under your own settings.")]
    if not (wanted or git.repository_of(root)):
        return []
    purpose = f"{marker.EXAMPLE}/ gives your team and CI the same rules, settings and dismissals."
    if not (wanted or (ask and click.confirm(output.wrap(f"{purpose} Create it?")))):
        return [] if ask else [Check("team", "note", f"{purpose} `codexd init --team` creates it.")]
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"{_TEAM_SETTINGS}{settings.body(text)}\n", encoding="utf-8")
    return [Check("team", "ok", f"Wrote {file}, from your context. Read it, and commit it.")]


def _offer_status_line(*, ask: bool) -> None:
    """Offer the status line. `--yes` does not accept it, since it shows in every project."""
    what = "Claude Code has no status line. codexd's would show pauses, the queue and findings."
    if not ask:
        output.say("\n", output.wrap(f"{what} `codexd init` in a terminal offers it."))
        return
    output.say("\n", output.wrap(what))
    if click.confirm("Add it to your Claude Code settings?"):
        try:
            claude.add_status_line()
            Check("claude", "ok", "Added. `codexd uninstall claude` removes it too.").show()
        except CodexdError as error:
            Check("claude", "warn", str(error)).show()


def _health(*, ask: bool) -> Health:
    """Check Codex. If it is logged out, offer to log in."""
    health = client.call(api.HEALTH, Empty(), patience=120)
    offer = ask and health.obstacle and health.obstacle.cause == "login"
    if offer and click.confirm("Codex is logged out. Run `codex login` now?", default=True):
        subprocess.run([str(health.binary), "login"], check=False)
        return _health(ask=False)
    return health
