import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codexd.project.change import FileChange
from codexd.review import names, packing, views


class Files:
    def __init__(self, texts):
        self.texts, self.searches = texts, []

    def lines_with(self, words):
        self.searches.append(words)
        pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)")
        for path, text in self.texts.items():
            for number, line in enumerate(text.split("\n"), 1):
                if pattern.search(line):
                    yield path, number, line

    def text_of(self, path):
        return self.texts.get(path)


def describe(before, edits, quotes=()):
    files = Files({path: text for path, text in (before | edits).items() if text})
    changes = [FileChange.of(path, before.get(path, ""), text) for path, text in edits.items()]
    parts = [part for change in changes for part in packing.parts_of(change, 10**7)]
    described = names.describe(parts, files, quotes)
    assert len(files.searches) <= 2
    assert all(0 < len(words) <= 40 for words in files.searches)
    return described


FUNCTIONS = {
    "py": "def {name}(a):\n    return {callee}(a)\n",
    "ts": "export const {name} = (a: number) => {{\n  return {callee}(a)\n}}\n",
    "js": "async function {name}(a) {{\n  return {callee}(a);\n}}\n",
    "c": "int {name}(int a)\n{{ return {callee}(a);\n}}\n",
    "go": "func (s *Shop) {name}(a int) int {{\n\treturn s.{callee}(a)\n}}\n",
    "rs": "pub(crate) fn {name}(a: u8) -> u8 {{\n    {callee}(a)\n}}\n",
    "java": "  public List<Item> {name}(int a) {{\n    return {callee}(a);\n  }}\n",
    "rb": "def self.{name}(a)\n  {callee}(a)\nend\n",
    "sh": '{name}() {{\n  {callee} "$1"\n}}\n',
}


def project(suffix):
    calls = {"till": ("check_out", "add_up"), "cart": ("add_up", "tax_on"), "tax": ("tax_on", "f")}
    return {
        f"{stem}.{suffix}": FUNCTIONS[suffix].format(name=name, callee=callee)
        for stem, (name, callee) in calls.items()
    }


@pytest.mark.parametrize("suffix", FUNCTIONS)
def test_the_map_has_the_callers_and_the_callees(suffix):
    files, path = project(suffix), f"cart.{suffix}"
    edited = files[path].replace("tax_on(a)", "tax_on(-a)").replace("$1", "$2")
    assert sorted(describe(files, {path: edited}).split("\n")) == [
        f"tax.{suffix}: tax_on 1*",
        f"till.{suffix}: add_up 2",
    ]


@pytest.mark.parametrize("suffix", FUNCTIONS)
def test_the_users_of_a_removed_name_come_first(suffix):
    files, path = project(suffix), f"cart.{suffix}"
    described = describe(files, {path: files[path].replace("add_up", "sum_up")})
    assert described.startswith(f"Removed, but still used:\ntill.{suffix}: add_up 2\n")


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("h", "struct cart {\n  int size;\n  char *due_date;\n};\n"),
        ("java", "class Cart {\n  int size;\n  protected List<Day> due_date;\n}\n"),
        ("go", "type Cart struct {\n\tsize int\n\tdue_date time.Time\n}\n"),
        ("rs", "pub struct Cart {\n    size: u8,\n    pub due_date: Day,\n}\n"),
        ("ts", "export interface Cart {\n  size: number\n  due_date?: Day\n}\n"),
        ("py", "class Cart:\n    size: int\n    due_date: Day\n"),
    ],
)
def test_a_removed_field_is_a_removed_name(suffix, text):
    files = {f"cart.{suffix}": text, f"till.{suffix}": "  show(cart.due_date);\n"}
    described = describe(files, {f"cart.{suffix}": text.replace("due_date", "deadline")})
    assert described.startswith(f"Removed, but still used:\ntill.{suffix}: due_date 1")


def test_an_everyday_word_is_not_taken_for_a_removed_name():
    files = {"a.py": "items = []\nx = 1\n", "b.py": "def f(items):\n" + "    use(items)\n" * 20}
    assert "Removed" not in describe(files, {"a.py": "x = 1\n"})


