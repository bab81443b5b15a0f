import json

import pytest

from codexd.install import draft
from tests.support.world import NO_RETRIES

MANIFESTS = {
    "package.json": '\ufeff{"name": "shop", "dependencies": {"left": "1"}}',
    "pyproject.toml": '[project]\r\nname = "shop"\r\ndependencies = ["left>=1"]',
    "Cargo.toml": '[package]\nname = "shop"\ndescription = "Sells."\n[dependencies]\nleft = "1"',
    "go.mod": "module shop\n\nrequire (\n\tleft v1.0.0\n\tother v1.0.0 // indirect\n)\n",
}


@pytest.fixture
def project(world):
    return world.project(
        files={"README.md": "# Shop\n\nSells things.\n", "a/b.py": ""}, marker=False
    )


def marker(project):
    return project.root / ".codex-pair/context.md"


@pytest.mark.parametrize("manifest", MANIFESTS)
def test_the_draft_uses_the_readme_and_the_manifest(tmp_path, manifest):
    (tmp_path / manifest).write_text(MANIFESTS[manifest])
    (tmp_path / "Readme.rst").write_text(
        "Shop\n====\n\n[![badge](x)](y)\n\nThe first\nparagraph.\n\nMore."
    )
    text = draft.draft(tmp_path)
    assert text.startswith("# shop\n")
    assert all(part in text for part in ("The first paragraph.", "with left\n", "## Invariants"))


def test_the_draft_leaves_out_a_bare_link_and_a_long_list_of_dependencies(tmp_path):
    (tmp_path / "README.md").write_text("# Shop\n\nhttps://example.invalid\n\nIt sells things.\n")
    (tmp_path / "go.mod").write_text("".join(f"require lib{n} v1\n" for n in range(40)))
    assert "\n\nIt sells things.\n\n## Stack\n\n- Go\n" in draft.draft(tmp_path)


def test_the_draft_prefers_the_markdown_readme_and_skips_a_lone_word(tmp_path):
    (tmp_path / "README").write_text("See the other file.\n")
    (tmp_path / "README.md").write_text("Shop\n\ndocs/index.md\n\nIt sells things.\n")
    assert draft.draft(tmp_path).split("\n\n")[1] == "It sells things."


def test_a_broken_manifest_still_gives_a_draft(tmp_path):
    (tmp_path / "package.json").write_text("[1")
    assert "JavaScript" in draft.draft(tmp_path)


def test_init_takes_a_newcomer_to_working_and_touches_no_file_of_theirs(world, project):
    done = world.cli("init", "--yes", cwd=project.root / "a")
    assert all(text in " ".join(done.stdout.split()) for text in ("OpenAI", "wakes an idle agent"))
    assert "Sells things." in marker(project).read_text()
    assert project.sh("git status --short") == ""
    assert project.status()["state"] == "active"
    assert "codexd@codexd" in world.run("claude", "plugin", "list").stdout
    assert not world.codex.requests
    marker(project).write_text("Mine.")
    assert project.json("init", "--yes")["created"] is False
    assert marker(project).read_text() == "Mine."


def test_it_shows_the_draft_and_can_be_cancelled_or_edited(world, project):
    assert "Sells things." in project.cli("init", input="cancel\n").stdout
    assert "--yes" in project.cli("init", check=2).stderr
    assert not (project.root / ".codex-pair").exists()
    project.cli("init", input="share\nedit\ncreate\n", env={"EDITOR": "sed -i s/things/wares/"})
    assert project.status()["settings"]["shareTask"]
    assert "Sells wares." in marker(project).read_text()


