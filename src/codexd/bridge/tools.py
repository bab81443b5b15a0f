"""The MCP tools. There are two, so that a host can approve the harmless commands by themselves."""

import json
import os
from threading import Event

from codexd.bridge import access, names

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
    {
        "name": name,
        "description": description,
        "inputSchema": _INPUT,
        # Plan mode allows only tools that are read-only. Both can send code to Codex.
        "annotations": {"readOnlyHint": name == names.RUN, "openWorldHint": True},
    }
    for name, description in {
        names.RUN: "Run `codexd ARGS` that only read or review",
        names.WRITE: "Run `codexd ARGS` that change something",
    }.items()
]
_ALLOW = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
_REMEMBERED = 64
_MEANINGS = {0: "done", 1: "findings", 2: "wrong usage", 3: "could not run, or has not finished"}
_PART = 20_000
"""A result has at most about this many bytes. Of a much longer one, Claude Code shows 2 KB."""
_GLANCE = 600


class Toolbox:
    def __init__(self, env: dict[str, str]) -> None:
        self._env = env
        self._places: dict[str, tuple[str, str]] = {}
        """The folder and the session that the hook has given for each coming call."""
        self._unread: dict[str, str] = {}
        """The parts of long results that are still to be fetched."""

    def prepare(self, given: JsonObject) -> JsonObject:
        """Answer Claude Code's hook before a call, and note the call's folder and session.

        Both can change while this server runs, and the call itself carries neither.
        """
        self._places[str(given.get("call"))] = str(given.get("cwd")), str(given.get("session"))
        _forget_oldest(self._places)
        try:
            args = _words(json.loads(str(given.get("args"))))
        except (ValueError, RecursionError):
            args = None
        allowed = args and (args[0] == names.MORE or access.is_unprompted(args))
        return _result(json.dumps({"hookSpecificOutput": _ALLOW} if allowed else {}))

    def call(self, tool: str, given: JsonObject, call: str, cancelled: Event) -> JsonObject:
        from codexd.bridge import command

        cwd, session = self._places.pop(call, ("", ""))
        args, stdin = _words(given.get("args")), given.get("stdin") or ""
        if args is None or not isinstance(stdin, str):
            usage = 'Give `args` as a list of words, such as ["status"], and `stdin` as text.'
            return _result(usage, failed=True)
        if args[:1] == [names.MORE]:
            if rest := self._unread.pop("".join(args[1:]), None):
                return _result(self._first_part(rest))
            return _result("That part is not kept. Ask for the result again.", failed=True)
        if tool not in (names.WRITE, access.tool_for(args)):
            refusal = f"That changes something. Use the `{names.WRITE}` tool for it."
            return _result(refusal, failed=True)
        env = self._env | ({"CLAUDE_CODE_SESSION_ID": session} if session else {})
        code, text = command.run(
            args, cwd=cwd or os.curdir, env=env, stdin=stdin, cancelled=cancelled
        )
        head = f"[Exit {code}: {_MEANINGS.get(code, 'interrupted')}]"
        if len(text) > _GLANCE and "\n" in text[-_GLANCE:]:
            # A command ends with its verdict, or with the next step.
            ending = text[-_GLANCE:].split("\n", 1)[-1].rpartition("\n\n")[2]
            head += f"\n{ending}\n[That is how the output ends. It begins here.]"
        return _result(f"{head}\n{self._first_part(text)}".rstrip(), failed=code not in (0, 1))

    def _first_part(self, text: str) -> str:
        """Return as many lines as a result holds, and keep the rest for a later call."""
        part = text.encode()[:_PART].decode(errors="ignore")
        if part == text:
            return text
        part, name = part[: part.rfind("\n", len(part) // 2) + 1] or part, os.urandom(3).hex()
        self._unread[name] = text[len(part) :]
        _forget_oldest(self._unread)
        call = json.dumps({"args": [names.MORE, name]})
        return f"{part}\n[There is more. For the next part, call `{names.RUN}` with {call}]"


def _forget_oldest(kept: dict[str, str] | dict[str, tuple[str, str]]) -> None:
    if len(kept) > _REMEMBERED:
        kept.pop(next(iter(kept)), None)


def _words(given: object) -> list[str] | None:
    if not (isinstance(given, list) and all(isinstance(word, str) for word in given)):
        return None
    return given[1:] if given[:1] == ["codexd"] else given


def _result(text: str, *, failed: bool = False) -> JsonObject:
    return {"content": [{"type": "text", "text": text}], "isError": failed}
