"""Installing into the files of every host but Claude Code."""

import json
import os
import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codexd import install
from codexd.install import jsonc, opencode, shim
from codexd.protocol.rpc import CodexdError

NAMES = "codex", "copilot", "gemini", "cursor"
codex, copilot, gemini, cursor = map(install.host, NAMES)
each_host = pytest.mark.parametrize("host", [codex, copilot, gemini, cursor], ids=NAMES)
THEIRS = {"hooks": [{"type": "command", "command": "lint // all /* files */"}]}
EVENTS = {name: [THEIRS] for name in ("Stop", "AfterAgent", "stop", "Other")}
SAVED = {
    "empty": "{}",
    "bare": '{\n  "version": 1,\n  "hooks": {"SessionStart": [], "stop": []}\n}\n',
    "one line": json.dumps({"hooks": EVENTS, "n": 1.10}),
    "windows": "\ufeff" + json.dumps({"hooks": EVENTS}, indent="\t").replace("\n", "\r\n"),
    "comments": '// top\n{\n    /* "hooks": {} */\n    "café": 1e3 // why, {\n}\n// end',
    "only a comment": '{"hooks": { // none yet\n}}',
}


@pytest.fixture(autouse=True)
def home(tmp_path):
    with mock.patch.dict(os.environ, {"HOME": str(tmp_path)}, clear=True):
        yield tmp_path


def save(host, text):
    host.location().parent.mkdir(parents=True, exist_ok=True)
    host.location().write_bytes(text if isinstance(text, bytes) else text.encode())
    return host.location()


def is_within(old, new):
    rest = iter(new)
    return all(byte in rest for byte in old)


@each_host
@pytest.mark.parametrize("name", SAVED)
def test_install_only_adds_is_repeatable_and_is_undone(host, name):
    path, saved = save(host, SAVED[name]), SAVED[name].encode()
    assert not host.is_installed()
    host.install()
    installed = path.read_bytes()
    assert host.is_installed() and host.is_current()
    assert is_within(saved, installed)
    assert installed.count(b"\r\n") in (0, installed.count(b"\n"))
    assert "already" in host.install()[0]
    assert path.read_bytes() == installed
    host.uninstall()
    assert path.read_bytes() == saved


@each_host
def test_a_file_that_install_made_is_removed(host):
    assert "not in" in host.uninstall()[0]
    host.install()
    version = json.loads(host.location().read_text()).get("version")
    assert version == (1 if host in (cursor, copilot) else None)
    host.uninstall()
    assert not host.location().exists()


def test_what_the_user_adds_later_stays():
    cursor.install()
    edited = json.loads(cursor.location().read_text())
    edited["hooks"]["stop"].append({"command": "mine"})
    path = save(cursor, json.dumps(edited))
    cursor.uninstall()
    assert json.loads(path.read_text()) == {"version": 1, "hooks": {"stop": [{"command": "mine"}]}}


def test_an_older_entry_is_replaced_where_it_stands_and_strays_go():
    old = {"type": "command", "command": f"/old/python -c 'import {shim.NAME}'"}
    mixed = {"hooks": [old, *THEIRS["hooks"]]}
    hooks = {"Stop": [{"hooks": [old]}, THEIRS, {"hooks": [old]}], "Other": [mixed]}
    path = save(codex, json.dumps({"hooks": hooks}))
    assert codex.is_installed() and not codex.is_current()
    codex.install()
    hooks = json.loads(path.read_text())["hooks"]
    assert hooks["Stop"][0]["hooks"][0]["command"] == shim.shell_command("codex")
    assert hooks["Stop"][1:] == hooks["Other"] == [THEIRS]


