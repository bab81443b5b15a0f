import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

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
