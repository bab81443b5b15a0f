import pytest

from tests.support.codex_tui import Desk


@pytest.fixture
def desk(project, tmux):
    return Desk(project, tmux)


@pytest.fixture
def pane(desk):
    return desk.open()
