"""The socket as a stranger's client meets it, and as docs/socket-api.md describes it."""

import json
import re
import resource
import socket
import sys
import threading
from contextlib import ExitStack
from typing import get_args

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from codexd import __version__
from codexd.daemon.events import KEPT
from codexd.daemon.methods import HANDLERS
from codexd.protocol import schema
from codexd.protocol.events import Event
from codexd.protocol.rpc import MAX_CONNECTIONS, MAX_NESTING, MAX_REQUEST_BYTES, Code
from tests.support.rpc import RpcError
from tests.support.world import CHECKOUT, eventually

DOC = (CHECKOUT / "docs/socket-api.md").read_text()
BUG = "total = 1.5  # BUG:high:floats\n"
HELLO = b'{"jsonrpc": "2.0", "id": "last", "method": "hello"}\n'


@pytest.fixture
def rpc(world):
    with world.connect() as rpc:
        rpc.call("hello", env=world.env)
        yield rpc


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", DOC, re.S)


def cut_to(shown, actual):
    """`actual` with only the fields that `shown` has."""
    if isinstance(shown, dict) and isinstance(actual, dict):
        return {key: cut_to(shown[key], actual[key]) for key in shown if key in actual}
    if isinstance(shown, list) and isinstance(actual, list) and len(shown) == len(actual):
        return list(map(cut_to, shown, actual))
    return actual


def refusal(rpc, method, **params):
    with pytest.raises(RpcError) as raised:
        rpc.call(method, **params)
    return raised.value.code


def skip(rpc, project, *names):
    """An event for each name, at no cost."""
    rpc.call("skip", paths=[project.root / name for name in names], reason="a test")


def test_the_reference_names_every_method_event_and_error():
    rows = set(re.findall(r"^\| `([\w.]+)` \|", DOC, re.M))
    assert set(schema.methods()) == set(HANDLERS)
    assert set(HANDLERS) <= rows
    assert {event.__struct_config__.tag for event in get_args(Event)} <= rows
    assert all(f"| {code.value} | `{code.name}` |" in DOC for code in Code)


