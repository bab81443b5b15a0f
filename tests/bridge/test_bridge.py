"""Who may run what, the notes that hooks act on, and the MCP server by itself."""

import json
import shlex
import sys

import pytest

from codexd.bridge import access, relay
from tests.support.world import eventually


@pytest.mark.parametrize(
    "words",
    ["review --base main", "task why", "task --mode=Rescue --tried x -", "consent --json"],
)
def test_what_only_reads_is_harmless(words):
    assert access.is_harmless(shlex.split(words))


@pytest.mark.parametrize(
    "words",
    [
        "task --mode implement x",
        "task --mode ask --mode=unattended x",
        "task --mode research x",
        "task --tried --mode --mode image x",
        "task --method notes x",
        "task --mode",
        "-- task --mode implement x",
        "consent --set codex.mode=takeover --json",
        "init --yes --draft",
        "fix k7m2",
        "apply fix-1",
        "undo task-1",
        "chat hello",
        "install codex",
        "pause --all",
        "resume",
        "cancel review-1",
        "ack --status open --reason x",
        "ack --reason x --file=.",
        "ack --reason --reason --up-to high",
        "ack k7m2 --reason x --share",
        "some-later-command",
    ],
)
def test_anything_else_needs_its_own_approval(words):
    assert not access.is_harmless(args := shlex.split(words)) and not access.is_unprompted(args)


def test_findings_that_are_named_are_dismissed_unasked():
    for words in (
        "ack k7m2 b3xw --reason '- meant' --json",
        "ack --reason=-1 k7m2",
        "ack k --undo",
    ):
        assert access.is_unprompted(shlex.split(words)) and access.is_harmless(shlex.split(words))
        assert access.tool_for(shlex.split(words)) == "write"


def test_a_note_counts_only_from_the_command_that_left_it():
    ack = ["ack", "k7m2", "--reason", 'a "b"\n]']
    note = f"error\n{relay.note('/p', ack)}\n"
    assert relay.notes("cd p && '/my bin/codexd' ack k7m2 ...", note * 2) == (("/p", ack),)
    assert not relay.notes("cat codexd.txt", note)
    assert not relay.notes("codexd ack other; cat notes", note)
    assert not relay.notes("codexd task x", relay.note("/p", ["task", "x"]))
    assert not relay.notes("codexd ack --file=.", relay.note("/p", ["ack", "--file=."]))
    assert relay.notes("codexd wait dispute-1", relay.note("/p", ["wait", "dispute-1"]))
    assert not relay.notes("codexd wait task-1", relay.note("/p", ["wait", "task-1"]))
    for nonsense in ("[]", "[1, 2]", '["p", "ack"]', '["/p"]', "[}]", "[" * 9999 + "]"):
        assert not relay.notes("codexd ack", f"{relay.MARK} {nonsense}")


def test_the_server_stays_small_survives_nonsense_and_leaves_nothing_running(world, project):
    command = sys.executable, "-I", "-X", "importtime", "-m", "codexd.bridge"
    server = world.spawn(*command, cwd=project.root)

    def send(id, method, **params):
        print(json.dumps({"id": id, "method": method, "params": params}), file=server.stdin)
        server.stdin.flush()

    def ask(method, **params):
        send(0, method, **params)
        return json.loads(server.stdout.readline())

    def watchers():
        return [process for process in world.processes() if "--watch" in process.info["cmdline"]]

    assert ask("initialize", protocolVersion=[])["result"]["protocolVersion"]
    assert len(json.dumps(ask("tools/list")["result"])) < 700
    assert not world.state.exists()
    print("{nonsense", file=server.stdin, flush=True)
    assert json.loads(server.stdout.readline())["error"]
    assert ask("resources/list")["error"]
    assert ask("tools/call", name="shell")["error"]
    for args in ("status", [1], ["findings", "\0"], ["ack", "k7m2"], ["--more", "x"]):
        assert ask("tools/call", name="run", arguments={"args": args})["result"]["isError"]

    for id in (1, 2):
        send(id, "tools/call", name="run", arguments={"args": ["status", "--watch"]})
    eventually(lambda: len(watchers()) == 2)
    send(None, "notifications/cancelled", requestId=1)
    eventually(lambda: len(watchers()) == 1)
    assert ask("ping") == {"jsonrpc": "2.0", "id": 0, "result": {}}
    _, imports = server.communicate()
    assert not watchers()
    assert not any(name in imports for name in ("msgspec", "anyio", "click", "Traceback"))