def test_the_teams_folder_stays_live_and_shares_no_prompt(project):
    team = ".codex-pair.example/context.md"
    project.write(team, "---\nshareTask: true\nwakeOn: off\n---\nOur rules.\n")
    project.write(".codex-pair.example/ignore", "private/\n")
    assert project.status()["state"] == "off"
    said = " ".join(project.cli("init", "--yes").stdout.split())
    assert "prompts are not sent" in said and "No finding wakes" in said
    assert "shareTask can only be set in your own context.md" in said
    assert "Our rules" not in marker(project).read_text()
    assert not marker(project).with_name("ignore").exists()
    project.write(team, "---\nwakeOn: low\nblockOn: low\n---\n")
    project.configure(blockOn="high")
    chosen = project.status()["settings"]
    assert (chosen["wakeOn"], chosen["blockOn"], chosen["shareTask"]) == ("low", "high", False)


def test_the_teams_folder_is_offered_and_takes_none_of_the_users_settings(project):
    assert "`codexd init --team`" in project.cli("init", "--yes", "--share-task").stdout
    project.cli("init", "--yes", "--team")
    assert project.sh("git status --short") == "?? .codex-pair.example/\n"
    text = (project.root / ".codex-pair.example/context.md").read_text()
    assert "Sells things." in text and "shareTask" not in text
    assert project.status()["problems"] == []


def test_the_skills_way_in(project):
    text = project.cli("init", "--draft").stdout + "- No floats.\n"
    assert not marker(project).exists()
    project.cli("init", "--yes", "--context", "-", input=text)
    assert marker(project).read_text() == text


def test_it_refuses_the_home_folder(world):
    assert "cannot be a project" in world.cli("init", "--yes", check=2).stderr


def test_it_names_what_is_still_missing(world, project):
    (world.bin / "claude").unlink()
    world.codex_config(provider=f"requires_openai_auth = true\n{NO_RETRIES}")
    (world.home / ".claude").mkdir()
    hooks = {"hooks": {"PostToolUse": [{"hooks": [{"command": "node codex-pair-watch.mjs"}]}]}}
    (world.home / ".claude/settings.json").write_text(json.dumps(hooks))
    world.env["PATH"] = str(world.bin) + ":/usr/bin:/bin"
    said = " ".join(project.cli("init", "--yes", check=3).stdout.split())
    assert all(text in said for text in ("codex login", "reviewed twice", "once that is fixed"))
    assert project.status()["pause"]["kind"] == "login"
    world.codex_config()
    assert "No agent is hooked yet" in project.cli("init", "--yes").stdout
    world.cli("install", "codex")
    assert "once you approve the hooks in Codex" in project.cli("init", "--yes").stdout
    world.cli("install", "cursor")
    assert "Reviews are on." in project.cli("init", "--yes").stdout


def test_it_offers_to_log_in(world, project, tmux):
    world.codex_config(provider=f"requires_openai_auth = true\n{NO_RETRIES}")
    pane = tmux.start("sh", "-c", "codexd init; cat", cwd=project.root)
    tmux.expect(pane, "Create, edit or cancel?")
    tmux("send-keys", "-t", pane, "Enter")
    tmux.expect(pane, "Review the edits of Codex? [y/N]")
    tmux("send-keys", "-t", pane, "Enter")
    tmux.expect(pane, "Run `codex login` now?")
    tmux("send-keys", "-t", pane, "n", "Enter")
    tmux.expect(pane, "Create it? [y/N]")
    tmux("send-keys", "-t", pane, "y", "Enter")
    tmux.expect(pane, "once that is fixed")
    assert (project.root / ".codex-pair.example/context.md").is_file()


def test_it_offers_a_status_line_only_where_none_is_set(world, project, tmux):
    file = world.home / ".claude/settings.json"
    world.cli("install", "codex")
    assert "no status line" in project.cli("init", "--yes").stdout
    assert "statusLine" not in file.read_text()
    pane = tmux.start("sh", "-c", "codexd init; cat", cwd=project.root)
    tmux.expect(pane, "Add it to your Claude Code settings?")
    tmux("send-keys", "-t", pane, "y", "Enter")
    tmux.expect(pane, "Added.")
    assert project.sh(json.loads(file.read_text())["statusLine"]["command"]) == "codexd active\n"
    assert "status line" not in project.cli("init", "--yes").stdout
    world.cli("uninstall", "claude")
    assert "statusLine" not in json.loads(file.read_text())
