"""Each repository's findings, from every source, across its branches and worktrees."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from codexd.changes import traits
from codexd.changes.coverage import Coverage
from codexd.findings import branches, gate, moves
from codexd.findings.dismissals import Dismissals
from codexd.findings.entries import Entries
from codexd.findings.gate import BranchFindings, Lineage
from codexd.findings.homes import Homes
from codexd.findings.roots import from_top
from codexd.findings.sightings import Sightings
from codexd.findings.tables import FindingTables
from codexd.findings.tracking import TrackedFinding
from codexd.offload import blocking, in_thread
from codexd.project.marker import Checkout
from codexd.protocol.events import Publish
from codexd.scope.files import ProjectFiles
from codexd.store import Store
from codexd.worktree.git import Git, GitError

_FIXED_ELSEWHERE = 1000
_SEARCHES_REMEMBERED = 64
_SNAPSHOTS_SEARCHED = 20


class Ledger:
    """Answers questions about findings. Its parts make the changes.

    `entries` takes in reviews, `dismissals` takes people's decisions, and `sightings` keeps each
    checkout's statuses true to its files.
    """

    def __init__(self, store: Store, coverage: Coverage, publish: Publish) -> None:
        self.tables = tables = FindingTables(store)
        self.homes = homes = Homes(store, tables)
        self.sightings = sightings = Sightings(store, tables, homes, publish)
        self.dismissals = dismissals = Dismissals(tables, sightings)
        self.entries = Entries(store, tables, sightings, dismissals, homes, coverage)
        self._searched: dict[Path, tuple[ProjectFiles, set[str]]] = {}

    async def all_tracked(self, ids: Sequence[str]) -> list[TrackedFinding]:
        wanted = list(dict.fromkeys(id.strip().lower() for id in ids))
        found = {finding.id: finding for finding in await self.tables.load(wanted)}
        return [found.get(id) or self.tables.tracked(id) for id in wanted]

    async def follow_moves(self, files: ProjectFiles) -> None:
        """Bring the checkout's findings up to date, and seek those whose code has left its file."""
        checkout = files.checkout
        await self.sightings.refresh(checkout)
        earlier, searched = self._searched.pop(files.root, (files, set()))
        ids = self.tables.lost_ids(checkout)
        self._searched[files.root] = files, set(ids)
        if len(self._searched) > _SEARCHES_REMEMBERED:
            del self._searched[next(iter(self._searched))]
        if earlier.tree.id == files.tree.id:
            ids = [id for id in ids if id not in searched]
        if not ids:
            return
        homes = await in_thread(_new_homes, earlier, files, await self.tables.load(ids), searched)
        self.tables.put(*(f.moved_to(homes[f.id]) for f in self.tables.some(homes)))
        await self.sightings.refresh(checkout, homes.values())

    async def standing(
        self,
        files: ProjectFiles,
        base: ProjectFiles,
        lineage: Lineage,
        renamed: Mapping[str, str],
        reviewed_as: Collection[tuple[str, str]],
    ) -> BranchFindings:
        """Judge the findings that a branch has to answer for.

        `reviewed_as` pairs files with names under which they were reviewed, as `renamed` does with
        their names in the base.
        """
        checkout, prefix = files.checkout, files.checkout.prefix
        names: defaultdict[str, list[str]] = defaultdict(list)
        for new, old in (*renamed.items(), *reviewed_as):
            names[prefix + old].append(prefix + new)
        ids = self.tables.ids_in(checkout.repository, {*lineage.changed, *names})
        known = await self.tables.load(ids | self.tables.ids_ruled_by(lineage.relied_on))
        known = [finding for finding in known if finding.repository == checkout.repository]
        if not known:
            return BranchFindings()
        for finding in known:
            finding.paths += [new for old in finding.paths for new in names[old]]
        found = await in_thread(_judge, known, files, base, renamed, lineage)
        return BranchFindings(
            *([from_top(checkout, f) for f in some] for some in vars(found).values())
        )

    async def open_elsewhere(self, checkout: Checkout, git: Git) -> dict[str, list[str]]:
        """Which of the findings that are not open here are open on each other local branch."""
        absent = self.tables.ids_with(checkout, "absent")
        fixed = self.tables.ids_with(checkout, "fixed", _FIXED_ELSEWHERE)
        findings = await self.tables.load(absent + fixed)
        git = git.at(checkout.top)
        return await in_thread(branches.open_on_others, git, findings) if findings else {}


@blocking
def _new_homes(
    earlier: ProjectFiles, now: ProjectFiles, lost: list[TrackedFinding], searched: set[str]
) -> dict[str, str]:
    """Seek each finding in what has changed since the last search, or since it was raised."""
    by_start = defaultdict(list)
    for finding in sorted(lost, key=lambda finding: -finding.created):
        raised_in = finding.tree, finding.commit
        by_start[(earlier.tree.id, None) if finding.id in searched else raised_in].append(finding)
    homes: dict[str, str] = {}
    for (tree, commit), some in list(by_start.items())[:_SNAPSHOTS_SEARCHED]:
        with suppress(GitError):
            if then := files_then(now, tree, commit):
                homes |= moves.between(then, now, some)
    return homes


@blocking
def files_then(now: ProjectFiles, tree: str, commit: str | None) -> ProjectFiles | None:
    """Open an earlier snapshot of the files, or its commit if that is all that is left."""
    if tree and now.store.objects.git.objects([tree]):
        return replace(now, tree=now.store.tree(tree))
    return now.at(commit) if commit else None


@blocking
def _judge(
    findings: list[TrackedFinding],
    files: ProjectFiles,
    base: ProjectFiles,
    renamed: Mapping[str, str],
    lineage: Lineage,
) -> BranchFindings:
    prefix = files.checkout.prefix
    paths = {path[len(prefix) :] for f in findings for path in f.files if path.startswith(prefix)}
    hidden = {prefix + path for path in files.scope.withheld(paths)}
    findings = [finding for finding in findings if not hidden.issuperset(finding.paths)]
    base = replace(base, withheld=())  # What is only on the disk is no part of it.
    then = traits.with_texts(base, {*paths, *(renamed[path] for path in paths if path in renamed)})
    then |= {new: then[old] for new, old in renamed.items() if old in then}
    sides = traits.with_texts(files, paths), then
    now, before = ({prefix + path: text for path, text in side.items()} for side in sides)
    return gate.judge(findings, now, before, lineage)
