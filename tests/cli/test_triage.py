"""Many findings at once: what the person is shown, `findings` in each format, and `ack`."""

import json
import re
import time

import jsonschema
import pytest

from tests.background.test_pauses import spent
from tests.support.models import flag_markers
from tests.support.rpc import RpcError
from tests.support.world import CHECKOUT

SEVERITIES = ["high"] * 6 + ["med"] * 18 + ["low"] * 6
MANY = "".join(f"v{n} = {n}  # BUG:{severity}:F{n}\n" for n, severity in enumerate(SEVERITIES))
ATTENDED = {"CLAUDE_CODE_SESSION_ATTENDED": "1"}
MACHINE_MADE = "<task-notification>"


def wordy(request):
    step = flag_markers(request)
    for found in step["text"]["findings"]:
        found["body"] += " Because." * 120
    return step


def test_a_large_batch_from_the_wake_to_its_dismissal(world, project):
    world.codex.script, session = wordy, project.session(env=ATTENDED)
    session.edit("many.py", MANY)
    assert "more findings will follow" in session.wait().context
    assert session.prompt(MACHINE_MADE).notice.split("\n") == [
        "codexd: 24 findings (6 high, 18 med). The worst: many.py:1 F0",
        "codexd: that makes 30 open (6 high, 18 med, 6 low). See `codexd tui`.",
    ]
    rest = session.prompt()
    assert "[med]" in rest.context and not rest.notice

    assert project.cli("findings").stdout.endswith("30 open findings (6 high, 18 med, 6 low).\n")
    assert "The first 2 open findings" in project.cli("findings", "--limit", 2).stdout
    first, second = (found["id"] for found in project.findings()[:2])
    for wrong in (
        [],
        [first, "--file", "."],
        [first, "nosuch"],
        ["--file", "", "--status", "open"],
    ):
        project.cli("ack", *wrong, "--reason", "r", check=2)
    assert (
        "Run this there" in world.project("b").cli("ack", first, second, "--undo", check=2).stderr
    )
    assert len(project.findings()) == 30
    said = project.cli("ack", "--up-to", "low", "--file", "many.py", "--reason", "<b>noise").stdout
    assert said.endswith("Dismissed 6 findings (6 low).\n")
    assert project.json("ack", first, "--reason", "r")["status"] == "dismissed"
    project.cli("ack", first, second, "--undo", check=3)
    assert len(project.json("ack", first, second.upper(), second, "--reason", "r")) == 2

    sarif = json.loads(project.cli("findings", "--all", "--format", "sarif").stdout)
    schema = (CHECKOUT / "tests/jobs/sarif/sarif-schema-2.1.0.json").read_text()
    jsonschema.validate(sarif, json.loads(schema))
    assert ["suppressions" in r for r in sarif["runs"][0]["results"]] == [False] * 22 + [True] * 8
    page = project.cli("findings", "--all", "--format", "markdown").stdout
    assert page.count("\n## ") == 30 and "**Dismissed**: \\<b\\>noise" in page
    assert len(project.json("ack", "--undo", "--severity", "high")) == 2

    project.write("AGENTS.md", "Use cents.\n")
    assert re.search(r"^Rules .*AGENTS\.md", project.cli("status").stdout, re.M)
    assert "AGENTS.md" in project.json("status")["rules"]

    reset = time.time() + 3600
    world.codex.script = step = spent(reset)
    step["error"]["resets_at"] = int(reset) + 600
    session.edit("late.py", "x = 1\n")
    assert "reviews are paused" in session.wait().context
    notice = session.prompt(MACHINE_MADE).notice
    assert "usage limit" in notice and len(re.findall(r"\d:\d\d", notice)) == 1
    assert not session.wait().context and "paused" not in session.prompt().notice

    session.end()
    with pytest.raises(RpcError, match="No agent is running"):
        world.call("findings.send", ids=[first], path=project.root)
