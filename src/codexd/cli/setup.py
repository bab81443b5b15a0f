"""`install`, `uninstall` and `completion`, which fit codexd into other programs."""

from difflib import get_close_matches

import click
from click.shell_completion import get_completion_class

from codexd import install as targets
from codexd.cli import codexd, options, output


class _Target(click.Choice[str]):
    def get_invalid_choice_message(self, value: str, ctx: click.Context | None) -> str:
        """Name the target that a product's full name, or a slip, stands for."""
        typed = "".join(filter(str.isalpha, value.lower()))
        close = [name for name in self.choices if name in typed or typed in name]
        if not (ctx and typed and (close := close or get_close_matches(typed, self.choices, 1))):
            return super().get_invalid_choice_message(value, ctx)
        meant = " or ".join(f"`{ctx.command_path} {name}`" for name in close)
        return f"{value!r}. Did you mean {meant}?"


_target = click.argument(
    "target", type=_Target(targets.TARGETS, case_sensitive=False), metavar="TARGET"
)
_TARGETS = f"TARGET is one of {', '.join(targets.TARGETS)}."


def _report(target: str, lines: list[str], as_json: bool) -> None:
    installed = as_json and targets.target(target).is_installed()  # That can be slow.
    value = {"target": target, "installed": installed, "messages": lines}
    output.report(value, "\n".join(lines), as_json)


@click.command(epilog=_TARGETS)
@_target
@options.json
def install(target: str, as_json: bool) -> None:
    """Hook codexd into a host, VS Code or git, or install its service.

    It asks nothing, and is safe to repeat.

    \b
    Examples:
      codexd install claude
      codexd install vscode
      codexd install git
      codexd install systemd
    """
    with output.working(f"installing for {target}"):
        lines = targets.target(target).install()
    _report(target, lines, as_json)


@click.command(epilog=_TARGETS)
@_target
@options.json
def uninstall(target: str, as_json: bool) -> None:
    """Undo `codexd install`.

    \b
    Example:
      codexd uninstall claude
    """
    was_there = targets.target(target).is_installed()
    lines = targets.target(target).uninstall()  # also clears what a broken install left
    _report(target, lines if was_there else [f"Nothing was installed for {target}."], as_json)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a script that completes codexd's commands.

    \b
    Examples:
      eval "$(codexd completion bash)"      in ~/.bashrc
      codexd completion fish | source       in config.fish
    """
    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(codexd, {}, "codexd", "_CODEXD_COMPLETE").source())
