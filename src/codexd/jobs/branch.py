"""A branch under a check: what reviews have read of it, and which findings it answers for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from codexd.changes.change import RawChange, moved_from
from codexd.changes.coverage import Coverage, Covered, ReviewedEdit
from codexd.findings.gate import BranchFindings, Lineage
from codexd.findings.roots import from_top
from codexd.jobs import base_callers
from codexd.jobs.context import Services
from codexd.jobs.target import Target
from codexd.offload import blocking, in_thread
from codexd.protocol.findings import Finding
from codexd.protocol.jobs import StartCheck
from codexd.scope import files
from codexd.scope.files import ProjectFiles
from codexd.worktree.snapshots import Snapshots

_FILES_AT_ONCE = 100


@dataclass
class Branch:
    _services: Services
    target: Target
    _covered: dict[str, Covered] = field(default_factory=dict)
    _callers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    _shared: list[str] = field(default_factory=list)
    _concerned: set[str] = field(default_factory=set)
    _since: float = 0

    async def load(self, request: StartCheck) -> None:
        """Bring the ledger up to date, and find out what reviews have read."""
        target, ledger = self.target, self._services.ledger
        if target.span.new:
            name = await in_thread(_branch_at, target.files, request.commit or "HEAD")
            target.files = replace(target.files, branch=name)
            await ledger.sightings.refresh(target.files.checkout)
        await ledger.follow_moves(target.files)
        ledger.homes.note(target.files.checkout.repository, [target.files.head, target.span.old])
        self._shared = await ledger.dismissals.load_shared(target.files, target.paths)
        await self.trace_reviews()
        if (entries := list(map(self._with_its_move, target.raw))) != target.raw:
            target.raw = entries
            await self.trace_reviews()
        self._since = await in_thread(_continued_since, target, is_push=bool(request.pushed_over))
        self._concerned = set(target.paths)
        listed = ledger.tables.listed(target.files.checkout, "open")
        if outside := [finding for finding in listed if finding.file not in self._concerned]:
            self._concerned |= await in_thread(base_callers.files_with_callers, target.raw, outside)
        read_at = {
            path: head
            for path, covered in self._covered.items()
            if (head := next((edit.head for edit in covered.relied_on), None) or target.span.old)
        }
        if callers := await in_thread(_callers_in_base, self._services.snapshots, target, read_at):
            self._callers = callers
            await self.trace_reviews()

    def _with_its_move(self, change: RawChange) -> RawChange:
        """Note that a new file has moved since its review, which the diff does not show."""
        edits, prefix = self._covered[change.path].relied_on, self.target.files.checkout.prefix
        name = edits[-1].path.removeprefix(prefix) if edits else change.path
        if change.old_path or name == change.path:
            return change
        return replace(change, old_path=name, notes=moved_from(name) + change.notes)

    async def trace_reviews(self) -> None:
        """Work out how far completed reviews lead from the base, for each changed file."""
        found, entries = self.target.files, self._entries
        for start in range(0, len(entries), _FILES_AT_ONCE):
            some = entries[start : start + _FILES_AT_ONCE]
            edits = [self._services.coverage.edits(found.checkout, change) for change in some]
            self._covered |= await in_thread(_covered, self._services.coverage, found, some, edits)

    @property
    def _entries(self) -> list[RawChange]:
        return [
            replace(c, notes=c.notes + self._callers[c.path]) if c.path in self._callers else c
            for c in self.target.raw
        ]

    @property
    def unread(self) -> list[RawChange]:
        """What is left of each change that reviews have not covered whole."""
        rest = []
        for change in self._entries:
            text, notes = self._covered[change.path][:2]
            if set(notes).intersection(self._callers.get(change.path, ())):
                rest.append(change)  # The reviewer must see the definition change again.
            elif text.removesuffix("\n") != change.after.removesuffix("\n"):
                rest.append(replace(change, before=text))
            elif notes:
                rest.append(replace(change, before="", after=""))
        return rest

    @property
    def relied_on(self) -> dict[str, list[str]]:
        """The keys of the reviewed edits that the branch consists of, by path from the top."""
        prefix = self.target.files.checkout.prefix
        return {prefix + p: [e.key for e in c.relied_on] for p, c in self._covered.items()}

    async def standing(self, found: ProjectFiles | None = None) -> BranchFindings:
        """Judge the findings in the branch's files, or in another version of them."""
        target, prefix = self.target, self.target.files.checkout.prefix
        lineage = Lineage(
            {prefix + path for path in self._concerned},
            {key for keys in self.relied_on.values() for key in keys},
            {edit.key for covered in self._covered.values() for edit in covered.in_base},
            target.files.branch,
            self._since,
        )
        reviewed_as = {
            (path, name)
            for path, covered in self._covered.items()
            for edit in covered.relied_on
            if (name := edit.path.removeprefix(prefix)) != path
        }
        found = found or target.files
        return await self._services.ledger.standing(
            found, target.base, lineage, target.renamed, reviewed_as
        )

    async def own_dismissals(self) -> list[Finding]:
        """List the shared dismissals that the branch itself adds or edits, for a person to see."""
        checkout, tables = self.target.files.checkout, self._services.ledger.tables
        own = {checkout.prefix + path for path in self._shared if path in self.target.paths}
        found = await tables.load(tables.ids_in(checkout.repository, own))
        views = [from_top(checkout, f.public()) for f in found if f.shared in own]
        for view in views:
            view.status = "dismissed"
        return list({view.shared: view for view in views}.values())

    async def notes_on_uncommitted_fixes(self, standing: BranchFindings) -> list[str]:
        """Name the findings that are open in the last commit, and fixed only in the work tree."""
        found, ledger = self.target.files, self._services.ledger
        if self.target.span.new:
            here = await ledger.sightings.current(found.checkout, [f.id for f in standing.open])
            is_checked_out = await in_thread(found.scope.git.commit_of, "HEAD") == found.head
            fixed = [f for f in here if f.status == "fixed" and is_checked_out]
        elif found.head != self.target.span.old and ledger.tables.ids_with(
            found.checkout, "fixed", 1
        ):
            committed = await in_thread(
                files.of_commit, self._services.snapshots, found.scope, found.head
            )
            is_dirty, still_open = committed.tree.id != found.tree.id, {f.id for f in standing.open}
            there = (await self.standing(committed)).open if is_dirty else []
            fixed = [finding for finding in there if finding.id not in still_open]
        else:
            fixed = []
        return [
            f"The last commit still has {f.id} ({f.title}). Commit the change that removes it."
            for f in fixed
        ]


