import gc
import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.internal.conjecture import providers
from hypothesis.internal.constants_ast import Constants

from tests.support import instant
from tests.support.tmux import Tmux
from tests.support.warm import WarmPython
from tests.support.world import World

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis draws on the constants of whichever modules are loaded, so that a test's examples would
# depend on the tests before it.
providers._get_local_constants = Constants
# Or every worker compiles every test and dependency again, in every run.
sys.dont_write_bytecode = False
# A shell ignores Ctrl-C for what it starts in the background, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A thread that outlives `World.inside` must neither reach nor start the developer's own daemon.
os.environ["CODEXD_HOME"] = os.path.join(os.devnull, "codexd")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Leaves nothing in the temporary folder."""
    scratch = tempfile.mkdtemp(prefix="cxd")
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    set_hypothesis_home_dir(config.rootpath / ".pytest_cache/hypothesis")
    if not config.option.basetemp:
        config.option.basetemp = f"{scratch}/pytest"
    # Codex makes these whatever TMPDIR says.
    for name in ("codex-daemon", "codex-bwrap-synthetic-mount-targets"):
        folder = Path(f"/tmp/{name}-{os.getuid()}")
        if not (hasattr(config, "workerinput") or folder.exists()):
            config.add_cleanup(partial(_remove_if_unused, folder))


def pytest_collection_modifyitems(items):
    """The longest test goes first, so that no core is left idle at the end."""
    items.sort(key=lambda item: item.path.name != "test_chaos.py")


def pytest_collection_finish():
    """Spares each later garbage collection a walk through all that was imported."""
    gc.freeze()


def _remove_if_unused(folder):
    with suppress(OSError):
        if os.listdir(folder) == ["lock"]:
            (folder / "lock").unlink()
        folder.rmdir()


@pytest.fixture(scope="session")
def warm():
    """It is for Linux only, because macOS does not promise that a fork can go on without exec."""
    if sys.platform != "linux":
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="cxd") as folder, closing(WarmPython(folder)) as python:
        yield python


@pytest.fixture(scope="session")
def codex_databases(tmp_path_factory):
    """Codex's empty databases. Making them is a third of its first start."""
    folder = tmp_path_factory.mktemp("databases")
    with closing(World()) as world:
        server = world.spawn("codex", "app-server")
        client = {"clientInfo": {"name": "test", "version": "0"}}
        print(json.dumps({"id": 0, "method": "initialize", "params": client}), file=server.stdin)
        server.stdin.flush()
        server.stdout.readline()
        server.communicate()
        for file in (world.home / ".codex").glob("*.sqlite*"):
            if not file.name.startswith("logs"):
                shutil.copy(file, folder)
    return folder


@pytest.fixture
def world(request, warm, codex_databases):
    """Fails a test that leaves a process behind, or makes the daemon log a traceback."""
    cold = os.environ.get("CODEXD_TEST_COLD") or request.node.get_closest_marker("cold")
    world = World(warm=None if cold else warm)
    if not cold:
        shutil.copytree(codex_databases, world.home / ".codex", dirs_exist_ok=True)
    if request.node.get_closest_marker("no_codex"):
        instant.switch_on(world)
    yield world
    crashes = [] if request.node.get_closest_marker("logs_errors") else world.crashes()
    world.close()
    assert not crashes, crashes[0].replace("\\n", "\n")[-1500:]


@pytest.fixture
def project(world):
    return world.project()


@pytest.fixture
def session(project):
    return project.session()


@pytest.fixture
def tmux(world):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    server = Tmux(world)
    yield server
    server.close()
