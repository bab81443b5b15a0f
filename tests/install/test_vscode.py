"""What `codexd install vscode` says when it cannot work. tests/vscode has the real editor."""

import pytest

from codexd.install import vscode
from codexd.protocol.rpc import CodexdError


def test_it_names_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(vscode, "_EDITORS", {"cursor": "No Such App"})
    with pytest.raises(CodexdError, match=r"No editor was found.*cursor"):
        vscode.install()
    (tmp_path / "cursor").write_text("#!/bin/sh\necho No Cursor IDE installation found; exit 1\n")
    (tmp_path / "cursor").chmod(0o755)
    with pytest.raises(CodexdError, match="needs npm"):
        vscode.install()
    assert (vscode.is_installed(), vscode.uninstall()) == (False, [])
