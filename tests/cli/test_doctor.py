"""Each cause that stops reviews has its own name and fix."""

import sys

from codexd.cli import checks
from tests.support.chatgpt import ChatGpt


def failures(project, **options):
    results = project.json("doctor", check=3, **options)["checks"]
    assert "bubblewrap" not in str(results) and "logged out" not in str(results)
    return {check["name"]: check["detail"] for check in results if check["result"] == "fail"}


def test_each_cause_is_named(world):
    project = world.project(files={"AGENTS.md": "Use cents.\n"})
    assert "AGENTS.md" in project.cli("doctor").stdout
    assert "SCRIPTED_KEY" in failures(project, env={"SCRIPTED_KEY": ""})["key"]
    world.codex_config(top="model = = 1")
    assert "config.toml:1" in failures(project)["config"]
    world.codex_config(top='model_instructions_file = "missing.md"')
    assert "missing.md" in failures(project)["config"]
    world.codex_config()
    world.codex.script = {"status": 401}
    project.session().reviewed("a.py", "x = 1\n")
    assert "refused" in failures(project)["key"]
    world.codex.close()
    assert list(failures(project, env={"SCRIPTED_KEY": "another"})) == ["network"]
    backend = ChatGpt(world)
    backend.expired = True
    assert "codex login" in project.cli("doctor", check=3).stdout
    backend.close()
    assert list(failures(project)) == ["network"]


def test_the_fix_for_the_sandbox_suits_the_platform(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    assert "Install bubblewrap" in checks.sandbox_fix(tmp_path)
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    assert "apparmor_parser" in checks.sandbox_fix(tmp_path)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "bubblewrap" not in checks.sandbox_fix(tmp_path)


def test_what_keeps_every_file_from_review_is_a_failure(world, project):
    said = project.cli("doctor", env={"CODEX_HOME": str(world.home / "gone")}, check=3).stdout
    assert "Create the folder" in said
    project.cli("init", "--yes")
    project.write(".git/index", "junk")
    assert "index" in failures(project)["files"]


def test_an_installed_push_hook_is_confirmed(project):
    assert "Each push" not in project.cli("doctor").stdout
    project.cli("install", "git")
    assert "Each push" in project.cli("doctor").stdout
