import pytest

from tests.jobs.debate.branch import SHOP


@pytest.fixture
def branch(project):
    """A project on a branch with one commit, which adds shop.py."""
    project.write("shop.py", SHOP)
    project.sh("git checkout -qb feature && git add -A && git commit -qm 'Add bill splitting'")
    return project
