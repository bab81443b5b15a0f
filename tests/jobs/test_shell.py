"""What a task's commands can read and run, through the real Codex and its sandbox."""

import json
import shlex
import shutil
import sys

import pytest

from codexd.jobs import commands
from tests.jobs.test_dispute_and_fix import reports_fixed, worker

TOKEN = "ghp_" + "a1B2c3" * 6
IMPLEMENT = "--mode", "implement"
SHELLS = {
    "rescue": ("--mode", "rescue"),
    "in place": IMPLEMENT,
    "worktree": (*IMPLEMENT, "--worktree"),
}
each_shell = pytest.mark.parametrize("options", SHELLS.values(), ids=SHELLS)


def run(project, command, options=IMPLEMENT, **how):
    """A task runs the command. Returns what it printed, and all that went upstream."""
    world = project.world
    world.codex.script = worker(f"exec 2>&1; {command}")  # Two streams would come in any order.
    world.codex.requests.clear()
    world.cli("task", *options, "Look around, as $deploy says.", **{"cwd": project.root} | how)
    return world.codex.requests[1].outputs[0], "".join(r.raw for r in world.codex.requests)


@each_shell
def test_of_ignored_files_a_shell_gets_dependencies_build_output_and_what_a_rule_adds(
    world, options
):
    needed = """
        node_modules/left/index.js env/pyvenv.cfg env/lib/six.py uv.lock src/_version.py src/app.js
        data/fixtures/a.csv src/fast.so shop.egg-info/PKG-INFO
        """.split()
    private = """
        notes.txt src/local_settings.py src/__pycache__/local_settings.cpython-311.pyc
        data/customers.csv out/export.txt dist/.env lib/own.txt global.txt src/config.js
        src/bin/local.conf
        """.split()
    private += [f"logs/{number}/run.txt" for number in range(300)] + ["Shot 9\u202fAM.txt"]
    rules = "/*\n!/src/\n!/lib/\n/src/*\n!/src/app.ts\n!.gitignore\n!global.txt\n"
    project = world.project(files={".gitignore": rules, "src/app.ts": "SOURCE"})
    project.sh("mkdir src/bin; : > src/bin/run; git add -f src/bin/run")
    project.sh("git init -q lib; echo own.txt > lib/.gitignore")
    project.write(".gitignore", rules.replace("!global.txt\n", "").replace("/*\n", "/[!g]*\n", 1))
    project.write("../.config/git/ignore", "global.txt\n")
    project.write(".codex-pair/ignore", "!data/fixtures/\n")
    for path in (*needed, *private, "dist/app.js"):
        project.write(path, "HIDDEN\n" if path in private else f"HAS {path}\n")
    look = f"cat {' '.join(needed)} dist/app.js; grep -Rsha HIDD.N . {project.root}"
    printed, sent = run(project, look, options)
    assert [path for path in needed if f"HAS {path}" not in printed] == []
    assert ("HAS dist/app.js" in printed) == ("--worktree" not in options)
    assert "HIDDEN" not in sent


@each_shell
def test_no_token_reaches_a_shell_or_codexs_own_reading_of_the_project(world, options):
    output = {"output_type": "stream", "text": [f'password = "{"k9Zq" * 2}x7Lm2Pw8"\n']}
    skill = f"---\nname: deploy\ndescription: Deploy with {TOKEN}\n---\n{TOKEN}\n"
    files = {
        ".gitignore": "*.log\nbuild/\n",
        "AGENTS.md": f"Indent with tabs. The key is {TOKEN}\n",
        ".agents/skills/deploy/SKILL.md": skill,
        "committed.py": f"KEY = '{TOKEN}'\n",
        "edited.py": "KEY = None\n",
        "vouched.py": f"FAKE = 'ghp_{'d4E5f6' * 6}'\n",
    }
    project = world.project(files=files)
    project.write(".codex-pair/ignore", "!vouched.py\n!build/\n!*.log\n")
    project.write("edited.py", f"KEY = '{TOKEN}'\n")
    project.write("run.ipynb", json.dumps({"cells": [{"cell_type": "code", "outputs": [output]}]}))
    project.write("wide.txt", TOKEN.encode("utf-16"))
    project.write("../.bashrc", f"export DEPLOY={TOKEN}\n")
    for large in "app.log", "build/app.txt":
        project.write(large, "a line of a log\n" * 327_742 + f"..........{TOKEN}\n")
    look = f"grep -Rsha -e ghp_ -e k9Zq . {project.root} ~/.bashrc; cat wide.txt | tr -d '\\0'"
    printed, sent = run(project, look, options)
    assert "d4E5f6" in printed and "Indent with tabs. The key is [masked]" in sent
    assert TOKEN not in sent and "x7Lm2Pw8" not in sent


