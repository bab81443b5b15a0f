"""Which of a batch's changes need a request, and what is shown of each. The rest end here."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

import anyio

from codexd.background import briefing
from codexd.background.outcomes import Outcomes, Subject
from codexd.background.queue import Change
from codexd.findings.ledger import Entry
from codexd.project import scope
from codexd.project.marker import Project
from codexd.review import masked, requests
from codexd.review.change import FileChange
from codexd.worktree import diff, git, source, stamps

if TYPE_CHECKING:
    from codexd.background.service import Pair

MAX_PARTS = 8
# Seconds between a file's being written and the arrival of its hook.
_EDIT_HOOK_LAG = 0.5


def _ruled_out(project: Project, paths: list[str]) -> dict[str, str]:
    """Why not to review each of those that are out of scope. The rules may have changed."""
    by_name = {path: scope.excluded(path, project.ignore, project.include) for path in paths}
    reasons = git.ignored(project.root, paths) | scope.linked_secrets(project.root)
    return reasons | {path: reason for path, reason in by_name.items() if reason}


class Triage:
    def __init__(self, pair: "Pair", project: Project, outcomes: Outcomes) -> None:
        self._pair, self._project, self._outcomes = pair, project, outcomes

    async def subjects(self) -> list[Subject]:
        project, files = self._project, []
        ruled_out = await anyio.to_thread.run_sync(
            _ruled_out, project, list(self._outcomes.unsettled)
        )
        for change in list(self._outcomes.unsettled.values()):
            if reason := ruled_out.get(change.path):
                self._outcomes.skip(change, reason, None)
                continue
            if not (file := await self._read(change)):
                continue
            self._follow_rename(file)
            known = self._pair.ledger.known(project.key, change.path, file.text)
            digest = source.digest(file.text)
            verdict = self._outcomes.earlier_verdict(file)
            if file.text == file.baseline:
                self._outcomes.skip(change, "unchanged", file.text)
            elif not verdict and any(e.origin == digest and e.status != "dismissed" for e in known):
                self._outcomes.skip(change, "reverted", file.text)
            elif verdict:
                file.reported, file.fixed = verdict.findings, {entry.id for entry in known}
                self._outcomes.enter(file, verdict)
            elif await self._view(file, known):
                files.append(file)
        return files

    async def _text_of(self, change: Change) -> str | None:
        """The file now, unless it holds a later edit: that one has its own author and review."""
        pair, root = self._pair, self._project.root
        text = source.read(root, change.path)
        if text == change.latest:
            return text

        def is_overtaken() -> bool:
            later = "project = ? AND path = ? AND state != 'running'"
            return bool(pair.changes.count(later, change.project, change.path))

        if written := stamps.of(root / change.path):
            left = min(written.ctime + _EDIT_HOOK_LAG - time.time(), _EDIT_HOOK_LAG)
            await pair.changed.until(is_overtaken, max(left, 0))
        return change.latest if is_overtaken() else source.read(root, change.path)

    async def _read(self, change: Change) -> Subject | None:
        try:
            text = await self._text_of(change)
        except source.NotText as unreadable:
            self._outcomes.skip(change, str(unreadable), None)
            return None
        if text is None:
            self._outcomes.skip(change, "unreadable: the file was deleted", None, deleted=True)
        elif reason := scope.excluded_text(text):
            self._outcomes.skip(change, reason, None)
        else:
            return Subject(change, diff.merge(change.baseline, change.latest, text), text)
        return None

    def _follow_rename(self, file: Subject) -> None:
        """A file that is new to us may be one whose findings we hold under another name."""
        pair, project, path = self._pair, self._project.key, file.change.path
        if file.baseline and pair.changes.settled_text(project, path) is not None:
            return
        missing = pair.ledger.missing_files(project)
        texts = {old: pair.changes.settled_text(project, old) or "" for old in missing}
        if old := diff.most_alike(file.text, texts):
            pair.ledger.rename(project, old, path, file.text)
            file.baseline = file.baseline or texts[old]

    async def _view(self, file: Subject, known: list[Entry]) -> bool:
        path, limit = file.change.path, self._project.settings.max_file_bytes
        lines = tuple(entry.line for entry in known if entry.status == "open")

        def view() -> list[requests.Part]:
            change = replace(
                FileChange.of(path, file.baseline, file.text), earlier=briefing.earlier(known)
            )
            return requests.parts_of(change, limit, lines)

        file.parts = await anyio.to_thread.run_sync(view)
        shown = file.parts[0].change
        masked.update(self._pair.store, self._project.root, [path] * shown.masked)
        if not shown.hunks:
            self._outcomes.skip(
                file.change, "unchanged, but for masked secrets or a final newline", file.text
            )
        elif len(file.parts) > MAX_PARTS:
            reason = (
                f"the change would need more than {MAX_PARTS} requests. Run `codexd review` on it"
            )
            self._pair.mailbox.notify(self._project.key, f"{path} was not reviewed: {reason}.")
            self._outcomes.skip(file.change, reason, file.text)
        return path in self._outcomes.unsettled
