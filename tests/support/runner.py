"""A stand-in for a CI service. It runs the recipes of docs/team.md, each time in a new folder.

It knows only what those recipes use, and fails on anything else. Its reading of workflow commands
follows GitHub's runner.
"""

import itertools
import re
import shutil
from pathlib import Path
from string import Template
from typing import NamedTuple
from urllib.parse import unquote

from ruamel.yaml import YAML

from tests.support.world import CHECKOUT

_GUIDE = (CHECKOUT / "docs/team.md").read_text()
WORKFLOW, PIPELINE = re.findall(r"```yaml\n(.*?)```", _GUIDE, re.S)
ACTION = YAML(typ="safe").load(CHECKOUT / "action.yml")


class Command(NamedTuple):
    name: str
    properties: dict
    message: str


def commands(log):
    """All that GitHub would act on. The old `##[name]` form counts anywhere in a line."""
    found = []
    for line in re.split("[\r\n]", log):
        if new := re.match(r"\s*::([\w-]+)(?: (.*?))?::(.*)", line):
            pairs = (pair.split("=", 1) for pair in (new[2] or "").split(",") if pair)
            found.append(Command(new[1], {k: unquote(v) for k, v in pairs}, unquote(new[3])))
        elif old := re.search(r"##\[([\w-]+).*?\](.*)", line):
            found.append(Command(old[1], {}, old[2]))
    return found


class Outcome(NamedTuple):
    code: int
    log: str
    report: str
    """GitHub's job summary, or GitLab's Code Quality report."""

    @property
    def annotations(self):
        return [command for command in commands(self.log) if "file" in command.properties]


def _value(expression, context):
    for choice in expression.split(" || "):
        if compared := re.fullmatch(r"(\S+) ([!=])= '(.*)'", choice):
            return str((context[compared[1]] == compared[3]) == (compared[2] == "=")).lower()
        if context[choice]:
            return context[choice]
    return ""


def _filled(fields, context):
    def fill(text):
        return re.sub(r"\$\{\{ (.*?) \}\}", lambda found: _value(found[1], context), str(text))

    return {name: fill(value) for name, value in fields.items()}


def _copy(origin, target):
    if origin.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if origin.is_dir() else shutil.copy)(origin, target)


class Runner:
    def __init__(self, world, remote):
        self.world, self.remote, self.cache = world, remote, world.base / "cache"
        self._numbers, self._saved = itertools.count(1), []

    def _machine(self, branch):
        """A new clone, in which the branch is merged into `main`, as GitHub checks it out."""
        number = next(self._numbers)
        work = self.world.base / f"r{number}/work"
        self.world.run("git", "clone", "-q", self.remote, work, check=0)
        script = f"git switch -qd origin/main && git merge -q --no-ff --no-edit origin/{branch}"
        script += " && git branch -qD main && git remote set-head origin -d && git rev-parse HEAD^2"
        return number, work, self.world.run("sh", "-c", script, cwd=work, check=0).stdout.strip()

    def _restore(self, prefix, paths):
        if key := next((key for key in reversed(self._saved) if key.startswith(prefix)), None):
            for number, path in enumerate(paths):
                _copy(self.cache / key / str(number), Path(path))

    def _save(self, key, paths):
        self._saved.append(key)
        for number, path in enumerate(paths):
            _copy(Path(path), self.cache / key / str(number))

    def github(self, branch, pull_request, secret):
        number, work, head = self._machine(branch)
        checkout, use = YAML(typ="safe").load(WORKFLOW)["jobs"]["codexd"]["steps"]
        assert checkout["with"] == {"fetch-depth": 0}
        (temp := work.with_name("temp")).mkdir()
        inputs = _filled(use["with"], {"secrets.OPENAI_API_KEY": secret})
        context = {f"inputs.{name}": inputs[name] for name in ACTION["inputs"]} | {
            "runner.temp": str(temp),
            "github.run_id": str(number),
            "github.run_attempt": "1",
            "github.event.number": str(pull_request),
            "github.event.pull_request.head.sha": head,
        }
        files = {"GITHUB_OUTPUT": temp / "output", "GITHUB_STEP_SUMMARY": temp / "summary"}
        env = {"RUNNER_TEMP": temp, "GITHUB_ACTION_PATH": CHECKOUT, "GITHUB_BASE_REF": "main"}
        env = {name: str(value) for name, value in (env | files).items()}
        code, log = 0, ""
        files["GITHUB_STEP_SUMMARY"].touch()
        for step in ACTION["runs"]["steps"]:
            name, condition = f"steps.{step.get('id')}", step.get("if", "")
            context[f"{name}.outcome"] = "skipped"
            if (
                _value(condition.removeprefix("always() && "), context) != "true"
                if condition
                else code
            ):
                continue
            given, status = _filled(step.get("with", {}), context), 0
            files["GITHUB_OUTPUT"].write_text("")
            if step.get("uses") == "actions/cache/restore@v5":
                self._restore(given["restore-keys"], given["path"].split())
                context[f"{name}.outputs.cache-primary-key"] = given["key"]
            elif step.get("uses") == "actions/cache/save@v5":
                assert given["key"] not in self._saved, "a cache cannot be changed"
                self._save(given["key"], given["path"].split())
            else:
                shell = "bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]
                done = self.world.run(*shell, cwd=work, env=env | _filled(step["env"], context))
                status, log = done.returncode, log + done.stdout + done.stderr
            outputs = (line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().split())
            context |= {f"{name}.outputs.{key}": value for key, value in outputs}
            context[f"{name}.outcome"], code = "failure" if status else "success", code or status
        summary = files["GITHUB_STEP_SUMMARY"].read_text()
        shutil.rmtree(work.parent)
        return Outcome(code, log, summary)

    def gitlab(self, branch, merge_request, secret):
        """It leaves out `before_script`, which installs codexd."""
        _, work, head = self._machine(branch)
        self.world.run("git", "switch", "-qd", head, cwd=work, check=0)
        job = YAML(typ="safe").load(PIPELINE)["codexd"]
        env = {
            "CI_PROJECT_DIR": str(work),
            "CI_MERGE_REQUEST_IID": str(merge_request),
            "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
            "CODEX_API_KEY": secret,
        }
        env |= {name: Template(value).substitute(env) for name, value in job["variables"].items()}
        key = Template(job["cache"]["key"]).substitute(env)
        self._restore(key, paths := [work / path for path in job["cache"]["paths"]])
        done = self.world.run("bash", "-ec", "\n".join(job["script"]), cwd=work, env=env)
        shutil.rmtree(self.cache / key, ignore_errors=True)
        self._save(key, paths)
        report = (work / job["artifacts"]["reports"]["codequality"]).read_text()
        shutil.rmtree(work.parent)
        return Outcome(done.returncode, done.stdout + done.stderr, report)
