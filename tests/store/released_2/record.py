"""Writes the files beside it. Run it in a checkout of the released commit, 7c7737f:

PYTHONPATH=. uv run python PATH/TO/record.py
"""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from tests.store.released.record import AN_HOUR, CART, bug, dump, generalise
from tests.support.models import answer, flag_markers
from tests.support.world import World

HERE = Path(__file__).parent
FILES = {"cart.py": CART, "left.py": "left = 0\n", "shelf.py": "shelf = 0\n", "guard.py": "run()\n"}


def findings(world, shop, ann):
    for name in ("Open", "Fixed", "Silent", "Dismissed", "Agents"):
        ann.reviewed(f"{name.lower()}.py", "import tax\n" + bug(name))
    ann.reviewed("guard.py", "run()\n" + bug("Guarded"))
    ann.reviewed("absent.py", CART + bug("Absent"))
    ids = {finding["title"]: finding["id"] for finding in shop.findings(None)}
    shop.cli("ack", ids["Dismissed"], "--reason", "The law's rule, § 12")
    shop.cli("ack", ids["Agents"], "--reason", "It is fine.", env={"CLAUDECODE": "1"})
    ann.reviewed("silent.py", "import tax\nsilent = 2\n")
    world.codex.script = answer(fixed=[ids["Fixed"], ids["Guarded"]])
    ann.reviewed("fixed.py", "import tax\nfixed = 2\n")
    ann.reviewed("guard.py", "run()\nverify()\n" + bug("Guarded"))
    world.codex.script = flag_markers
    ann.prompt()
    shop.write("absent.py", CART + bug("Absent").replace("absent", "renamed"))
    shop.session("eve").reviewed("unheard.py", bug("Unheard", "med"))
    shop.sh("git add -A && git commit -qm work")


def queue(shop, ann):
    ann.edit("shelf.py", "shelf = 0\n" + bug("Shelved"))
    shop.sh("git checkout -q shelf.py")
    shop.settle()
    commit = f"echo '{bug('Left').strip()}' >> left.py && git commit -qm left left.py"
    ann.shell(f"git switch -qc left && {commit} && git switch -q feature")
    ann.edit("cart.py", CART + bug("Queued"))


def record(world):
    shop = world.project("shop", FILES, **AN_HOUR)
    shop.sh("git switch -qc feature")
    (ann := shop.session("ann")).prompt()
    findings(world, shop, ann)
    job = shop.json("check", "--no-review", check=1)["id"]
    queue(shop, ann)
    while "left.py" not in shop.status()["settling"]:
        time.sleep(0.1)
    shown = {
        "findings": {finding["title"]: finding for finding in shop.findings(None)},
        "job": world.call("jobs.get", id=job),
        "stats": shop.json("stats"),
    }
    world.cli("stop")
    shop.write("shelf.py", "shelf = 0\n" + bug("Shelved"))
    with closing(sqlite3.connect(world.state / "state.db")) as database:
        state = dump(database)
        rows = database.execute("SELECT data FROM files").fetchall()
    digested = [(row["project"], row["path"]) for row in (json.loads(data) for (data,) in rows)]
    shop.sh("git fast-export --all > history.fast-import")
    files = sorted(f for f in shop.root.rglob("*") if f.is_file() and ".git" not in f.parts)
    home = "".join(
        f"\n==> {f.stat().st_mode & 0o777:o} {f.relative_to(world.home)} <==\n{f.read_text()}"
        for f in [*files, *sorted(world.state.glob("texts/*"))]
    )
    texts = {"state.sql": state, "home.txt": home, "shown.json": json.dumps(shown, indent=1) + "\n"}
    now = int(time.time()) + 1
    for name, text in texts.items():
        (HERE / name).write_text(generalise(text, world, digested, now))


if __name__ == "__main__":
    with closing(World()) as world:
        record(world)
