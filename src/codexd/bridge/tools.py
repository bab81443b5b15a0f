"""The MCP tools. There are two, so that a host can approve the harmless commands by themselves."""

import json
import os

from codexd.bridge import access, names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from threading import Event

JsonObject = dict[str, object]

_INPUT = {
    "type": "object",
    "properties": {
        "args": {"type": "array", "items": {"type": "string"}},
        "stdin": {"type": "string"},
    },
}
# Every session pays for these words, so the skills do the explaining.
LISTED = [
    {"name": names.RUN, "description": "Run `codexd ARGS`", "inputSchema": _INPUT},
    {"name": names.WRITE, "description": "Run `codexd ARGS` that write", "inputSchema": _INPUT},
]
_ALLOW = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
_REMEMBERED = 64
_MEANINGS = {1: "findings", 2: "wrong usage", 3: "could not run, or has not finished"}


class Toolbox:
    def __init__(self, env: dict[str, str]) -> None:
        self._env = env
        self._places: dict[str, tuple[str, str]] = {}
        """The hook has given a folder and a session for each of these coming calls."""

    def prepare(self, given: JsonObject) -> JsonObject:
        """Answer Claude Code's hook before a call, and note the call's folder and session.

        Both can change while this server runs, and the call itself carries neither.
        """
        self._places[str(given.get("call"))] = str(given.get("cwd")), str(given.get("session"))
        if len(self._places) > _REMEMBERED:
            del self._places[next(iter(self._places))]
        try:
            args = _words(json.loads(str(given.get("args"))))
        except (ValueError, RecursionError):
            args = None
        allowed = args and access.is_unprompted(args)
        return _result(json.dumps({"hookSpecificOutput": _ALLOW} if allowed else {}))

    def call(self, tool: str, given: JsonObject, call: str, cancelled: "Event") -> JsonObject:
        from codexd.bridge import command

        cwd, session = self._places.pop(call, ("", ""))
        args, stdin = _words(given.get("args")), given.get("stdin") or ""
        if args is None or not isinstance(stdin, str):
            usage = 'Give `args` as a list of words, such as ["status"], and `stdin` as text.'
            return _result(usage, failed=True)
        if tool != names.WRITE and not access.is_harmless(args):
            refusal = f"That needs an approval of its own. Use the `{names.WRITE}` tool for it."
            return _result(refusal, failed=True)
        env = self._env | ({"CLAUDE_CODE_SESSION_ID": session} if session else {})
        code, text = command.run(
            args, cwd=cwd or os.curdir, env=env, stdin=stdin, cancelled=cancelled
        )
        ending = f"\n[Exit {code}: {_MEANINGS.get(code, 'interrupted')}]" if code else ""
        return _result(text + ending or "Done.", failed=code not in (0, 1))


def _words(given: object) -> list[str] | None:
    if not (isinstance(given, list) and all(isinstance(word, str) for word in given)):
        return None
    return given[1:] if given[:1] == ["codexd"] else given


def _result(text: str, *, failed: bool = False) -> JsonObject:
    return {"content": [{"type": "text", "text": text}], "isError": failed}
