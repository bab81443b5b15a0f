"""Methods that find and ask a Codex in a tmux pane."""

from codexd.daemon.methods.places import workspace_at
from codexd.daemon.rpc import Call, handles
from codexd.jobs.chat import conversation, panes
from codexd.protocol import chat
from codexd.protocol.jobs import Job


@handles(chat.PANES, waits=True)
async def list_panes(call: Call, params: chat.InTmux) -> list[chat.Pane]:
    return await (await panes.TmuxSession.around(params, call.env)).describe()


@handles(chat.SEND, waits=True)
async def send(call: Call, params: chat.StartChat) -> Job:
    place = await workspace_at(call, params.cwd)
    return (await conversation.start(call.app.jobs, place, call.env, params)).public()
