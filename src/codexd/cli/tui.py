"""`tui`, which opens the full-screen view."""

import os
import sys

import click

from codexd.cli import COULD_NOT_RUN


@click.command()
@click.argument("path", type=click.Path(exists=True), default=".")
@click.option("--all", "everywhere", is_flag=True, help="Every project that codexd has seen.")
def tui(path: str, everywhere: bool) -> int:
    """Watch findings and jobs on one live screen, and act on them.

    Press ? there for the keys. Outside any project, it shows them all.

    \b
    Examples:
      codexd tui
      codexd tui --all
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()) or os.environ.get("TERM") == "dumb":
        raise click.UsageError(
            "This view needs a terminal. Use `codexd findings` and `codexd status` instead."
        )
    # `codexd --help` imports this module, and must not wait for Textual.
    from codexd.tui.app import Viewer

    viewer = Viewer(os.path.realpath(path), everywhere=everywhere)
    if failure := viewer.run():
        raise failure
    return COULD_NOT_RUN if viewer.return_code else 0
