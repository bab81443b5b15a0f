"""What differs on a Mac, as far as it can be played on any system."""

import errno
import os
import sys

from codexd.codex import permissions
from codexd.codex.caller import caller_from
from codexd.codex.request import TurnRequest
from codexd.project import marker
from codexd.scope.scope import Scope
from codexd.worktree import spelling


def test_rules_match_any_spelling_where_the_volume_ignores_case(world, project):
    project.write(".codex-pair/ignore", "Private/\ncaf\u00e9.txt\n")
    project.write(".codex-pair/include", "SRC/\n")
    project.write("config/local.conf", "")
    (project.root / ".env").symlink_to("Config/Local.conf")
    with world.inside():
        if not spelling.ignores_case(project.root / ".codex-pair"):
            assert not Scope(project.root, {}).private("private/a.py")
            (project.root / ".CODEX-PAIR").symlink_to(".codex-pair")
        scope = Scope(project.root, {})
        assert scope.private("private/a.py") == "matched .codex-pair/ignore: Private/"
        assert scope.private("CAFE\u0301.txt") and scope.private("config/local.conf")
        assert not scope.excluded("src/a.py")


def test_a_refused_folder_is_named_with_its_remedy(world, project, monkeypatch):
    def refuse(path, *more, real=os.open):
        if str(path).startswith(str(project.root)):
            raise PermissionError(errno.EPERM, "Operation not permitted")
        return real(path, *more)

    with world.inside(), monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        patch.setattr(sys, "platform", "darwin")
        reason = marker.find(project.root, {}).off
    assert "Full Disk Access" in reason and "UTF-8" not in reason


def test_a_task_that_only_reads_is_denied_the_temporary_folders(world, project, monkeypatch):
    with world.inside(), monkeypatch.context() as patch:
        request = TurnRequest(caller=caller_from(world.env), root=project.root, settings=None)
        patch.setattr(sys, "platform", "darwin")
        filesystem = permissions.for_task(request, [])["permissions"][permissions.PROFILE][
            "filesystem"
        ]
    assert filesystem["/private/tmp/**"] == filesystem["/private/var/tmp/**"] == "deny"
