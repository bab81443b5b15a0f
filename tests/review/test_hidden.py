"""Layouts and settings in which a rule that hides a file is easy to miss."""

import pytest

from tests.support.models import answer
from tests.support.projects import Project

LIST = ".codex-pair.example/ignore"


@pytest.fixture
def seen(world):
    """The reviewer searches for every mark. This gives those that went upstream."""
    world.codex.script = [{"search": {"pattern": "MARK_"}}, answer()]

    def marks():
        sent = "".join(request.raw for request in world.codex.requests)
        return {mark for mark in ("HIDDEN", "SHOWN") if f"MARK_{mark}" in sent}

    return marks


def test_a_sparse_checkout_keeps_the_lists_and_links_that_are_not_on_disk(world, seen):
    hidden = dict.fromkeys(["people/list.txt", "app/own.py", "conf/local.conf"], "MARK_HIDDEN\n")
    files = {LIST: "people/\napp/own.py\n", "lib/b.py": "MARK_SHOWN\n", "app/a.py": "a\n"}
    project = world.project(files=files | hidden)
    project.sh("ln -s ../conf/local.conf lib/.env && git add -A && git commit -qm link")
    project.sh("git sparse-checkout set app")
    project.session().reviewed("app/a.py", "b\n")
    assert seen() == {"SHOWN"}


@pytest.mark.parametrize("folder", [".codex-pair.example", ".codex-pair"])
def test_a_project_in_a_folder_keeps_the_lists_above_it_unless_they_name_it(world, seen, folder):
    files = {"api/data/people.txt": "MARK_HIDDEN\n", "api/b.py": "MARK_SHOWN\n"}
    top = world.project(files=files, marker=folder == ".codex-pair")
    top.write(f"{folder}/ignore", "data/\n/api/\napi/*\n")
    (api := Project(world, top.root / "api")).configure()
    api.session().reviewed("a.py", "b\n")
    assert seen() == {"SHOWN"}


def test_a_rule_that_names_the_project_still_holds_for_that_name_within_it(world, seen):
    files = {LIST: "data/\n", "data/load/data/people.txt": "MARK_HIDDEN\n"}
    (load := Project(world, world.project(files=files).root / "data/load")).configure()
    load.session().reviewed("a.py", "MARK_SHOWN\n")
    assert seen() == {"SHOWN"}


@pytest.mark.parametrize(("folder", "marks"), [("lib/", {"SHOWN"}), ("", set())])
def test_a_list_that_a_partial_clone_lacks_hides_all_that_it_could_cover(
    world, seen, folder, marks
):
    origin = world.project("origin", files={folder + LIST: "x\n", "app/a.py": "a\n"}, marker=False)
    origin.sh("git config uploadpack.allowFilter true")
    origin.sh("git clone -q --sparse --filter=blob:none file://$PWD ../clone")
    (clone := Project(world, world.home / "clone")).sh("git sparse-checkout set app")
    clone.write("app/a.py", "MARK_SHOWN\n")
    said = clone.cli("check", check=0 if marks else 3).stdout
    assert (seen(), "Check out" in " ".join(said.split())) == (marks, not marks)


def test_a_repository_of_dotfiles_does_not_hide_the_clones_in_a_project(world, seen):
    project = world.project(git=False)
    project.sh("git init -q ~ && echo '*' > ~/.gitignore && git init -q api")
    project.session().reviewed("api/a.py", "MARK_SHOWN\n")
    assert seen() == {"SHOWN"}


def test_a_reviewed_commits_list_holds_in_a_folder_that_it_did_not_change(world, seen):
    files = {f"api/{LIST}": "data.txt\n", "api/data.txt": "MARK_HIDDEN\n"}
    project = world.project(files=files)
    project.sh("echo MARK_SHOWN > a.py && git add -A && git commit -qm more && git branch other")
    project.sh("git rm -qr api && git commit -qm less")
    project.cli("review", "--commit", "other")
    assert seen() == {"SHOWN"}


def test_so_does_the_list_of_a_branch_that_was_left_before_its_review(world, seen):
    project = world.project(debounceMs=10**6, debounceMaxMs=10**6)
    (session := project.session()).shell("git switch -qc other")
    project.write(LIST, "data.txt\n")
    session.edit("data.txt", "MARK_HIDDEN\n")
    session.edit("a.py", "MARK_SHOWN\n")
    session.shell("git add -A && git commit -qm work && git switch -q main")
    project.settle()
    assert seen() == {"SHOWN"}


def test_a_stash_of_ignored_files_does_not_send_them(world, seen):
    project = world.project(files={".gitignore": "local.py\n", "conf/a.py": "a\n"})
    (session := project.session()).shell("true")
    project.settle()
    project.write("conf/local.py", "MARK_HIDDEN\n")
    session.shell("echo MARK_SHOWN >> conf/a.py")
    session.shell("git stash -q --all -- conf")
    project.settle()
    assert seen() == {"SHOWN"}


def test_an_ignored_folder_stays_so_if_it_is_a_repository(world, seen):
    project = world.project(files={".gitignore": "notes/\n"})
    project.sh("git init -q notes && git init -q library")
    project.session().reviewed("notes/clients.md", "MARK_HIDDEN\n")
    project.session().reviewed("library/a.py", "MARK_SHOWN\n")
    assert seen() == {"SHOWN"}


@pytest.mark.parametrize("source", ["variables", "a condition on a linked folder"])
def test_the_users_list_of_ignored_files_holds_wherever_it_is_set(world, seen, source):
    project, home = world.project("disk/shop"), world.home
    (home / "list").write_text("mine.md\n")
    if source == "variables":
        env = {"GIT_CONFIG_COUNT": "2"}
        for n, pair in enumerate([("http.extraHeader", "x"), ("core.excludesFile", "~/list")]):
            env |= dict(zip((f"GIT_CONFIG_KEY_{n}", f"GIT_CONFIG_VALUE_{n}"), pair, strict=True))
    else:
        (home / "work.conf").write_text("[core]\nexcludesFile = ~/list\n")
        project.sh("ln -s disk ~/work")
        project.sh("git config --global 'includeIf.gitdir:~/work/.path' ~/work.conf")
        env = {"PWD": str(home / "work/shop")}
    project.write("mine.md", "MARK_HIDDEN\n")
    project.write("a.py", "MARK_SHOWN\n")
    project.cli("review", env=env)
    assert seen() == {"SHOWN"}
