"""The user's own Codex settings: which reach a reviewer, and which must keep working."""

import json
import re
import shlex
import sqlite3
from contextlib import closing

import pytest

from tests.support.models import answer
from tests.support.world import NO_RETRIES, eventually, files_with

SETTINGS = [
    'service_tier = "fast"',
    'developer_instructions = "MINE"',
    'instructions = "MINE"',
    'personality = "friendly"',
    'responses_api_metadata.team = "MINE"',
    'model_verbosity = "high"',
    'model_reasoning_effort = "xhigh"',
    'model_reasoning_summary = "detailed"',
    "tool_output_token_limit = 20",
    'web_search = "live"',
    "tools.update_plan.enabled = true",
    "agents.enabled = true",
    "skills.include_instructions = true",
    "memories.use_memories = true",
    "include_environment_context = true",
    'approval_policy = "on-request"',
    'sandbox_mode = "danger-full-access"',
]
INSIDE_FEATURES = [
    "features.multi_agent_v2.enabled = true",
    "features.token_budget.enabled = true",
    "features.code_mode.default_exec_yield_time_ms = 777",
    'features.code_mode.direct_only_tool_namespaces = ["functions"]',
]
# The world sets the first two. The others choose a way to log in or to connect.
NOT_SWITCHED = {"apps", "plugins", "use_agent_identity", "secret_auth_storage", "psp"}
BUDGET = "{ enabled = true, limit_tokens = 9000, reminder_at_remaining_tokens = [8999] }"
TABLES = {"rollout_budget": BUDGET}


def switched_features(world):
    """A line for each of Codex's features that gives it the value that it does not have."""
    rows = [line.split() for line in world.run("codex", "features", "list").stdout.splitlines()]
    return [
        f"features.{name} = {TABLES.get(name) or json.dumps(enabled == 'false')}"
        for name, stage, *_, enabled in rows
        if stage != "removed" and name not in NOT_SWITCHED
    ]


def sent_under(world, lines):
    """What a reviewer that reads a file is sent, less what is new in every request."""
    world.codex_config(top="\n".join(lines))
    name = f"project-{len(list(world.home.glob('project-*')))}"
    project = world.project(name, {"lib.py": "value = 1\n" * 50})
    world.codex.script = [{"read": {"path": "lib.py"}}, answer()]
    project.session(name).reviewed("a.py", "x = 1\n")
    assert project.log()[-1]["verdict"] == "none", project.log()
    body = dict(world.codex.requests[-1].body, client_metadata=None)
    text = json.dumps(body, indent=1, sort_keys=True)
    return re.sub(r'[0-9a-f-]{32,}|time:? [\d.]+|"create_time": [\d.]+', "", text)


def test_no_feature_or_setting_changes_a_reviewers_request(world):
    """`python -m tests.benchmarks.leaks` switches them one at a time."""
    features = switched_features(world)
    assert len(features) > 100
    plain = sent_under(world, [])
    assert sent_under(world, SETTINGS + features) == plain
    assert "MINE" not in world.codex.requests[-1].raw
    assert sent_under(world, INSIDE_FEATURES) == plain


def test_a_reviewer_gets_the_present_global_instructions_and_no_projects(world):
    first, second = world.project("first"), world.project("second")
    first.write(".codex/config.toml", 'developer_instructions = "OF-FIRST"')
    world.codex_config(tables=f'[projects."{first.root}"]\ntrust_level = "trusted"')
    instructions = world.home / ".codex/AGENTS.md"
    for number, (project, text) in enumerate([(first, "OLD"), (second, "OLD"), (second, "NEWER")]):
        if number != 1:
            instructions.write_text(f"GLOBAL-{text}")
        project.session().reviewed("a.py", f"x = {number}\n")
    instructions.unlink()
    first.session().reviewed("a.py", "x = 9\n")
    requests = world.codex.requests
    found = [re.findall(r"GLOBAL-\w+|OF-FIRST", request.raw) for request in requests]
    assert found == [["GLOBAL-OLD"], ["GLOBAL-OLD"], ["GLOBAL-NEWER"], []]
    assert requests[0].body["prompt_cache_key"] == requests[1].body["prompt_cache_key"]


def test_a_variable_in_the_code_does_not_bring_in_the_skill_of_that_name(world, session):
    for folder in ".codex", ".agents":
        (skill := world.home / folder / "skills" / folder[1:] / "SKILL.md").parent.mkdir(
            parents=True
        )
        skill.write_text(f"---\nname: {folder[1:]}\ndescription: Mine\n---\nMY-SKILL\n")
        session.reviewed("run.sh", f'echo "${folder[1:]}"\n')
    session.reviewed("a.py", "x = 1\n")
    assert [("MY-SKILL" in request.raw) for request in world.codex.requests] == [False] * 3
    assert len({request.body["prompt_cache_key"] for request in world.codex.requests}) == 1


