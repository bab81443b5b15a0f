"""From an edit to a request, and what the log says of it."""

import os
import re
import threading

import pytest

from codexd.codex.seeds import MAX_SEEDS
from tests.support.models import answer, finding, flag_markers
from tests.support.world import eventually

BIG = "".join(f"def f{n}(a):\n    b = a + {n}\n    return b * {n}\n\n\n" for n in range(400))


def test_edits_settle_and_go_together_at_the_end_of_the_turn(world, project, session):
    for number in range(3):
        session.edit("a.py", f"a = {number}\n")
    session.edit("b.py", "b = 1\n")
    assert project.status()["settling"] == ["a.py", "b.py"]
    assert eventually(world.workers) and not world.codex.requests  # Codex starts ahead of time.
    session.stop()
    eventually(lambda: len(project.log("none")) == 2)
    [request] = world.codex.requests
    assert request.files == {"a.py": "1+|a = 2", "b.py": "1+|b = 1"}
    assert request.body["reasoning"]["effort"] == "medium"
    assert request.body["text"]["format"]["strict"]
    assert "Money is whole cents." in request.prompt


@pytest.mark.no_codex
def test_the_timer_alone_brings_a_review(world):
    project = world.project(debounceMs=50)
    project.session().edit("a.py", "a = 1\n")
    assert eventually(project.log)[0]["verdict"] == "none"


@pytest.mark.no_codex
def test_an_edit_during_a_review_is_reviewed_next(world, project, session):
    released = threading.Event()
    world.codex.script = {**answer(), "until": released}
    session.edit("a.py", "a = 1\n")
    session.stop()
    eventually(lambda: world.codex.requests)
    session.edit("a.py", "a = 1\nb = 2\n")
    session.stop()
    status = project.status()
    assert (status["running"], status["settling"]) == (["a.py"], ["a.py"])
    released.set()
    project.settle()
    assert [r.changed_lines("a.py") for r in world.codex.requests] == [["a = 1"], ["b = 2"]]


@pytest.mark.no_codex
def test_text_that_was_reviewed_costs_no_request(world, project, session):
    for text in ("a = 1  # BUG:high:One\n", "a = 2\n", "a = 1  # BUG:high:One\n"):
        session.reviewed("a.py", text)
    assert len(world.codex.requests) == 2
    assert [entry["verdict"] for entry in project.log("concerns", "none", "cached")] == [
        "concerns",
        "none",
        "cached",
    ]
    assert [found["title"] for found in project.findings()] == ["One"]
    project.configure("Another context.")
    session.reviewed("a.py", "a = 3\n")
    session.reviewed("a.py", "a = 2\n")
    assert len(world.codex.requests) == 4


@pytest.mark.no_codex
def test_what_others_changed_joins_the_baseline(world):
    project = world.project(files={"a.py": "a\nb\nc\nd\ne\n"})
    session = project.session()
    session.edit("a.py", "mine\nb\nc\nd\ne\n")
    project.write("a.py", "mine\nb\ntheirs\nd\ne\n")
    session.reviewed("a.py", "mine\nb\ntheirs\nd\nmine too\n")
    assert world.codex.requests[0].changed_lines("a.py") == ["mine", "mine too"]


@pytest.mark.cold
def test_reviews_share_a_cache_key_even_across_a_restart(world, project, session):
    session.reviewed("a.py", "a = 1\n")
    world.cli("stop")
    session.reviewed("a.py", "a = 2\n")
    first, second = world.codex.requests
    assert first.body["prompt_cache_key"] == second.body["prompt_cache_key"]
    assert "a = 1" not in second.raw.replace("-|a = 1", "")
    assert len(list((world.home / ".codex/sessions").rglob("*.jsonl"))) == 1


def test_a_lost_seed_is_replaced(world, project, session):
    session.reviewed("a.py", "a = 1\n")
    world.cli("stop")
    world.run("rm", "-r", world.home / ".codex/sessions")
    session.reviewed("a.py", "a = 2\n")
    assert len(project.log("none")) == 2


def test_the_users_default_model_is_followed(world, project, session):
    session.reviewed("a.py", "a = 1\n")
    world.codex_config(top='model = "gpt-5.5"')
    session.reviewed("a.py", "a = 2\n")
    world.codex_config()
    session.reviewed("a.py", "a = 3\n")
    first, second, third = (request.body["model"] for request in world.codex.requests)
    assert second == "gpt-5.5" != first == third


@pytest.mark.no_codex
def test_a_large_view_is_split_and_a_huge_one_is_skipped_with_a_notice(world):
    project = world.project(maxFileBytes=12_000)
    session = project.session()
    session.reviewed("big.py", BIG)
    assert len(world.codex.requests) == 3
    sent = [line for r in world.codex.requests for line in r.changed_lines("big.py")]
    assert sent == BIG.split("\n")[:-1]
    session.reviewed("huge.py", BIG * 5)
    assert len(world.codex.requests) == 3
    assert "codexd review" in session.prompt().notice
    assert [entry["verdict"] for entry in project.log()] == ["none", "skipped"]