def test_a_linked_file_stays_linked_and_private(home):
    real = save(gemini, "{}\n").rename(home / "dotfile")
    real.chmod(0o600)
    gemini.location().symlink_to(real)
    gemini.install()
    assert gemini.location().is_symlink()
    assert "AfterTool" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("saved", "mode", "cause"),
    [
        (b'{\n"a": 1,\n}', 0o644, "not valid JSON .*line [23]"),
        ("{}".encode("utf-16"), 0o644, "not UTF-8"),
        (b"[]", 0o644, "it is not an object"),
        (b'{"hooks": null}', 0o644, "`hooks` is not an object"),
        (b'{"hooks": {"Stop": {}}}', 0o644, "`hooks.Stop` is not an array"),
        (b'{"hooks": {}, "hooks": {}}', 0o644, "there twice"),
        (b"{}", 0o444, "read-only"),
    ],
)
def test_a_file_that_cannot_be_kept_is_refused(home, saved, mode, cause):
    path = save(codex, saved)
    path.chmod(mode)
    with pytest.raises(CodexdError, match=f"hooks.json is left as it was: .*{cause}"):
        codex.install()
    assert [file for file in home.rglob("*") if file.is_file()] == [path]
    assert path.read_bytes() == saved
    assert not codex.is_installed()


def test_the_hosts_own_variables_move_the_files(home):
    os.environ |= {"CODEX_HOME": str(home / "c"), "GEMINI_CLI_HOME": str(home / "g")}
    assert "approve" in codex.install()[1]
    assert "trust" in gemini.install()[1]
    assert os.listdir(home / "c") == ["hooks.json"]
    assert os.listdir(home / "g/.gemini") == ["settings.json"]


@pytest.mark.parametrize(
    ("host", "saved", "warning"),
    [
        (codex, "// mine\n{}", "while it has comments"),
        (copilot, '{"disableAllHooks": true}', "remove `disableAllHooks`"),
        (gemini, '{"hooksConfig": {"enabled": false}}', "No hook runs"),
        (gemini, '{"hooksConfig": {"disabled": ["codexd"]}}', "/hooks enable codexd"),
    ],
)
def test_it_says_when_the_host_will_not_run_the_hooks(host, saved, warning):
    save(host, saved)
    assert warning in host.install()[-1]


def test_opencodes_plugin_is_updated_and_removed_but_the_users_file_is_kept():
    opencode.install()
    assert opencode.is_current() and "already" in opencode.install()[0]
    save(opencode, f"// An older plugin, which ran {shim.NAME}.")
    assert opencode.is_installed() and not opencode.is_current()
    opencode.uninstall()
    assert not opencode.location().exists()
    path = save(opencode, "// mine")
    with pytest.raises(CodexdError, match="is not codexd's"):
        opencode.install()
    opencode.uninstall()
    assert path.read_text() == "// mine"


def test_copilots_hook_does_not_fail_without_its_python(world):
    with world.inside(), mock.patch.object(shim, "_interpreter", lambda: "/gone/python"):
        copilot.install()
        [hook] = json.loads(copilot.location().read_text())["hooks"]["PreToolUse"]
    world.run("sh", "-c", hook["command"], check=0)


def test_the_command_survives_any_path_and_never_blocks(world):
    odd = world.base / """it's "a" $HOME ${x} `id` \\\\ ;\n!"""
    with world.inside(), mock.patch.dict(os.environ, CODEXD_HOME=str(odd)):
        shim.install()
        command = shim.shell_command("gemini")
        with mock.patch.object(shim, "_interpreter", lambda: str(odd / "gone")):
            without_python = shim.shell_command("gemini")
    assert not re.findall(r"\$[\w{]+", command)  # Gemini CLI would expand these
    for shell in ("sh", "bash"):
        world.run(shell, "-c", command, env={"CODEX_PAIR_DISABLED": "1"}, check=0)
        world.run(shell, "-c", without_python, check=1)
    (odd / "shim" / f"{shim.NAME}.py").write_text("raise SystemExit(2)")
    world.run("sh", "-c", command, check=1)


gaps = st.sampled_from(["", " ", "\n  ", "\r\n", " // a, ]\n", "/* } */"])


@settings(max_examples=60)
@given(st.lists(gaps, min_size=6, max_size=6), st.integers(0, 1))
def test_editing_json_keeps_it_valid_and_keeps_its_comments(spaces, index):
    text = '{}[{}"a"{},{}{{}}{}]{}'.format(*spaces)
    added = jsonc.add(text, [2], {"b": []})
    assert jsonc.loads(added) == ["a", {}, {"b": []}]
    assert jsonc.loads(jsonc.remove(added, [2])) == ["a", {}]
    removed = jsonc.remove(text, [index])
    assert jsonc.loads(removed) == [["a", {}][1 - index]]
    assert removed.count("/") == text.count("/")
