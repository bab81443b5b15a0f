"""`lsp`, which runs the language server."""

import click

from codexd import paths


@click.command()
@click.option("--neovim", is_flag=True, help="Print the set-up for Neovim instead.")
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # some editors add it
def lsp(neovim: bool) -> int:
    """Run the language server, for an editor.

    Each save is reviewed, and findings show as diagnostics. It speaks on stdin and stdout.

    \b
    Example:
      codexd lsp --neovim > ~/.config/nvim/plugin/codexd.lua
    """
    if neovim:
        click.echo(paths.shipped("clients/neovim/codexd.lua").read_text(), nl=False)
        return 0
    from codexd.lsp.server import server

    server.start_io()
    return server.protocol.exit_code
