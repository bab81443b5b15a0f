"""What every review has in common, whoever asks for it."""

import json

import pytest

from codexd.codex.failures import MAX_RETRIES, Failure, RetryBudget
from codexd.jobs.debate.answers import Rebuttal
from codexd.review import answers
from codexd.review.answers import Answer, LedgerAnswer, Reported
from tests.support.models import answer, finding, flag_markers, in_turn

BIG = "".join(f"def f{n}(a):\n    b = a + {n}\n    return b * {n}\n\n\n" for n in range(500))
FIELDS = "file line_start line_end quote severity title body recommendation".split()


@pytest.mark.parametrize(
    "frame", ["```json\n{}\n```", "Here it is:\r\n```\r\n{}\r\n```\r\nDone.", " ~~~JSON\n{}~~~\n"]
)
def test_json_in_a_fence_is_read(frame):
    text = json.dumps(answer(finding("a.md", "```py\nx\n```"))["text"], indent=1)
    assert answers.parse(frame.replace("{}", text), Answer[Reported]).findings[0].file == "a.md"


def test_schemas_are_strict_and_follow_the_structs():
    for kind, added in (
        (Answer[Reported], []),
        (LedgerAnswer, ["id", "unfinished"]),
        (Rebuttal, ["category"]),
    ):
        item = answers.schema_of(kind)["properties"]["findings"]["items"]
        assert item["required"] == FIELDS + added and item["additionalProperties"] is False
        assert item["properties"]["severity"]["enum"] == ["critical", "high", "med", "low"]
        assert item["properties"]["line_start"] == {"type": "integer"}


def test_all_causes_share_one_budget():
    budget = RetryBudget()
    faults = [Failure(kind, "") for kind in ("transient", "crashed", "stalled", "login")] * 5
    assert budget.take("parse_failed") and not budget.take("parse_failed")
    assert sum(budget.delay_after(fault) is not None for fault in faults) == MAX_RETRIES - 1
    assert not budget.take("misquoted")


def test_a_provider_that_ignores_the_schema_is_told_the_shape(world, project, session):
    world.codex.script = lambda r: flag_markers(r) if "line_start" in r.prompt else {"text": "Hm."}
    session.reviewed("a.py", "x = 1  # BUG:high:Boom\n")
    assert len(world.codex.requests) == 2 and len(project.findings()) == 1


@pytest.mark.no_codex
def test_an_omission_in_a_plan_needs_no_quote(world, project):
    project.write("plan.md", "1. Drop the table.\n")
    world.codex.script = answer(finding("plan.md", "", title="No backup step", line=0))
    [found] = project.json("review", "--kind", "plan", "plan.md")["findings"]
    assert (found["title"], found["file"], found["line"]) == ("No backup step", "plan.md", 1)
    assert len(world.codex.requests) == 1 and project.findings() == []


@pytest.mark.no_codex
def test_a_file_is_reviewed_whole_and_in_one_request_after_an_excerpt(world):
    project = world.project(files={"big.py": BIG})
    project.session().reviewed("big.py", text := BIG.replace("a + 7\n", "a - 7\n"))
    for _ in range(2):
        world.call("file.review", path=project.root / "big.py")
        project.settle()
    excerpt, whole = (request.changed_lines("big.py") for request in world.codex.requests)
    assert (excerpt, whole) == (["    b = a - 7"], text.split("\n")[:-1])
    assert [entry["verdict"] for entry in project.log()] == ["none", "none", "cached"]


def test_a_git_error_in_a_split_review_is_given_by_its_cause(world, project):
    for number in range(60):
        project.write(f"f{number}.py", f"x = {number}\n")

    def spoil(request):
        for store in world.state.glob("snapshots/*"):
            (store / "HEAD").write_text("spoilt")
        return answer(finding("other.py", "x"))

    world.codex.script = spoil
    result = project.json("review", check=3)
    assert result["error"].startswith("git ") and result["verdict"] == "INCOMPLETE"


def test_an_old_commit_is_read_as_it_was_and_the_map_points_at_a_caller(world):
    files = {"lib.py": "def net_price(a):\n    return a\n", "app.py": "print(net_price(OLD))\n"}
    project = world.project(files=files, marker=False)
    project.sh("sed -i 's/(a)/(a, tax)/' lib.py; git commit -qam tax; echo TODAY > app.py")
    world.codex.script = in_turn({"read": {"path": "app.py"}}, answer())
    job = project.json("review", "--commit", "HEAD")
    first, second = world.codex.requests
    assert (
        "== app.py\n1|print(net_price(OLD))" in first.prompt
        and "net_price(OLD)" in second.outputs[0]
    )
    assert "read app.py:1-1" in project.cli("jobs", job["id"]).stdout


@pytest.mark.no_codex
def test_an_earlier_answer_stands_only_for_what_it_read_under_the_same_rules(world):
    project = world.project(files={"big.py": BIG}, maxFileBytes=20_000)
    session, text = project.session(), BIG.replace("a + 490\n", "a - 490\n")
    session.reviewed("big.py", text)
    project.write("big.py", f"check_auth()\n{text}")
    session.reviewed("big.py", text)
    assert "-|check_auth()" in world.codex.requests[1].prompt
    for context in ("One rule.", "Another rule."):
        project.configure(context, maxFileBytes=20_000)
        world.call("file.review", path=project.root / "big.py")
        project.settle()
        assert sum(context in request.prompt for request in world.codex.requests) == 2
