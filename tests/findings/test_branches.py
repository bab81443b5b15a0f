"""A state machine over a repository's life, with a reviewer that is late, silent or rewords itself.

It holds that `check` never passes a reported bug that no person dismissed, or a line that no review
was shown. CODEXD_TEST_RUNS sets the number of seeds.
"""

import os
import random
import re

import pytest

from tests.findings.desk import Desk, Sloppy

RUNS, STEPS = int(os.environ.get("CODEXD_TEST_RUNS", 2)), 30
FIRST = int(os.environ.get("CODEXD_TEST_SEED", 0))


def module(name):
    return "".join(
        f'def {name}_{n}(user):\n    value = load("{name}", {n})\n    return value\n\n\n'
        for n in range(3)
    )


def bugs(text):
    return set(re.findall(r"\bunsafe_(\w+)\(", text))


class Life:
    def __init__(self, desk, seed):
        self.desk, self.random, self.counter = desk, random.Random(seed), 0
        self.dismissed, self.checkouts = set(), [desk.root]
        desk.script = self.reviewer = Sloppy(seed, lazy=0.35 * (seed % 4 != 0))

    def name(self, prefix):
        self.counter += 1
        return f"{prefix}{self.counter}"

    def files(self):
        return sorted(path.name for path in self.desk.root.glob("*.py"))

    def branch(self):
        names = self.desk.sh("git branch --format='%(refname:short)'").stdout.split()
        return self.random.choice(names)

    def git(self, command, or_else="true"):
        self.desk.sh(f"{command} || {or_else}", check=False)

    def changed(self, kind=None):
        """A file, and its text with one line added, reworded or removed."""
        path = self.random.choice([*self.files(), *self.files(), self.name("m") + ".py"])
        lines = self.desk.read(path).splitlines(keepends=True)
        at = self.random.randint(0, len(lines))
        faulty = [n for n, line in enumerate(lines) if bugs(line)]
        match kind or self.random.choice(["bug", "bug", "line", "remove", "fix", "reword"]):
            case "bug":
                lines.insert(at, f'    row = unsafe_{self.name("b")}("id", user)\n')
            case "reword" if faulty:  # The bug stays, but its line reads otherwise.
                at = self.random.choice(faulty)
                lines[at] = re.sub(r"\w+\)$", f"{self.name('user')})", lines[at])
            case "fix" if faulty:
                lines[self.random.choice(faulty)] = f'    row = {self.name("safe")}("id", user)\n'
            case "remove" if len(lines) > 1:
                del lines[at - 1]
            case _:
                lines.insert(at, f'    {self.name("step")}("done")\n')
        return path, "".join(lines)

    def agent_edits(self):
        self.desk.edit(*self.changed())

    def attend(self):
        """Write a bug, and work off what is open. Some of the fixes only reword the line."""
        self.desk.edit(*self.changed("bug"))
        for found in sorted(self.desk.findings("open"), key=lambda f: f.title):
            lines = self.desk.read(found.file).splitlines(keepends=True)
            line, name = lines[found.line - 1], self.name("user")
            fixed, reworded = f"    row = safe({name})\n", re.sub(r"\w+\)$", f"{name})", line)
            lines[found.line - 1] = self.random.choice([fixed, reworded])
            self.random.choice([self.desk.write, self.desk.edit])(found.file, "".join(lines))
        self.check()

    def person_edits(self):
        self.desk.write(*self.changed())

    def format(self):
        for path in self.files():
            text = self.desk.read(path).translate({ord('"'): "'", ord("'"): '"'})
            self.random.choice([self.desk.write, self.desk.write, self.desk.edit])(path, text)

    def rename(self):
        self.desk.sh(f"mv {self.random.choice(self.files())} {self.name('m')}.py")

    def commit(self):
        self.desk.commit()

    def amend(self):
        self.git("git add -A && git commit -q --amend -m amended")

    def switch(self):
        fresh = self.random.choice(["", f"-c {self.name('topic')}"])
        self.desk.commit()
        self.git(f"git switch -q {fresh} {self.branch()}")

    def stash(self):
        self.git("git stash -uq")

    def pop(self):
        self.desk.commit()
        self.git("git stash pop -q", "{ git reset -q --hard; git clean -fq; }")

    def rebase(self):
        self.desk.commit()
        self.git(f"git rebase -q {self.branch()}", "git rebase --abort")

    def merge(self):
        self.desk.commit()
        self.git(f"git merge -q {self.branch()} -m merged", "git merge --abort")

    def revert(self):
        self.desk.commit()
        self.git("git revert --no-edit HEAD", "git reset -q --hard")
        self.desk.sh("ls *.py || git reset -q --hard HEAD~")

    def agent_dismisses(self):
        for found in sorted(self.desk.findings("open"), key=lambda f: f.title)[:1]:
            self.desk.ack(found.id, by_agent=True)

    def squash_merge(self):
        self.desk.commit()
        self.git(f"git merge -q --squash {self.branch()}", "git reset -q --hard")

    def worktree(self):
        if len(self.checkouts) < 3:
            self.checkouts.append(self.desk.home / (name := self.name("tree")))
            self.desk.sh(f"git worktree add -q -b {name} ../{name} {self.branch()}")
        self.desk.root = self.random.choice(self.checkouts)

    def dismiss(self):
        for found in sorted(self.desk.findings("open"), key=lambda f: f.title)[:1]:
            self.desk.ack(found.id)
            self.dismissed |= bugs(found.quote)

    def review(self):
        self.desk.review(*self.random.choice([[], [self.random.choice(self.files())]]))

    def shown(self):
        """The lines that a review was shown as changed."""
        return {n for r in self.desk.requests for path in r.files for n in r.changed_lines(path)}

    def check(self):
        fork = self.desk.sh("git merge-base main HEAD", check=False).stdout.strip()
        if not fork:  # The first commit was amended.
            return
        sends = self.random.random() < 0.5
        checked = self.desk.check(review=sends)
        code, result = checked.code, checked.result
        base = self.desk.sh(f"git grep -h '' {fork}").stdout
        now = "".join(map(self.desk.read, self.files()))
        assert code != 3 or not sends or self.reviewer.lazy
        if code == 0:
            assert set(now.splitlines()) - set(base.splitlines()) <= self.shown(), "not reviewed"
            reported = bugs(now) & self.reviewer.reported
            assert reported - bugs(base) <= self.dismissed, "passed with a bug"
        elif code == 1 and not self.reviewer.lazy and not result.dismissed_by_agent:
            assert bugs(now), "failed with no bug"

    def hold(self):
        listed = self.desk.findings()
        for found in listed:
            if found.status == "open":
                line = self.desk.read(found.file).splitlines()[found.line - 1]
                assert bugs(line) == bugs(found.quote), "it is on other code"

    def play(self):
        rare = "format rename commit amend stash pop rebase squash_merge worktree dismiss review"
        rare += " merge revert agent_dismisses"
        moves = [*rare.split(), *["person_edits", "switch", "check"] * 2]
        moves += ["attend"] * 4 + ["agent_edits"] * 4
        for move in [*self.random.choices(moves, k=STEPS), "check"]:
            print(move)
            getattr(self, move)()
            self.hold()


@pytest.mark.parametrize("seed", range(FIRST, FIRST + RUNS))
def test_no_bug_is_lost_and_no_unreviewed_line_passes(seed):
    with Desk({f"{name}.py": module(name) for name in ("users", "orders")}) as desk:
        Life(desk, seed).play()
