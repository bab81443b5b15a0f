"""The main job, from a copy of codexd that is installed outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import codex_cli_bin
import pytest
from uv import find_uv_bin

from tests.support import claude
from tests.support.world import CHECKOUT

SOURCES = "pyproject.toml README.md LICENSE .gitignore src clients systemd launchd".split()


def uv(world, *args, **env):
    """With this machine's own settings, which say where packages come from, but not its cache."""
    env |= {"TMPDIR": world.env["TMPDIR"], "UV_CACHE_DIR": str(world.base / "uv")}
    subprocess.run([find_uv_bin(), "--quiet", *args], check=True, env=os.environ | env)


def codex_at_hand(world):
    """An override by which the `codex` extra gets the tests' own copy, and spares 400 MB."""
    (folder := world.base / "at-hand").mkdir()
    (folder / "codex_cli_bin").symlink_to(Path(codex_cli_bin.__file__).parent)
    name, version = "openai_codex_cli_bin", metadata.version("openai-codex-cli-bin")
    wheel, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("at-hand.pth", str(folder))
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr(f"{info}/RECORD", "")
    (override := folder / "override.txt").write_text(f"{name} @ {wheel.as_uri()}")
    return str(override)


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.cold
def test_the_main_job_works_when_installed(world, source):
    copy = world.project("source", git=False, marker=False)
    world.run("cp", "-r", *(CHECKOUT / name for name in SOURCES), copy.root, check=0)
    if source == "wheel":
        uv(world, "build", "--wheel", copy.root, "--out-dir", world.base)
        url = next(world.base.glob("*.whl")).as_uri()
    else:
        copy.sh("git init -q && git add -A && git commit -qm copy")
        url = f"git+{copy.root.as_uri()}"
    # Without a Codex on PATH, the extra has to supply one.
    for name in ("codexd", "codex"):
        (world.bin / name).unlink()
    tools = {"UV_TOOL_DIR": str(world.base / "my tools"), "UV_TOOL_BIN_DIR": str(world.bin)}
    tools["UV_OVERRIDE"] = codex_at_hand(world)
    uv(world, "tool", "install", "--python", sys.executable, f"codexd[codex] @ {url}", **tools)
    shutil.rmtree(copy.root)

    project = world.project(marker=False)
    project.cli("init", "--yes")
    world.cli("stop")
    world.claude.steps = [claude.write(project, "pay.py", "x = 1  # BUG:high:Boom\n")]
    claude.headless(project)
    assert "Why: Boom" in world.claude.requests[-1]
    assert "1 high  " in project.cli("status").stdout
    assert "my tools" in world.daemon().cmdline()[0]
    world.cli("install", "systemd")
    assert "my tools" in (world.home / ".config/systemd/user/codexd.service").read_text()
