"""Keeps an editor's diagnostics and status in step with the daemon.

Only the event loop touches the state here. Whatever may block runs in a worker thread.
"""

import asyncio
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from codexd import __version__, client
from codexd.lsp import diagnostics, status
from codexd.lsp.buffers import Buffer, on_disk, path_of
from codexd.lsp.diagnostics import Pinned
from codexd.lsp.lifecycle import Lifecycle
from codexd.lsp.status import Badge
from codexd.project import marker
from codexd.protocol import api, events, triage
from codexd.protocol.findings import Finding
from codexd.protocol.rpc import CodexdError, Method, P
from codexd.protocol.text import one_line

T = TypeVar("T")
STATUS, INPUT, DIFF = "codexd/status", "codexd/input", "codexd/diff"
"""Our additions to the protocol. An editor gets those that it lists under `handles`."""


class _ProjectView(NamedTuple):
    """A project's state, and each of its files that has findings, with its saved text."""

    badge: Badge
    files: dict[Path, tuple[str, list[Pinned]]]


class EditorConnection(LanguageServer):
    protocol: Lifecycle

    def __init__(self) -> None:
        # We ask for whole texts, since pygls takes a form feed for a line end and editors do not.
        super().__init__(
            "codexd", __version__, types.TextDocumentSyncKind.Full, protocol_cls=Lifecycle
        )
        self.reviews_saves = True
        self.handles: list[str] = []
        self.buffers: dict[str, Buffer] = {}
        self.shown: dict[str, list[types.Diagnostic]] = {}
        self.projects: dict[str, _ProjectView] = {}
        self._reviews: dict[str, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._to_refresh: set[str] = set()
        self._warned: set[str] = set()
        self._following = False
        # One thread keeps calls in order, and is waited for at exit, so a last save gets through.
        self._worker = ThreadPoolExecutor(1)

    def in_worker(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Queue `work` at once. It runs even if the editor leaves before its turn."""
        return asyncio.shield(asyncio.get_running_loop().run_in_executor(self._worker, work))

    async def ask(self, method: Method[P, T], params: P) -> T:
        """Make a call that the person asked for, after those that are already queued."""
        call = partial(client.call, method, params, patience=client.LONG_PATIENCE)
        return await self.in_worker(call)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` in the background, and show the person any error."""

        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            try:
                task.result()
            except CodexdError as error:
                self.tell(str(error), warning=True)
            except (asyncio.CancelledError, JsonRpcException):
                pass  # The editor has left, or has declined a request.

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(done)

    def tell(self, text: str, *, warning: bool = False) -> None:
        kind = types.MessageType.Warning if warning else types.MessageType.Info
        message = f"codexd: {diagnostics.label(text, 600)}"
        self.window_show_message(types.ShowMessageParams(kind, message))

    def open_project(
        self, path: Path, first: Callable[[marker.Project], object] | None = None
    ) -> None:
        """Show the findings of the project at `path`, after running `first` in the worker.

        Outside a project it does nothing, and starts no daemon.
        """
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
                on_loop(self.projects.setdefault, project.key, _ProjectView(status.STOPPED, {}))
                if first:
                    first(project)
            return project

        async def show(found: asyncio.Future[marker.Project | None]) -> None:
            if not (project := await found):
                return
            if project.off:
                self._show(project.key, _ProjectView(Badge("off", "off", project.off), {}))
            else:
                self.refresh(project.key)
            problems = project.first_problems
            for problem in [f"reviews are off. {project.off}"] if project.off else problems:
                if problem not in self._warned:
                    self._warned.add(problem)
                    self.tell(problem, warning=True)

        self.spawn(show(self.in_worker(work)))

    def refresh(self, project: str) -> None:
        """Read a project's state again. Requests that pile up cause one read."""

        def work() -> _ProjectView | None:
            self._to_refresh.discard(project)
            return _read(project)

        async def show() -> None:
            view = await self.in_worker(work)
            self._show(project, view or self.projects[project]._replace(badge=status.STOPPED))

        if project not in self._to_refresh:
            self._to_refresh.add(project)
            self.spawn(show())

    def _show(self, project: str, view: _ProjectView) -> None:
        known, self.projects[project] = self.projects.get(project), view
        self.publish()
        if view.files != (known.files if known else {}):
            self.refresh_lenses()
        if STATUS in self.handles:
            self.protocol.notify(STATUS, {"project": project, **view.badge._asdict()})

    def findings_in(self, uri: str) -> list[tuple[types.Diagnostic, Finding]]:
        """Pair each diagnostic that a file shows with its finding."""
        path = path_of(uri)
        files = [view.files[path] for view in self.projects.values() if path in view.files]
        known = {pin.finding.id: pin.finding for _, pins in files for pin in pins}
        return [(shown, known[str(shown.code)]) for shown in self.shown.get(uri, [])]

    def refresh_lenses(self) -> None:
        workspace = self.client_capabilities.workspace
        if workspace and workspace.code_lens and workspace.code_lens.refresh_support:
            self.workspace_code_lens_refresh(None)

    def publish(self, only: Buffer | None = None) -> None:
        """Send the editor the diagnostics of each file where they have changed."""
        units = self.workspace.position_codec.client_num_units
        wanted: dict[str, list[types.Diagnostic]] = {}
        for view in self.projects.values():
            for path, (saved, pins) in view.files.items():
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
            for project in self.projects:
                self.refresh(project)
            return
        if event.project not in self.projects:
            return
        self.refresh(event.project)
        match event:
            case events.ReviewStarted():
                self._reviews[event.id] = finished = asyncio.Event()
                if STATUS not in self.handles:  # Or the status bar would say it twice.
                    self.spawn(self.show_progress("Reviewing", ", ".join(event.files), finished))
            case events.ReviewFinished(review=review):
                self._reviews.pop(event.id, asyncio.Event()).set()
                if review and review.cause:
                    files = ", ".join(review.files)
                    self.tell(f"the review of {files} failed: {review.cause}", warning=True)
            case events.PauseChanged(pause=pause) if pause and pause.kind != "manual":
                self.tell(f"reviews are paused: {pause.reason}", warning=True)
            case events.EditSkipped():
                message = one_line(f"skipped {event.file}: {event.reason}", 600)
                self.window_log_message(types.LogMessageParams(types.MessageType.Info, message))

    async def show_progress(self, title: str, subject: str, finished: asyncio.Event) -> None:
        window, progress = self.client_capabilities.window, self.work_done_progress
        if window and window.work_done_progress:
            await progress.create_async(token := os.urandom(8).hex())
            message = diagnostics.label(subject, 80)
            progress.begin(token, types.WorkDoneProgressBegin(title, message=message))
            await finished.wait()
            progress.end(token, types.WorkDoneProgressEnd())


def _read(project: str) -> _ProjectView | None:
    """Fetch a project's state and open findings. Returns None while no daemon runs."""
    try:
        with client.Client(start=False) as daemon:
            state = daemon.call(api.STATUS, api.Where(path=project))
            wanted = api.ListFindings(path=project, limit=triage.MAX_IDS)
            findings = [] if state.state == "off" else daemon.call(api.FINDINGS, wanted)
    except client.Disconnected:
        return None
    findings = [finding for finding in findings if not finding.unfinished]
    by_file: dict[Path, list[Finding]] = {}
    for finding in findings:
        if not finding.stale:
            by_file.setdefault(Path(finding.project, finding.file), []).append(finding)
    texts = {path: on_disk(path) for path in by_file}
    files = {path: (text, diagnostics.pin(by_file[path], text)) for path, text in texts.items()}
    return _ProjectView(status.badge(state, findings), files)


server = EditorConnection()