def test_the_reference_s_exchanges_happen_and_fit_the_schema(world, project):
    printed = json.loads(world.cli("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(printed)
    assert printed["errors"]["NOT_FOUND"] == 1001

    def fits(value, part):
        jsonschema.Draft202012Validator({**part, "$defs": printed["$defs"]}).validate(value)

    project.write("cart.py", BUG)
    project.status()
    id = "k7m2qx"
    assert len(examples("jsonrpc")) == 2
    for example in examples("jsonrpc"):
        with world.connect() as rpc:
            for line in example.replace("/shop", str(project.root)).splitlines():
                if line.startswith("-->"):
                    request = json.loads(line[4:].replace("k7m2qx", id))
                    method = printed["methods"][request["method"]]
                    fits(request["params"], method["params"])
                    rpc.socket.sendall(json.dumps(request).encode() + b"\n")
                    continue
                reply = rpc.read()
                if request["method"] == "drain":
                    id = reply["result"]["findings"][0]["id"]
                shown = json.loads(line[4:].replace("k7m2qx", id))
                assert cut_to(shown, reply) == shown
                if "result" in reply:
                    fits(reply["result"], method["result"])
                elif "params" in reply:
                    fits(reply["params"], printed["notifications"]["event"]["params"])


def test_the_reference_s_client_works_without_codexd(world, project, monkeypatch):
    (code,) = examples("python")
    assert len([line for line in code.splitlines() if line]) <= 13
    project.write("cart.py", BUG)
    command = sys.executable, "-I", "-S", "-c", code, "cart.py"
    printed = world.run(*command, cwd=project.root, check=0).stdout
    assert [finding["title"] for finding in json.loads(printed)["findings"]] == ["floats"]
    assert "codexd init" in world.run(*command, check=0).stdout
    monkeypatch.setattr(
        world.codex, "script", {"status": 400, "error": {"message": "no such model"}}
    )
    project.write("cart.py", "fine\n")
    assert "no such model" in world.run(*command, cwd=project.root, check=0).stdout


def test_a_relative_path_is_named_as_such(rpc):
    with pytest.raises(RpcError, match=r"Expected an absolute path - at `\$.path`"):
        rpc.call("status", path="here")


def test_hello(world, rpc):
    welcome = rpc.call("hello")
    assert (welcome["version"], welcome["daemon"]["socket"]) == (__version__, str(world.socket))


@pytest.mark.no_codex
def test_findings_are_drained_once_and_only_by_their_session(world, project, rpc):
    file = project.write("a.py", f"old = 1\n{BUG}")
    assert rpc.call("edit", path=file, session="mine", before="old = 1\n")["queued"]
    assert rpc.call("flush", session="other", wait=50) == {"pending": 0}
    assert project.status()["settling"] == ["a.py"]
    assert rpc.call("flush", session="mine", wait=50) == {"pending": 0}
    assert world.codex.requests[0].changed_lines("a.py") == [BUG.strip()]
    assert rpc.call("drain", session="other")["findings"] == []
    assert rpc.call("drain", session="mine")["findings"] == project.findings() != []
    assert rpc.call("drain", session="mine")["findings"] == []


@pytest.mark.parametrize("order", ["hook watcher", "watcher hook", "watcher review hook"])
@pytest.mark.no_codex
def test_a_change_reported_twice_is_reviewed_once_and_reaches_the_agent(world, project, rpc, order):
    session = project.session(order)
    # The user's own save comes first, so the two reports differ on what the file held.
    file = project.write("a.py", "mine = 1\n")
    rpc.call("edit", path=file, before="")
    payload = session.edit_payload("a.py", f"mine = 1\n{BUG}")
    steps = {
        "hook": lambda: session.send(payload),
        "watcher": lambda: rpc.call("edit", path=file, before="mine = 1\n"),
        "review": project.settle,
    }
    for step in order.split():
        steps[step]()
    told = session.prompt().context
    project.settle()
    assert (told + session.prompt().context).count("Why: floats") == 1
    assert len(world.codex.requests) == 1


@pytest.mark.no_codex
def test_a_report_of_what_is_being_reviewed_adds_no_review(world, project, rpc, monkeypatch):
    go, script = threading.Event(), world.codex.script
    monkeypatch.setattr(world.codex, "script", lambda request: script(request) | {"until": go})
    project.session().edit("a.py", BUG)
    rpc.call("flush", path=project.root)
    eventually(lambda: world.codex.requests)
    assert rpc.call("edit", path=project.root / "a.py", before="")["queued"]
    go.set()
    project.settle()
    assert [entry["verdict"] for entry in project.log()] == ["concerns"]


def test_an_edit_that_is_not_queued_says_why(world, project, rpc):
    def reason(path):
        answer = rpc.call("edit", path=path, session="s")
        assert not answer["queued"]
        return answer["reason"]

    assert reason(project.write(".env", "A=1")) == "secret file"
    assert "codexd init" in reason(world.home / "a.py")
    assert "codexd init" in reason(f"/{world.home}/a.py")
    rpc.call("hello", env=world.env | {"CODEX_PAIR_DISABLED": "1"})
    assert "CODEX_PAIR_DISABLED" in reason(project.write("a.py", BUG))


def test_errors_have_stable_codes(world, project, rpc):
    assert refusal(rpc, "nothing") == Code.METHOD_NOT_FOUND
    assert refusal(rpc, "status") == Code.INVALID_PARAMS
    assert refusal(rpc, "status", path="relative") == Code.INVALID_PARAMS
    assert refusal(rpc, "status", path=project.root, misspelt=1) == Code.INVALID_PARAMS
    assert refusal(rpc, "findings.dismiss", id="none", reason="x") == Code.NOT_FOUND
    assert refusal(rpc, "findings.list", path=world.home) == Code.PROJECT_OFF
    rpc.call("pause")
    assert refusal(rpc, "resume", path=project.root) == Code.CONFLICT
    rpc.call("resume")


BAD_LINES = {
    "words": (b"hello", Code.PARSE_ERROR),
    "cut short": (b'{"method": "hello"', Code.PARSE_ERROR),
    "not UTF-8": (b'{"method": "\xff"}', Code.PARSE_ERROR),
    "a batch": (b"[%s]" % HELLO.strip(), Code.INVALID_REQUEST),
    "no method": (b'{"id": 1}', Code.INVALID_REQUEST),
    "old version": (b'{"jsonrpc": "1.0", "id": 1, "method": "hello"}', Code.INVALID_REQUEST),
    "by position": (b'{"id": 1, "method": "status", "params": ["/"]}', Code.INVALID_PARAMS),
    "just deep enough": (b"[" * MAX_NESTING + b"]" * MAX_NESTING, Code.INVALID_REQUEST),
    "too deep": (b"[" * 100_000, Code.LIMIT),
    "just too long": (b"x" * (MAX_REQUEST_BYTES + 100), Code.LIMIT),
    "too long": (b"x" * (MAX_REQUEST_BYTES + 1_000_000), Code.LIMIT),
}


@pytest.mark.parametrize("name", BAD_LINES)
def test_a_bad_line_gets_an_error_and_the_connection_goes_on(rpc, name):
    line, code = BAD_LINES[name]
    rpc.socket.sendall(line + b"\n" + HELLO)
    assert rpc.read()["error"]["code"] == code
    assert rpc.read()["id"] == "last"


def test_brackets_in_text_are_not_nesting(rpc):
    assert rpc.call("hello", client='\\"[{' * 100)["version"]


def test_a_client_that_has_finished_sending_is_still_answered(rpc):
    rpc.socket.sendall(b'\n{"method": "hello"}\r\n' + HELLO.strip())
    rpc.socket.shutdown(socket.SHUT_WR)
    assert rpc.read()["id"] == "last"


def test_past_the_limit_on_connections_hooks_still_get_through(world, project, rpc):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 1024), hard))
    daemon = world.daemon()
    before = daemon.num_fds()
    with ExitStack() as held:
        for _ in range(MAX_CONNECTIONS - 1):
            held.enter_context(world.connect()).call("hello")
        assert refusal(held.enter_context(world.connect()), "hello") == Code.LIMIT
        project.session().edit(".env", "A=1")
        assert project.log("skipped")
    eventually(lambda: daemon.num_fds() <= before + 1)
    assert world.call("hello")