def test_a_quota_pause_ends_with_a_change_of_the_providers_address(world, project, session):
    spent = dict.fromkeys(("type", "code", "message"), "insufficient_quota")
    world.codex.script = {"status": 429, "error": spent}
    session.reviewed("a.py", "x = 1\n")
    assert project.status()["pause"]["kind"] == "quota"
    world.codex.script, config = answer(), world.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("/v1", "/other/v1"))
    assert project.json("review")["verdict"] == "SAFE"


def test_the_user_chooses_a_tier_and_a_profile(world, project, session):
    world.config(serviceTier="fast")
    session.reviewed("a.py", "x = 1\n")
    assert world.codex.requests[-1].body["service_tier"] == "priority"

    world.config(codexProfile="local")
    assert "local.config.toml, which does not exist" in str(project.json("doctor", check=3))
    # The user's own provider is now logged out, and the profile's needs no login.
    (world.home / ".codex/local.config.toml").write_text(
        'model = "small"\nmodel_provider = "local"\ndeveloper_instructions = "MINE"\n'
        f'[model_providers.local]\nname = "l"\nbase_url = "{world.codex.url}/v1"\nenv_key = "OWN"'
    )
    world.codex_config(provider="requires_openai_auth = true")
    project.session(env={"OWN": "dummy"}).reviewed("a.py", "x = 2\n")
    assert world.codex.requests[-1].body["model"] == "small"
    assert "MINE" not in world.codex.requests[-1].raw


def test_a_token_command_gets_its_variables(world, project):
    script = world.bin / "token"
    script.write_text('#!/bin/sh\necho "${VAULT_ADDRESS:?}"\n')
    script.chmod(0o755)
    world.codex_config(provider=f'auth.command = "{script}"\n{NO_RETRIES}')
    assert "auth.command" in project.cli("doctor", check=3).stdout
    project.session(env={"VAULT_ADDRESS": "dummy"}).reviewed("a.py", "x = 1\n")
    assert project.log("none")
    assert all("ANTHROPIC_API_KEY" not in p.info["environ"] for p in world.workers())


def test_codex_api_key_alone_is_a_login_and_is_written_nowhere(world, project):
    world.codex_config(provider=f"requires_openai_auth = true\n{NO_RETRIES}")
    project.write("a.py", "x = 1\n")
    project.cli("review", env={"CODEX_API_KEY": "dummy-ci-key"})
    assert world.codex.requests
    assert not files_with("dummy-ci-key", world.home)


def test_a_provider_may_be_defined_for_the_whole_system(world, project):
    """Only Codex sees this /etc, so codexd must learn of the provider's variable from it."""
    etc = world.base / "etc/codex"
    etc.mkdir(parents=True)
    (world.home / ".codex/config.toml").rename(etc / "config.toml")
    private = ["unshare", "-rm", "sh", "-c", f'mount --bind {etc.parent} /etc && exec "$@"', "-"]
    if world.run("sh", "-c", '"$@"', "-", *private, "true").returncode:
        pytest.skip("there are no private mounts here")
    launcher = world.bin / "launcher"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(private)} {world.bin}/codex "$@"\n')
    launcher.chmod(0o755)
    world.config(codexBinary=str(launcher))
    project.session().reviewed("a.py", "x = 1\n")
    assert [entry["verdict"] for entry in project.log()] == ["none"]


def test_a_workers_rows_leave_codexs_log_and_the_users_stay(world, session):
    def rows(sql="SELECT process_uuid FROM logs"):
        (path,) = (world.home / ".codex").glob("logs_*.sqlite")
        with closing(sqlite3.connect(path, timeout=30)) as db, db:
            return {row[0] for row in db.execute(sql)}

    def review_is_logged():
        """Codex writes its log after ten seconds, or sooner if more reviews fill a batch."""
        session.reviewed("a.py", f"x = {len(world.codex.requests)}\n")
        return rows("SELECT 1 FROM logs WHERE thread_id IS NOT NULL")

    world.relay("nothing at all", "")  # Behind a launcher, Codex has another pid.
    eventually(review_is_logged)
    rows(
        "INSERT INTO logs (ts, ts_nanos, level, target, thread_id, process_uuid) "
        "VALUES (strftime('%s'), 0, 'INFO', 'tui', 'mine', 'pid:1:mine')"
    )
    world.cli("stop")
    eventually(lambda: rows() == {"pid:1:mine"})
