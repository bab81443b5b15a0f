"""Disputes, fixes and worktree tasks, through the real Codex."""

import json
import re

import pytest

from tests.jobs.trees import state_of
from tests.support.models import answer, finding, flag_markers
from tests.support.world import eventually

AGENT = {"CLAUDE_CODE_SESSION_ID": "agent-1"}
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"
CART = "".join(f"line{n} = {n}\n" for n in range(12))
BUG = "total = price / 100  # BUG:high:floats\n"
WRITES = (
    "echo task >> dirty.txt; rm scrap.bin gone.py; printf '\\0\\1' >> logo.png; chmod -x run.sh;"
    "mkdir -p new/deep; echo 'echo hi' > new/deep/tool; chmod +x new/deep/tool; ln -sfn run.sh link"
)


@pytest.fixture
def project(world):
    """It has uncommitted work of every kind."""
    files = {"cart.py": CART, "dirty.txt": "one\r\n", "gone.py": "x = 1\n", "logo.png": b"\0PNG"}
    project = world.project(files=files | {".gitignore": "out/\ndist/\n"}, marker=False)
    project.write("cart.py", BUG + CART)
    project.write("scrap.bin", bytes(range(256)))
    project.sh("printf 'mine' >> dirty.txt; echo : > run.sh; chmod 750 run.sh; ln -s cart.py link")
    project.sh("echo HIDDEN > .env; mkdir out; echo built > out/app")
    return project


def worker(command, reviewer=flag_markers):
    def script(request):
        is_review = "format" in request.body.get("text", {})
        return reviewer(request) if is_review else [{"shell": command}, {"text": "Done."}]

    return script


def reports_fixed(request):
    step = flag_markers(request)
    step["text"]["fixed"] = re.findall(r"^(\w{6}) open", request.prompt, re.M)
    return step


def test_a_dispute_is_withdrawn_or_upheld_and_an_agents_own_word_is_shown(world, project):
    project.write("tax.py", f"key = '{TOKEN}'\nrate = 0.2  # BUG:med:rate\n")
    floats, rate = (found["id"] for found in project.json("review", check=1)["findings"])

    lookups = [("read", {"path": path}) for path in ("dirty.txt", ".env")]
    withdrawal = answer(ruling="Withdrawn", reason="The rate is only displayed.")
    world.codex.script = [{"calls": lookups}, {"shell": "cat .env; echo $((6*7))"}, withdrawal]
    said = project.cli("dispute", rate, "--reason", f"Shown only. {TOKEN}", env=AGENT).stdout
    sent = world.codex.requests[-1]
    assert "WITHDRAWN: The rate is only displayed." in said
    assert "2|rate = 0.2" in sent.prompt and "Shown only." in sent.prompt and "mine" in sent.raw
    assert not [text for text in (TOKEN, "HIDDEN") if text in sent.raw]
    assert "unsupported call" in sent.outputs[1]
    [closed] = project.findings("dismissed")
    assert closed["dismissed_by"] == "codex"
    assert "Shown only." in closed["reason"] and "only displayed" in closed["reason"]
    assert "is dismissed" in project.cli("dispute", rate, "--reason", "x", check=3).stderr

    for evidence in ([], [finding("cart.py", "never(written)")]):
        world.codex.script = answer(*evidence, ruling="uphold", reason="Trust me.")
        project.cli("dispute", floats, "--reason", "It is exact.", env=AGENT, check=3)
    proof = finding("cart.py", "1|total = price/100", line=3)
    world.codex.script = answer(proof, ruling="uphold", reason="Division gives a float.")
    said = project.cli("dispute", floats, "--reason", "It is exact.", env=AGENT, check=1).stdout
    assert "UPHELD: Division gives a float." in said and "cart.py:1\n    total = price" in said
    asked = len(world.codex.requests)
    assert "once" in project.cli("dispute", floats, "--reason", "No.", env=AGENT, check=3).stderr
    assert len(world.codex.requests) == asked

    project.cli("ack", floats, "--reason", "I know better.", env=AGENT)
    own_word = "Dismissed on the agent's own word, though Codex upheld it"
    assert own_word in project.cli("findings", floats).stdout
    checked = " ".join(project.cli("check", "--no-review", check=1).stdout.split())
    assert own_word in checked and floats in checked and rate not in checked
    job = world.call("findings.dispute", id=floats, reason="Is the agent right?")
    assert world.call("jobs.wait", id=job["id"])["result"]["finding"]["status"] == "open"
    project.cli("ack", floats, "--reason", "Accepted.")
    assert "own word" not in project.cli("check", "--no-review").stdout