@pytest.mark.parametrize(
    ("place", "shell"),
    [
        *((place, "in place") for place in ("project", "project/.trees/nested", "outer/project")),
        ("linked", "worktree"),
    ],
)
def test_history_and_other_checkouts_are_hidden_and_git_still_works(world, place, shell):
    files = {".env": "HIDDEN\n", "a.py": "HIDDEN once\n", ".gitignore": ".trees/\n"}
    project = world.project(files=files, marker=False)
    project.sh(
        "echo x > a.py; git commit -qam x; git remote add origin https://me:HIDDEN@example.invalid;"
        "git worktree add -q ../linked; git worktree add -q .trees/nested; git init -q ../outer;"
        "cd ../outer && git -c protocol.file.allow=always submodule -q add ../project"
    )
    here = world.home / place
    repositories = "~/outer/.git/modules/project" if "outer" in place else "~/project/.git"
    others = "" if "outer" in place else "~/project/.env ~/linked/.env ~/project/.trees/*/.env"
    look = (
        f"git log -p --all; /usr/bin/git log -p; git --git-dir {repositories} log -p;"
        f"cat {repositories}/config {others}; echo y >> a.py; echo STATUS; git status -s; git diff;"
        'git init -q "$TMPDIR/t" && git -C "$TMPDIR/t" commit --allow-empty -m "A test made this"'
    )
    printed, sent = run(project, look, SHELLS[shell], cwd=here)
    assert "HIDDEN" not in sent
    assert "STATUS\n M a.py\ndiff --git" in printed and "(root-commit)" in printed


def test_a_worktree_task_in_a_large_workspace_with_no_git_keeps_its_new_files(world):
    files = {f"packages/{n}/{name}": "x" for n in range(130) for name in ("a.js", "vendor/b.js")}
    files |= {".gitignore": "notes.txt", "packages/7/notes.txt": "HIDDEN", "key.js": TOKEN}
    project = world.project(files=files, git=False, marker=False)
    look = (
        f"grep -rsh -e HIDDE. -e ghp_ . {project.root}; mkdir -p locales/en; cat */9/vendor/*;"
        "echo KEY= | tee .env.example locales/en/auth.json; echo x > .codex-pair/ignore"
    )
    printed, sent = run(project, look, SHELLS["worktree"])
    assert "xKEY=" in printed and ".codex-pair/ignore: " in printed
    assert "HIDDEN" not in sent and TOKEN not in sent
    project.cli("apply")
    assert project.sh("cat .env.example locales/en/auth.json") == "KEY=\nKEY=\n"
    assert " M packages/1/a.js" in run(project, "echo y >> packages/1/a.js; git status -s")[0]


def test_a_task_is_refused_if_the_rules_that_hide_files_cannot_be_read(world, project):
    project.write(".claude/settings.json", b"\0")
    assert "settings.json" in project.cli("task", *IMPLEMENT, "x", check=3).stderr
    assert not world.codex.requests


def test_secret_variables_stay_out_of_a_task_that_writes(world, project):
    secret = {
        "PGPASSWORD": "hunter2",
        "MYSQL_PWD": "hunter2",
        "DB_PASS": "hunter2",
        "GH_PAT": "hunter2",
        "DATABASE_URL": "postgres://app:hunter2@db/shop",
        "REDIS_URL": "redis://:hunter2@cache",
        "SENTRY_DSN": "https://hunter2@sentry.invalid/1",
        "PG": "host=db user=app password=hunter2",
        "DEPLOY": TOKEN,
    }
    plain = {"NODE_ENV": "test", "JAVA_HOME": "/opt/java", "API_URL": "http://localhost:3000"}
    world.codex_config(tables='[shell_environment_policy.set]\nTEST_DB_PASSWORD = "chosen"')
    look = "env; cat /proc/*/environ | tr '\\0' '\\n'; command -v rg apply_patch"
    printed, sent = run(project, look, env=secret | plain)
    assert [name for name in secret if f"{name}=" in sent] == []
    assert all(f"{name}={value}" in printed for name, value in plain.items())
    assert "TEST_DB_PASSWORD=chosen" in printed
    assert "/rg\n" in printed and "/apply_patch\n" in printed


