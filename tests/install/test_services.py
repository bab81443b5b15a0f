import plistlib
import re
import shlex
import shutil
import socket

import pytest

from tests.support.world import World, eventually

needs_systemd = pytest.mark.skipif(
    not shutil.which("systemd-analyze"), reason="needs systemd's tools"
)


@pytest.fixture
def world():
    """Its home has a space and a percent sign, and no service manager answers in it."""
    world = World("my 100% home")
    for name in ("systemctl", "launchctl"):
        answering(world, name, "exit 1")
    yield world
    world.close()


def answering(world, name, then=""):
    (world.bin / name).write_text(f'#!/bin/sh\necho "$*" >> {world.base}/calls\n{then}\n')
    (world.bin / name).chmod(0o755)


def units(world):
    return world.home / ".config/systemd/user"


@needs_systemd
def test_the_units_verify_and_uninstall_removes_them(world):
    assert "enable --now codexd.socket" in world.cli("install", "systemd").stdout
    files = sorted(units(world).iterdir())
    written = [file.read_bytes() for file in files]
    world.cli("install", "systemd")
    assert [file.read_bytes() for file in files] == written
    verify = "systemd-analyze", "verify", "--user", "--recursive-errors=no"
    done = world.run(*verify, *files, env={"XDG_RUNTIME_DIR": str(world.base)}, check=0)
    assert "codexd" not in done.stderr
    world.cli("uninstall", "systemd")
    assert not list(units(world).iterdir())


def test_with_a_manager_it_is_enabled_and_takes_over(world):
    answering(world, "systemctl")
    world.cli("status")
    world.cli("install", "systemd")
    assert not world.socket.exists()
    assert (world.base / "calls").read_text().endswith("--user enable --now codexd.socket\n")


@needs_systemd
def test_the_unit_serves_a_review_under_socket_activation_with_a_bare_environment(world):
    project = world.project()
    world.codex_config(provider="")
    on_demand = world.daemon()
    world.cli("install", "systemd")
    text = "".join(file.read_text() for file in units(world).iterdir()).replace("%%", "%")
    unit = dict(re.findall(r"^(\w+)=(.*)$", text, re.M))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(world.base / "notify"))
        manager.settimeout(40)
        variables = *shlex.split(unit["Environment"]), f"NOTIFY_SOCKET={world.base}/notify"
        world.socket.unlink()
        service = world.spawn(
            *("env", "-i", f"HOME={world.home}", shutil.which("systemd-socket-activate")),
            *("--listen", unit["ListenStream"], *(f"--setenv={v}" for v in variables)),
            *shlex.split(unit["ExecStart"]),
        )
        eventually(world.socket.exists)
        with world.connect() as editor:
            assert editor.call("hello")["daemon"]["pid"] == service.pid
            assert manager.recv(100) == b"READY=1"
            editor.call("edit", path=project.write("a.py", "x  # BUG:high:Boom\n"), session="s")
            editor.call("flush", wait=40)
            assert editor.call("drain", session="s")["findings"][0]["title"] == "Boom"
    assert on_demand.pid not in [process.pid for process in world.processes()]
    assert world.workers()[0].cmdline()[-2] == str(world.bin / "codex")
    world.cli("stop")
    assert world.socket.exists()


def test_the_plist_parses_and_its_command_takes_over(world):
    on_demand = world.daemon()
    assert "launchctl bootstrap" in world.cli("install", "launchd").stdout
    path = world.home / "Library/LaunchAgents/codexd.plist"
    agent = plistlib.loads(path.read_bytes())
    assert str(world.bin) in agent["EnvironmentVariables"]["PATH"]
    service = world.spawn(*agent["ProgramArguments"], env=agent["EnvironmentVariables"])
    eventually(lambda: (world.state / "codexd.lock").read_text() == str(service.pid))
    assert world.daemon().pid == service.pid != on_demand.pid
    world.cli("uninstall", "launchd")
    assert not path.exists()


def test_launchd_is_asked_again_while_it_lets_go_of_the_old_job(world):
    busy = "echo 'Bootstrap failed: 5: Input/output error' >&2; exit 5"
    tries = f"$(grep -c bootstrap {world.base}/calls)"
    answering(world, "launchctl", f'if [ "$1" = bootstrap ] && [ {tries} -lt 3 ]; then {busy}; fi')
    assert "now keeps codexd running" in world.cli("install", "launchd").stdout