def test_a_cursor_resumes_where_it_left_off(world, project, rpc):
    other = world.project("another", git=False)
    with world.connect() as first:
        first.call("subscribe", path=project.root)
        skip(rpc, project, "one")
        seen = first.event()
    skip(rpc, other, "elsewhere")
    skip(rpc, project, "two", "three")
    rpc.call("subscribe", path=project.root, cursor=seen["cursor"])
    files = [heard["event"]["file"] for heard in (seen, rpc.event(), rpc.event())]
    assert files == ["one", "two", "three"]


@pytest.mark.parametrize("cursor", ["gone:7", "nonsense"])
def test_a_cursor_of_another_daemon_is_told_that_it_missed_events(rpc, cursor):
    rpc.call("subscribe", cursor=cursor)
    assert rpc.event()["event"] == {"type": "missed", "project": None, "count": None}


def test_a_subscriber_that_does_not_read_stalls_nobody_and_learns_what_it_missed(
    world, project, rpc
):
    with world.connect() as deaf, world.connect() as keen:
        deaf.call("subscribe")
        keen.call("subscribe")
        # First more than the socket holds, then more than the daemon keeps.
        for names in (["x/" * 50 + "y" * 2000] * 500, *[["z"] * (KEPT // 4 + 1)] * 4):
            skip(rpc, project, *names)
            assert [keen.event()["event"]["file"] for _ in names] == names
        left, missed = 500 + KEPT + 4, 0
        while left:
            event = deaf.event()["event"]
            missed += event.get("count", 0)
            left -= event.get("count", 1)
        assert missed


def test_a_new_subscription_cuts_no_line_of_the_old_one(project, rpc):
    cursor = rpc.call("subscribe")["cursor"]
    with project.world.connect() as slow:
        skip(rpc, project, *["y" * 3000] * 300)
        slow.call("subscribe", cursor=cursor)
        slow.socket.recv(1, socket.MSG_PEEK)
        slow.call("subscribe")
        assert len(slow.events) == 300


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)
_REQUESTS = st.fixed_dictionaries(
    {
        "id": st.integers() | _JSON,
        "method": st.sampled_from(["findings.get", "drain", "jobs.get", "subscribe"]) | _JSON,
        "params": st.dictionaries(st.sampled_from(["id", "session", "cursor"]), _JSON) | _JSON,
    }
).map(lambda request: json.dumps(request).encode())


@st.composite
def _damaged(draw):
    line = draw(_REQUESTS)
    at = draw(st.integers(0, len(line)))
    return line[:at] + draw(st.binary(max_size=3)) + line[at + draw(st.integers(0, 3)) :]


@settings(max_examples=60)
@given(st.lists(st.binary() | _REQUESTS | _damaged(), max_size=4))
def test_no_bytes_break_a_connection(world, lines):
    with world.connect() as rpc:
        rpc.socket.sendall(b"\n".join([b"", *lines, HELLO]))
        while (reply := rpc.read()).get("id") != "last":
            assert reply["jsonrpc"] == "2.0"
            assert reply.get("error", {}).get("code") != Code.INTERNAL_ERROR
        assert reply["result"]["version"] == __version__
