import os
from unittest import mock

import pytest

from tests.worktree.folder import Folder, home_at


@pytest.fixture
def home(tmp_path):
    """A clean environment for git and for codexd's own functions, with no daemon."""
    with mock.patch.dict(os.environ, home_at(tmp_path.resolve()), clear=True):
        yield tmp_path.resolve()


@pytest.fixture
def repo(home):
    return Folder.committed(home / "repo")
