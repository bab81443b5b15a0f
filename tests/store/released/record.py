"""Writes the files beside it, with the real Codex. Run it in a checkout of the released commit:

PYTHONPATH=. uv run python PATH/TO/record.py
"""

import base64
import hashlib
import json
import re
import shutil
import sqlite3
import sys
import time
import zlib
from contextlib import closing
from datetime import datetime
from pathlib import Path

from tests.jobs.debate.branch import DIVIDES, ROUNDS, RUNS, SHOP, Debate, found, position
from tests.support.models import answer, flag_markers, in_turn
from tests.support.world import World, eventually

HERE = Path(__file__).parent
AN_HOUR = {"debounceMs": 3_600_000, "debounceMaxMs": 3_600_000}
CART = "".join(f"item_{number} = {number}\n" for number in range(8))
KEPT = """
    .local/state/codexd/shim/*.py .local/state/codexd/hosts/*
    .local/state/codexd/claude-code/.claude-plugin/*
    .local/state/codexd/claude-code/plugin/.claude-plugin/*
    .local/state/codexd/claude-code/plugin/hooks/* .local/state/codexd/claude-code/plugin/scripts/*
    .claude/settings.json .claude/plugins/*.json .codex/hooks.json .cursor/hooks.json
    .gemini/settings.json
""".split()


def bug(name, severity="high"):
    return f"{name.lower()} = 1  # BUG:{severity}:{name}\n"


def findings_and_edits(world):
    files = {"cart.py": CART, "both.py": CART, "stashed.py": "base = 0\n"}
    shop = world.project("shop", files, **AN_HOUR)
    ann, bob = shop.session("ann"), shop.session("bob")
    for session in (ann, bob):
        session.start()
        session.prompt("Add discounts")
    ann.reviewed("stashed.py", "base = 0\n" + bug("Stashed"))
    shop.sh("git stash -q")
    for name in ("Heard", "Mended", "Deleted", "Dismissed"):
        ann.reviewed(f"{name.lower()}.py", "import tax\n" + bug(name))
    ids = {finding["title"]: finding["id"] for finding in shop.findings(None)}
    shop.cli("ack", ids["Dismissed"], "--reason", "The law's rule, § 12")
    world.codex.script = answer(fixed=[ids["Mended"]])
    ann.reviewed("mended.py", "import tax\nmended = 2\n")
    world.codex.script = flag_markers
    (shop.root / "deleted.py").unlink()
    ann.reviewed("notes.py", "reviewed = 1\n")
    ann.prompt()
    shop.session("eve").reviewed("unheard.py", bug("Unheard", "med"))
    shop.findings()
    return shop, ann, bob


def queue_edits(shop, ann, bob):
    # The user's own line is in neither git nor the edit, so only the stored baseline has it.
    shop.write("cart.py", "by_the_user = 1\n" + CART)
    ann.edit("cart.py", "by_the_user = 1\n" + CART + bug("Queued"))
    ann.edit("both.py", bug("Anns") + CART)
    bob.edit("both.py", bug("Anns") + CART + bug("Bobs"))


def pauses(world):
    paused = world.project("paused", {"a.py": CART}, **AN_HOUR)
    paused.session("cat").edit("a.py", CART + bug("Held"))
    paused.cli("pause")
    paused.settle()

    # A quota pause stops a whole account, so this project is on another.
    account = world.home / ".codex-work"
    account.mkdir()
    shutil.copy(world.home / ".codex/config.toml", account)
    window = {"used-percent": 100, "window-minutes": 300, "reset-at": int(time.time()) + 3600}
    headers = {f"x-codex-primary-{name}": value for name, value in window.items()}
    error = {"type": "usage_limit_reached"}
    world.codex.script = {"status": 429, "error": error, "headers": headers}
    spent = world.project("spent", {"a.py": CART})
    spent.session("dan", env={"CODEX_HOME": str(account)}).reviewed("a.py", CART + bug("Spent"))
    return paused, spent


def jobs_and_debates(world):
    bills = world.project("bills", {"README.md": "Bills\n"})
    bills.write("shop.py", SHOP)
    bills.sh("git checkout -qb feature && git add -A && git commit -qm 'Add bill splitting'")
    world.codex.script = answer(found(DIVIDES, title="No people"), summary="One problem.")
    jobs = {"review": bills.json("review", "--base", "main", check=1)["id"]}
    world.codex.script = [{"shell": "cat README.md"}, {"text": "It splits bills."}]
    jobs["task"] = bills.json("task", "--mode", "ask", "What does it do?")["id"]

    world.codex.script = in_turn(
        answer(found(DIVIDES, title="Division"), assessment={"summary": "Hasty."}),
        answer(positions=[position("FINDING-2", "accept", "Half cents do occur.")]),
    )
    finished = Debate(bills)
    finished.submit(found(DIVIDES, title="No people"), found(ROUNDS, "med", "Rounding"))
    assert finished.reply(position("FINDING-2", "maintain", "round(0.5) is 0"))["outcome"]

    world.codex.script = answer(found(RUNS, "critical", "Runs its input", "security"))
    waiting = Debate(bills)
    assert waiting.submit(found(ROUNDS, "med", "Rounding"))["state"] == "awaiting_reply"

    world.codex.script = answer(found(RUNS, "critical", "Zebracorn", "security"))
    sealed = Debate(bills)
    with closing(sqlite3.connect(world.state / "state.db")) as database:
        due = "SELECT 1 FROM facts WHERE key GLOB 'debate-due:*'"
        eventually(lambda: not database.execute(due).fetchall())
    return bills, jobs, {"finished": finished, "waiting": waiting, "sealed": sealed}


