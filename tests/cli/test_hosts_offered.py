"""`init` and the agents that it finds on the machine."""

import shutil


def test_each_host_found_is_offered_once_and_yes_only_names_it(world, project, tmux):
    (world.bin / "claude").unlink()
    for name in ("copilot", "opencode"):
        (world.bin / name).symlink_to(shutil.which("true"))
    said = project.cli("init", "--yes").stdout
    assert "`codexd install copilot`" in said and "No agent is hooked yet" in said
    assert not (world.home / ".copilot").exists()

    pane = tmux.start("sh", "-c", "codexd init; cat", cwd=project.root)
    for question, answer in {"Codex? [Y/n]": "n", "Copilot CLI?": "y", "OpenCode?": "n"}.items():
        tmux.expect(pane, f"Review the edits of {question}")
        tmux("send-keys", "-t", pane, answer, "Enter")
    tmux.expect(pane, "Reviews are on.")
    assert (world.home / ".copilot/hooks/codexd.json").exists()
    assert not (world.home / ".config/opencode").exists()
    said = project.cli("init", "--yes").stdout
    assert "Copilot CLI is already hooked." in said and "opencode" not in said
