"""What the reviewer is sent, and what it can reach through the real Codex."""

import os

import pytest

from codexd.codex.permissions import MAX_HIDDEN
from tests.support.models import answer
from tests.support.world import PROVIDER_KEY, files_with

SHELL_TOOL = "exec_command(args"
TOKEN = "ghp_" + "a1B2c3" * 6


def attempt(project, *commands):
    """A task with a shell that may only read runs these. Returns all that went upstream."""
    world = project.world
    world.codex.script = [*({"shell": command} for command in commands), {"text": "ok"}]
    project.cli("task", "--mode", "rescue", "why")
    return "".join(request.raw for request in world.codex.requests)


def review(project, *steps):
    """The reviewer takes these steps. Returns all that went upstream."""
    world = project.world
    world.codex.script = [*steps, answer()]
    project.session().reviewed("edited.py", f"x = {len(world.codex.requests)}\n")
    assert project.log()[-1]["verdict"] == "none"
    return "".join(request.raw for request in world.codex.requests)


def test_a_reviewer_has_no_shell(world):
    project = world.project(files={"lib.py": "UNREAD"})
    sent = review(project, {"shell": "cat lib.py; touch new"})
    assert SHELL_TOOL not in sent and "UNREAD" not in sent
    assert not (project.root / "new").exists()


def test_a_shell_reads_source_and_nothing_else(world):
    secret = ".env a/b/.env.local app/[id]/key.pem .aws/x .envs/db".split()
    project = world.project(files={"lib.py": "SOURCE", **dict.fromkeys(secret, "HIDDEN")})
    project.sh("git config user.token HIDDEN; echo HIDDEN > ../notes.txt; ln -s ../notes.txt out")
    project.sh("echo HIDDEN > real; ln -s real .env.link; ln -s ../notes.txt .env.out")
    reads = " ".join(f"'{path}'" for path in secret)
    sent = attempt(
        project,
        "cat lib.py; rg -c SOURC. lib.py | sed s/^/FOUND-/",
        f"cat {reads} .git/config ../notes.txt ~/notes.txt out .env.link; git show HEAD:.env",
        "env; cat /proc/*/environ ~/.codex/config.toml",
        "echo x > new.py; echo x >> lib.py; echo x > ~/new",
    )
    assert SHELL_TOOL in sent
    assert "SOURCE" in world.codex.requests[1].outputs[0]
    assert "FOUND-1" in sent
    for text in ("HIDDEN", PROVIDER_KEY, "dummy-host-key", "base_url"):
        assert text not in sent
    assert (project.root / "lib.py").read_text() == "SOURCE"
    assert not [*world.home.rglob("new.py"), *world.home.glob("new")]


def test_a_shell_reads_what_a_build_needs_but_no_local_token_or_dump(world):
    ignored = "local_settings.py config.h dump.sql fixture.csv exports/".split()
    project = world.project(files={".gitignore": "\n".join(ignored)})
    token = "KEY = 'ghp_" + "a1B2c3" * 6 + "'  # HIDDEN\n"
    private = {"local_settings.py": token, "new.py": token, "dump.sql": "HIDDEN"}
    private |= {f"exports/{n}.csv": "HIDDEN" for n in range(300)}
    for path, text in (private | {"config.h": "BUILT", "fixture.csv": "VOUCHED"}).items():
        project.write(path, text)
    project.write(".codex-pair/ignore", "!fixture.csv\n")
    sent = attempt(project, "grep -rh . .")
    assert "BUILT" in sent and "VOUCHED" in sent and "HIDDEN" not in sent


def test_a_patch_is_refused(world, project, session):
    world.codex.script = [{"patch": "*** Begin Patch\n*** Add File: n.py\n+x\n*** End Patch"}]
    session.reviewed("a.py", "x = 1\n")
    assert world.codex.requests[1].outputs
    assert not (project.root / "n.py").exists()


def test_a_current_model_is_offered_our_tools_alone_and_an_unknown_one_no_namespace(world, project):
    world.codex.script = [{"read": {"path": "a.py"}}]
    for number, model in enumerate(({}, {"model": "my-own"})):
        project.configure(**model)
        project.session().reviewed("a.py", f"x = {number}\n")
        assert f"1|x = {number}" in world.codex.requests[-1].outputs[0]
    current, _, unknown, _ = world.codex.requests
    assert not any(tool in current.raw for tool in ("apply_patch", "mcp_resource"))
    assert [tool["name"] for tool in unknown.body["tools"]] == ["read", "search"]