def test_a_fix_runs_the_tests_on_its_own_copy_with_the_projects_packages(world):
    test = "import installed, shop, tax\nassert (shop.total, tax.rate) == (2, 2)\n"
    files = {"src/shop.py": "", "lib/tax.py": "rate = 1\n", "test_shop.py": test}
    project = world.project(files=files | {".gitignore": ".venv/\n__pycache__/\n"}, marker=False)
    project.write("src/shop.py", "total = 1  # BUG:high:wrong\n")
    project.sh(f"{sys.executable} -m venv --without-pip .venv")
    [packages] = project.root.glob(".venv/lib/*/site-packages")
    # These are the two forms of an editable install, and a script as an installer writes it.
    finder = (
        "import sys, importlib.util\n"
        f"MAPPING, NAMESPACES = {{'tax': '{project.root}/lib/tax'}}, {{}}\n"
        "def find_spec(name, *_):\n    if name in MAPPING:\n"
        "        return importlib.util.spec_from_file_location(name, MAPPING[name] + '.py')\n"
        "sys.meta_path.append(sys.modules[__name__])\n"
    )
    project.write(packages / "installed.py", "")
    project.write(packages / "__editable___tax_finder.py", finder)
    project.write(packages / "shop.pth", f"{project.root}/src\nimport __editable___tax_finder\n")
    script = f"#!{project.root}/.venv/bin/python\nimport runpy\nrunpy.run_path('test_shop.py')\n"
    project.write(".venv/bin/pytest", script).chmod(0o755)
    active = {"PATH": f"{project.root}/.venv/bin:{world.env['PATH']}"}
    [found] = project.json("review", check=1)["findings"]
    edit = "echo 'total = 2' > src/shop.py; echo 'rate = 2' > lib/tax.py"

    def fix(*steps):
        turn = [*({"shell": step} for step in steps), {"text": "Done."}]
        world.codex.script = lambda r: reports_fixed(r) if "format" in r.body["text"] else turn
        return project.json("fix", found["id"], env=active)

    steps = (
        "pytest",
        f"{edit}; touch .venv/lib/new; true",
        ".venv/bin/python test_shop.py",
        "pytest",
    )
    result = fix(*steps)
    ran = [(c["command"], c["exit_code"], c["is_test"]) for c in result["commands"]]
    assert ran == list(zip(steps, [1, 0, 0, 0], [True, False, True, True], strict=True))
    assert not (project.root / ".venv/lib/new").exists()
    assert result["files_changed"] == ["lib/tax.py", "src/shop.py"]
    said = project.cli("wait", result["id"]).stdout
    assert "exit 1   pytest" in said and "No test ran" not in said
    assert "No test ran" in project.cli("wait", fix(edit)["id"]).stdout
    half = fix("echo 'total = 2' > src/shop.py", "pytest")
    assert "The last test did not pass: pytest" in project.cli("wait", half["id"]).stdout


@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_a_workspaces_own_packages_resolve_inside_the_copy(world):
    files = {".gitignore": "node_modules/\n", "packages/cart/index.js": "exports.total = 1"}
    project = world.project(files=files, marker=False)
    project.write("node_modules/@other/two/index.js", "exports.value = 2")
    project.sh("mkdir node_modules/@shop; ln -s ../../packages/cart node_modules/@shop/cart")
    look = (
        "sed -i s/1/40/ packages/cart/index.js; mkdir node_modules/.cache && git status -s &&"
        """node -p "require('@shop/cart').total + require('@other/two').value" """
    )
    assert " M packages/cart/index.js\n42\n" in run(project, look, SHELLS["worktree"])[0]


def test_a_test_is_told_from_other_commands():
    tests = """
        uv run pytest -q; npm test; cd web && pnpm run test:unit; go test ./...; cargo nextest run;
        make -j2 check; ./gradlew test; python -m unittest; bundle exec rspec; ./run_tests.sh
        """.split(";")
    others = """
        cat tests/test_a.py; rg -n test; test -f a.py; git diff -- tests; pip install pytest; make;
        pytest --version; sed -i s/a/b/ test_a.py; curl example.invalid/latest; ruff check tests
        """.split(";")
    others += ["cat > a.py <<'END'\nimport pytest\nEND", "mypy src tests", "npx eslint test/a.js"]
    for scripts, is_test in (tests, True), (others, False):
        ran = commands.listed((shlex.join(["bash", "-c", s.strip()]), 0) for s in scripts)
        assert [command.command for command in ran if command.is_test != is_test] == []


def test_a_secret_in_codexs_own_instructions_or_skills_is_never_sent(world, project):
    for name, body in {"deploy": TOKEN, "tidy": "Sort the imports.", "off": "UNWANTED"}.items():
        skill = f"---\nname: {name}\ndescription: {body}\n---\n{body}\n"
        project.write(f"../.codex/skills/{name}/SKILL.md", skill)
    off = f'[[skills.config]]\npath = "{world.home}/.codex/skills/off/SKILL.md"\nenabled = false'
    world.codex_config(top=f'developer_instructions = "Push with {TOKEN}"', tables=off)
    _, sent = run(project, "true")
    assert "UNWANTED" not in sent
    assert TOKEN not in sent and "Push with [masked]" in sent and "Sort the imports." in sent

    world.codex.requests.clear()
    project.write("../dotfiles/agents.md", f"Push with {TOKEN}\n")
    (world.home / ".codex/AGENTS.md").symlink_to(world.home / "dotfiles/agents.md")
    assert "AGENTS.md has a key" in project.cli("task", *IMPLEMENT, "x", check=3).stderr
    project.session().reviewed("a.py", "x = 1\n")
    assert "AGENTS.md has a key" in json.dumps(project.log())
    assert "AGENTS.md has a key" in project.cli("doctor", check=None).stdout
    assert not world.codex.requests


def test_a_file_that_was_clean_is_searched_again_after_an_edit_or_a_new_secret(world):
    value = "plum-Garden-47-lantern"
    project = world.project(files={"a.txt": "x" * len(TOKEN), "b.txt": f"Say {value}\n"})
    assert value in run(project, "cat *.txt")[0]
    project.sh(f"cp -p a.txt ../was; printf {TOKEN} > a.txt; touch -r ../was a.txt")
    assert TOKEN not in run(project, "cat *.txt")[1]
    project.write(".env", f"DB_PASSWORD={value}\n")
    assert value not in run(project, "cat *.txt")[1]
