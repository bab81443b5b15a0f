"""What each message from the editor does."""

import os
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path

from codexd import client
from codexd.lsp.buffers import Buffer
from codexd.lsp.connection import EditorConnection
from codexd.protocol import api
from codexd.protocol.text import one_line

DISMISS, REVIEW = "codexd.dismiss", "codexd.review"
# Later reviews are told the reason, and a code action cannot ask for one.
_REASONS = {
    "wrong": "The user says that this is not a problem.",
    "accepted": "The user knows of this and accepts it.",
}

server = EditorConnection()


def _path(uri: str | None) -> Path | None:
    path = to_fs_path(uri) if uri else None
    return Path(os.path.realpath(path)) if path and "\0" not in path else None


@server.feature(types.INITIALIZED)
def initialized(_: types.InitializedParams) -> None:
    folders = (folder.uri for folder in server.workspace.folders.values())
    for path in filter(None, map(_path, {server.workspace.root_uri, *folders})):
        server.open_project(path)


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def did_open(params: types.DidOpenTextDocumentParams) -> None:
    document = params.text_document
    if path := _path(document.uri):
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


@server.feature(types.TEXT_DOCUMENT_DID_SAVE, types.SaveOptions(include_text=False))
def did_save(params: types.DidSaveTextDocumentParams) -> None:
    uri = params.text_document.uri
    buffer, file = server.buffers.get(uri), to_fs_path(uri)
    if buffer and file and (before := buffer.save()) is not None:
        # The daemon gets the name that was opened, so that it can tell a link.
        server.open_project(buffer.path, api.Edit(path=file, before=before))


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def did_close(params: types.DidCloseTextDocumentParams) -> None:
    if server.buffers.pop(params.text_document.uri, None):
        server.publish()


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION)
def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
    uri, wanted, actions = params.text_document.uri, params.range, []
    for shown in server.shown.get(uri, []):
        if shown.range.start.line <= wanted.end.line and wanted.start.line <= shown.range.end.line:
            title = one_line(shown.message.partition("\n")[0], 60)
            for word, reason in _REASONS.items():
                command = types.Command(f"Dismiss as {word}: {title}", DISMISS)
                command.arguments = [shown.code, reason]
                actions.append(_action(command, types.CodeActionKind.QuickFix, [shown]))
    if (path := _path(uri)) and server.is_reviewed(path):
        command = types.Command("Review this file now", REVIEW, arguments=[uri])
        actions.append(_action(command, types.CodeActionKind.Source, None))
    only = params.context.only
    return [action for action in actions if not only or action.kind in only]


def _action(
    command: types.Command, kind: types.CodeActionKind, about: list[types.Diagnostic] | None
) -> types.CodeAction:
    return types.CodeAction(f"codexd: {command.title}", kind, about, command=command)


@server.command(DISMISS)
def dismiss(id: str, reason: str) -> None:
    server.later(lambda: client.call(api.DISMISS, api.Dismiss(id=id, reason=reason)))


@server.command(REVIEW)
def review(uri: str) -> None:
    def then(answer: api.Queued) -> None:
        if not answer.queued:
            server.warn(f"the file is not reviewed: {answer.reason}")

    edit = api.Edit(path=to_fs_path(uri) or uri)
    server.later(lambda: client.call(api.REVIEW_FILE, edit), then)
