"""Packs the extension in clients/vscode, and installs it into VS Code and its forks."""

import json
import shutil
import tempfile
from pathlib import Path

from codexd import __version__, paths
from codexd.install import files
from codexd.protocol.rpc import Code, CodexdError

_ID = "codexd.codexd"
_EDITORS = {
    "code": "Visual Studio Code",
    "code-insiders": "Visual Studio Code - Insiders",
    "cursor": "Cursor",
    "codium": "VSCodium",
    "code-server": "code-server",
}


def _editors() -> dict[str, str]:
    """Find each editor's command. On macOS it is on PATH only if the user has put it there."""
    found = {}
    for command, name in _EDITORS.items():
        in_app = f"/Applications/{name}.app/Contents/Resources/app/bin/{command}"
        if program := shutil.which(command) or shutil.which(in_app):
            found[name] = program
    return found


def _pack(folder: Path) -> Path:
    """Build the .vsix file, which is a zip of the extension with its dependencies."""
    if not shutil.which("npm"):
        message = "The extension needs npm to fetch its libraries. Install Node.js, and try again."
        raise CodexdError(Code.UNAVAILABLE, message)
    extension, for_developers = folder / "vsix/extension", ("node_modules", "*config.*")
    source = paths.shipped("clients/vscode")
    shutil.copytree(source, extension, ignore=shutil.ignore_patterns(*for_developers))
    files.run("npm", "ci", "--omit=dev", "--ignore-scripts", "--no-audit", f"--prefix={extension}")
    manifest = extension / "package.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": __version__}))
    archive = shutil.make_archive(str(folder / "codexd"), "zip", extension.parent)
    return Path(archive).rename(folder / "codexd.vsix")


def install() -> list[str]:
    if not (editors := _editors()):
        message = f"No editor was found. Put one of these on your PATH: {', '.join(_EDITORS)}."
        raise CodexdError(Code.UNAVAILABLE, message)
    done, failed = [], []
    with tempfile.TemporaryDirectory() as folder:
        package = _pack(Path(folder))
        for name, program in editors.items():
            try:
                files.run(program, "--install-extension", str(package), "--force")
                done.append(f"Installed the extension in {name}. Reload its open windows.")
            except CodexdError as error:
                failed.append(f"Not installed in {name}: {error}")
    if not done:
        raise CodexdError(Code.UNAVAILABLE, "\n".join(failed))
    return done + failed


def _having_it() -> dict[str, str]:
    # Cursor's agent leaves a `cursor` that only fails, saying that the editor is missing.
    return {
        name: program
        for name, program in _editors().items()
        if _ID in (files.attempt(program, "--list-extensions") or "").split()
    }


def is_installed() -> bool:
    return bool(_having_it())


def uninstall() -> list[str]:
    editors = _having_it()
    for program in editors.values():
        files.run(program, "--uninstall-extension", _ID)
    return [f"Removed the extension from {name}." for name in editors]
