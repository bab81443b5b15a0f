import json
from pathlib import Path

import jsonschema
import pytest

from tests.support.models import answer, finding, flag_markers, in_turn

BUG = "x = 1  # BUG:high:Boom\n"


@pytest.fixture
def project(world):
    return world.project(files={"old.py": "a\nb\n", "same.py": "same\n"}, marker=False)


def shown(world):
    return {path: r.changed_lines(path) for r in world.codex.requests for path in r.files}


def test_uncommitted_work_with_untracked_files_and_what_was_left_out(world, project):
    project.write("old.py", "a\nc\n")
    project.write("new/dir/file.py", BUG)
    project.sh(
        "echo KEY=1 > .env; printf '\\0' > a.bin; ln -s /etc/passwd link; git mv same.py moved.py"
    )
    result = project.json("review", check=1)
    assert shown(world) == {"old.py": ["c"], "new/dir/file.py": [BUG.strip()]}
    assert (result["verdict"], result["state"]) == ("NEEDS_CHANGES", "done")
    assert [(f["file"], f["line"]) for f in result["findings"]] == [("new/dir/file.py", 1)]
    assert {o["file"] for o in result["excluded"]} == {".env"}
    lines = "a.bin: a binary", "link: now a symbolic link to /etc/passwd", "moved.py: moved from"
    assert all(line in world.codex.requests[0].prompt for line in lines)
    assert world.codex.requests[0].body["reasoning"]["effort"] == "high"
    assert not (project.root / ".codex-pair").exists()


@pytest.mark.no_codex
def test_a_branch_a_commit_and_paths(world, project):
    project.sh("git checkout -qb work && echo c >> old.py && git commit -qam one")
    project.sh("echo n > n.py && git add -A && git commit -qm two && echo dirty >> old.py")
    (world.home / "plan.md").write_text("step\n")
    targets = {
        ("--base", "main"): {"old.py": ["c"], "n.py": ["n"]},
        ("--base", "main", "n.py"): {"n.py": ["n"]},
        ("--commit", "HEAD~"): {"old.py": ["c"]},
        ("--commit", "main"): {"old.py": ["a", "b"], "same.py": ["same"]},
        ("same.py", "../plan.md"): {"same.py": ["same"], "../plan.md": ["step"]},
    }
    for arguments, expected in targets.items():
        world.codex.requests.clear()
        assert project.json("review", *arguments)["verdict"] == "SAFE"
        assert shown(world) == expected
    assert (
        project.json("review", "--commit", "HEAD")["pinned"]
        == project.sh("git rev-parse HEAD").strip()
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--base", "nowhere"], "not a commit"),
        (["--base", "--output=x"], "not a commit"),
        (["--base", "main", "--commit", "HEAD"], "not both"),
        (["missing.py"], "no file"),
        (["--fail-on", "dire"], "not a severity"),
        (["--unknown"], "No such option"),
    ],
)
def test_wrong_usage(project, arguments, cause):
    assert cause in project.cli("review", *arguments, check=2).stderr


def test_a_review_of_nothing_is_not_clean(world, project):
    assert project.json("review", check=3)["verdict"] == "NOTHING_REVIEWED"
    assert not world.codex.requests


def test_a_large_target_is_split_and_a_part_that_failed_is_named(world, project):
    for number in range(120):
        project.write(f"f{number:03}.py", f"x = {number}\n")
    project.sh("git init -q nested && touch nested/a")
    world.codex.script = lambda r: {"status": 400} if "f119.py" in r.files else answer()
    result = project.json("review", check=3)
    assert (result["verdict"], result["partial"], len(result["reviewed"])) == (
        "INCOMPLETE",
        True,
        100,
    )
    assert {"nested/", "f119.py"} < {omission["file"] for omission in result["unreviewed"]}


def test_a_5000_file_diff_is_refused_by_its_limit(world, project):
    for number in range(5000):
        project.write(f"d{number % 50}/f{number}.py", "x\n")
    assert "the limit is 2,000" in project.cli("review", check=3).stderr
    assert not world.codex.requests


@pytest.mark.parametrize(
    ("arguments", "verdict", "code"),
    [
        (["--kind", "plan"], "REVISE_PLAN", 0),
        (["--kind", "plan", "--fail-on", "high"], "REVISE_PLAN", 1),
        (["--kind", "doc"], "REVISE", 1),
        (["--fail-on", "critical"], "NEEDS_CHANGES", 0),
    ],
)
@pytest.mark.no_codex
def test_the_verdict_and_exit_code_follow_from_the_findings(project, arguments, verdict, code):
    project.write("a.md", BUG)
    assert project.json("review", *arguments, check=code)["verdict"] == verdict


def test_options_reach_codex_and_the_same_review_is_paid_for_once(world, project):
    project.write("a.py", "x\n")
    options = "--adversarial", "--focus", "-", "--model", "m-9", "--effort", "LOW"
    for more in ((), (), ("--again",)):
        project.cli("review", *options, *more, input="the $(ledger) `now`")
    first, second = world.codex.requests
    assert (first.body["model"], first.body["reasoning"]["effort"]) == ("m-9", "low")
    assert "the $(ledger) `now`" in first.prompt
    assert "authentication, authorisation" in first.raw
    assert second.prompt == first.prompt and "Why:" not in second.raw


