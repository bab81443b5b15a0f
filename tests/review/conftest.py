import pytest

from codexd.scope import files
from codexd.worktree.snapshots import Snapshots


@pytest.fixture
def snapshot(world):
    """Takes a project's files as they are now, with no daemon."""
    snapshots = Snapshots(world.base / "snapshots")
    with world.inside():
        yield lambda project: files.on_disk(snapshots, project.root, world.env)
