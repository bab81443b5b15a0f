"""The programs that `.ci/team-tools` installs."""

import os
import shutil

import pytest

from tests.support.world import CHECKOUT

PATH = os.pathsep.join([str(CHECKOUT / ".ci/tools/bin"), os.environ["PATH"]])


def need(world, *names):
    """Put these programs on the world's PATH, or skip the test."""
    for name in names:
        if not (found := shutil.which(name, path=PATH)):
            pytest.skip(f"{name} is not installed; run .ci/team-tools")
        (world.bin / name).symlink_to(found)