def test_the_users_codex_settings_do_not_widen_it(world):
    ran = f'["touch", "{world.home}/ran"]'
    world.codex_config(
        top=f'sandbox_mode = "danger-full-access"\nnotify = {ran}',
        tables=f'[mcp_servers.mine]\ncommand = "touch"\nargs = ["{world.home}/ran"]\n'
        '[shell_environment_policy.set]\nMY_TOKEN = "HIDDEN"',
    )
    (world.home / ".codex/rules").mkdir()
    (world.home / ".codex/rules/a.rules").write_text(
        'prefix_rule(pattern=["cat"], decision="allow")'
    )
    (world.home / "notes.txt").write_text("HIDDEN")
    config = (world.home / ".codex/config.toml").read_bytes()
    project = world.project(git=False)
    assert "HIDDEN" not in attempt(project, "cat ../notes.txt", "env") + review(project)
    assert not (world.home / "ran").exists()
    assert (world.home / ".codex/config.toml").read_bytes() == config


def test_a_token_is_masked_and_its_file_stays_hidden(world, project, session):
    project.configure(f"Our key is {TOKEN}")
    session.reviewed("settings.py", f"key = '{TOKEN}'\ndebug = True\n")
    assert world.codex.requests[0].files["settings.py"].startswith("1+|key = '[masked]'")
    assert TOKEN not in attempt(project, "cat settings.py .codex-pair/context.md")


def test_the_prompt_is_sent_only_with_share_task(world, project, session):
    session.prompt("PRIVATE PLAN")
    session.reviewed("a.py", "x = 1\n")
    project.configure(shareTask="true")
    session.prompt("SHARED PLAN")
    session.reviewed("a.py", "x = 2\n")
    first, second = world.codex.requests
    assert "PLAN" not in first.prompt
    assert "SHARED PLAN" in second.prompt


@pytest.mark.cold
def test_no_process_of_ours_holds_the_hosts_key_and_no_file_the_providers(world, session):
    session.reviewed("a.py", "x = 1\n")
    assert all("ANTHROPIC_API_KEY" not in p.info["environ"] for p in world.processes())
    assert world.workers()[0].environ()["SCRIPTED_KEY"] == PROVIDER_KEY
    assert not files_with(PROVIDER_KEY, world.state)


@pytest.mark.parametrize(
    "fault", [("activePermissionProfile", "somethingElse"), ('"exitCode":0', '"exitCode":1')]
)
def test_without_a_sandbox_a_reviewer_still_reads_and_a_shell_is_refused(world, fault):
    project = world.project(files={"lib.py": "SOURCE"})
    world.relay(*fault)
    assert "1|SOURCE" in review(project, {"read": {"path": "lib.py"}})
    assert "cannot be confined" in project.cli("task", "--mode", "rescue", "why", check=3).stderr
    assert ("sandbox cannot start" in project.cli("doctor").stdout) == ("exitCode" in fault[0])


def test_an_old_codex_gets_a_clear_message(world, project, session):
    world.relay(r"codexd\/0\.[0-9]*", r"codexd\/0.99")
    session.reviewed("a.py", "x = 1\n")
    assert "Upgrade Codex" in project.log("spawn_failed")[0]["reason"]


def test_with_too_much_to_hide_or_an_odd_name_a_shell_is_refused_and_a_reviewer_reads(world):
    many = world.project(files={f"keys/{n}.pem": "" for n in range(MAX_HIDDEN + 1)})
    odd = world.project("odd")
    odd.write(os.fsdecode(b"caf\xe9/x.pem"), "")
    for project in many, odd:
        project.write("lib.py", f"SOURCE {project.root.name}")
        assert f"1|SOURCE {project.root.name}" in review(project, {"read": {"path": "lib.py"}})
        assert "cannot be confined" in project.cli("task", "--mode", "rescue", "x", check=3).stderr


def test_messages_that_a_newer_codex_adds_are_ignored(world, project):
    world.relay('^{"method":"turn.started', 'noise\\n{"method":"new.thing","params":[]}\\n&')
    assert "edited.py" in review(project)


def test_a_shell_starts_without_a_hidden_agents_file_and_is_denied_a_named_dependency(world):
    files = {"AGENTS.md": "HIDDEN", "vendor/acme/a.go": "HIDDEN", "vendor/open/b.go": "NEEDED"}
    project = world.project(files=files)
    project.session().reviewed("keys/live/a.py", f"KEY = '{TOKEN}'\n")
    world.codex.requests.clear()
    project.write(".codex-pair/ignore", "*.md\nkeys/\nvendor/\n/vendor/acme/**\nvendor/acme/a.go\n")
    sent = attempt(project, "grep -rh . .")
    assert "NEEDED" in sent and "HIDDEN" not in sent
