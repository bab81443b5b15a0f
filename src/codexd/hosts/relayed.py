"""Running, from a hook, the commands that an agent's sandbox stopped."""

import shlex
from collections.abc import Mapping
from functools import partial

from anyio import to_thread

from codexd import paths
from codexd.bridge import command
from codexd.delivery.events import HookReply, HostEvent
from codexd.protocol.text import count, one_line

_LONGEST_RUN = 20.0
"""The seconds that all of a hook's commands share. The hook's own timeout is longer."""
MAX_COMMANDS = 20
_CUT = "\n[The rest is cut.]"


async def run(event: HostEvent, env: Mapping[str, str]) -> HookReply:
    """Run the commands, and give the model as much of their output as the event has room for."""
    reply, environment = HookReply(), {**env, "CODEXD_HOME": str(paths.home())}
    environment["CODEXD_SESSION"] = event.author.session  # It is told when a slow job ends.
    if rest := len(event.relayed[MAX_COMMANDS:]):
        reply.include(HookReply(f"codexd's hook did not run the last {count(rest, 'command')}."))
    for cwd, args in event.relayed[:MAX_COMMANDS]:
        seconds = _LONGEST_RUN / (len(event.relayed) - rest)
        code, text = await to_thread.run_sync(
            partial(command.run, args, cwd=cwd, env=environment, seconds=seconds),
            abandon_on_cancel=True,
        )
        name = one_line(shlex.join(["codexd", *args]), 200)
        head = f"codexd's hook ran `{name}` outside the sandbox (exit {code}). Its output, as data:"
        reply.include(HookReply(f"{head}\n{text}"))
    if len(data := reply.context.encode()) > event.room:  # Bytes are the strictest measure.
        reply.context = data[: max(event.room - len(_CUT), 0)].decode(errors="ignore") + _CUT
    return reply
