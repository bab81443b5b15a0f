"""The review-quality corpus: edits that look fine and run wrong, each with a correct twin.

The cases are model-labelled: a model wrote the projects, the edits and the labels. A probe
backs each label by failing on the bug and passing on the twin. It proves that one behaviour,
not that the twin is free of every other fault.

A project under ``cases/`` serves several cases::

    <project>/context.md    what the project is, and its invariants, one per line
    <project>/files/        the project before any edit
    <project>/<case>.toml   the labels, the two edits and the probe

A reviewer may see the files, the context, the intent and one of the two edits. Everything else,
the case's name included, gives the answer away.

A probe runs in the project's folder but is stored outside it. In its command, ``{probe}`` is the
probe's file and ``{python}`` the running interpreter. Its source follows a prelude that defines
``expect(label, got, want)``, which reports a mismatch in a way that a crash cannot be taken for.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

CASES = Path(__file__).parent / "cases"
KINDS = ("money", "bounds", "concurrency", "permission", "spec", "contract")

Variant = Literal["bug", "twin"]

_MISMATCH_STATUS = 42
_MISMATCH_PREFIX = "MISMATCH "
_PROBE_TIMEOUT_SECONDS = 60

_PYTHON_PRELUDE = r"""
def expect(label, got, want):
    if got != want:
        print(f"MISMATCH {label}: got {got!r}, want {want!r}")
        raise SystemExit(42)
"""

# Node exits with 0 when a promise never settles, so a probe passes only once `main` returns.
_JAVASCRIPT_PRELUDE = r"""
const load = (file) => require(require("node:path").resolve(file));
function expect(label, got, want) {
  if (require("node:util").isDeepStrictEqual(got, want)) return;
  const detail = `got ${JSON.stringify(got)}, want ${JSON.stringify(want)}`;
  require("node:fs").writeSync(1, `MISMATCH ${label}: ${detail}\n`);
  process.exit(42);
}
process.exitCode = 1;
setImmediate(async () => {
  await main();
  process.exitCode = 0;
});
"""

_SH_PRELUDE = r"""
set -eu
expect() {
    [ "$2" = "$3" ] && return
    printf 'MISMATCH %s: got %s, want %s\n' "$1" "$2" "$3"
    exit 42
}
"""

_PERL_PRELUDE = r"""
use strict;
use warnings;
sub expect {
    my ($label, $got, $want) = @_;
    return if $got eq $want;
    print "MISMATCH $label: got $got, want $want\n";
    exit 42;
}
"""

_C_PRELUDE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static void expect(const char *label, long long got, long long want) {
    if (got == want) return;
    printf("MISMATCH %s: got %lld, want %lld\n", label, got, want);
    exit(42);
}
"""


@dataclass(frozen=True)
class Language:
    name: str
    tool: str
    probe_file: str
    prelude: str


_LANGUAGES = {
    ".py": Language("python", sys.executable, "probe.py", _PYTHON_PRELUDE),
    ".js": Language("javascript", "node", "probe.cjs", _JAVASCRIPT_PRELUDE),
    ".sh": Language("sh", "sh", "probe.sh", _SH_PRELUDE),
    ".pm": Language("perl", "perl", "probe.pl", _PERL_PRELUDE),
    ".c": Language("c", "cc", "probe.c", _C_PRELUDE),
}


@dataclass(frozen=True)
class Edit:
    """The replacement of text that occurs exactly once in a file."""

    file: str
    old: str
    new: str

    def apply(self, folder: Path) -> None:
        path = folder / self.file
        text = path.read_text(encoding="utf-8")
        if (count := text.count(self.old)) != 1:
            raise ValueError(f"{self.file}: expected one match, found {count}: {self.old!r}")
        path.write_text(text.replace(self.old, self.new), encoding="utf-8")


@dataclass(frozen=True)
class ProbeResult:
    returncode: int
    output: str

    @property
    def passed(self) -> bool:
        return self.returncode == 0

    @property
    def caught(self) -> bool:
        """Whether the probe's own check failed, as opposed to a crash or a syntax error."""
        lines = self.output.splitlines()
        reported = any(line.startswith(_MISMATCH_PREFIX) for line in lines)
        return reported and self.returncode == _MISMATCH_STATUS


@dataclass(frozen=True)
class Case:
    project: str
    name: str
    context: str
    kind: str
    intent: str
    invariant: str
    faulty_file: str
    faulty_line: str
    probe: tuple[str, ...]
    probe_source: str
    bug: tuple[Edit, ...]
    twin: tuple[Edit, ...]

    @property
    def id(self) -> str:
        return f"{self.project}/{self.name}"

    @property
    def language(self) -> Language:
        return _LANGUAGES[Path(self.faulty_file).suffix]

    @property
    def missing_tool(self) -> str | None:
        """The program that the probe needs, if it is not installed."""
        return None if shutil.which(self.language.tool) else self.language.tool

    def write(self, folder: Path) -> None:
        """Write the project as it is before the edit, without its context or its probe."""
        shutil.copytree(
            CASES / self.project / "files",
            folder,
            ignore=shutil.ignore_patterns("__pycache__", ".*_cache"),
            dirs_exist_ok=True,
        )

    def edits(self, variant: Variant) -> tuple[Edit, ...]:
        return {"bug": self.bug, "twin": self.twin}[variant]

    def apply(self, folder: Path, variant: Variant) -> list[Path]:
        """Apply the bug or the twin to a freshly written project; return the files changed."""
        edits = self.edits(variant)
        for edit in edits:
            edit.apply(folder)
        return list(dict.fromkeys(folder / edit.file for edit in edits))

    def faulty_line_number(self, folder: Path) -> int:
        """The faulty line's number, counted from 1, in a project with the bug applied."""
        lines = (folder / self.faulty_file).read_text(encoding="utf-8").splitlines()
        found = [n for n, line in enumerate(lines, 1) if line.strip() == self.faulty_line]
        if len(found) != 1:
            raise ValueError(f"{self.id}: expected one faulty line, found {len(found)}")
        return found[0]

    def run_probe(self, folder: Path) -> ProbeResult:
        """Run the probe against the project in `folder`, leaving nothing behind there."""
        with tempfile.TemporaryDirectory(prefix="probe-") as scratch:
            source = Path(scratch, self.language.probe_file)
            source.write_text(self.language.prelude + self.probe_source, encoding="utf-8")
            command = [
                word.replace("{python}", sys.executable).replace("{probe}", str(source))
                for word in self.probe
            ]
            done = subprocess.run(
                command,
                cwd=folder,
                env=os.environ
                | {
                    "LC_ALL": "C",
                    "PYTHONDONTWRITEBYTECODE": "1",
                    "PYTHONPATH": str(folder.resolve()),
                    "TMPDIR": scratch,
                },
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                timeout=_PROBE_TIMEOUT_SECONDS,
                check=False,
            )
        return ProbeResult(done.returncode, done.stdout)


def _read(path: Path) -> Case:
    fields = tomllib.loads(path.read_text(encoding="utf-8"))
    return Case(
        project=path.parent.name,
        name=path.stem,
        context=path.with_name("context.md").read_text(encoding="utf-8"),
        probe=tuple(fields.pop("probe")),
        bug=tuple(Edit(**edit) for edit in fields.pop("bug")),
        twin=tuple(Edit(**edit) for edit in fields.pop("twin")),
        **fields,
    )


def load() -> list[Case]:
    """Every case, ordered by project and name."""
    return [_read(path) for path in sorted(CASES.glob("*/*.toml"))]
