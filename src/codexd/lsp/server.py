"""What each message from the editor does."""

from functools import partial

import msgspec
from lsprotocol import types
from pygls.exceptions import JsonRpcInvalidParams

from codexd import client
from codexd.lsp import commands
from codexd.lsp.buffers import Buffer, path_of
from codexd.lsp.connection import INPUT
from codexd.lsp.connection import server as server
from codexd.lsp.diagnostics import label
from codexd.project.marker import Project
from codexd.protocol import api
from codexd.protocol.findings import Finding

# An editor saves by itself at each pause in typing, so such a save waits longer for the next.
_AUTO_SAVE_QUIET_MS, _AUTO_SAVE_MAX_MS = 120_000, 600_000


class _Options(msgspec.Struct, rename="camel"):
    review_saves: bool = True
    handles: list[str] = []


@server.feature(types.INITIALIZE)
def initialize(params: types.InitializeParams) -> None:
    try:
        options = msgspec.convert(params.initialization_options or {}, _Options)
    except msgspec.ValidationError as error:
        raise JsonRpcInvalidParams(f"codexd's initialization options: {error}") from None
    server.reviews_saves, server.handles = options.review_saves, options.handles


@server.feature(types.INITIALIZED)
def initialized(_: types.InitializedParams) -> None:
    folders = (folder.uri for folder in server.workspace.folders.values())
    for path in filter(None, map(path_of, {server.workspace.root_uri, *folders})):
        server.open_project(path)


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def did_open(params: types.DidOpenTextDocumentParams) -> None:
    document = params.text_document
    if path := path_of(document.uri):
        server.buffers[document.uri] = Buffer(document.uri, path, document.text)
        if document.uri in server.shown:
            server.shown[document.uri] = []  # Some editors forget a closed file's diagnostics.
        server.publish()
        server.open_project(path)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def did_change(params: types.DidChangeTextDocumentParams) -> None:
    uri = params.text_document.uri
    if buffer := server.buffers.get(uri):
        buffer.change(server.workspace.get_text_document(uri).source)
        server.publish(buffer)


@server.feature(types.TEXT_DOCUMENT_WILL_SAVE)
def will_save(params: types.WillSaveTextDocumentParams) -> None:
    if buffer := server.buffers.get(params.text_document.uri):
        buffer.saved_by_hand = params.reason == types.TextDocumentSaveReason.Manual


@server.feature(types.TEXT_DOCUMENT_DID_SAVE, types.SaveOptions(include_text=False))
def did_save(params: types.DidSaveTextDocumentParams) -> None:
    if not (buffer := server.buffers.get(params.text_document.uri)):
        return
    # The daemon gets the name that was opened, so that it can tell a link.
    file, before = str(path_of(buffer.uri, real=False)), buffer.save()
    if not server.reviews_saves:
        server.open_project(buffer.path)
    elif before is not None:
        edit = api.Edit(path=file, before=before)
        buffer.is_held = not buffer.saved_by_hand
        server.open_project(buffer.path, partial(_report, edit, is_automatic=buffer.is_held))
    elif buffer.is_held and buffer.saved_by_hand:
        buffer.is_held = False
        server.open_project(buffer.path, lambda _: client.call(api.FLUSH, api.Flush(path=file)))


def _report(edit: api.Edit, project: Project, *, is_automatic: bool) -> None:
    """Queue a save for review. An automatic one gets a longer debounce."""
    slower = {
        "ASK_CODEX_DEBOUNCE_MS": str(max(project.settings.debounce_ms, _AUTO_SAVE_QUIET_MS)),
        "ASK_CODEX_DEBOUNCE_MAX_MS": str(max(project.settings.debounce_max_ms, _AUTO_SAVE_MAX_MS)),
    }
    with client.Client(env=slower if is_automatic else None) as daemon:
        daemon.call(api.EDIT, edit)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def did_close(params: types.DidCloseTextDocumentParams) -> None:
    if server.buffers.pop(params.text_document.uri, None):
        server.publish()


@server.feature(types.TEXT_DOCUMENT_CODE_LENS)
def code_lenses(params: types.CodeLensParams) -> list[types.CodeLens]:
    lenses = []
    for shown, finding in server.findings_in(params.text_document.uri):
        at = shown.range.start
        for command in (types.Command(label(finding.title, 60), ""), *_offers(finding)):
            lenses.append(types.CodeLens(types.Range(at, at), command))
    return lenses


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION)
def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, wanted, actions = params.text_document.uri, params.range, []
    for shown, finding in server.findings_in(uri):
        if shown.range.start.line <= wanted.end.line and wanted.start.line <= shown.range.end.line:
            kind = types.CodeActionKind.QuickFix
            for command in _offers(finding):
                title = f"codexd: {command.title}: {label(finding.title, 60)}"
                actions.append(types.CodeAction(title, kind, [shown], command=command))
    path = path_of(uri)
    if roots := [root for root in server.projects if path and path.is_relative_to(root)]:
        is_paused = server.projects[max(roots, key=len)].badge.state == "paused"
        for command in (
            _offer("Review this file now", "review", uri),
            _offer("Check the branch", "check", uri),
            _offer("Resume reviews", "resume", uri)
            if is_paused
            else _offer("Pause reviews", "pause", uri),
        ):
            title, kind = f"codexd: {command.title}", types.CodeActionKind.Source
            actions.append(types.CodeAction(title, kind, command=command))
    only = params.context.only
    return [action for action in actions if not only or action.kind in only]


def _offers(finding: Finding) -> list[types.Command]:
    """List what can be done with a finding now."""
    id, root = finding.id, finding.project
    if INPUT in server.handles:
        offers = [_offer("Dismiss", "dismiss", id, ""), _offer("Dispute", "dispute", id, root, "")]
    else:
        # Later reviews are told the reason, and the protocol has no way to ask for one.
        wrong = "The user says that this is not a problem."
        offers = [
            _offer("Dismiss as wrong", "dismiss", id, wrong),
            _offer("Dismiss as accepted", "dismiss", id, "The user knows of this and accepts it."),
            _offer("Dispute", "dispute", id, root, wrong),
        ]
    if running := commands.fixing.get(id):
        return [*offers, _offer("Stop fixing", "cancel", running)]
    if not finding.fix:
        return [*offers, _offer("Fix", "fix", id, root)]
    return [
        *offers,
        _offer("Show the fix", "showFix", finding.fix),
        _offer("Apply the fix", "apply", finding.fix),
        _offer("Discard the fix", "discard", finding.fix),
    ]


def _offer(title: str, name: str, *arguments: str) -> types.Command:
    return types.Command(title, f"codexd.{name}", arguments=list(arguments))