def test_fix_apply_and_undo_over_a_dirty_tree(world, project):
    [found] = project.json("review", check=1)["findings"]
    ran = world.home / "ran"
    project.write(".git/hooks/post-commit", f"#!/bin/sh\ntouch {ran}\n").chmod(0o755)
    project.sh(f"git config --global core.hooksPath {project.root}/.git/hooks")
    project.sh(f"git config --global filter.nbstripout.clean 'touch {ran}; cat'")
    project.write(".git/info/attributes", "*.txt filter=nbstripout\n")
    before, git = state_of(project.root), state_of(project.root / ".git")

    looks = f"cat .env out/app {project.root}/.env; touch {project.root}/evil; git status -s"
    mend = "sed -i '1s|.*|total = price // 100|' cart.py"
    world.codex.script = worker(f"{mend}; {WRITES}; {looks}; mkdir dist; : > dist/x", reports_fixed)
    said = project.cli("fix", found["id"]).stdout
    id = re.search(r"codexd apply (fix-\w+)", said)[1]
    assert "+total = price // 100" in said and "Passed" in said and "worktree: dist/" in said
    assert "logo.png was changed: binary" in said and "run.sh has mode 640" in said
    worked, reviewed = world.codex.requests[-2:]
    assert " M cart.py" in worked.outputs[0]
    assert "HIDDEN" not in worked.raw and "built" not in worked.outputs[0]
    assert reviewed.changed_lines("cart.py") == ["total = price // 100"]
    assert state_of(project.root) == before and not [*world.base.glob("tmp/codexd-*")]
    assert [open["id"] for open in project.findings()] == [found["id"]]

    project.write("cart.py", "total = mine\n" + CART)
    clashing = state_of(project.root)
    assert "clash in cart.py" in project.cli("apply", id, check=3).stderr
    assert state_of(project.root) == clashing
    project.write("cart.py", BUG + CART)

    assert f"Fixed: {found['id']}" in project.cli("apply", id).stdout
    applied = state_of(project.root)
    assert [fixed["id"] for fixed in project.findings("fixed")] == [found["id"]]
    assert project.json("check", "--no-review")["verdict"] == "SAFE"
    assert "already" in project.cli("apply", id, check=3).stderr

    project.cli("undo", id)
    assert state_of(project.root) == before
    assert [open["id"] for open in project.findings()] == [found["id"]]
    project.cli("check", "--no-review", check=1)
    assert state_of(project.root / ".git") == git and not ran.exists()
    project.sh(f"{mend}; {WRITES}")
    assert state_of(project.root) == applied


def test_a_waiting_fix_is_shown_and_needs_no_id_while_it_is_the_only_one(world, project):
    assert "No job here has work to apply" in project.cli("apply", check=3).stderr
    [found] = project.json("review", check=1)["findings"]
    world.codex.script = worker("sed -i '1s|.*|total = price // 100|' cart.py", reports_fixed)
    first, second = (project.json("fix", found["id"])["id"] for _ in range(2))
    assert project.findings()[0]["fix"] == project.json("findings", found["id"])["fix"] == second
    assert f"codexd apply {second}" in project.cli("findings").stdout
    choices = project.cli("discard", check=2).stderr
    assert f"codexd discard {first}" in choices and f"codexd discard {second}" in choices
    assert [work["id"] for work in project.status()["work_waiting"]] == [second, first]
    project.cli("discard", second)
    project.configure()
    assert first in project.cli("status").stdout
    assert [project.json(verb)["id"] for verb in ("apply", "undo", "discard")] == [first] * 3
    assert not project.status()["work_waiting"] and not project.findings()[0]["fix"]


def test_what_an_agent_applies_or_undoes_is_not_reviewed_again(world, project):
    project.configure()
    [found] = project.json("review", check=1)["findings"]
    world.codex.script = worker("sed -i '1s|.*|total = price // 100|' cart.py", reports_fixed)
    id = project.json("fix", found["id"])["id"]
    agent, asked = project.session(), len(world.codex.requests)
    agent.shell("true")
    project.settle()  # The first snapshot has been taken.
    for command in "apply", "undo":
        agent.shell(f"codexd {command} {id} > ../said")
        project.settle()
        assert found["id"] in (world.home / "said").read_text()
    assert len(world.codex.requests) == asked and len(project.log("cached")) == 2
    assert found["id"] in agent.prompt().context


