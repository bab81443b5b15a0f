"""The tests leave the developer's own codexd alone."""

import pytest

from codexd.client import Client
from codexd.protocol.rpc import CodexdError


def test_no_daemon_can_be_reached_outside_a_world():
    with pytest.raises(CodexdError, match="cannot be reached"):
        Client()
