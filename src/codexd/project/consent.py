"""How the user wants Codex used in a project, kept in a `local.yaml` that others write to too."""

import io
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

import webencodings
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.util import load_yaml_guess_indent

from codexd import paths
from codexd.project import marker, state_files
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line
from codexd.worktree import git, source

CHOICES = {
    "mode": ("verify", "takeover", "ask", "never"),
    "delegate": ("always", "ask", "never"),
}
_NAME = "local.yaml"
_OURS = (_NAME, f"{_NAME}.corrupt-0")
_MAX_BYTES = 256 * 1024


class Consent(NamedTuple):
    values: dict[str, str]
    warning: str | None = None


def location(cwd: Path) -> Path:
    """Find `local.yaml`: in the nearest `.forge/`, else in the project's `.codex-pair/`."""
    project, top = marker.find(cwd, {}), marker.top(cwd)
    for folder in (cwd, *cwd.parents):
        if folder.is_relative_to(top) and (folder / ".forge").is_dir():
            return folder / ".forge" / _NAME
    return (project.folder if project else top / marker.FOLDER) / _NAME


def consent(path: Path, changes: dict[str, str]) -> Consent:
    """Save any `changes`, and return the choices that then hold."""
    if path.is_symlink() or path.parent.is_symlink():
        raise CodexdError(Code.UNAVAILABLE, f"{path} is behind a link. Make it a plain file.")
    warning = None
    try:
        yaml, document = _load(path)
    except (YAMLError, ValueError, RecursionError, source.NotText) as error:
        kept = path.rename(path.with_name(f"{_NAME}.corrupt-{time.time_ns()}"))
        warning = (
            f"{path} cannot be read: {_cause(error)}. It is kept as {kept.name}, and was reset."
        )
        yaml, document, changes = YAML(), {}, dict.fromkeys(CHOICES, "ask") | changes
    saved = document.get("codex")
    saved = saved if isinstance(saved, dict) else {}
    if changes:
        saved.update(changes)
        document["codex"] = saved
        _save(path, yaml, document)
    words = {key: str(saved.get(key)).strip().lower() for key in CHOICES}
    values = {key: word if word in CHOICES[key] else "ask" for key, word in words.items()}
    if _is_tracked(path):  # it may have come with the clone, and so can only say no
        warning = f"git tracks {path}, so only `never` counts. Run: git rm --cached {path}"
        values = {key: "never" if value == "never" else "ask" for key, value in values.items()}
    return Consent(values, warning)


def _cause(error: Exception) -> str:
    if isinstance(error, MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {one_line(str(error.problem))}"
    return "it is not UTF-8" if isinstance(error, UnicodeError) else one_line(str(error))


def _load(path: Path) -> tuple[YAML, dict[Any, Any]]:
    data = source.read_bytes(path) or b""
    if len(data) > _MAX_BYTES:
        raise CodexdError(Code.LIMIT, f"{path} is over the limit of {_MAX_BYTES // 1024} KB.")
    text = webencodings.decode(data, "utf-8", "strict")[0].replace("\r\n", "\n")
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    document = yaml.load(text)
    if document is None:  # nothing but comments, which are kept
        return yaml, yaml.load(f"{text.rstrip()}\ncodex:\n".lstrip())
    if not isinstance(document, dict):
        raise ValueError("not a mapping")
    _, indent, offset = load_yaml_guess_indent(text)
    yaml.indent(mapping=2 if offset else indent, sequence=indent, offset=offset or 0)
    return yaml, document


def _save(path: Path, yaml: YAML, document: dict[Any, Any]) -> None:
    path.parent.mkdir(exist_ok=True)
    if path.parent.name == marker.FOLDER:
        state_files.keep_out_of_git(path.parent)
    elif (repository := git.repository_of(path.parent)) and len(
        git.Git.of_user(path.parent, os.environ).ignored(_OURS)
    ) < len(_OURS):
        # `.forge/` has files that are meant to be committed.
        exclude = repository.common / "info/exclude"
        exclude.parent.mkdir(exist_ok=True)
        if f".forge/{_NAME}*" not in (source.read_bytes(exclude) or b"").decode(errors="replace"):
            with exclude.open("a") as file:
                file.write(f"\n**/.forge/{_NAME}*\n")
    text = io.BytesIO()
    yaml.dump(document, text)
    paths.write(path, text.getvalue(), path.stat().st_mode if path.exists() else 0o600)


def _is_tracked(path: Path) -> bool:
    if not (path.exists() and git.repository_of(path.parent)):
        return False
    return bool(
        git.Git.of_user(path.parent, os.environ).fields("ls-files", "-z", "--", f":(icase){_NAME}")
    )
