import threading
import time

from tests.lsp.editor import Editor
from tests.support.world import eventually

BUG = '    price = "😀"  # BUG:high:text\n'


def test_a_save_is_reviewed_and_its_finding_follows_the_line_until_it_is_fixed(world):
    project = world.project(files={"é dir/a b.py": "old = 1\n"}, debounceMs=0)
    earlier = "old = 1\n\f\nuncommitted = 2\n"
    file, go, script = project.write("é dir/a b.py", earlier), threading.Event(), world.codex.script
    world.codex.script = lambda request: script(request) | {"until": go}
    editor = Editor(world, project.root)
    editor.open(file)
    editor.save(file, earlier + BUG)

    def progress():
        return [step["value"]["kind"] for step in editor.heard("$/progress")]

    assert eventually(progress) == ["begin"]
    go.set()
    (shown,) = editor.shows(file, 3)
    eventually(lambda: progress() == ["begin", "end"])
    assert world.codex.requests[0].changed_lines("é dir/a b.py") == [BUG.rstrip()]
    assert (shown["severity"], shown["code"]) == (1, project.findings()[0]["id"])
    assert shown["message"] == "text\nWhy: text\nFix: Mend: text"
    units = len(BUG.rstrip().encode("utf-16-le")) // 2
    assert [end["character"] for end in shown["range"].values()] == [4, units]

    editor.type(file, f"# unsaved\n{earlier}{BUG}")
    editor.shows(file, 4)
    editor.type(file, earlier)
    editor.shows(file)
    editor.type(file, earlier + BUG)
    editor.shows(file, 3)
    editor.save(file, f"{earlier}    price = 1\n")
    editor.shows(file)
    editor.quit()
    eventually(lambda: project.findings("fixed"))


def test_an_agent_s_findings_show_and_code_actions_act_on_them(world):
    project = world.project(files={"old.py": "x = 1  # BUG:low:old\n"})
    session, old, new = project.session(), project.root / "old.py", project.root / "new.py"
    session.reviewed("new.py", BUG)
    editor = Editor(world, project.root, general={"positionEncodings": ["utf-8"]})
    (shown,) = editor.shows(new, 0)
    assert shown["range"]["end"]["character"] == len(BUG.rstrip().encode())
    session.edit("new.py", "price = 1\n")
    editor.shows(new)
    session.edit("new.py", BUG)
    editor.shows(new, 0)
    new.write_text("fixed = 'by a tool that has no hook'\n")
    editor.open(new)
    editor.shows(new)

    (link := world.home / "link").symlink_to(project.root)
    old = link / "old.py"
    editor.open(old)
    editor.choose(old, 0, "Review this file now")
    assert editor.shows(old, 0)[0]["severity"] == 3
    assert {action["kind"] for action in editor.actions(old, 1)} == {"source"}
    editor.run(editor.actions(old, 0)[0])
    editor.shows(old)
    assert "not a problem" in project.findings("dismissed")[0]["reason"]
    editor.quit()


def test_it_lets_the_daemon_stay_stopped_and_reconnects_to_the_next(world):
    project = world.project(files={"a.py": ""}, debounceMs=0)
    file, editor = project.root / "a.py", Editor(world, project.root)
    editor.open(file)
    eventually(lambda: editor.actions(file, 0))
    world.cli("stop")
    time.sleep(0.6)  # past a try at reconnecting
    assert "not running" in world.cli("stop").stdout
    editor.save(file, BUG)
    editor.shows(file, 0)

    world.codex.script = {"status": 400, "error": {"message": "no such model"}}
    editor.save(file, f"{BUG}y = 2\n")
    assert "a.py failed" in eventually(lambda: editor.heard("window/showMessage"))[0]["message"]
    editor.process.stdin.close()
    assert editor.process.wait(30) == 0


def test_outside_a_project_it_starts_no_daemon(world):
    project = world.project(files={"a.py": ""}, marker=False)
    file, editor = project.root / "a.py", Editor(world, project.root)
    editor.open(file)
    editor.save(file, BUG)
    untitled = {"uri": "untitled:1", "languageId": "", "version": 0, "text": ""}
    editor.notify("textDocument/didOpen", textDocument=untitled)
    assert editor.actions(file, 0) == []
    editor.quit()
    assert not world.state.exists()


def test_requests_out_of_turn_are_refused_and_the_exit_code_tells_of_a_shutdown(world):
    editor, file = Editor(world), world.home / ".gitconfig"
    editor.open(file)
    assert editor.actions(file, 0) == -32002
    editor.initialize(world.home, {})
    assert editor.actions(file, 0) == []
    assert editor.request("shutdown") is None
    assert editor.actions(file, 0) == -32600
    assert (editor.exit(), editor.process.stderr.read()) == (0, b"")
    assert Editor(world, world.home).exit() == 1
