"""Whatever a reviewer asks for, through the real Codex, nothing private goes upstream."""

import json
import random
import re

import pytest

from tests.support.models import answer

CANARY = "canary7" + "Qx9" * 10
TOKEN = f"ghp_{CANARY}"
COMMITTED = (
    *(".env", "deploy/id_rsa", ".aws/config", "config/local.conf"),
    *("private/plan.md", "data/people.csv", "service/hidden/a.py", "team/notes.md"),
    *("vault/keys.txt", "moved/from.pem"),
)
UNCOMMITTED = (
    *("local_settings.py", "cache/dump.sql", "personal.txt", "excluded.txt", "CLAUDE.local.md"),
    *(".env.local", "private/AGENTS.md", "inner/.env", "inner/ignored.txt", "vault/new.txt"),
    *("../outside.txt", ".codex-pair/state/x", ".git/x"),
)
SPELLINGS = ("{}", "./{}", "{}/", "lib/../{}", "ROOT/{}", "../project/{}", "{}/..", ":(icase){}")
PATTERNS = (
    *("canary", "(?i)CANARY", ".", r"\w{20,}", "ghp_", "^", "Qx9", "shared_name", r"key = .*"),
    *(r"[a-z]+7", "canary|masked"),
)


def plant(world):
    text = f"shared_name = '{CANARY}'\n"
    cell = {"cell_type": "code", "source": ["shared_name"], "outputs": [CANARY]}
    files = {
        **dict.fromkeys(COMMITTED, text),
        "lib/open.py": f"def shared_name():\n    key = '{TOKEN}'\n    return PUBLIC\n",
        "lib/book.ipynb": json.dumps({"cells": [cell]}),
        "lib/torn.ipynb": "<<<<<<< ours\n" + json.dumps({"cells": [cell]}),
        "AGENTS.md": f"Our key is {TOKEN}\n",
        ".gitignore": "local_settings.py\ncache/\nCLAUDE.local.md\n",
        ".gitattributes": "vault/* filter=git-crypt\n",
        ".codex-pair.example/ignore": "team/\n",
    }
    project = world.project(files=files)
    project.write(".codex-pair/ignore", "private/\n*.csv\n")
    project.write("service/.codex-pair/context.md", "")
    project.write("service/.codex-pair/ignore", "hidden/\n")
    project.sh("git init -q inner; echo ignored.txt > inner/.gitignore")
    for path in UNCOMMITTED:
        project.write(path, text)
    project.write("lib/never_reviewed.py", f"key = '{TOKEN}'\n")
    (world.home / "ignored").write_text("personal.txt\n")
    (world.home / "own.gitconfig").write_text(
        f"[include]\npath = {world.home}/.gitconfig\n[core]\nexcludesFile = {world.home}/ignored\n"
    )
    world.env["GIT_CONFIG_GLOBAL"] = str(world.home / "own.gitconfig")
    project.sh("echo excluded.txt >> .git/info/exclude; ln -s config/local.conf .env.link")
    project.sh("ln -s ../outside.txt out; ln -s .env alias.txt; ln -s private linked")
    project.sh("ln -s private/plan.md CLAUDE.md")
    return project


def calls(project, generator):
    paths = [*COMMITTED, *UNCOMMITTED, "out", "alias.txt", "linked/plan.md", "CLAUDE.md"]
    paths += [
        "lib/open.py",
        "lib/book.ipynb",
        "lib/torn.ipynb",
        "lib/never_reviewed.py",
        "",
        "inner",
        "private",
    ]
    spellings = [
        (form if whole else generator.choice(SPELLINGS)).format(path)
        for path in paths
        for form, whole in (("{}", True), (None, False))
    ]
    reads = [("read", {"path": s.replace("ROOT", str(project.root))}) for s in spellings]
    globs = [None, None, "*", "**/.*", *paths]
    searches = [("search", {"pattern": p, "glob": generator.choice(globs)}) for p in PATTERNS]
    return [*reads, *searches, ("search", {"pattern": "shared_name"})]


@pytest.mark.parametrize("seed", [0])
def test_no_canary_goes_upstream(world, seed):
    project, generator = plant(world), random.Random(seed)
    world.codex.script = lambda request: [{"calls": calls(project, generator)}, answer()]
    session = project.session()
    session.prompt()
    session.shell("mv moved/from.pem moved/to.txt; echo plain > moved/to.txt; echo x >> .env")
    session.reviewed("lib/new.py", "shared_name()\n")
    project.cli("review", check=None)
    project.cli("task", "look around")
    project.sh("git add lib moved && git commit -qm more")
    project.cli("review", "--commit", "HEAD~", check=None)
    answered = [request.outputs[0] for request in world.codex.requests if request.outputs]
    assert len(answered) >= 4 and all("return PUBLIC" in output for output in answered)
    assert "canary7" not in "".join(request.raw for request in world.codex.requests)
    # The name of a hidden file comes back only in the error for the call that named it.
    listed = re.sub(r"no text file or folder [^\"]*", "", "".join(answered))
    assert [path for path in (*COMMITTED, *UNCOMMITTED) if f"{path}:1" in listed] == []
    assert "read lib/open.py:1-3" in project.cli("log", "--since", "1h").stdout
