"""Connects an editor to the daemon.

Only the event loop touches the state here. Whatever may block runs in a worker thread.
"""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from codexd import __version__, client
from codexd.lsp import diagnostics
from codexd.lsp.buffers import Buffer, on_disk
from codexd.lsp.diagnostics import Pinned
from codexd.lsp.lifecycle import Lifecycle
from codexd.project import marker
from codexd.protocol import api, events
from codexd.protocol.findings import Finding
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import one_line

T = TypeVar("T")
_Files = dict[Path, tuple[str, list[Pinned]]]
"""This holds each file that has findings, with its saved text."""


class EditorConnection(LanguageServer):
    protocol: Lifecycle

    def __init__(self) -> None:
        # We ask for whole texts, since pygls takes a form feed for a line end and editors do not.
        super().__init__(
            "codexd", __version__, types.TextDocumentSyncKind.Full, protocol_cls=Lifecycle
        )
        self.buffers: dict[str, Buffer] = {}
        self.shown: dict[str, list[types.Diagnostic]] = {}
        self._projects: dict[str, _Files] = {}
        self._reviews: dict[str, asyncio.Event] = {}
        self._progress: set[asyncio.Task[None]] = set()
        self._to_refresh: set[str] = set()
        self._warned: set[str] = set()
        self._following = False
        # One thread keeps calls in order, and is waited for at exit, so a last save gets through.
        self._worker = ThreadPoolExecutor(1)

    def later(self, work: Callable[[], T], then: Callable[[T], object] | None = None) -> None:
        def done(future: asyncio.Future[T]) -> None:
            try:
                result = future.result()
            except CodexdError as error:
                self.warn(str(error))
            else:
                if then:
                    then(result)

        asyncio.get_running_loop().run_in_executor(self._worker, work).add_done_callback(done)

    def warn(self, text: str, *, once: bool = False) -> None:
        if text not in self._warned:
            self._warned |= {text} if once else set()
            message = f"codexd: {one_line(text, 600)}"
            self.window_show_message(types.ShowMessageParams(types.MessageType.Warning, message))

    def open_project(self, path: Path, edit: api.Edit | None = None) -> None:
        """Show the findings of the project at `path`. Outside one, no daemon is started."""
        loop = asyncio.get_running_loop()

        def on_loop(callback: Callable[..., object], *args: object) -> None:
            with suppress(RuntimeError):  # The editor has left.
                loop.call_soon_threadsafe(callback, *args)

        def work() -> marker.Project | None:
            project = marker.find(path, os.environ)
            if project and not project.off:
                if not self._following:
                    client.follow(partial(on_loop, self._on_event))
                    self._following = True
                on_loop(self._projects.setdefault, project.key, {})
                if edit:
                    client.call(api.EDIT, edit)
            return project

        def then(project: marker.Project | None) -> None:
            if project and project.off:
                self.warn(f"reviews are off. {project.off}", once=True)
            elif project:
                for problem in project.first_problems:
                    self.warn(problem, once=True)
                self._refresh(project.key)

        self.later(work, then)

    def is_reviewed(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._projects))

    def _refresh(self, project: str) -> None:
        def work() -> _Files | None:
            self._to_refresh.discard(project)
            return _open_findings(project)

        def then(files: _Files | None) -> None:
            if files is not None:
                self._projects[project] = files
                self.publish()

        if project not in self._to_refresh:
            self._to_refresh.add(project)
            self.later(work, then)

    def publish(self, only: Buffer | None = None) -> None:
        """Send the editor the diagnostics of each file where they have changed."""
        units = self.workspace.position_codec.client_num_units
        wanted: dict[str, list[types.Diagnostic]] = {}
        for files in self._projects.values():
            for path, (saved, pins) in files.items():
                if not only or path == only.path:
                    texts = {b.uri: b.text for b in self.buffers.values() if b.path == path}
                    for uri, text in (texts or {path.as_uri(): saved}).items():
                        wanted[uri] = diagnostics.place(pins, text, units)
        # Withdrawals go first, since an editor may take two spellings of a URI for one file.
        gone = [] if only else [uri for uri in self.shown if uri not in wanted]
        for uri in (*gone, *wanted):
            now = wanted.get(uri, [])
            if (now or None) != self.shown.pop(uri, None):
                self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, now))
            if now:
                self.shown[uri] = now

    def _on_event(self, event: events.Event | None) -> None:
        if event is None or isinstance(event, events.Missed):
            while self._reviews:
                self._reviews.popitem()[1].set()
            for project in self._projects:
                self._refresh(project)
            return
        if event.project not in self._projects:
            return
        match event:
            case events.FindingChanged() | events.EditQueued():
                self._refresh(event.project)
            case events.ReviewStarted():
                self._reviews[event.id] = finished = asyncio.Event()
                task = asyncio.create_task(self._show_progress(event, finished))
                self._progress.add(task)
                task.add_done_callback(self._progress.discard)
            case events.ReviewFinished(review=review):
                self._reviews.pop(event.id, asyncio.Event()).set()
                if review and review.cause:
                    self.warn(f"the review of {', '.join(review.files)} failed: {review.cause}")
            case events.PauseChanged(pause=pause) if pause and pause.kind != "manual":
                self.warn(f"reviews are paused: {pause.reason}")
            case events.EditSkipped():
                message = one_line(f"skipped {event.file}: {event.reason}", 600)
                self.window_log_message(types.LogMessageParams(types.MessageType.Info, message))

    async def _show_progress(self, review: events.ReviewStarted, finished: asyncio.Event) -> None:
        window, progress = self.client_capabilities.window, self.work_done_progress
        if not (window and window.work_done_progress):
            return
        with suppress(JsonRpcException):  # The editor may decline.
            await progress.create_async(review.id)
            files = one_line(", ".join(review.files), 80)
            progress.begin(review.id, types.WorkDoneProgressBegin("Reviewing", message=files))
            await finished.wait()
            progress.end(review.id, types.WorkDoneProgressEnd())


def _open_findings(project: str) -> _Files | None:
    """Returns None while no daemon runs."""
    try:
        findings = client.call(api.FINDINGS, api.ListFindings(path=project), start=False)
    except client.Disconnected:
        return None
    except CodexdError as error:
        if error.code != Code.PROJECT_OFF:
            raise
        return {}
    by_file: dict[Path, list[Finding]] = {}
    for finding in findings:
        if not finding.stale:
            by_file.setdefault(Path(finding.project, finding.file), []).append(finding)
    texts = {path: on_disk(path) for path in by_file}
    return {path: (text, diagnostics.pin(by_file[path], text)) for path, text in texts.items()}
