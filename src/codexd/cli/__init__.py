"""The `codexd` command. Each subcommand's module is imported only when it is run."""

import os
import sys
from importlib import import_module

import click

from codexd import __version__

# Help sections: each command, and the module that defines it.
_SECTIONS = {
    "Set up": {
        "init": "init",
        "doctor": "doctor",
        "install": "setup",
        "uninstall": "setup",
        "completion": "setup",
    },
    "Background reviews": {
        "status": "status",
        "tui": "tui",
        "findings": "findings",
        "ack": "ack",
        "dispute": "dispute",
        "fix": "fix",
        "pause": "pause",
        "resume": "pause",
        "log": "log",
        "stats": "stats",
    },
    "On request": {
        "check": "check",
        "pre-push": "push",
        "review": "review",
        "task": "task",
        "apply": "fix",
        "discard": "fix",
        "undo": "fix",
        "debate": "debate",
        "consent": "consent",
        "chat": "chat",
        "jobs": "jobs",
        "wait": "jobs",
        "result": "jobs",
        "cancel": "jobs",
    },
    "The daemon and editors": {
        "serve": "daemon",
        "stop": "daemon",
        "watch": "watch",
        "lsp": "lsp",
        "schema": "schema",
    },
}
_MODULES = {name: module for section in _SECTIONS.values() for name, module in section.items()}

FOUND, COULD_NOT_RUN, INTERRUPTED = 1, 3, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            if ctx.resilient_parsing:  # completion
                return None
            import difflib

            close = difflib.get_close_matches(cmd_name, _MODULES, n=1)
            ctx.fail(
                f"No such command {cmd_name!r}." + (f" Did you mean {close[0]!r}?" if close else "")
            )
        command: click.Command = getattr(
            import_module(f"{__name__}.{_MODULES[cmd_name]}"), cmd_name.replace("-", "_")
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            commands = ((name, self.get_command(ctx, name)) for name in names)
            with formatter.section(title):
                formatter.write_dl([(n, c.get_short_help_str(64)) for n, c in commands if c])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "--version", "-V", message="codexd %(version)s")
@click.pass_context
def codexd(context: click.Context) -> None:
    """Codex reviews your coding agent's edits in the background.

    \b
    Examples:
      codexd init      turn reviews on in this project
      codexd status    see what is being reviewed
      codexd review    review your uncommitted work now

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
    from codexd.cli import output, sandbox
    from codexd.client import Sandboxed
    from codexd.protocol.rpc import Code, CodexdError

    if isinstance(error, Sandboxed):
        output.warn(f"{error} {sandbox.advice(sys.argv[1:])}")
        return COULD_NOT_RUN
    if isinstance(error, CodexdError):
        output.warn(str(error))
        return 2 if error.code in (Code.INVALID_PARAMS, Code.NOT_FOUND) else COULD_NOT_RUN
    if isinstance(error, OSError):
        output.warn(f"{error.filename or 'This folder'}: {error.strerror}.")
    else:
        output.warn(f"codexd has a bug: {error!r}. CODEXD_DEBUG=1 shows where.")
    return COULD_NOT_RUN
