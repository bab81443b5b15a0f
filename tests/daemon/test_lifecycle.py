"""Starting, stopping, being killed and being upgraded."""

import os
import shutil
import sqlite3
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from codexd import __version__
from codexd.background.queue import MAX_QUEUED
from tests.support.models import flag_markers
from tests.support.rpc import Rpc
from tests.support.world import CHECKOUT, World, eventually

pytestmark = pytest.mark.cold
BUG = "x = 1  # BUG:high:Boom\n"


def daemons(world):
    return [p for p in world.processes() if "codexd.daemon" in p.info["cmdline"]]


def test_twenty_hooks_racing_on_a_cold_start_give_one_daemon_and_lose_no_edit(world):
    project = world.project(debounceMs=600_000, debounceMaxMs=600_000)
    session, names = project.session(), [f"f{number:02}.py" for number in range(20)]
    payloads = [session.edit_payload(name, "x = 1\n") for name in names]
    world.shim()
    with ThreadPoolExecutor(20) as pool:
        said = list(pool.map(session.send, payloads))
    assert {(s.code, s.stdout) for s in said} == {(0, "")}
    assert project.status()["settling"] == names
    assert len(daemons(world)) == 1


def test_the_daemon_inherits_no_descriptor_and_its_socket_is_private(world, session):
    reading, writing = os.pipe()
    shim = world.spawn(*world.shim(), pass_fds=[writing])
    os.close(writing)
    shim.communicate(session.payload("SessionStart"))
    with open(reading, "rb") as pipe:
        assert pipe.read() == b""
    assert stat.S_IMODE(world.socket.stat().st_mode) == 0o600
    assert stat.S_IMODE(world.socket.parent.stat().st_mode) == 0o700


def test_every_client_finds_the_same_daemon_under_a_long_home():
    world = World("a long home " * 10)
    try:
        project = world.project()
        project.session(env={"XDG_RUNTIME_DIR": str(world.base)}).edit("a.py", BUG)
        assert project.json("status")["settling"] == ["a.py"]
        assert len(daemons(world)) == 1
    finally:
        world.close()


def test_codexd_home_moves_everything(world, project, session):
    world.env["CODEXD_HOME"] = f"{world.base}/x/../moved/"
    session.edit("a.py", BUG)
    assert project.json("status")["daemon"]["socket"] == f"{world.base}/moved/codexd.sock"
    assert len(daemons(world)) == 1
    assert not (world.home / ".local").exists()


def test_serve_and_stop(world):
    served = world.spawn("codexd", "serve")
    eventually(world.socket.exists)
    assert world.daemon().pid == served.pid
    assert "already running" in world.cli("serve", check=3).stderr
    world.cli("stop")
    assert served.wait() == 0
    assert not world.socket.exists()
    assert "not running" in world.cli("stop").stdout


def test_it_exits_when_idle_but_never_with_work_waiting(world):
    world.config(idleExitMs=200)
    project = world.project(debounceMs=1500)
    project.session().edit("a.py", BUG)
    eventually(lambda: not world.processes())
    assert project.log("concerns")


def test_after_a_kill_nothing_is_left_and_the_next_start_finishes_the_work(world, project, session):
    session.reviewed("a.py", BUG)
    sleep = {"shell": "sleep 321", "args": {"yield_time_ms": 30000}}
    world.codex.script = lambda request: {"hang": True} if request.files else [sleep]
    project.session("second").edit("b.py", BUG)
    world.call("flush")
    project.cli("task", "--background", "--mode", "rescue", "why")
    eventually(lambda: any(p.info["cmdline"] == ["sleep", "321"] for p in world.processes()))
    world.kill_daemon()
    eventually(lambda: not world.processes())
    world.codex.script = flag_markers
    assert "a.py:1 Boom" in session.prompt().context
    eventually(lambda: "b.py:1 Boom" in project.session("second").wait().context)


def test_work_that_lacks_its_key_waits_for_a_client_that_has_it(world, project, session):
    session.edit("a.py", BUG)
    world.kill_daemon()
    world.spawn("env", "-u", "SCRIPTED_KEY", "codexd", "serve", "--replace")
    eventually(lambda: answers(world))
    with Rpc(world.socket) as rpc:
        rpc.call("flush", wait=30)
        assert rpc.call("status", path=project.root)["waiting"] == ["a.py"]
    session.prompt()
    assert eventually(project.log)[0]["verdict"] == "concerns"