def literal(value):
    if isinstance(value, bytes):
        return f"CAST({literal(value.decode())} AS BLOB)"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)


def dump(database):
    """Unlike SQLite's own dump, this leaves the JSON readable, so that paths can be replaced."""
    lines = ["PRAGMA auto_vacuum = INCREMENTAL;", "PRAGMA journal_mode = WAL;", "BEGIN;"]
    schema = database.execute("SELECT type, name, sql FROM sqlite_master WHERE sql NOT NULL")
    for kind, name, sql in schema.fetchall():
        lines.append(" ".join(sql.split()) + ";")
        for row in database.execute(f"SELECT * FROM {name}") if kind == "table" else ():
            lines.append(f"INSERT INTO {name} VALUES ({', '.join(map(literal, row))});")
    [version] = database.execute("PRAGMA user_version").fetchone()
    return "\n".join([*lines, f"PRAGMA user_version = {version};", "COMMIT;\n"])


def archive(world, projects, thread):
    files = [file for pattern in KEPT for file in sorted(world.home.glob(pattern))]
    # The sealed debate's thread is left out, as if the user had cleared Codex's sessions.
    files += world.home.glob(f".codex/sessions/**/*{thread}.jsonl")
    for project in projects:
        project.sh("git fast-export --all > history.fast-import")
        files += sorted(f for f in project.root.rglob("*") if f.is_file() and ".git" not in f.parts)
        files += sorted(f for f in project.root.glob(".git/logs/**/*") if f.is_file())
    text = "".join(
        f"\n==> {f.stat().st_mode & 0o777:o} {f.relative_to(world.home)} <==\n{f.read_text()}"
        for f in files
    )
    # Codex's description of its tools is long, and is not ours.
    return re.sub(r'("type":"additional_tools",.*?"tools":)\[.*\]', r"\1[]", text)


def generalise(text, world, digested, now):
    """`text` with a placeholder for whatever belongs to this machine or to this moment."""
    for parts in digested:
        id = hashlib.blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()
        text = text.replace(id, f"@DIGEST({'|'.join(parts)})@")
    places = {
        world.home: "@HOME@",
        world.bin: "@BIN@",
        sys.executable: "@PYTHON@",
        world.shim()[0]: "@BARE_PYTHON@",
        sys.prefix: "/opt/codexd",
    }
    for place, name in places.items():
        text = text.replace(str(place), name)
    # A commit's time, which a time zone follows, is part of its id and must stay.
    text = re.sub(
        r"(?<![\w.])\d{10}(?!\w| [+-]\d{4})",
        lambda m: f"@TIME{int(m[0]) - now:+}@" if abs(int(m[0]) - now) < 86400 else m[0],
        text,
    )
    text = re.sub(
        r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d",
        lambda m: f"@DATE{int(datetime.fromisoformat(m[0] + 'Z').timestamp()) - now:+}@",
        text,
    )
    blobs = [zlib.decompress(base64.b64decode(b)) for b in re.findall(r'"snapshot":"(.*?)"', text)]
    for place in (world.base.name, str(Path.cwd()), sys.prefix, sys.base_prefix + "/lib"):
        assert place not in text + str(blobs), text[text.find(place) - 200 :][:400]
    return text


def record(world):
    for host in ("claude", "codex", "cursor", "gemini"):
        world.cli("install", host)
    shop, ann, bob = findings_and_edits(world)
    bills, jobs, debates = jobs_and_debates(world)
    paused, spent = pauses(world)
    queue_edits(shop, ann, bob)
    shown = {
        "findings": {finding["title"]: finding for finding in shop.findings(None)},
        "jobs": {kind: world.call("jobs.get", id=id) for kind, id in jobs.items()},
        "job_log": world.call("jobs.log", id=jobs["task"]),
        "debates": {name: debate.call("get") for name, debate in debates.items()},
        "stats": shop.json("stats"),
    }
    world.cli("stop")
    with closing(sqlite3.connect(world.state / "state.db")) as database:
        state = dump(database)
        digested = database.execute("SELECT project, path FROM files").fetchall()
        for (data,) in database.execute("SELECT data FROM notices"):
            digested.append((json.loads(data)["project"], json.loads(data)["text"]))
        waiting = "SELECT data FROM debates WHERE id = ?", [debates["waiting"].id]
        thread = json.loads(database.execute(*waiting).fetchone()[0])["shares"][0]["thread"]
    for name in (".codex/hooks.json", ".cursor/hooks.json", ".gemini/settings.json"):
        digested.append((ascii(world.home / name),))
    texts = {
        "state.sql": state,
        "home.txt": archive(world, [shop, bills, paused, spent], thread),
        "shown.json": json.dumps(shown, indent=1) + "\n",
    }
    now = int(time.time()) + 1
    for name, text in texts.items():
        (HERE / name).write_text(generalise(text, world, digested, now))


if __name__ == "__main__":
    with closing(World()) as world:
        record(world)