def test_each_skip_is_logged_with_its_reason(world):
    project = world.project(files={".gitignore": "tmp/\n"})
    session = project.session()
    os.symlink(world.home / "outside.py", project.root / "link.py")
    reasons = {
        "tmp/a.py": ("x", "ignored by git"),
        "node_modules/a.js": ("x", "dependency"),
        "yarn.lock": ("x", "lock file"),
        "a.bin": (b"\0\1", "binary"),
        "bundle.js": ("a();" * 2000, "minified"),
        ".env": ("A=1", "secret"),
        "link.py": ("x", "leads out of the project"),
        "vast.txt": ("x\n" * 2_200_000, "file size limit"),
    }
    for path, (text, _) in reasons.items():
        session.edit(path, text)
    project.settle()
    logged = {os.path.relpath(e["file"], project.root): e["reason"] for e in project.log("skipped")}
    assert logged.keys() == reasons.keys()
    assert all(reasons[path][1] in reason for path, reason in logged.items())
    assert not world.workers()


def test_the_log_is_in_codex_pairs_format(project, session):
    session.reviewed("a.py", "a = 1  # BUG:critical:Worst\nb = 2  # BUG:LOW:Least\n")
    [entry] = project.log()
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", entry.pop("timestamp"))
    assert isinstance(entry.pop("durationMs"), int)
    assert entry == {
        "tool": "Write",
        "file": str(project.root / "a.py"),
        "verdict": "concerns",
        "fellBack": False,
        "counts": {"high": 1, "med": 0, "low": 1},
        "critical": 1,
        "concerns": {
            "high": ["Worst\na.py:1: Why: Worst\nMend: Worst"],
            "med": [],
            "low": ["Least\na.py:2: Why: Least\nMend: Least"],
        },
    }


def test_the_log_is_bounded(project):
    session = project.session(env={"CODEX_PAIR_MAX_LOG_BYTES": "1500"})
    for number in range(20):
        session.edit(f"{number}.lock", "x")
    assert (project.root / ".codex-pair/log.jsonl").stat().st_size <= 1500
    assert project.log()[-1]["file"].endswith("/19.lock")


def test_only_the_last_message_is_the_answer(world, project, session):
    world.codex.script = lambda request: {**flag_markers(request), "say": {"findings": []}}
    session.reviewed("a.py", "a = 1  # BUG:high:Real\n")
    assert [found["title"] for found in project.findings()] == ["Real"]


@pytest.mark.no_codex
def test_the_quote_places_a_finding_and_a_stray_one_is_kept(world, project, session):
    world.codex.script = answer(
        finding("wrong.py", "b = 2", title="Placed", line=40),
        finding("caller.py", "call(b)", title="Stray", line=7),
    )
    session.reviewed("a.py", "a = 1\nb = 2\n")
    context = session.prompt().context
    assert "a.py:2 Placed" in context
    assert "a.py:1 (the line is a guess) Stray" in context
    assert "(About caller.py:7.)" in context


def test_codexs_home_holds_a_bounded_number_of_seeds(world, project, session):
    for number in range(MAX_SEEDS + 2):
        project.configure(model=f"model-{number}")
        session.reviewed("a.py", f"a = {number}\n")
    assert len(world.codex.requests) == MAX_SEEDS + 2
    assert len(list((world.home / ".codex/sessions").rglob("*.jsonl"))) == MAX_SEEDS


@pytest.mark.no_codex
def test_edits_that_are_committed_and_left_before_their_review_are_reviewed_there(world):
    project = world.project(files={"a.py": "one = 1\n"}, debounceMs=10**6, debounceMaxMs=10**6)
    author, other = project.session("author"), project.session("other")
    other.shell("git switch -qc feature")
    author.edit("a.py", "one = 1\nx = 1  # BUG:high:Left\n")
    author.edit("new.py", "new = 1\n")
    other.shell("git add -A && git commit -qm work && git switch -q main")
    other.reviewed("a.py", "one = 1\nhere = 1\n")
    sent = [line for r in world.codex.requests for p in r.files for line in r.changed_lines(p)]
    assert sorted(sent) == ["here = 1", "new = 1", "x = 1  # BUG:high:Left"]
    assert not project.findings()
    assert not other.shell("git stash -q && git switch -q feature").context
    assert "Left" in author.prompt().context


@pytest.mark.no_codex
def test_a_build_folder_that_git_tracks_is_source(world):
    files = dict.fromkeys(("src/build/a.py", "web/dist/a.js", "web/package.json"), "a = 1\n")
    project = world.project(files=files)
    session = project.session()
    for path in "build/out.py", "web/dist/a.js", "src/build/a.py":
        session.reviewed(path, "a = 2\n")
    project.write("src/build/by_hand.py", "b = 1\n")
    project.cli("check")
    sent = [path for request in world.codex.requests for path in request.files]
    assert sent == ["src/build/a.py", "src/build/by_hand.py"]


def test_a_change_that_keeps_failing_is_shown_and_a_resume_tries_it_again(world, project, session):
    world.codex.script = {"status": 400}
    session.reviewed("a.py", "a = 1\n")
    for _ in range(3):
        project.cli("resume")
        project.settle()
    assert re.search(r"Failed +a\.py", project.cli("status").stdout)
    world.codex.script = answer()
    project.cli("resume")
    eventually(lambda: project.log("none"))
