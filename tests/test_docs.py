"""The docs name everything that exists, and link to nothing that does not."""

import re
from typing import get_args

import click

from codexd import cli
from codexd.project import settings
from codexd.protocol.status import PauseKind
from tests.support.world import CHECKOUT

DOCS = CHECKOUT / "docs"


def test_every_setting_is_listed_with_its_variable_and_default():
    rows = (line.split("|") for line in (DOCS / "configuration.md").read_text().splitlines())
    cells = {row[1].strip(" `"): row for row in rows if len(row) == 6}
    for key, default in settings.Settings().by_key().items():
        if default is not None:
            assert cells[key][3].strip(" `") == str(default).lower()
    assert all(variable in cells[key][2] for variable, key in settings.VARIABLES.items())


def test_every_command_and_kind_of_pause_is_listed():
    commands = cli.codexd.list_commands(click.Context(cli.codexd))
    assert [name for name in commands if f"`{name}" not in (DOCS / "cli.md").read_text()] == []
    table = re.findall(r"^\| `(\w+)` \|", (DOCS / "pauses.md").read_text(), re.M)
    assert sorted(table) == sorted(get_args(PauseKind))


def test_links_lead_somewhere():
    for page in (CHECKOUT / "README.md", *DOCS.glob("*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / file if file else page).read_text(errors="replace")
            headings = re.findall(
                r"^#+ (.*)", target.lower().replace("`", "").replace("'", ""), re.M
            )
            assert not anchor or anchor.replace("-", " ") in headings, (page.name, anchor)
