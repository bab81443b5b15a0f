"""What masking hides in real repositories, and how long it takes.

uv run python -m tests.benchmarks.masking CLONE...

It reads each clone's HEAD, less the files that are never sent, and learns the values in its secret
files. Whether a mask is false is for the reader of the list to judge: repositories hold real and
made-up keys too. Then it says how many of the generated secrets are masked.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress

from codexd import offload
from codexd.masking import known_secrets, secrets
from codexd.scope import patterns
from codexd.worktree import source
from tests.project import generated_secrets


def texts(clone, is_wanted=lambda path: not patterns.excluded(path)):
    """Yield each file in scope, with its path. A partial clone's missing files are not fetched."""
    git, env = ["git", "-C", clone], os.environ | {"GIT_NO_LAZY_FETCH": "1"}
    listing = subprocess.check_output([*git, "ls-tree", "-rz", "HEAD"], env=env)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*git, "cat-file", "--batch"], env=env, **pipes) as reader:
        for entry in listing.decode(errors="replace").split("\0")[:-1]:
            about, path = entry.split("\t", 1)
            if not about.startswith("100") or not is_wanted(path):
                continue
            reader.stdin.write(f"{about.split()[2]}\n".encode())
            reader.stdin.flush()
            size = reader.stdout.readline().split()[-1]
            if size.isdigit():
                data = reader.stdout.read(int(size) + 1)[:-1]
                with suppress(source.NotText):
                    text = source.decode(path, data)
                    if len(data) <= source.MAX_FILE_BYTES and not patterns.excluded_text(text):
                        yield path, text


def masks(text, masked):
    """The line number and the original text, with a little before it, of each masked line."""
    for number, (old, new) in enumerate(zip(text.split("\n"), masked.split("\n"), strict=True), 1):
        if new.count(secrets.MASK) > old.count(secrets.MASK):
            start = max(new.index(secrets.MASK) - 40, 0)
            yield number, old[start : start + 110].strip()


def main(clones):
    totals = []
    for clone in clones:
        lines = size = found = seconds = 0
        offload.shared.clear()
        for _, text in texts(clone, secrets.is_secret):
            known_secrets._add(known_secrets._secrets_of(text))
        for path, text in texts(clone):
            began = time.process_time()
            masked = secrets.mask(text)
            seconds += time.process_time() - began
            lines, size = lines + text.count("\n"), size + len(text)
            for number, shown in masks(text, masked) if masked != text else ():
                found += 1
                print(f"{path}:{number}: {shown!r}")
        totals.append((clone, lines, size, found, seconds))
    totals.append(("all", *map(sum, list(zip(*totals, strict=True))[1:])))
    print(f"\n{'lines':>10} {'masks':>6} {'per million':>12} {'ms/MB':>6}")
    for clone, lines, size, found, seconds in totals:
        rate, pace = found * 1e6 / max(lines, 1), seconds * 1e9 / max(size, 1)
        print(f"{lines:>10,} {found:>6} {rate:>12.1f} {pace:>6.1f}  {clone}")
    offload.shared.clear()
    for name, forms in generated_secrets.SETS.items():
        made = generated_secrets.generate(10_000, 1, forms)
        sent = sum(generated_secrets.leaks(value, secrets.mask(text)) for _, text, value in made)
        print(f"{1 - sent / 10_000:.1%} of the {name} set of generated secrets")


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
