"""A team follows docs/team.md: two clones, and a CI runner that gets a new folder each time."""

import json
import re

import pytest
from ruamel.yaml import YAML

from tests.support import runner
from tests.support.models import answer, finding, flag_markers, to_settle
from tests.support.projects import Project
from tests.support.runner import Runner
from tests.support.tools import need
from tests.support.world import CHECKOUT, files_with

KEY = "sk-dummy-team-key"
TEAM = ".codex-pair.example"
REFUND = "def refund(cents):\n    return -cents  # BUG:high:Negative\n"


class Clone(Project):
    """One person's clone, with a daemon and a ledger of their own."""

    def __init__(self, world, name):
        super().__init__(world, world.home / name)
        self.env = {"CODEXD_HOME": str(world.base / name)}
        world.run("git", "clone", "-q", "shop.git", name, check=0)

    def cli(self, *args, **options):
        return super().cli(*args, env=self.env, **options)

    def push(self, files):
        for path, text in files.items():
            self.write(path, text)
        self.sh("git add -A && git commit -qm work && git push -qu origin HEAD")


@pytest.fixture
def clones(world):
    world.project("start", {"shop.py": "price = 1\n"}, marker=False)
    world.run("git", "clone", "-q", "--bare", "start", "shop.git", check=0)
    people = Clone(world, "one"), Clone(world, "two")
    yield people
    for clone in people:
        clone.cli("stop")


@pytest.fixture
def ci(world, clones):
    return Runner(world, world.home / "shop.git")


def reviewer(request):
    """It looks something up, and words a fault differently each time. It heeds a dismissal."""
    is_meant = "A refund is negative" in request.prompt
    found = [
        finding(path, line.split("  #")[0].strip(), severity, f"{title} ({request.size})", int(n))
        for path, view in request.files.items()
        for n, line, severity, title in re.findall(r"(?m)^(\d+)\+\|(.*BUG:(\w+):(\S+))", view)
        if not (title == "Negative" and is_meant)
    ]
    same = [id for id, title, _ in to_settle(request) if is_meant and "Negative" in title]
    return [{"search": {"pattern": "##[error]refund"}}, answer(*found, fixed=same)]


def sent(world):
    """The files whose changes were sent since this was last asked."""
    paths = {path for r in world.codex.requests for path in r.files if r.changed_lines(path)}
    world.codex.requests.clear()
    return sorted(paths)


def test_a_setting_and_a_dismissal_travel_from_one_to_all(world, clones, ci):
    one, two = clones
    world.codex.script = reviewer
    one.cli("init", "--yes", "--team")
    one.push({f"{TEAM}/ignore": "private/\n"})
    two.sh("git pull -q")
    two.cli("init", "--yes")
    context = (one.root / TEAM / "context.md").read_text()
    one.push({f"{TEAM}/context.md": context.replace("failOn: med", "failOn: high")})
    two.sh("git pull -q")
    assert two.json("status")["settings"]["failOn"] == "high"

    two.sh("git switch -qc refunds")
    hidden = {".env": "TOKEN=MARK_HIDDEN\n", "private/notes.py": "MARK_HIDDEN = 1\n"}
    two.push({"refund.py": REFUND, "tax.py": "rate = 0.2  # BUG:med:Float\n", **hidden})
    first = ci.github("refunds", 7, KEY)
    assert (first.code, sent(world)) == (1, ["refund.py", "tax.py"]), first.log
    places = [(a.name, a.properties["file"], a.properties["line"]) for a in first.annotations]
    assert places == [("error", "refund.py", "2"), ("warning", "tax.py", "1")]
    assert len(runner.commands(first.log)) == 3 and "Negative" in first.report

    two.push({"note.py": "note = 1\n"})
    second = ci.github("refunds", 7, KEY)
    assert (second.code, sent(world)) == (1, ["note.py"]), second.log
    assert second.annotations == first.annotations

    worst, _ = two.json("check", check=1)["findings"]
    two.cli("ack", worst["id"], "--share", "--reason", "A refund is negative here.")
    two.push({})
    sent(world)
    third = ci.github("refunds", 7, KEY)
    assert third.code == 0, third.log
    assert not {"refund.py", "tax.py", "note.py"} & {*sent(world)}
    mild, dismissed = third.annotations
    assert mild == first.annotations[1]
    assert "This branch dismisses it" in dismissed.message and "A refund is neg" in third.report
    assert files_with("rate = 0.2", ci.cache)
    assert not files_with(KEY, ci.cache) and not files_with("MARK_HIDDEN", ci.cache)

    # The dismissal holds for a reviewer who has never seen the code, and in a new pull request.
    one.sh("git fetch -q && git switch -q refunds")
    assert [found["file"] for found in one.json("check")["findings"]] == ["tax.py"]
    assert "A refund is negative" in world.codex.requests[-1].raw
    assert ci.github("refunds", 8, KEY).code == 0


def test_a_forks_pull_request_is_told_why_it_fails(world, clones, ci):
    clones[0].sh("git switch -qc theirs")
    clones[0].push({"refund.py": REFUND})
    outcome = ci.github("theirs", 9, "")
    [said] = runner.commands(outcome.log)
    assert (outcome.code, said.name, world.codex.requests) == (3, "error", [])
    assert "no secrets to a pull request from a fork" in said.message


def test_gitlab_gets_a_report_and_a_spent_quota_does_not_outlast_its_run(world, clones, ci):
    clones[0].sh("git switch -qc refunds")
    clones[0].push({"refund.py": REFUND})
    world.codex.script = {"status": 429, "error": {"type": "usage_limit_reached"}}
    assert ci.gitlab("refunds", 1, KEY)[::2] == (3, "[]\n")
    world.codex.script = flag_markers
    first = ci.gitlab("refunds", 1, KEY)
    [entry] = json.loads(first.report)
    assert (first.code, entry["severity"], entry["check_name"]) == (1, "critical", "codex/high")
    assert entry["location"] == {"path": "refund.py", "lines": {"begin": 2}}
    assert entry["fingerprint"] in entry["description"]
    sent(world)
    clones[0].push({"note.py": "note = 1\n"})
    assert (ci.gitlab("refunds", 1, KEY).report, sent(world)) == (first.report, ["note.py"])


def test_actionlint_accepts_the_workflow_and_the_actions_steps(world):
    need(world, "actionlint", "shellcheck")
    project = world.project(marker=False)
    project.write("codexd/action.yml", (CHECKOUT / "action.yml").read_text())
    project.write(".github/workflows/documented.yml", runner.WORKFLOW)
    # It checks the inputs only of an action that it can read, and the steps only of a workflow.
    local = runner.WORKFLOW.replace("OWNER/codexd@REV", "./codexd")
    project.write(".github/workflows/local.yml", local)
    inputs = {name: {"type": "string"} for name in runner.ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": runner.ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    YAML().dump(steps, project.root / ".github/workflows/steps.yml")
    assert project.sh("actionlint") == ""
