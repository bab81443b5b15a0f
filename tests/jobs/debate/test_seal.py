"""What must not get out: Codex's findings before the agent's, and the project's secrets."""

import json
import sqlite3
from contextlib import closing

import click

from codexd.cli import codexd
from codexd.daemon.methods import HANDLERS
from tests.jobs.debate.branch import DIVIDES, ROUNDS, Debate, found, position
from tests.support.models import answer, in_turn
from tests.support.rpc import RpcError
from tests.support.world import eventually

OWN_WORK = ("init", "review", "check", "task", "chat", "watch", "stop")
SEALED = "zebracorn"
TOKEN = "ghp_" + "a1" * 18
# Runs every command line in one process, which is several times quicker than one each.
DRIVER = """
import io, json, sys
from codexd import cli
for args in json.load(sys.stdin):
    sys.argv[1:], sys.stdin = args, io.TextIOWrapper(io.BytesIO(b'{"positions": []}'))
    try:
        cli.main()
    except SystemExit:
        pass
"""


def round_is_over(world):
    with closing(sqlite3.connect(next(world.state.glob("*.db")))) as store:
        records = [json.loads(data) for (data,) in store.execute("SELECT data FROM debates")]
    return all(r["failure"] or not any(share["owed"] for share in r["shares"]) for r in records)


def test_a_sealed_finding_is_in_no_command_method_event_or_log(world, branch):
    sealed = answer(found(DIVIDES, title=SEALED), assessment={"summary": SEALED})
    world.codex.script = in_turn(
        {"text": f"{SEALED}, as prose"},
        [{"say": SEALED, "search": {"pattern": SEALED}}, sealed],
    )
    with world.connect() as listener:
        listener.call("subscribe")
        debate = Debate(branch)
        eventually(lambda: round_is_over(world))
        assert debate.call("get") == debate.started  # not a count, a state or an error differs

        said, id, place = [], debate.id, str(branch.root)
        given = {"id": id, "path": place, "timeout": 0, "matches": {"ISSUE-1": []}}
        for name, handler in HANDLERS.items():
            if name not in ("shutdown", "debates.stop"):
                fields = handler.method.params.__struct_fields__
                try:
                    said.append(world.call(name, **{k: given[k] for k in fields if k in given}))
                except RpcError as error:
                    said.append(str(error))
        listener.call("hello")
        said.append(listener.events)

    context = click.Context(codexd)
    group = codexd.get_command(context, "debate")
    lines = [["debate", name, id] for name in group.commands if name not in ("start", "stop")]
    lines += [["debate", "list"], ["debate", "match", id, "ISSUE-1"], ["debate", "stop", id]]
    lines += [["debate", "report", id], ["debate", "report", id, "--format", "markdown"]]
    for name in codexd.list_commands(context):
        takes = {param.name for param in codexd.get_command(context, name).params}
        # The others change the set-up, or start work of their own, and report nothing.
        if "as_json" in takes and name not in OWN_WORK:
            lines += [[name], [name, id]]
    lines += [[*line, "--json"] for line in lines]
    python = (world.bin / "codexd").resolve().with_name("python")
    ran = world.run(python, "-c", DRIVER, cwd=branch.root, input=json.dumps(lines), check=0)
    assert "sealed until" in ran.stdout and "has a bug" not in ran.stderr

    logs = [*world.state.glob("daemon.*"), *branch.root.glob(".codex-pair/**/*")]
    said += [ran.stdout, ran.stderr, *(path.read_text() for path in logs if path.is_file())]
    assert SEALED not in str(said)
    assert SEALED.encode() in b"".join(path.read_bytes() for path in world.state.glob("*.db*"))


def test_a_failure_is_sealed_too(world, branch):
    world.codex.script = {"text": f"{SEALED}, as prose"}
    debate = Debate(branch)
    eventually(lambda: round_is_over(world))
    assert debate.call("get") == debate.started
    assert SEALED in debate.submit()["error"]
    assert len(world.codex.requests) == 2


def test_secrets_stay_home_in_every_round_and_a_large_diff_is_split(world, branch):
    branch.write(".env", "PASSWORD=hunter2-swordfish\n")
    branch.write("keys.py", f'KEY = "{TOKEN}"\n')
    branch.write("long.py", "".join(f"value_{n} = compute({n})\n" for n in range(2200)))
    branch.sh(f"git add -Af .env keys.py long.py && git commit -qm 'Use {TOKEN}'")
    (world.home / "diary.txt").write_text("hunter2-swordfish")
    pry = {"calls": [("read", {"path": p}) for p in ("shop.py", ".env", "keys.py", "../diary.txt")]}
    world.codex.script = lambda request: answer() if request.files else [pry, answer()]

    debate = Debate(branch, description=f"Uses {TOKEN}")
    assert debate.started["excluded"] == [{"file": ".env", "reason": "secret file"}]
    leak = found("PASSWORD=hunter2-swordfish", title="Committed", file=".env")
    debate.submit(leak, found(ROUNDS, title="Rounding"))
    openings = list(world.codex.requests)
    assert len(openings) == 3
    assert {file for r in openings for file in r.files} == {"keys.py", "long.py", "shop.py"}

    debate.reply(position("FINDING-2", "maintain", f"Try {TOKEN}"))
    later = [request for request in world.codex.requests[3:] if request.outputs]
    assert len(later) == 1 and all(DIVIDES in request.outputs[0] for request in later)
    [about_shop] = [request for request in later if "Rounding" in request.prompt]
    assert f"6+|    {ROUNDS}" in about_shop.raw and "Committed" in about_shop.prompt
    sent = "".join(request.raw for request in world.codex.requests)
    assert TOKEN not in sent and "hunter2" not in sent
    assert "read shop.py:1-" in " ".join(debate.call("get")["lookups"])
