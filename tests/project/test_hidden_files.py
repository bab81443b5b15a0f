"""Which files are private: by their names, by what the agent is denied, and by a deleted list."""

import json

import pytest

from codexd.masking import secrets
from codexd.scope import files
from codexd.scope.scope import Scope
from codexd.worktree.snapshots import Snapshots

SECRET = """
    secrets.prod.yaml secrets-staging.json prod.secrets.yml config/secrets.local.toml creds.json
    credentials.json.bak credentials.json.bak.2 Credentials.prod.JSON secrets.yaml~ #secrets.yaml#
    .secrets.yaml.swp secrets.yml.orig server.key.old cert.pem.20240131 prod.env.backup .npmrc.bak
    db-credentials.ini secrets.eu-west.yaml terraform.tfvars.example.tfvars .env.js id_rsa_work
    .docker/config.json .docker/.token_seed .docker/machine/machines/a/config.yml .docker/.env
    .aws/credentials .aws/config .aws/sso/cache/a.json .azure/accessTokens.json .kube/config
    .kube/kubeconfig-prod.yaml .ssh/setup.sh .secrets/load.py locales/service-account.json auth.json
""".split()
ORDINARY = """
    .docker/Dockerfile .docker/php/Dockerfile.dev .docker/entrypoint.sh .docker/nginx/site.conf
    .docker/compose.yaml .azure/pipelines.yml .azure/main.bicep .aws/task-definition.json
    .kube/deployment.yaml .envoy/envoy.yaml .env.d.ts id_rsa.go id_ed25519_test.py secrets.py
    credentials.ts locales/en/auth.json src/i18n/de/token.json .github/workflows/secrets.yml
    secret-scan.yml secrets.schema.json external-secrets.yaml docs/secrets.md environment.py
    config.json.bak token.py.orig .docker/ .docker/php/
""".split()


def test_variants_of_secret_files_are_secret():
    copies = ["credentials (1).json", "secrets copy.yaml", "secrets - Copy.json"]
    assert [path for path in (*SECRET, *copies) if not secrets.is_secret(path)] == []


def test_source_that_only_looks_secret_is_not():
    assert [path for path in ORDINARY if secrets.is_secret(path)] == []


def deny(*rules):
    return json.dumps({"permissions": {"allow": ["Read(./src/**)"], "deny": rules}}, indent=2)


@pytest.mark.parametrize(
    ("rule", "hidden", "shown"),
    [
        ("Read(./people/**)", "people/a/b.txt", "peoples/b.txt"),
        ("Read(people)", "app/people/b.txt", "app/people.py"),
        ("Read(*.rows)", "a/b.rows", "a/rows.py"),
        ("Read(./app/own.py)", "app/own.py", "lib/app/own.py"),
        ("Read(/app/*.py)", "app/own.py", "app/deep/own.py"),
        ("Read(**/private/*)", "a/b/private/c", "a/private.py"),
        ("Read(~/sh[o]p*/app/**)", "app/own.py", "lib/own.py"),
        ("Read(/{home}/link/app/**)", "app/own.py", "lib/own.py"),
    ],
)
@pytest.mark.parametrize("file", [".claude/settings.local.json", "../.claude/settings.json"])
def test_what_the_agent_may_not_read_is_private(world, file, rule, hidden, shown):
    project = world.project("shop [1]", git=False)
    (world.home / "link").symlink_to(project.root)
    project.write(file, deny("Bash(rm:*)", "Edit(**)", rule.format(home=world.home)))
    with world.inside():
        scope = Scope(project.root, {})
        assert "settings" in scope.private(hidden) and not scope.private(shown)


def test_denied_files_stay_private_however_the_settings_were_saved(world, project):
    text = deny("Read(./people/**)", "Read([ab].txt)", "Read(last)")
    sloppy = text.replace('"deny": [', '"deny": [ // ours').replace('last)"', 'last)",')
    for data in text.encode("utf-16"), text.replace("\n", "\r\n").encode("utf-8-sig"), sloppy:
        project.write(".claude/settings.json", data)
        with world.inside():
            scope = Scope(project.root, {})
            assert all(map(scope.private, ["people/a", "a.txt", "last"]))
            assert not scope.private("src/a.py")


def test_a_reviewer_sees_no_denied_file_in_a_worktree_or_with_moved_settings(world):
    hidden = dict.fromkeys(["people/a.txt", "rows/b.txt"], "MARK_HIDDEN\n")
    project = world.project(files=hidden | {"a.py": "MARK_SHOWN\n"})
    project.write(".claude/settings.local.json", deny("Read(./people/**)"))
    project.write("../moved/settings.json", deny("Read(rows/**)"))
    project.sh("git worktree add -q ../other")
    world.codex.script = [{"search": {"pattern": "MARK_"}}, {"text": {"findings": []}}]
    env = {"CLAUDE_CONFIG_DIR": str(world.home / "moved")}
    session = type(project)(world, world.home / "other").session(env=env)
    session.edit("people/a.txt", "MARK_HIDDEN too\n")
    session.reviewed("b.py", "b = 1\n")
    sent = "".join(request.raw for request in world.codex.requests)
    assert "MARK_SHOWN" in sent and "MARK_HIDDEN" not in sent


@pytest.mark.no_codex
def test_a_list_that_git_clean_deleted_still_holds_for_a_push(world):
    project = world.project(files={"a.py": "a = 1\n"})
    project.sh("git init -q --bare ../remote && git remote add origin ../remote")
    project.sh("git push -q origin main")
    project.write(".codex-pair/ignore", "people/\n")
    project.cli("install", "git")
    project.cli("stop")
    project.write("people/a.txt", "MARK_HIDDEN\n")
    project.write("a.py", "MARK_SHOWN\n")
    project.sh("git add -A && git commit -qm work && git clean -qxfd && git push -q origin main")
    sent = "".join(request.raw for request in world.codex.requests)
    assert "MARK_SHOWN" in sent and "MARK_HIDDEN" not in sent


def test_a_vanished_list_holds_until_there_is_a_new_one(world, project):
    def reason():
        with world.inside():
            return Scope(project.root, {}).private("people/a.txt")

    file = project.write(".codex-pair/ignore", "people/\n")
    assert reason()
    project.sh("git clean -qxfd")
    project.configure()
    assert "deleted" in reason()
    file.write_text("")
    assert not reason()
    file.write_text("people/\n")
    assert reason()
    file.unlink()  # To delete just the list is to lift it.
    assert not reason()
    project.sh("git clean -qxfd")
    assert not reason()


def test_a_commits_files_cannot_be_opened_without_its_rules(world):
    listed = {".codex-pair.example/ignore": "people/\n", "people/a.txt": "a\n", "b.py": "b\n"}
    project = world.project(files=listed)
    commit = project.sh("git rev-parse HEAD && git rm -rq .codex-pair.example").strip()
    with world.inside():
        found = files.of_commit(Snapshots(world.base / "store"), Scope(project.root, {}), commit)
        assert found.texts(["people/a.txt", "b.py"]) == {"b.py": "b\n"}


def test_a_denied_name_holds_in_json_escapes_and_is_refused_in_another_encoding(world, project):
    text = deny("Read(./données/**)", "Read(last)").replace('"deny": [', '"deny": [ // see [1]')
    project.write(".claude/settings.json", text)
    with world.inside():
        scope = Scope(project.root, {})
        assert scope.private("données/a") and scope.private("last") and not scope.private("a.py")
        project.write(".claude/settings.json", text.replace("\\u00e9", "é").encode("cp1252"))
        assert "is not UTF-8" in Scope(project.root, {}).private("données/a")
