import shutil


def test_a_git_that_would_run_filters_and_hooks_is_refused(world):
    project = world.project(files={"a.py": "a = 1\n"})
    project.write("a.py", "a = 2\n")
    ran, git = world.base / "ran", world.bin / "git"
    git.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && exec echo git version 2.31.8 "(Apple Git-1)"\n'
        f"echo \"$@\" >> '{ran}'; exec '{shutil.which('git')}' \"$@\"\n"
    )
    git.chmod(0o755)
    for command in ("review", "check"):
        done = project.cli(command, check=3)
        assert "git 2.31, and codexd needs 2.32" in " ".join((done.stdout + done.stderr).split())
    assert "needs 2.32" in project.session().edit("a.py", "a = 3\n").notice
    assert "needs 2.32" in " ".join(project.cli("doctor", check=None).stdout.split())
    assert not world.codex.requests and not ran.exists()
