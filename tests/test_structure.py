"""Rules about the source itself."""

import ast
import logging
from collections import Counter

import anyio

from codexd import offload
from codexd.worktree.git import Git
from tests.support.world import CHECKOUT


def test_no_public_type_name_is_defined_twice():
    names = Counter(
        node.name if isinstance(node, ast.ClassDef) else node.targets[0].id
        for file in (CHECKOUT / "src").rglob("*.py")
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.ClassDef)
        or (isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name))
    )
    types = [name for name in names if name[0].isupper() and not name.isupper()]
    assert [name for name in types if names[name] > 1] == []


def test_a_blocking_call_on_the_loop_logs_what_fails_a_test(caplog, monkeypatch, tmp_path):
    monkeypatch.setattr(offload, "_loop_thread", None)
    monkeypatch.setattr(offload.sys, "setswitchinterval", lambda seconds: None)

    async def daemon():
        offload.protect_loop()
        await offload.in_thread(Git(tmp_path).run, "version")
        assert not caplog.records
        Git(tmp_path).run("version")

    with caplog.at_level(logging.ERROR):
        anyio.run(daemon)
    assert "Traceback: run blocked the event loop" in caplog.text
