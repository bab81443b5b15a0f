import json

import pytest

ASK = {"available": True, "mode": "ask", "delegate": "ask", "review": "ask"}


@pytest.fixture
def project(world):
    return world.project(marker=False)


def test_the_keys_are_separate_default_to_ask_and_stay_out_of_git(world, project):
    assert project.json("consent") == ASK
    assert not (project.root / ".codex-pair").exists()
    project.cli("consent", "--set", "codex.mode=verify")
    assert project.json("consent") == ASK | {"mode": "verify", "review": "always"}
    assert project.sh("git status --short") == ""
    assert not world.processes()
    project.cli("consent", "--set", "codex.mode=always", check=2)
    world.cli("consent", "--set", "codex.mode=never", check=2)
    assert not (world.home / ".codex-pair").exists()


def test_turning_reviews_on_is_consent_to_them_unless_the_user_said_never(project):
    project.configure()
    assert project.json("consent") == ASK | {"review": "always"}
    project.cli("consent", "--set", "codex.mode=never")
    assert project.json("consent")["review"] == "never"


def test_a_marker_that_came_with_the_clone_is_no_consent(project):
    project.configure()
    project.sh("git add -f .codex-pair/context.md && git commit -qm marker")
    assert project.json("consent")["review"] == "ask"


def test_forges_file_keeps_its_other_keys_and_comments(project):
    text = "# mine\nother:\n    list: [1, 2]  # why\n    name: 'q'\ncodex:\n    mode: {}  # note\n"
    file = project.write(".forge/local.yaml", text.format("wrong"))
    assert project.json("consent") == ASK
    project.cli("consent", "--set", "codex.mode=never")
    assert file.read_text() == text.format("never")
    assert project.sh("git status --short") == ""


@pytest.mark.parametrize(
    "text", ["\ufeffcodex:\r\n  mode: 'Never' # no\r\n", "codex: {mode: NEVER}"]
)
def test_the_file_as_people_save_it(project, text):
    project.write(".codex-pair/local.yaml", text)
    assert project.json("consent")["mode"] == "never"


def test_a_file_of_comments_keeps_them(project):
    file = project.write(".codex-pair/local.yaml", "# only this\n")
    project.cli("consent", "--set", "codex.delegate=always")
    assert file.read_text() == "# only this\ncodex:\n  delegate: always\n"


def test_a_corrupt_file_is_set_aside_with_a_warning(project):
    project.write(".codex-pair/local.yaml", "codex: [unclosed")
    assert "was reset" in project.cli("consent").stderr
    [kept] = project.root.glob(".codex-pair/local.yaml.corrupt-*")
    assert kept.read_text() == "codex: [unclosed"
    assert project.cli("consent").stderr == ""


def test_a_committed_file_cannot_say_yes(project):
    project.write(".forge/local.yaml", "codex: {mode: never, delegate: always}")
    project.sh("git add -A && git commit -qm consent")
    assert project.json("consent") == ASK | {"mode": "never", "review": "never"}


def test_a_missing_codex_is_no_error(world, project):
    world.config(codexBinary="/nowhere/codex")
    done = project.cli("consent", "--json")
    assert (json.loads(done.stdout), done.stderr) == (ASK | {"available": False}, "")


def test_a_copy_that_is_set_aside_stays_out_of_git_too(project):
    project.write(".gitignore", ".gitignore\nlocal.yaml\n")
    project.write(".forge/local.yaml", "key: [unclosed")
    project.cli("consent")
    assert project.sh("git status --short") == ""


def test_a_repository_of_dotfiles_does_not_spread_one_folders_consent(world):
    world.run("git", "init", "-q", check=0)
    one, two = (world.project(name, git=False, marker=False) for name in ("one", "two"))
    one.cli("consent", "--set", "codex.delegate=always")
    assert two.json("consent") == ASK


def test_utf_16_is_read_and_a_file_that_cannot_be_is_told_why(project):
    project.write(".codex-pair/local.yaml", "codex:\r\n  mode: never\r\n".encode("utf-16"))
    assert project.json("consent")["mode"] == "never"
    project.write(".codex-pair/local.yaml", "codex:\n\tmode: never\n")
    assert "line 2: found character" in project.cli("consent").stderr
