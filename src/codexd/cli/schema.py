"""`schema`."""

import click

from codexd.cli import output


@click.command()
@output.json_option
def schema(as_json: bool) -> None:
    """Print the socket API as JSON Schema.

    It has every method, event and error code. The output is JSON with or without --json.

    \b
    Example:
      codexd schema | jq '.methods | keys'
    """
    from codexd.protocol.schema import document

    output.say_json(document())