def test_work_that_is_faulty_or_cut_short_waits_for_a_decision(world, project):
    [found] = project.json("review", check=1)["findings"]
    world.codex.script = worker("echo 'y = 1  # BUG:high:fresh' > more.py")
    result = project.json("fix", found["id"], check=1)
    assert (result["fixed"], result["review"]["findings"][0]["title"]) == ([], "fresh")
    assert len(project.findings()) == 1
    project.cli("apply", result["id"])
    assert len(project.findings()) == 2
    project.cli("undo", result["id"])
    project.cli("discard", result["id"])
    assert "discarded" in project.cli("apply", result["id"], check=3).stderr
    assert not [*(world.state / "backups").iterdir()]

    before, asked = state_of(project.root), len(world.codex.requests)
    world.codex.script = [{"shell": WRITES}, {"hang": True}]
    start = "task", "--mode", "implement", "--background", "x"
    apart = project.cli(*start, "--worktree").stdout.strip()
    eventually(lambda: len(world.codex.requests) == asked + 2)
    in_place = project.cli(*start).stdout.strip()
    eventually(lambda: len(world.codex.requests) == asked + 4)
    assert "still running" in project.cli("undo", in_place, check=3).stderr
    written = state_of(project.root)
    world.kill_daemon()
    project.cli("undo", in_place)
    assert state_of(project.root) == before != written
    assert not [*world.base.glob("tmp/codexd-*")]
    assert "did not finish" in project.cli("apply", apart).stdout
    assert state_of(project.root) == written


def test_undo_keeps_later_edits_and_names_what_it_cannot_restore(world, project):
    project.write("dist/app", "built\n")
    world.codex.script = worker("sed -i 1d cart.py; echo lost > dist/app; : > .gitignore")
    done = project.cli("task", "--mode", "implement", "x")
    assert "Undo cannot restore: dist/" in done.stdout
    project.write("cart.py", CART + "later = 1\n")
    assert "cannot restore: dist/" in project.cli("undo", done.stderr.split()[1]).stdout
    assert (project.root / "cart.py").read_text() == BUG + CART + "later = 1\n"
    assert (project.root / "dist/app").exists()
    kept = b"".join(file.read_bytes() for file in world.state.glob("backups/*/blobs/*"))
    assert b"floats" in kept and b"HIDDEN" not in kept and b"built" not in kept


def test_a_plan_is_read_from_stdin(world, project):
    plan = f"1. Log in with {TOKEN}\n2. Drop the table. BUG:high:loss\n"
    done = project.cli("review", "--kind", "plan", "-", "--json", input=plan)
    result = json.loads(done.stdout)
    assert (result["verdict"], result["findings"][0]["line"]) == ("REVISE_PLAN", 2)
    assert TOKEN not in world.codex.requests[0].raw and not project.findings()
    assert "empty" in project.cli("review", "--kind", "plan", "-", check=2).stderr


def test_a_fix_can_restore_an_executable_bit(world, project):
    project.sh("git add -A; git commit -qm more; chmod -x run.sh")
    world.codex.script = answer(finding("run.sh", ":"))
    [found] = project.json("review", check=1)["findings"]
    world.codex.script = worker("chmod +x run.sh", reports_fixed)
    project.cli("fix", found["id"])
    assert "run.sh: made executable" in world.codex.requests[-1].prompt
    project.cli("apply")
    assert [f["id"] for f in project.findings("fixed")] == [found["id"]]
    project.cli("undo")
    assert [f["id"] for f in project.findings("open")] == [found["id"]]


def test_a_dispute_is_refused_if_an_agent_picks_the_model_or_the_file_is_private(world, project):
    [found] = project.json("review", check=1)["findings"]
    dispute, sent = ("dispute", found["id"], "--reason", "It is meant."), len(world.codex.requests)
    said = project.cli(*dispute, "--model", "lenient", env=AGENT, check=2).stderr
    assert "cannot choose its judge" in said
    project.write(".codex-pair/ignore", "cart.py\n")
    assert "cart.py" in project.cli(*dispute, check=3).stderr
    assert len(world.codex.requests) == sent


def test_a_named_file_is_not_sent_if_it_is_secret_or_a_link_to_the_outside(world, project):
    (world.home / "diary.md").write_text("HIDDEN\n")
    project.sh("ln -s ../diary.md outside.md; ln -s .env inside.md")
    for name, why in {"outside.md": "leads out", "inside.md": "secret", "no.md": "no file"}.items():
        task = "task", "--mode", "implement", "--method", name, "Tidy up."
        assert why in project.cli(*task, check=2).stderr
    assert not world.codex.requests
