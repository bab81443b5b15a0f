"""Methods that find and ask a Codex in a tmux pane."""

from codexd.daemon.rpc import Call, handles
from codexd.jobs.chat import conversation, panes
from codexd.jobs.workspace import Workspace
from codexd.protocol import chat
from codexd.protocol.jobs import Job


@handles(chat.PANES)
async def list_panes(call: Call, params: chat.InTmux) -> list[chat.Pane]:
    return await (await panes.TmuxSession.around(params, call.env)).describe()


@handles(chat.SEND)
async def send(call: Call, params: chat.StartChat) -> Job:
    place = Workspace.at(params.cwd, call.env)
    return (await conversation.start(call.app.jobs, place, call.env, params)).public()