@pytest.mark.no_codex
def test_an_answer_about_another_revision_is_retried_once_and_then_fails(world, project):
    project.write("a.py", BUG)
    stray = answer(finding("a.py", "not in the tree"))
    world.codex.script = in_turn(stray, flag_markers, stray)
    assert project.json("review", check=1)["findings"][0]["anchored"]
    assert "other revision" in project.json("review", "--again", check=3)["error"]
    assert len(world.codex.requests) == 4


@pytest.mark.no_codex
def test_a_quote_from_elsewhere_in_the_tree_or_from_a_removed_line_counts(world, project):
    project.write("old.py", "a\n")
    world.codex.script = in_turn(answer(finding("same.py", "same")), answer(finding("old.py", "b")))
    assert project.json("review", check=1)["findings"][0]["file"] == "same.py"
    assert project.json("review", "--again", check=1)["state"] == "done"
    assert [found["file"] for found in project.findings()] == ["old.py", "same.py"]


def test_it_is_confined_like_the_main_job(world, project):
    token = "ghp_" + "a1B2c3" * 6
    project.write("a.py", f"key = '{token}'\n")
    project.write(".env", token)
    world.codex.script = [{"calls": [("read", {"path": p}) for p in ("same.py", "a.py", ".env")]}]
    project.cli("review")
    assert "same" in world.codex.requests[1].outputs[0]
    assert token not in world.codex.requests[1].raw


@pytest.mark.no_codex
def test_no_request_holds_more_than_64_kb_of_views(world, project):
    names = [f"f{number}.py" for number in range(10)]
    for name in names:
        project.write(name, "".join(f"value_{n} = {n}\n" for n in range(800)))
    assert project.json("review")["reviewed"] == names
    assert sorted(path for request in world.codex.requests for path in request.files) == names
    assert max(len("".join(r.files.values())) for r in world.codex.requests) <= 64 * 1024


@pytest.mark.no_codex
def test_sarif_and_markdown(world, project):
    assert "not both" in project.cli("review", "--json", "--format", "sarif", check=2).stderr
    project.write("my dir/a.py", "x = 1\n")
    world.codex.script = answer(finding("my dir/a.py", "x = 1", "med", "![a](http://b) <img>"))
    done = project.cli("review", "--format", "sarif", check=1)
    sarif = json.loads(done.stdout)
    schema = json.loads((Path(__file__).parent / "sarif/sarif-schema-2.1.0.json").read_text())
    jsonschema.validate(sarif, schema)
    [result] = sarif["runs"][0]["results"]
    assert result["level"] == "warning"
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "my%20dir/a.py"
    id = done.stderr.split()[1]
    assert (
        r"## med: !\[a\](http://b) \<img\>"
        in project.cli("result", id, "--format", "markdown", check=1).stdout
    )


def test_a_masked_file_is_hidden_from_a_shell_for_as_long_as_it_has_its_token(world, project):
    token = "ghp_" + "a1B2c3" * 6
    project.write("rotated.py", f"key = '{token[:-1]}0'\n")
    project.sh("git add -A && git commit -qm key")
    project.write("rotated.py", f"key = '{token}'\n")
    world.project("project/service", git=False).session().reviewed("a.py", f"key = '{token}'\n")
    project.sh("git add service && git commit -qm service && echo c >> old.py")
    assert project.json("review")["reviewed"] == ["old.py", "rotated.py"]
    assert world.codex.requests[-1].changed_lines("rotated.py") == ["key = '[masked]'"]
    world.codex.script = [{"shell": "cat rotated.py service/a.py"}, {"text": "ok"}]
    project.cli("task", "--mode", "rescue", "why")
    assert token not in world.codex.requests[-1].raw
    project.write("rotated.py", "key = NO_TOKEN_NOW\n")
    project.cli("task", "--mode", "rescue", "why")
    assert "NO_TOKEN_NOW" in world.codex.requests[-1].outputs[0]


@pytest.mark.no_codex
def test_every_listed_path_is_reviewed_or_named(world, project):
    library = world.project("library", files={"l.py": "l\n"}, marker=False)
    project.sh("git checkout -qb work")
    project.sh(f"git -c protocol.file.allow=always submodule add -q {library.root} lib")
    project.sh("git commit -qm lib && git worktree add -q .claude/w")
    assert project.json("review", "--base", "main")["verdict"] == "SAFE"
    project.sh("echo m >> lib/l.py; chmod +x .gitmodules; cp old.py new.py; : > old.py")
    project.sh("rm same.py; mkdir same.py; touch gone; git add gone; rm gone")
    result = project.json("review", check=3)
    assert result["reviewed"] == [".gitmodules", "new.py", "old.py", "same.py"]
    assert [o["file"] for o in result["excluded"]] == ["gone"]
    assert [o["file"] for o in result["unreviewed"]] == ["lib/"]


def test_a_shallow_clone_is_not_reviewed_whole(world, project):
    project.sh(
        f"git commit -qm two --allow-empty && git clone -q --depth 1 {project.root.as_uri()} ../ci"
    )
    assert (
        "--deepen" in world.cli("review", "--commit", "HEAD", cwd=world.home / "ci", check=3).stderr
    )


@pytest.mark.no_codex
def test_a_named_file_is_reviewed_in_any_folder(project):
    project.write("src/build/plan.py", "x\n")
    assert project.json("review", "src/build/plan.py")["verdict"] == "SAFE"