@blocking
def _covered(
    coverage: Coverage,
    found: ProjectFiles,
    changes: Sequence[RawChange],
    edits: Sequence[list[ReviewedEdit]],
) -> dict[str, Covered]:
    """Trace each change. A file that moves takes its reviews along, but a copy has none."""
    prefix = found.checkout.prefix
    names = {edit.path.removeprefix(prefix) for own in edits for edit in own}
    has_others = any(
        edit.path.removeprefix(prefix) not in (change.path, change.old_path)
        for change, own in zip(changes, edits, strict=True)
        for edit in own
    )
    present = {prefix + name for name in found.tree.entries(names)} if has_others else set()
    covered = {}
    for change, own in zip(changes, edits, strict=True):
        copied = present - {prefix + change.path, prefix + change.old_path}
        covered[change.path] = coverage.of(change, [e for e in own if e.path not in copied])
    return covered


@blocking
def _branch_at(found: ProjectFiles, revision: str) -> str | None:
    """Name the local branch that a commit is the tip of, preferring the checked-out one."""
    listing = "for-each-ref", f"--points-at={found.head}", "--format=%(refname:short)", "refs/heads"
    names, current = found.scope.git.text(*listing).split(), found.scope.git.symbolic("HEAD")
    return next((name for name in (revision, current, *names) if name in names), None)


@blocking
def _continued_since(target: Target, *, is_push: bool) -> float:
    """Find when the base was committed, if it is only an earlier state of the branch itself."""
    span, name = target.span, target.files.branch
    is_its_own_base = name and name in (span.base, (span.base or "").partition("/")[2])
    if not (span.old and (is_push or is_its_own_base)):
        return 0
    if name == span.base and not span.new and span.old == target.files.head:
        # With no remote, work on `main` must not look as if it had passed.
        target.notes.append(
            f"{name} is the base itself, so its commits are not checked. Give --base for that."
        )
    return int(target.files.scope.git.text("log", "-1", "--format=%ct", span.old, "--"))


@blocking
def _callers_in_base(
    snapshots: Snapshots, target: Target, read_at: dict[str, str]
) -> dict[str, tuple[str, ...]]:
    scope = target.files.scope
    if not (read_at and target.span.base and (tip := scope.git.commit_of(target.span.base))):
        return {}
    if tip == target.files.head:  # The branch is in its base already.
        return {}
    return base_callers.gained(files.of_commit(snapshots, scope, tip), target.raw, read_at)
