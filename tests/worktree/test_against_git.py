"""Whatever git shows as changed is reviewed, or left out with a reason. Nothing else is."""

import itertools
import os
import shlex
import shutil

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from codexd.worktree import source
from tests.worktree.folder import FILES, Folder

EXAMPLES = int(os.environ.get("CODEXD_TEST_EXAMPLES", 12))
NAMES = [*FILES, "lib", "lib/new.py", "b.py/x", "é \"q\\'.py", "new\nline", ":(top)*", "-x"]
NAMES += [".env", "dist/a.js", "uv.lock", "x.tmp"]
CONTENTS = [r"", r"text\n", r"text", r"crlf\r\n", r"nul\0", r"\351\n", r"\377\376x\0", r"b\n"]
STEPS = [
    *["mkdir -p $(dirname {0}); printf '{2}' > {0}", "printf '{2}' >> {0}"] * 3,
    "rm -rf {0}",
    "mv {0} {1}",
    "cp {0} {1}",
    "rm -rf {0}; ln -s elsewhere {0}",  # Git is blind to what a loop of links has replaced.
    "chmod +x {0}",
    "touch -c {0}",
    "git add -f {0}",
    "git add -N {0}",
    "git add -A",
    "git rm -rq --cached {0}",
    "git commit -qam step",
    "git stash -q",
    "git stash pop -q",
]
names = st.sampled_from([shlex.quote(f"./{name}") for name in NAMES])
steps = st.builds(str.format, st.sampled_from(STEPS), names, names, st.sampled_from(CONTENTS))


def listed(folder, command):
    return set(folder.sh(command).split("\0")[:-1])


def text_at(folder, revision, path):
    found = folder.scope.git.run("cat-file", "blob", f"{revision}:{path}", ok=(0, 128))
    try:
        return source.decode(path, found)
    except source.NotText:
        return ""


def text_on_disk(folder, path):
    """A file whose folder was replaced by a link is gone."""
    return source.read(folder.root, path) or "" if os.path.lexists(folder.root / path) else ""


def named_in(target):
    omitted = {omission.file for omission in target.excluded + target.unreviewed}
    files = omitted | {change.path for change in target.raw}
    return files | {old for new, old in target.renamed.items() if new in files}


def test_targets_and_scans_agree_with_git(home):
    start = Folder.committed(home / "start", FILES | {".gitignore": "*.tmp\n"})
    numbers = itertools.count()

    @settings(max_examples=EXAMPLES, phases=[Phase.generate])
    @given(st.lists(steps, min_size=3, max_size=12))
    def check(script):
        folder = Folder(shutil.copytree(start.root, home / str(next(numbers))))
        folder.scan()
        folder.sh("set +e\nexport GIT_LITERAL_PATHSPECS=1\n" + "\n".join([*script, "true"]))
        seen = {path for s in folder.scan() for path in (s.file.path, s.file.old_path)}
        rows = listed(folder, "git status -z --untracked-files=all --no-renames")
        target = folder.target()
        assert named_in(target) == {row[3:] for row in rows}
        for change in (change for change in target.raw if change.has_text):
            is_link = (folder.root / change.path).is_symlink()
            assert change.after == ("" if is_link else text_on_disk(folder, change.path))
            assert change.before == text_at(folder, "HEAD", change.old_path or change.path)
        staged = listed(folder, "git diff -z --cached --name-only --no-renames")
        if not folder.sh("git ls-files --unmerged"):
            assert named_in(folder.target(staged=True)) == staged
        first = start.sh("git rev-parse HEAD").strip()
        on_disk = f"git add -A; git diff -z --cached --name-only --no-renames {first}"
        assert listed(folder, on_disk) <= seen

    check()
