"""A user's home as the released codexd (b44f043) left it, and the way to put it in a test's world.

    state.sql   the database
    home.txt    projects, their git histories, the installed hooks and a thread of Codex's
    shown.json  what that version said about it all

`record.py` wrote them. They stand for what users have on disk, so never bring them up to date.
"""

import hashlib
import json
import os
import re
import shutil
import sqlite3
import sys
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

HERE = Path(__file__).parent
OTHER_ACCOUNT = ".codex-work"


def _digest(*parts):
    """The released version's, which the current one is free to change."""
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()


def _fill(text, world, now):
    """Times are kept as seconds before the recording ended, so the state is always fresh."""
    places = {
        "@HOME@": world.home,
        "@BIN@": world.bin,
        "@PYTHON@": sys.executable,
        "@BARE_PYTHON@": os.path.realpath(sys.executable),
    }
    for name, value in places.items():
        text = text.replace(name, str(value))
    text = re.sub(r"@TIME([+-]\d+)@", lambda m: str(now + int(m[1])), text)
    text = re.sub(
        r"@DATE([+-]\d+)@",
        lambda m: datetime.fromtimestamp(now + int(m[1]), UTC).strftime("%Y-%m-%dT%H:%M:%S"),
        text,
    )
    return re.sub(r"@DIGEST\((.*?)\)@", lambda m: _digest(*m[1].split("|")), text)


def restore(world, folder=HERE):
    """Returns what the released version showed of the state."""
    now = int(time.time())
    state, home, shown = (
        _fill((folder / name).read_text(), world, now)
        for name in ("state.sql", "home.txt", "shown.json")
    )
    world.state.mkdir(mode=0o700, parents=True)
    with closing(sqlite3.connect(world.state / "state.db")) as database:
        database.executescript(state)
    pieces = re.split(r"\n==> (\d+) (.+) <==\n", home)[1:]
    for mode, path, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        file = world.home / path
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.name == "history.fast-import":
            branch = "feature" if "refs/heads/feature" in text else "main"
            script = f"git init -qb {branch} && git fast-import --quiet && git read-tree HEAD"
            world.run("sh", "-c", script, cwd=file.parent, input=text, check=0)
        else:
            file.write_text(text)
            file.chmod(int(mode, 8))
    (world.home / OTHER_ACCOUNT).mkdir(exist_ok=True)
    shutil.copy(world.home / ".codex/config.toml", world.home / OTHER_ACCOUNT)
    return json.loads(shown)
