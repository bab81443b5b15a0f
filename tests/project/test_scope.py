import subprocess

import pytest

from codexd.project import marker
from codexd.scope import patterns
from codexd.scope.scope import Scope
from codexd.worktree import source


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("node_modules/a/index.js", "dependency or build folder"),
        ("web/dist/app.js", "dependency or build folder"),
        ("Cargo.lock", "lock file"),
        ("web/package-lock.json", "lock file"),
        ("app.MIN.js", "minified"),
        (".env.production", "secret"),
        ("deploy/Server.PEM", "secret"),
        ("ops/.ssh/config", "secret"),
        (".git/config", "inside .git"),
        (".codex-pair/context.md", "inside .codex-pair"),
    ],
)
def test_skipped_by_name(path, reason):
    assert reason in patterns.excluded(path)


@pytest.mark.parametrize(
    "path",
    ["src/distance.py", "rebuild/a.py", "build.py", "a.locker.py", "x.mapper.ts", "environment.py"],
)
def test_components_are_matched_and_never_substrings(path):
    assert patterns.excluded(path) is None


def test_ignore_agrees_with_git(tmp_path):
    rules = (
        "*.gen.py\n/top.py\ndocs/\n!docs/keep.md\nsrc/*.txt\n**/fix/**\n[!a]x.c\nlib/*\n!lib/k\n"
    )
    files = """a.gen.py x/a.gen.py top.py x/top.py docs/a.md docs/keep.md x/docs/a.md src/a.txt
        x/src/a.txt src/y/a.txt a/fix/b/c ax.c bx.c lib/a lib/k/a lib/j/a other.py""".split()
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text(rules)
    ignored = subprocess.check_output(["git", "check-ignore", *files], cwd=tmp_path, text=True)
    assert [file for file in files if patterns.excluded(file, rules)] == ignored.split()


def test_include_is_an_allow_list_unless_it_only_negates():
    assert patterns.excluded("src/a/b.py", include="src/\n!src/old/") is None
    assert patterns.excluded("src/old/b.py", include="src/\n!src/old/")
    assert patterns.excluded("b.py", include="src/") == "file not in .codex-pair/include"
    assert patterns.excluded("b.py", include="!tests/") is None
    assert patterns.excluded("tests/b.py", include="!tests/")


def test_a_negated_rule_brings_back_a_built_in_folder_but_no_secret():
    assert patterns.excluded("src/build/plan.py", "!src/build/") is None
    assert patterns.excluded(".env", "!.env") == "secret file"


def test_minified_text_is_told_from_long_prose():
    assert patterns.excluded_text("function a(){return 1};" * 500) == "minified file"
    assert patterns.excluded_text("Some words in a long paragraph. " * 500) is None


def test_only_nul_makes_a_file_binary():
    assert source.decode("a.py", "é = 1\n".encode("latin-1")) == "\\xe9 = 1\n"
    assert source.decode("a.ps1", "é = 1\r\n".encode("utf-16")) == "é = 1\n"
    with pytest.raises(source.NotText, match="binary"):
        source.decode("a.py", b"a\0b")


def test_a_notebook_is_its_cells_without_outputs():
    notebook = b'{"cells":[{"cell_type":"code","source":["a\\n","b"],"outputs":["private"]}]}'
    assert source.decode("n.ipynb", notebook) == "# %% [code]\na\nb\n"


def test_a_long_string_or_table_does_not_make_code_minified():
    names = "|".join(f"name{n}" for n in range(300))
    table = ",".join(f"{{a:{n},b:'c'}}" for n in range(300))
    for value in f"'{names}'.split('|')", f"[{table}]", f"url(data:;base64,{'Ab+/' * 400})":
        assert patterns.excluded_text(f"const all = {value};\nuse(all);\n") is None
    assert patterns.excluded_text(f"[{table}]\n") == "minified file"
    assert patterns.excluded_text(f"s='{names * 9}';{'if(a)b=c(d);' * 99}") == "minified file"


def test_a_list_hides_the_same_however_it_was_saved_or_says_why_it_cannot(world):
    project = world.project()
    with world.inside():
        for text in ("a\n\ufeffcafé/\n", "cafe\u0301/", b"# \xe9\ncaf\xc3\xa9/"):
            project.write(".codex-pair/ignore", text)
            scope = Scope(project.root, {})
            assert scope.private("café/x") and scope.private("cafe\u0301/x")
            assert not scope.private("b")
        project.write(".codex-pair/ignore", "a\ncafé/\n".encode("cp1252"))
        assert "line 2 is not UTF-8" in Scope(project.root, {}).private("café/x")
        assert "line 2 is not UTF-8" in marker.find(project.root, {}).off
