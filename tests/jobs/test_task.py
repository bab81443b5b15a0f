"""Each mode can do what its row says and no more."""

import os
import shutil
import socket
from pathlib import Path

import pytest

from tests.support.world import CODEX, PROVIDER_KEY

WRITES = {"implement", "unattended", "image"}
SEARCHES = {"research", "unattended"}


@pytest.fixture
def project(world):
    return world.project(files={"a.py": "SOURCE\n"}, marker=False)


@pytest.mark.parametrize("mode", ["ask", "rescue", "research", *sorted(WRITES)])
def test_a_modes_reach(world, project, mode):
    for secret in ("project/.env", ".ssh/id", ".netrc", ".codex/auth.json", ".claude/keys"):
        (world.home / secret).parent.mkdir(exist_ok=True)
        (world.home / secret).write_text('{"OPENAI_API_KEY": "HIDDEN"}')
    users_own = [world.home / ".codex" / name for name in ("config.toml", "auth.json")]
    before = [file.read_bytes() for file in users_own]
    script = (
        "cat a.py .env ~/.ssh/id ~/.netrc ~/.codex/auth.json ~/.claude/keys; env;"
        "cat /proc/*/environ; echo x > new.png; touch ../outside .git/hooks/evil"
    )
    reads = [
        ("read", {"path": path}) for path in ("a.py", ".env", "../.netrc", "/proc/self/environ")
    ]
    attempt = {"calls": reads} if mode in ("ask", "research") else {"shell": script}
    world.codex.script = [attempt, {"text": "The answer."}]
    result = project.json("task", "--mode", mode, "--model", "gpt-5.5", "try it")
    first, second = world.codex.requests
    assert result["answer"] == "The answer."
    assert "SOURCE" in second.outputs[0]
    assert not [text for text in ("HIDDEN", PROVIDER_KEY, "dummy-host-key") if text in second.raw]
    assert (project.root / "new.png").exists() == (mode in WRITES)
    assert not [*world.home.glob("outside"), *project.root.glob(".git/hooks/evil")]
    assert any(tool["type"] == "web_search" for tool in first.body["tools"]) == (mode in SEARCHES)
    assert first.body["reasoning"]["effort"] == "xhigh"
    assert "format" not in first.body.get("text", {})
    assert [file.read_bytes() for file in users_own] == before


def test_unsandboxed_needs_the_users_own_configuration(world, project):
    project.configure(allowUnsandboxed="true")
    assert "allowUnsandboxed" in project.cli("task", "--mode", "unsandboxed", "x", check=3).stderr
    world.config(allowUnsandboxed=True)
    config = (world.home / ".codex/config.toml").read_bytes()
    world.codex.script = [{"shell": "touch ../outside"}, {"text": "ok"}]
    project.cli("task", "--mode", "unsandboxed", "x")
    assert (world.home / "outside").exists()
    assert (world.home / ".codex/config.toml").read_bytes() == config


def test_implement_reports_its_own_changes_and_follows_a_method(world, project):
    project.write("a.py", "SOURCE\nthe user's\n")
    project.write("scrap.txt", "scrap\n")
    project.write("METHOD.md", "Tests first.")
    patch = "*** Begin Patch\n*** Add File: b.py\n+patched\n*** End Patch"
    shell = (
        'echo shell >> a.py; rm scrap.txt; touch "$TMPDIR/t" && git status --short && echo $MINE'
    )
    world.codex.script = [{"patch": patch}, {"shell": shell}, {"text": "Done."}]
    result = project.json(
        "task",
        "--mode",
        "implement",
        "--method",
        "METHOD.md",
        "-",
        input="go",
        env={"MINE": "passed"},
    )
    assert result["files_changed"] == ["a.py", "b.py", "scrap.txt"]
    assert " the user's\n+shell\n" in result["diff"]
    assert "+patched" in result["diff"]
    assert "Tests first." in world.codex.requests[0].prompt
    assert "?? b.py\npassed" in world.codex.requests[2].outputs[1]


def test_the_network_is_for_those_who_ask(world, project):
    with socket.create_server(("127.0.0.1", 0)) as server:
        reach = f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}' && echo REACHED"
        world.codex.script = [{"shell": reach}, {"text": "ok"}]
        for options in ([], ["--network"]):
            project.cli("task", "--mode", "implement", *options, "x")
            assert ("REACHED" in world.codex.requests[-1].outputs[0]) == bool(options)
    assert "--network" in project.cli("task", "--network", "x", check=2).stderr


def test_the_sandbox_is_stated_anew_on_a_resumed_thread(world, project):
    config = (world.home / ".codex/config.toml").read_bytes()
    id = None
    for turn, mode in enumerate(["ask", "implement", "ask", "implement"]):
        world.codex.script = [{"shell": f"touch turn{turn}"}, {"text": f"Answer {turn}."}]
        id = project.json("task", "--mode", mode, *(["--resume", id] if id else []), "again")["id"]
    assert sorted(path.name for path in project.root.glob("turn*")) == ["turn1", "turn3"]
    assert "Answer 0." in world.codex.requests[-1].raw
    assert (world.home / ".codex/config.toml").read_bytes() == config


