import pytest

from tests.findings.desk import Desk
from tests.findings.shop import FILES


@pytest.fixture
def desk():
    with Desk(FILES) as desk:
        yield desk