def test_a_function_that_became_a_macro_is_not_called_removed():
    header = "int other(int a,\n          int b);\n"
    files = project("c") | {"cart.h": header}
    edits = {"cart.c": "int x;\n", "cart.h": f"{header}#define add_up(a) \\\n  tax_on(a)\n"}
    assert "Removed" not in describe(files, edits)


def test_a_name_that_moved_is_not_called_removed():
    files = project("py")
    described = describe(files, {"cart.py": "x = 1\n", "sums.py": files["cart.py"]})
    assert "Removed" not in described
    assert "till.py: add_up 2" in described


@pytest.mark.parametrize(
    ("path", "user", "line"),
    [
        ("shop/db.py", "main.py", "from shop import db"),
        ("shop/db/__init__.py", "tests/unit/test_main.py", "import shop.db"),
        ("lib/price-list.js", "main.js", "const prices = require('./lib/price-list')"),
        ("lib/frame.h", "main.c", '#include "lib/frame.h"'),
        ("lib/common.sh", "run.sh", '. "$here/lib/common.sh"'),
    ],
)
def test_the_users_of_a_deleted_module_come_first(path, user, line):
    files = {path: "x = 1\n", user: f"\n{line}\n", "notes.md": f"{line}\n"}
    heading, row = describe(files, {path: ""}).split("\n")[:2]
    assert heading == "Removed, but still used:"
    assert re.fullmatch(rf"{user}: \S+ 2", row)


def test_an_import_that_a_rename_missed_is_pointed_at():
    files = {f"m{n}.py": "from old_shop.money import Price\n" for n in range(100)}
    edits = {path: text.replace("old_", "new_") for path, text in files.items() if path != "m7.py"}
    assert describe(files, edits) == "m7.py: old_shop 1"


def test_nothing_to_point_at_adds_nothing():
    files = {"a.py": "def add_up(a):\n    return a\n", "b.py": "# add_up is elsewhere\n"}
    assert describe(files, {"a.py": "def add_up(a):\n    return -a\n"}) == ""
    assert describe(files, {"notes.md": "Call add_up(1).\n"}) == ""
    assert describe(files, {}) == ""


def test_the_names_in_an_earlier_finding_count():
    files = project("py") | {"a.py": "tax_on(1)\n" + "pass\n" * 900 + "x = 1\n"}
    edits = {"a.py": files["a.py"].replace("x = 1", "x = 2")}
    assert describe(files, edits) == ""
    assert "tax.py: tax_on 1*" in describe(files, edits, ["tax_on(1)"])


def test_no_text_of_a_hit_gets_into_the_map():
    files = project("py") | {"till.py": 'add_up(canary_word, "canary")\n'}
    described = describe(files, {"cart.py": files["cart.py"].replace("(a)\n", "(-a)\n")})
    assert "till.py" in described
    assert "canary" not in described


def test_a_name_that_is_everywhere_does_not_crowd_out_a_rare_one():
    files = project("py") | {f"m{n}.py": "log_it(1)\n" * 100 for n in range(1000)}
    described = describe(files, {"cart.py": files["cart.py"].replace("(a)\n", "(log_it(a))\n")})
    assert "till.py: add_up 2" in described
    assert len(described) < 100


def test_a_list_of_users_that_is_cut_short_says_so():
    files = project("py") | {f"m{n}.py": "add_up(1)\n" for n in range(99)}
    described = describe(files, {"cart.py": "x = 1\n"})
    assert described.startswith("Removed, but still used (30 of at least 100):\n")


PIECES = "def fn class import from a_b cD x ( ) { } [ ] = : ; , . # // /* */ ' \" ` \\ <<AB AB"
CODE = st.lists(st.sampled_from([*PIECES.split(), " ", "  ", "\n", "\n\n"]), max_size=80)


@given(st.sampled_from([*FUNCTIONS, "md", "json", "x"]), CODE, CODE, st.sampled_from([1, 40]))
def test_any_text_can_be_mapped_and_shown(suffix, before, after, times):
    path, old, new = f"a.{suffix}", "".join(before) * times, "".join(after) * times
    assert len(describe({path: old, f"b.{suffix}": old}, {path: new}, [old])) < 4200
    assert views.render(FileChange.of(path, old, new), 1000, (1,))