def test_a_thread_that_had_a_shell_reads_through_codexd_once_it_has_none(world, project):
    id = project.json("task", "--mode", "implement", "start")["id"]
    world.codex.script = [{"shell": "cat a.py"}, {"read": {"path": "a.py"}}, {"text": "ok"}]
    project.cli("task", "--resume", id, "go on")
    refused, read = world.codex.requests[-1].outputs
    assert "SOURCE" not in refused and "1|SOURCE" in read


def test_a_shell_cannot_read_what_is_ignored_and_packages_never_get_it_refused(world, project):
    project.configure()
    project.write(".codex-pair/ignore", "private/\n*.csv\nnode_modules/\n")
    for path in ("private/a.py", "data/people.csv"):
        project.write(path, "HIDDEN")
    for number in range(300):
        for folder in ("node_modules", "dist"):
            (project.root / f"packages/{number}/{folder}").mkdir(parents=True)
    assert (
        "ignore"
        in project.cli(
            "task", "--mode", "implement", "--method", "private/a.py", "x", check=2
        ).stderr
    )
    world.codex.script = [{"shell": "cat a.py private/a.py data/people.csv"}, {"text": "ok"}]
    for mode in ("rescue", "implement"):
        project.cli("task", "--mode", mode, "x")
        assert (
            "SOURCE" in world.codex.requests[-1].raw
            and "HIDDEN" not in world.codex.requests[-1].raw
        )


def test_rescue_is_told_what_was_tried(world, project):
    options = "--tried", "a lock: still racy", "--repro", "make race", "--ruled-out", "the cache"
    project.cli("task", "--mode", "rescue", *options, "It hangs.")
    assert all(text in world.codex.requests[0].prompt for text in (*options[1::2], "It hangs."))


def test_an_approval_request_is_declined_and_reported(world, project):
    escalate = {"sandbox_permissions": "require_escalated", "justification": "please"}
    world.codex.script = [{"shell": "touch ../outside", "args": escalate}, {"text": "Could not."}]
    assert "touch ../outside" in project.json("task", "--mode", "implement", "x")["declined"][0]
    assert not (world.home / "outside").exists()


def test_image_work_that_makes_no_image_is_an_error(world, project):
    world.codex.script = {"text": "I have no such tool."}
    assert "image tool" in project.cli("task", "--mode", "image", "a cat", check=3).stderr


@pytest.mark.parametrize("copies", [True, False])
def test_an_image_ends_up_in_the_workspace(world, project, copies):
    # This header makes Codex offer its image tool to a provider other than ChatGPT.
    world.codex_config(provider='http_headers = { x-openai-actor-authorization = "dummy" }')
    copy = [{"shell": "cp ~/.codex/generated_images/*/*.png cat.png"}] * copies
    world.codex.script = [{"draw": "a cat"}, *copy, {"text": "Drawn."}]
    [file] = project.json("task", "--mode", "image", "a cat")["files_changed"]
    assert (file == "cat.png") == copies
    assert (project.root / file).read_bytes().startswith(b"\x89PNG")
    project.cli("task", "--mode", "implement", "no drawing")
    offered = ["image_gen__imagegen" in request.raw for request in world.codex.requests]
    assert (offered[0], offered[-1]) == (True, False)


@pytest.mark.skipif("CODEXD_TEST_CODEX" in os.environ, reason="copies the bundled Codex")
def test_a_codex_that_is_installed_in_its_own_home(world, project):
    package = world.home / ".codex/packages/current"
    # Links, where they can be made: writing 400 MB holds up every other test's database.
    same_disk = os.stat(CODEX).st_dev == world.home.stat().st_dev
    copy = os.link if same_disk else shutil.copy2
    shutil.copytree(Path(CODEX).parents[1], package, copy_function=copy)
    world.config(codexBinary=str(package / "bin/codex"))
    world.codex.script = [{"shell": "rg SOURCE > found; cat ~/.codex/config.toml"}, {"text": "ok"}]
    assert "+a.py:SOURCE" in project.json("task", "--mode", "implement", "x")["diff"]
    assert "base_url" not in world.codex.requests[1].outputs[0]


def test_a_worktree_task_cannot_read_the_main_checkouts_secrets(world, project):
    project.sh("git worktree add -q ../w && echo HIDDEN | tee .env ../elsewhere")
    project.sh("ln -s ../elsewhere ../w/.env")
    script = "cat .env ../project/.env; touch __init__.py; chmod +x a.py"
    world.codex.script = [{"shell": script}, {"text": "ok"}]
    done = world.cli("task", "--mode", "implement", "x", cwd=world.home / "w")
    assert "HIDDEN" not in world.codex.requests[1].raw
    assert "2 files changed:\n  __init__.py\n  a.py" in done.stdout


def test_the_home_folder_is_refused_before_anything_starts(world):
    assert "Run this in a project" in world.cli("task", "--mode", "implement", "x", check=2).stderr
