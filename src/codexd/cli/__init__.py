"""The `codexd` command. Each subcommand's module is imported only when it is run."""

import os
import sys
from importlib import import_module

import click

from codexd import __version__

_SECTIONS = {
    "Most people need only these": "init status findings ack check doctor",
    "Following reviews": "tui log stats pause resume",
    "Asking Codex": "dispute fix review task debate chat consent",
    "Jobs and their work": "jobs wait result cancel apply discard undo",
    "Hosts and the daemon": "install uninstall completion pre-push watch lsp serve stop schema",
}
# A command that is not listed here is in the module of its own name.
_SHARED_MODULES = {
    "asking": "check dispute fix review task",
    "daemon": "serve stop schema",
    "jobs": "wait result cancel",
    "pause": "resume",
    "push": "pre-push",
    "setup": "install uninstall completion",
    "work": "apply discard undo",
}
# What to run, and the words that people try for it.
_MEANT = {
    "ack ID --reason TEXT": "dismiss ignore accept acknowledge suppress close resolve mute",
    "ack ID --undo": "reopen restore unack undismiss",
    "findings": "list ls show issues problems",
    "init": "setup start enable on login",
    "pause": "disable off",
    "resume": "unpause continue",
    "status": "config settings info queue quota",
    "stats": "usage cost",
    "task PROMPT": "ask run delegate",
    "undo": "revert rollback",
    "stop": "restart kill quit",
    "--help": "help",
    "--version": "version",
}
_MODULES = {name: name for names in _SECTIONS.values() for name in names.split()}
_MODULES |= {name: module for module, names in _SHARED_MODULES.items() for name in names.split()}

FOUND, COULD_NOT_RUN, INTERRUPTED = 1, 3, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:  # A shell is completing.
                return None
            ctx.fail(f"No such command {cmd_name!r}.{_hint(cmd_name.lower())}")
        module = import_module(f"{__name__}.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names.split())
            with formatter.section(title):
                formatter.write_dl([(n, c.get_short_help_str(64)) for n, c in commands if c])


def _hint(typed: str) -> str:
    """Name the command that a guessed or mistyped word stands for."""
    from difflib import get_close_matches

    known = {word: meant for meant, words in _MEANT.items() for word in words.split()}
    known |= {name: name for name in _MODULES}
    close = [typed] if typed in known else get_close_matches(typed, known, n=1)
    close += [word for word in _MODULES if sorted(word) == sorted(typed)]  # Letters were swapped.
    return f" Did you mean `codexd {known[close[-1]]}`?" if close else ""


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "--version", "-V", message="codexd %(version)s")
@click.pass_context
def codexd(context: click.Context) -> None:
    """Codex reviews your coding agent's edits in the background.

    `codexd COMMAND --help` has examples.

    Exit codes: 0 done or clean, 1 findings, 2 wrong usage, 3 could not run.
    """
    if context.invoked_subcommand in ("task", "chat", "fix", "apply", "undo"):
        from codexd.cli import sandbox

        sandbox.refuse_unapproved(sys.argv[1:])


def main() -> None:
    try:
        code = codexd.main(prog_name="codexd", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        code = INTERRUPTED
    except Exception as error:
        if os.environ.get("CODEXD_DEBUG"):
            raise
        code = _report(error)
    sys.exit(code)


def _report(error: Exception) -> int:
    """Print an error, and return the exit code that it calls for."""
    from codexd.cli import output, sandbox
    from codexd.client import Sandboxed
    from codexd.protocol.rpc import Code, CodexdError

    if isinstance(error, CodexdError):
        advice = f" {sandbox.advice(sys.argv[1:])}" if isinstance(error, Sandboxed) else ""
        output.warn(f"{error}{advice}")
        return 2 if error.code in (Code.INVALID_PARAMS, Code.NOT_FOUND) else COULD_NOT_RUN
    if isinstance(error, OSError):
        output.warn(f"{error.filename or 'This folder'}: {error.strerror}.")
    else:
        output.warn(f"codexd has a bug: {error!r}. CODEXD_DEBUG=1 shows where.")
    return COULD_NOT_RUN
