import os
import shutil
import signal
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.configuration import set_hypothesis_home_dir

from tests.support.tmux import Tmux
from tests.support.world import World

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell ignores Ctrl-C for what it starts in the background, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """Leaves nothing in the temporary folder."""
    scratch = tempfile.mkdtemp(prefix="cxd")
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    set_hypothesis_home_dir(f"{scratch}/hypothesis")
    if not config.option.basetemp:
        config.option.basetemp = f"{scratch}/pytest"
    # Codex makes these whatever TMPDIR says.
    for name in ("codex-daemon", "codex-bwrap-synthetic-mount-targets"):
        folder = Path(f"/tmp/{name}-{os.getuid()}")
        if not (hasattr(config, "workerinput") or folder.exists()):
            config.add_cleanup(partial(_remove_if_unused, folder))


def _remove_if_unused(folder):
    with suppress(OSError):
        if os.listdir(folder) == ["lock"]:
            (folder / "lock").unlink()
        folder.rmdir()


@pytest.fixture
def world(request):
    """Fails a test that leaves a process behind, or makes the daemon log a traceback."""
    world = World()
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