def answers(world):
    """A child that the killed daemon was just starting may hold its socket for a moment."""
    with suppress(OSError), Rpc(world.socket) as rpc:
        return rpc.call("hello")


def test_a_daemon_whose_socket_was_removed_is_replaced(world, project, session):
    session.edit("a.py", BUG)
    world.socket.unlink()
    assert project.json("status")["settling"] == ["a.py"]
    assert len(daemons(world)) == 1


@pytest.fixture
def old_python(world):
    """An interpreter whose codexd is a copy, with an earlier version number."""
    venv = world.base / "old"
    world.run(sys.executable, "-m", "venv", "--without-pip", venv, check=0)
    [site] = venv.glob("lib/*/site-packages")
    shutil.copytree(CHECKOUT / "src/codexd", site / "codexd")
    (site / "codexd/__init__.py").write_text('__version__ = "0.0.1"\n')
    (site / "dependencies.pth").write_text("\n".join(p for p in sys.path if "site-packages" in p))
    return venv / "bin/python", site / "codexd"


def test_an_upgrade_in_place_hands_over_without_losing_work(world, project, session, old_python):
    python, package = old_python
    world.run(python, "-m", "codexd", "status", check=0)
    released = threading.Event()
    world.codex.script = lambda request: {**flag_markers(request), "until": released}
    session.edit("a.py", BUG)
    session.stop()
    eventually(lambda: world.codex.requests)
    (package / "__init__.py").write_text('__version__ = "10.0.0"\n')
    project.session("other").edit("b.py", BUG)
    project.session("other").stop()
    released.set()
    eventually(lambda: len(project.log("concerns")) == 2)
    assert eventually(lambda: '"10.0.0"' in world.cli("status", "--json").stdout)
    assert len(world.codex.requests) == 2
    assert "Boom" in session.prompt().context


def test_a_newer_client_replaces_an_older_daemon_and_not_the_reverse(world, old_python):
    for _ in range(2):
        world.run(old_python[0], "-m", "codexd", "status", check=0)
        assert f'"version":"{__version__}"' in world.cli("status", "--json").stdout
    assert len(daemons(world)) == 1


def test_a_damaged_database_is_set_aside(world, project, session):
    world.cli("status")
    world.cli("stop")
    (world.state / "state.db").write_bytes(b"not a database" * 1000)
    assert "damaged" in session.reviewed("a.py", BUG).notice
    assert project.findings()
    [kept] = world.state.glob("state.db.damaged-*[0-9]")
    assert kept.read_bytes().startswith(b"not a database")


def test_a_database_from_a_newer_version_is_left_alone(world):
    world.cli("status")
    world.cli("stop")
    sql = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('PRAGMA user_version = 99')"
    world.run(sys.executable, "-c", sql, world.state / "state.db", check=0)
    assert "newer codexd" in world.cli("status", check=3).stderr


def test_permission_denied_is_not_taken_for_a_daemon_that_is_not_running(world):
    """Inside an agent's sandbox, here Codex's, the socket cannot be reached."""
    daemon, project = world.daemon(), world.project()
    world.codex.script = [{"shell": f"cd {world.bin}; ./codexd status; ./codexd serve"}]
    world.run("codex", "exec", "--sandbox", "read-only", "go", cwd=project.root, check=0)
    assert "from inside this sandbox" in world.codex.requests[1].outputs[0]
    assert daemons(world) == [daemon]


def test_a_full_queue_is_refused_by_name(world, project, session):
    session.edit("a.py", BUG)
    with closing(sqlite3.connect(world.state / "state.db")) as db, db:
        copy = "SELECT ?, project, ?, state, session, authors, last, due + 1000, data,"
        copy += " deadline + 1000, in_turn, snapshot FROM changes"
        db.executemany(f"INSERT INTO changes {copy} LIMIT 1", ((n, n) for n in range(MAX_QUEUED)))
    assert "limit of 5,000 files" in session.edit("b.py", BUG).notice


def test_session_start_leaves_claudes_env_file_alone(world, project):
    file = world.base / "env"
    project.session(env={"CLAUDE_ENV_FILE": str(file)}).start()
    assert project.status()["hooks"].keys() == {"claude SessionStart"}
    assert not file.exists()
