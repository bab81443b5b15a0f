"""Methods about the daemon itself."""

import os

from codexd import __version__
from codexd.daemon.methods.places import project_at
from codexd.daemon.rpc import Call, handles
from codexd.protocol import api
from codexd.protocol.rpc import Code, CodexdError, Empty
from codexd.protocol.status import Health


@handles(api.HELLO)
def hello(call: Call, params: api.Hello) -> api.Welcome:
    if params.env is not None:
        if any("\0" in name + value or "=" in name for name, value in params.env.items()):
            raise CodexdError(Code.INVALID_PARAMS, "`env` has a NUL, or a name with `=` in it.")
        call.connection.env = params.env
        call.app.codex.callers.register(params.env)
    return api.Welcome(__version__, api.CAPABILITIES, call.app.info())


@handles(api.SHUTDOWN)
def shutdown(call: Call, params: api.Shutdown) -> api.Stopping:
    if params.successor and not os.access(params.successor, os.X_OK):
        raise CodexdError(Code.INVALID_PARAMS, f"{params.successor} cannot be run.")
    if params.when_quiet or params.successor:
        call.after_reply.append(lambda _: call.app.retire(params.successor))
        return api.Stopping(now=call.app.is_quiet)
    call.after_reply.append(lambda _: call.app.stop())
    return api.Stopping(now=True)


@handles(api.HEALTH, waits=True)
async def health(call: Call, _: Empty) -> Health:
    return await call.app.codex.health(call.caller)


@handles(api.SUBSCRIBE)
async def subscribe(call: Call, params: api.Subscribe) -> api.Subscribed:
    project = (await project_at(call, params.path)).key if params.path else None
    cursor = params.cursor or call.app.events.cursor
    call.after_reply.append(lambda _: call.connection.subscribe(cursor, project))
    return api.Subscribed(cursor)
