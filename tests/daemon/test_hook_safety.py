"""Whatever is broken, a hook ends, never exits 2, and says that reviews are off."""

import json
import os
import random
import resource
import shutil
import socket
import sys
from pathlib import Path

import pytest

from tests.support.projects import Said
from tests.support.world import eventually

BUG = "x = 1  # BUG:high:Boom\n"


def assert_off(said):
    assert (said.code, said.stderr, said.context) == (0, "", "")
    assert "reviews are off" in said.notice


def test_the_shim_imports_only_built_in_modules(world):
    *launch, folder = world.shim()[:6]
    check = "import sys;a={*sys.modules};sys.path[:0]=sys.argv[1:];import codexd_shim"
    check += ";print(*{*sys.modules}-a)"
    loaded = world.run(*launch[:-1], check, folder, check=0).stdout.split()
    assert sorted(loaded) == ["_socket", "codexd_shim"]


@pytest.mark.no_codex
def test_a_frozen_daemon(world, project, session):
    daemon = world.daemon()
    daemon.suspend()
    assert_off(session.edit("a.py", BUG))
    daemon.resume()
    eventually(lambda: project.status()["settling"] == ["a.py"])


@pytest.mark.parametrize("python", ["/nowhere/python", sys._base_executable])
@pytest.mark.cold
def test_a_deleted_package(world, session, python):
    command = [python if word == sys.executable else word for word in world.shim()]
    assert_off(Said(world.run(*command, input=session.payload("UserPromptSubmit"))))


def test_a_deleted_shim_or_an_unknown_flag_never_exits_2(world, session):
    command = world.shim(mode="wait")
    assert world.run(*command, "--unknown", "--flags").returncode == 1
    shutil.rmtree(world.state)
    assert world.run(*command).returncode == 1


@pytest.mark.logs_errors
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk(world, project, session):
    session.shell("true")  # As in any real turn, there is a snapshot before the first edit.
    project.settle()
    session.edit("a.py", BUG)
    daemon = world.daemon()
    daemon.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
    assert_off(session.edit("b.py", BUG))
    daemon.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    session.reviewed("c.py", BUG)
    eventually(lambda: project.settle() or len(project.findings()) == 3)
    assert session.prompt().context.count("b.py:1 Boom") == 1
    assert world.daemon() == daemon


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        ("", "not understood"),
        ("[1, 2", "not understood"),
        ('{"hook_event_name": "Stop", "session_id": "s", "cwd": "relative"}', "absolute"),
        ('{"x":' + "[" * 200_000, "nested too deeply"),
        (" " * 17 * 2**20, "request size limit"),
    ],
    ids=["empty", "cut", "relative", "deep", "large"],
)
def test_a_nonsense_payload(session, payload, cause):
    said = session.send(payload)
    assert_off(said)
    assert cause in said.notice
    assert session.send(payload, mode="wait").code == 0


def test_a_path_that_starts_with_two_slashes(world, session):
    edit = {"tool_name": "Write", "tool_input": {"file_path": f"/{world.home}/a.py"}}
    assert session.hook("PostToolUse", **edit).stdout == ""


def test_a_1_mb_file_is_within_the_limits(world):
    text = "".join(f"value_{number} = {number}\n" for number in range(50_000))
    project = world.project(files={"big.py": text})
    project.session().reviewed("big.py", text.replace("value_25000 = 25000\n", BUG))
    assert project.findings()[0]["line"] == 25_001
    assert world.codex.requests[0].size < 20_000


@pytest.mark.no_codex
def test_the_daemon_keeps_serving_through_mangled_hooks(world, project, session):
    generator, daemon = random.Random(1), world.daemon()
    payload = json.loads(session.edit_payload("a.py", BUG))
    odd = [
        None,
        -1,
        1e400,
        "",
        "\0",
        "/",
        "../" * 50,
        "x" * 5000,
        [],
        {},
        {"file_path": "/dev/zero"},
    ]
    for _ in range(300):
        fields = payload | {generator.choice([*payload, "agent_id"]): generator.choice(odd)}
        body = json.dumps(fields).encode()
        frame = bytearray(b"\0claude hook 0 %d\n" % len(body) + body)
        if generator.random() < 0.3:
            frame[generator.randrange(1, len(frame))] = generator.randrange(256)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(world.socket))
            connection.sendall(frame)
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(1) in (b"", b"0", b".")
    assert world.daemon() == daemon


@pytest.mark.parametrize("name", ["log.jsonl", "state", "state/paused.new"])
def test_writes_under_the_marker_folder_follow_no_links(world, project, session, name):
    outside = world.home / "outside"
    outside.mkdir()
    link = Path(project.root, ".codex-pair", name)
    link.parent.mkdir(exist_ok=True)
    os.symlink(outside if name == "state" else outside / "file", link)
    world.codex.script = {"status": 429, "error": {"type": "usage_limit_reached"}}
    session.reviewed("a.py", BUG)
    assert project.status()["state"] == "auto-paused"
    assert not list(outside.iterdir())
