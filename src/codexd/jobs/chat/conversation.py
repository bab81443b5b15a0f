"""A chat as a job: wait for the pane, send once, watch. It uses no worker of the pool."""

import math
from collections.abc import Mapping

import anyio
import msgspec

from codexd.jobs.chat import sending
from codexd.jobs.chat.panes import CodexPane, TmuxSession
from codexd.jobs.chat.watching import Watch
from codexd.jobs.runner import JobRecord, Run, Runner
from codexd.jobs.workspace import Workspace
from codexd.offload import in_thread
from codexd.protocol.chat import StartChat
from codexd.protocol.jobs import ChatResult
from codexd.protocol.rpc import Code, CodexdError
from codexd.protocol.text import printable
from codexd.scope.files import mask

_CHECK_EVERY = 0.5


class Chat(msgspec.Struct):
    """What a later daemon needs to carry on. The prompt is kept only until it is pasted."""

    target: CodexPane
    prompt: str
    wait: bool


async def start(
    runner: Runner, place: Workspace, env: Mapping[str, str], request: StartChat
) -> JobRecord:
    if not request.prompt.strip():
        raise CodexdError(Code.INVALID_PARAMS, "The prompt is empty.")
    target = await (await TmuxSession.around(request, env)).choose(request.pane)
    queue = f"codex-tui {target.pid}"
    if not (request.wait or _is_moving(runner.first_in(queue))):
        try:
            await sending.require_ready(
                target, patient=runner.ended_within(queue, sending.TO_CATCH_UP)
            )
        except CodexdError:
            if not _is_moving(runner.first_in(queue)):  # Another call may have got in meanwhile.
                raise
    result = ChatResult(pane=target.pane)
    # An escape character could end the paste, and make keys of the rest.
    plain = printable(request.prompt)
    prompt = await in_thread(mask, plain)
    if plain != request.prompt.replace("\r\n", "\n"):
        result.notes.append("Control characters in the prompt were replaced.")
    if prompt != plain:
        result.notes.append("What looked like a token in the prompt was masked.")
    root, chat = str(place.root), Chat(target, prompt, request.wait)
    return runner.start("chat", prompt, root, request.session, result, work, math.inf, queue, chat)


def _is_moving(ahead: JobRecord | None) -> bool:
    """Whether the chat ahead will end without a person, so that this one can queue behind it."""
    return ahead is not None and ahead.state == "running" and not ahead.attention


async def work(run: Run) -> None:
    """Send the prompt and follow it. After a restart, a prompt is never pasted again."""
    chat, result = msgspec.json.decode(run.job.state_of_work, type=Chat), run.job.result
    assert isinstance(result, ChatResult)
    if chat.prompt:
        await _until_ready(run, chat)
        message = sending.message(run.job.id, chat.prompt)
        chat.prompt = ""
        run.job.state_of_work = msgspec.Raw(msgspec.json.encode(chat))
        run.note(f"sending to pane {result.pane}")  # This stores that the prompt is used up.
        result.sent = await sending.submit(chat.target, message)
        run.note("waiting for the answer")
    await Watch(run, chat.target, result).until_answered()


async def _until_ready(run: Run, chat: Chat) -> None:
    target = chat.target
    if not chat.wait:
        await sending.require_ready(target, patient=True)
    elif await sending.obstacle(target):
        run.note(f"waiting for pane {target.pane} to be idle; nothing is sent yet", "queued")
        while await sending.obstacle(target):
            await anyio.sleep(_CHECK_EVERY)
