"""Each repository's findings, from every source, across its branches and worktrees."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from anyio.abc import TaskGroup

from codexd.findings import branches
from codexd.findings.coverage import Coverage
from codexd.findings.dismissals import Dismissals
from codexd.findings.entries import Entries
from codexd.findings.lost import LostFindings
from codexd.findings.roots import from_top, relative_to
from codexd.findings.sightings import Sightings
from codexd.findings.tables import FindingTables
from codexd.findings.tracking import TrackedFinding
from codexd.findings.twins import Twins
from codexd.offload import in_thread
from codexd.project.files import ProjectFiles
from codexd.project.marker import Checkout
from codexd.protocol.events import Publish
from codexd.protocol.findings import SEVERITIES, Finding, FindingStatus, Severity, worst_first
from codexd.store import Store
from codexd.worktree.git import Git

_FIXED_ELSEWHERE = 1000


class Ledger:
    """It answers questions itself, and hands each kind of change to the part that makes it."""

    def __init__(
        self, store: Store, coverage: Coverage, publish: Publish, tasks: TaskGroup
    ) -> None:
        self._tables = tables = FindingTables(store)
        self.tracked, self.open_counts = tables.tracked, tables.open_counts
        self.totals, self.new_by_day = tables.totals, tables.new_by_day

        sightings = Sightings(store, tables, publish)
        self.refresh, self.current, self.get = sightings.refresh, sightings.current, sightings.get

        twins = Twins(store, tables, tasks)
        entries = Entries(store, tables, sightings, coverage, twins)
        self.to_tell, self.is_undone_by = entries.to_tell, entries.is_undone_by
        self.preview, self.record = entries.preview, entries.record

        dismissals = Dismissals(store, tables, sightings)
        self.dismiss, self.restore = dismissals.dismiss, dismissals.restore
        self.uphold = dismissals.uphold

        lost = LostFindings(store, tables, sightings, twins)
        self.has_lost, self.follow_moves = lost.has_lost, lost.follow_moves

    async def all_tracked(self, ids: Sequence[str]) -> list[TrackedFinding]:
        wanted = list(dict.fromkeys(id.strip().lower() for id in ids))
        found = {finding.id: finding for finding in await self._tables.load(wanted)}
        return [found.get(id) or self.tracked(id) for id in wanted]

    def listed(
        self,
        checkout: Checkout,
        status: FindingStatus,
        *,
        under: str = "",
        severities: Collection[Severity] = SEVERITIES,
        limit: int = -1,
    ) -> list[Finding]:
        """As of the last `refresh`. `under` and the findings' files are relative to the root."""
        place = f"{checkout.prefix}{under}".rstrip("/")
        seen = self._tables.sightings(checkout, status, place and f"{place}/", severities, limit)
        return sorted(
            (relative_to(checkout.root, sighting.finding) for sighting in seen), key=worst_first
        )

    async def brought_in(
        self,
        files: ProjectFiles,
        base: ProjectFiles,
        changed: Collection[str],
        renamed: Mapping[str, str],
        reviewed_as: Collection[tuple[str, str]],
    ) -> list[Finding]:
        """The findings that are open in `files` and not in `base`, which differs in `changed`.

        Those that would be, had an agent not dismissed them, are among them.
        `reviewed_as` pairs files with names under which they were reviewed, as `renamed` does with
        their names in the base. What is not checked out has had no search for moved code.
        """
        checkout, prefix = files.checkout, files.checkout.prefix
        moved = [(prefix + new, prefix + old) for new, old in (*renamed.items(), *reviewed_as)]
        paths = {*(prefix + path for path in changed), *(old for _, old in moved)}
        known = await self._tables.load(self._tables.ids_in(checkout.repository, paths))
        names: defaultdict[str, list[str]] = defaultdict(list)
        for new, old in moved:
            names[old].append(new)
        for finding in known:
            finding.paths += [new for old in finding.paths for new in names[old]]
        found = await in_thread(branches.brought_in, known, files, base, renamed) if known else []
        return [from_top(checkout, finding) for finding in found]

    async def open_elsewhere(self, checkout: Checkout, git: Git) -> dict[str, list[str]]:
        """Which of the findings that are not open here are open on each other local branch."""
        git = git.at(checkout.top)
        if not (others := await in_thread(branches.others, git)):
            return {}
        absent = self._tables.ids_with(checkout, "absent")
        fixed = self._tables.ids_with(checkout, "fixed", _FIXED_ELSEWHERE)
        findings = await self._tables.load(absent + fixed)
        return await in_thread(branches.open_on, git, others, findings) if findings else {}
