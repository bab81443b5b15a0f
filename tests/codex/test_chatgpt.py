"""A ChatGPT login, on which Codex takes other paths than with a provider and a key."""

import pytest

from tests.background.test_pauses import rewrite_facts
from tests.jobs.debate.branch import DIVIDES, ROUNDS, SHOP, Debate, found, position
from tests.support.chatgpt import WEEK, ChatGpt, refusal, window
from tests.support.models import answer, flag_markers, in_turn
from tests.support.world import eventually

BUG = "x = 1  # BUG:high:Boom\n"


@pytest.fixture
def backend(world):
    return ChatGpt(world)


def make_a_check_due(world):
    rewrite_facts(world, '"next_check":', '"next_check":0,"was":')
    # A daemon that a command starts may check before it has that command's certificate variable.
    world.spawn("codexd", "serve")
    eventually(world.socket.exists)


def test_the_main_job_a_review_a_check_and_a_debate(world, backend):
    project = world.project(files={"lib.py": "SOURCE\n"})
    world.codex_config(top='service_tier = "fast"')
    backend.windows = window(12), window(40, WEEK)
    backend.script = lambda request: [{"read": {"path": "lib.py"}}, flag_markers(request)]
    session = project.session()
    session.reviewed("a.py", BUG)
    assert "Boom" in session.prompt().context
    assert "1|SOURCE" in backend.requests[-1].outputs[0]
    session.reviewed("b.py", "y = 1\n")
    assert len({request.body["prompt_cache_key"] for request in backend.requests}) == 1
    assert [quota["used_percent"] for quota in project.status()["quota"]] == [12, 40]
    project.write("c.py", "z = 1  # BUG:high:Bang\n")
    assert "Bang" in project.cli("check", check=1).stdout
    assert "Boom" in project.cli("review", check=1).stdout
    project.write("shop.py", SHOP)
    project.sh("git checkout -qb feature && git add -A && git commit -qm 'Add a shop'")
    backend.script = in_turn(
        answer(found(DIVIDES), assessment={"code_quality": "Hasty.", "verdict": "MERGE"}),
        answer(positions=[position("FINDING-1", "accept", "Half cents do occur.")]),
    )
    debate = Debate(project)
    debate.submit(found(ROUNDS))
    ended = debate.reply(position("ISSUE-1", "accept", "Nobody may be there."))
    assert ended["outcome"] == "full_consensus"
    assert not any("service_tier" in request.body for request in backend.requests)
    project.cli("doctor")
    project.configure(model="no-such-model")
    assert "no-such-model" in project.cli("doctor", check=3).stdout


def test_a_spent_quota_ends_with_a_new_login_or_more_room(world, backend, project, session):
    def run_out(text):
        backend.script = refusal(window(12), window(100, WEEK))
        session.reviewed("a.py", text)
        assert project.status()["pause"]["kind"] == "quota"
        backend.script = flag_markers

    for number, plan in enumerate(("plus", "pro"), 1):
        run_out(f"a = {number}\n")
        backend.log_in(plan=plan)
        eventually(lambda: len(project.log("none")) == number)  # noqa: B023

    run_out("a = 3\n")
    backend.allowed, backend.windows = False, (window(12), window(100, WEEK))
    sent = len(backend.requests)
    assert "The pause ends" in project.cli("task", "hello", check=3).stderr
    assert len(backend.requests) == sent
    backend.allowed, backend.windows = True, (window(2), window(20, WEEK))
    make_a_check_due(world)
    eventually(lambda: len(project.log("none")) == 3)


def test_credits_are_spent_only_if_the_setting_says_so(world, backend, project, session):
    backend.allowed, backend.credits = False, True
    backend.windows = window(12), window(100, WEEK)
    project.configure(quotaReservePercent=0)
    session.reviewed("a.py", "a = 1\n")
    assert "spendCredits" in session.prompt().notice
    assert "still paused" in project.cli("resume").stdout
    assert project.status()["pause"]["kind"] == "credits"
    assert not backend.requests
    project.configure()
    world.config(spendCredits=True)
    eventually(lambda: project.log("none"))


def test_a_workspace_without_credits_is_paused_until_a_probe_succeeds(world, backend, project):
    backend.script = refusal(window(12), window(40, WEEK), "workspace_member_credits_depleted")
    session = project.session()
    session.reviewed("a.py", "a = 1\n")
    assert "out of credits" in session.prompt().notice
    assert "when Codex answers again" in project.cli("status").stdout
    make_a_check_due(world)
    eventually(lambda: len(backend.requests) == 2 and project.status()["waiting"])
    assert session.prompt().notice == ""
    backend.script = flag_markers
    make_a_check_due(world)
    eventually(lambda: project.log("none") and project.status()["state"] == "active")
    assert len(backend.requests) == 3


def test_another_accounts_windows_are_forgotten(backend, project, session):
    backend.windows = window(12), window(95, WEEK)
    session.reviewed("a.py", "a = 1\n")
    session.reviewed("a.py", "a = 2\n")
    assert project.status()["pause"]["kind"] == "reserve"
    backend.windows = ()
    backend.log_in("second")
    assert project.status()["quota"] == []
    eventually(lambda: len(project.log("none")) == 2)
    assert project.status()["quota"] == []


def test_a_refused_file_is_logged_and_pauses_nothing(backend, project, session):
    refused = {"status": 400, "error": {"code": "cyber_policy", "message": "It was flagged."}}
    backend.script = lambda request: refused if "scan.py" in request.files else answer()
    for number in range(3):
        session.reviewed("scan.py", f"port = {number}\n")
    session.edit("fine.py", "x = 1\n")
    session.reviewed("scan.py", "port = 4\n")
    assert ["refused" in entry["reason"] for entry in project.log("skipped")] == [True] * 4
    assert [entry["file"].rpartition("/")[2] for entry in project.log("none")] == ["fine.py"]
    assert "scan.py was not reviewed" in session.prompt().notice
    assert project.status()["state"] == "active"


def test_reviews_work_under_managed_requirements_and_a_task_says_what_they_forbid(world, backend):
    backend.requirements = """
        allowed_approval_policies = ["untrusted"]
        allowed_web_search_modes = ["cached"]
        default_permissions = ":read-only"
        allowed_permission_profiles = { ":read-only" = true }
        features = { shell_tool = true }
    """
    backend.log_in(plan="enterprise")
    project = world.project(files={"lib.py": "SOURCE\n", ".env": "HIDDEN"})
    backend.script = [{"read": {"path": "lib.py"}}, {"shell": "cat .env"}, answer()]
    project.session().reviewed("a.py", "x = 1\n")
    assert project.log("none")
    assert "1|SOURCE" in backend.requests[-1].raw and "HIDDEN" not in backend.requests[-1].raw
    for mode, rule in {"rescue": "permission_profiles", "research": "web_search_modes"}.items():
        assert f"allowed_{rule}" in project.cli("task", "--mode", mode, "x", check=3).stderr
    assert "allowed_permission_profiles" in project.cli("doctor").stdout
