import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codexd.changes.change import FileChange
from codexd.review import names, packing, views
from codexd.scope.words import WordIndex


class Files:
    def __init__(self, texts):
        self.all, self.searches = texts, []

    def lines_with(self, words):
        self.searches += [words] * bool(words)
        pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, words))})(?!\w)")
        for path, text in self.all.items() if words else ():
            for number, line in enumerate(text.split("\n"), 1):
                if pattern.search(line):
                    yield path, number, line

    def texts(self, paths):
        return {path: self.all[path] for path in paths}


def describe(before, edits, quotes=()):
    files = Files({path: text for path, text in (before | edits).items() if text})
    changes = [FileChange.of(path, before.get(path, ""), text) for path, text in edits.items()]
    parts = [part for change in changes for part in packing.parts_of(change, 10**7)]
    described = names.describe(parts, files, quotes)
    assert len(files.searches) <= 1
    return described


def named_files(described):
    return set(re.findall(r"^(?:== | )?(\S+\.\w+)(?::|$)", described, re.M))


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
def test_the_map_shows_the_short_callers_and_callees(suffix):
    files, path = project(suffix), f"cart.{suffix}"
    edited = files[path].replace("tax_on(a)", "tax_on(-a)").replace("$1", "$2")
    described = describe(files, {path: edited}) + "\n"
    for other in (f"tax.{suffix}", f"till.{suffix}"):
        rows = (f"{n}|{line}" for n, line in enumerate(files[other].splitlines(True), 1))
        assert f"== {other}\n{''.join(rows)}" in described


def test_a_long_callee_is_pointed_at_and_a_long_caller_is_shown_around_its_call():
    work = "    a += 1\n" * 100
    files = project("py") | {
        "lib/tax.py": f"def tax_on(a):\n{work}",
        "lib/rates.py": f"\ndef rate_of(a):\n{work}",
        "till.py": f"def check_out(a):\n{work}    add_up(a)\n{work}",
        "tax.py": "",
    }
    described = describe(files, {"cart.py": files["cart.py"].replace("(a)\n", "(rate_of(a))\n")})
    assert described.startswith("lib/\n rates.py: rate_of 2-102*\n tax.py: tax_on 1-101*\n")
    assert "1|def check_out(a):\n...\n96|" in described and "102|    add_up(a)" in described


@pytest.mark.parametrize("name", ["delete", "select", "error", "match", "loop"])
@pytest.mark.parametrize("suffix", ["py", "js", "c", "java", "rb"])
def test_a_function_may_be_named_like_another_languages_keyword(suffix, name):
    name = "use" if (suffix, name) == ("js", "delete") else name
    files = {path: text.replace("add_up", name) for path, text in project(suffix).items()}
    path = f"cart.{suffix}"
    assert f"till.{suffix}" in describe(files, {path: files[path].replace("on(a)", "on(-a)")})
    renamed = describe(files, {path: files[path].replace(name, "sum_up")})
    assert renamed.startswith(f"Removed, but still used:\ntill.{suffix}: {name} 2")


def test_modules_built_ins_and_other_files_own_names_are_not_listed():
    text = "import os\n\ndef main(a):\n    return tuple(open(os.path.join(a)))\n\nmain(1)\n"
    files = {f"m{n}.py": text for n in range(5)} | {"door.py": "def open(a):\n    pass\n"}
    assert describe(files, {"m0.py": text.replace("(a)))", "(a, a)))")}) == ""


def test_a_call_is_not_taken_for_a_definition():
    files = {
        "a.c": "void run(void)\n{\n  go();\n}\n",
        "b.c": "void other(void)\n{\n  char *p = (char *)\n    (1 +\n    2 * get_room(size));\n}\n",
        "a.rs": "fn run() {\n    go()\n}\n",
        "b.rs": "impl FromStr for A {\n    type Err = ();\n}\n",
    }
    edits = {"a.c": files["a.c"].replace("go()", "get_room(1)")}
    described = describe(files, edits | {"a.rs": files["a.rs"].replace("go()", "Err(1)")})
    assert re.findall(r".*b\..*", described) == ["b.c: get_room 5"]


def test_a_librarys_name_is_listed_only_if_it_is_rare():
    def others(count):
        files = {f"m{n}.c": "void f(void)\n{\n  set_mode(1);\n}\n" for n in range(count)}
        files["a.c"] = "void run(void)\n{\n  set_mode(1);\n}\n"
        return named_files(describe(files, {"a.c": files["a.c"].replace("(1)", "(2)")}))

    assert others(2) == {"m0.c", "m1.c"}
    assert others(30) == set()


def test_one_line_stands_for_its_neighbours_in_a_function():
    calls = ("    a += 1\n" * 14 + "    add_up(a)\n") * 3
    files = project("py") | {"till.py": f"def pay(a):\n{calls * 2}def refund(a):\n{calls}"}
    files["first.py"] = "".join(f"def f{n}(a):\n{calls}" for n in range(3))
    described = describe(files, {"cart.py": files["cart.py"].replace("tax_on(a)", "tax_on(-a)")})
    listed = re.search(r"^first.py: add_up (.*)", described, re.M)[1].split()
    functions = [(int(line) - 1) // 46 for line in listed]
    assert len(functions) == len(set(functions))


def test_an_everyday_word_counts_in_a_file_that_shares_a_rarer_name():
    reply = "class Reply:\n    def read(self):\n        raise CutShort(1)\n"
    files = {f"m{n}.py": "file.read()\n" for n in range(30)} | {
        "reply.py": reply,
        "get.py": "from errors import CutShort\n\nreply.read()\n",
    }
    assert named_files(describe(files, {"reply.py": reply.replace("(1)", "(2)")})) == {"get.py"}


def test_words_in_strings_and_comments_are_no_uses():
    files = project("py") | {
        "till.py": '"""Sums.\n\nadd_up(a) is elsewhere.\n"""\nsay("add_up is slow")  # add_up(a)\n',
        "till.c": "/*\n  add_up(a) is elsewhere\n*/\n",
        "plugin.py": 'getattr(cart, "add_up")\n',
    }
    described = describe(files, {"cart.py": files["cart.py"].replace("add_up", "sum_up")})
    assert named_files(described) == {"plugin.py", "tax.py"}


@pytest.mark.parametrize(
    ("path", "added", "row"),
    [
        ("a.py", "total = tax_of(1)\n", "missing: tax_of"),
        ("a.py", "from tax import tax_of\ntotal = tax_of(1)\n", "missing: tax_of"),
        ("a.js", "show(order.dueDate)\n", "missing: dueDate"),
        ("a.c", "void run() {\n  tax_of(1);\n}\n", "missing: tax_of"),
        ("a.py", "def run(on_done):\n    on_done(tax_on(1))\n", None),
        ("a.py", "MAX_TRIES = 3\n", "read nowhere: MAX_TRIES"),
        ("a.py", "def run(self):\n    self.max_tries = 3\n", "read nowhere: max_tries"),
        ("a.yaml", "max_tries: 3\nmax_wait: 1\n", "read nowhere: max_tries"),
        ("a.json", '{\n"max_tries": 3,\n"max_wait": 1}\n', "read nowhere: max_tries"),
        ("a.yaml", "max_age: 3\n", None),
        ("a.py", "def test_it():\n    row_count = 1\n", None),
    ],
)
def test_a_new_name_that_nothing_defines_or_reads_is_said_to_be_so(path, added, row):
    files = project("py") | {"use.py": 'config["max_wait"]\n', "notes.md": added}
    files["conf.go"] = 'type Conf struct {\n\tAge int `yaml:"max_age,omitempty"`\n}\n'
    rows = re.findall(r"^New, .*", describe(files, {path: added}), re.M)
    assert [found.endswith(row) for found in rows] == [True] * bool(row)


@pytest.mark.parametrize("is_new", [True, False])
@pytest.mark.parametrize(
    ("suffix", "members", "use"),
    [
        ("rs", "enum Pay {\n    Cash,\n    GiftCard,\n}", "pay(Pay::GiftCard);"),
        ("rs", "enum Pay {\n    GiftCard(u32), // in cents\n}", "pay(Pay::GiftCard(1));"),
        ("rs", "enum Pay {\n    GiftCard { id: u32 },\n}", "pay(Pay::GiftCard { id });"),
        ("ts", "enum Pay {\n  Cash,\n  GiftCard\n}", "pay(Pay.GiftCard)"),
        ("c", "enum pay {\n  CASH,\n  GIFT_CARD\n};", "pay(GIFT_CARD);"),
        ("java", "enum Pay {\n  CASH,\n  GIFT_CARD;\n}", "pay(GIFT_CARD);"),
        ("go", "const (\n\tCash = iota\n\tGiftCard\n)", "pay(GiftCard)"),
        ("go", "type Pay struct {\n\tGiftCard int\n}", "pay(order.GiftCard)"),
    ],
)
def test_a_member_of_an_enum_or_a_struct_is_not_said_to_be_missing(suffix, members, use, is_new):
    declared, used = {f"pay.{suffix}": f"{members}\n"}, {f"till.{suffix}": f"{use}\n"}
    described = describe({}, declared | used) if is_new else describe(declared, used)
    assert not re.search(r"defined nowhere.*gift_?card", described, re.I)


def test_a_dropped_import_that_is_still_used_is_shown():
    text = "import os\nimport sys\n" + "pass\n" * 900 + "os.getcwd()\n"
    assert "902|os.getcwd()" in describe({"a.py": text}, {"a.py": text.replace("import os\n", "")})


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
    assert "till.py" in described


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
    assert "1|def tax_on(a):" in describe(files, edits, ["tax_on(1)"])


def test_the_code_in_the_map_is_masked_and_none_is_of_a_private_file(world, snapshot):
    call = f"add_up('ghp_{'a1B2c3' * 6}')\n"
    private = {"own/a.py": "add_up(canary)\n", ".codex-pair.example/ignore": "own/\n"}
    files = project("py") | {"till.py": call} | private
    found = snapshot(world.project(files=files))
    change = FileChange.of("cart.py", files["cart.py"], files["cart.py"].replace("(a)\n", "(1)\n"))
    described = names.describe(packing.parts_of(change, 10**7), WordIndex(found.scope, found.tree))
    assert "1|add_up('[masked]')" in described
    assert "canary" not in described and "own/" not in described


def test_a_name_that_is_everywhere_does_not_crowd_out_a_rare_one():
    files = project("py") | {f"m{n}.py": "log_it(1)\n" * 100 for n in range(1000)}
    described = describe(files, {"cart.py": files["cart.py"].replace("(a)\n", "(log_it(a))\n")})
    assert named_files(described) == {"till.py", "tax.py"}


def test_a_list_of_users_that_is_cut_short_says_so():
    files = project("py") | {f"m{n}.py": "add_up(1)\n" for n in range(99)}
    described = describe(files, {"cart.py": "x = 1\n"})
    assert described.startswith("Removed, but still used (there may be more):\n")


PIECES = "def fn class import from a_b cD x ( ) { } [ ] = : ; , . # // /* */ ' \" ` \\ <<AB AB"
CODE = st.lists(st.sampled_from([*PIECES.split(), " ", "  ", "\n", "\n\n"]), max_size=80)


@given(st.sampled_from([*FUNCTIONS, "md", "json", "x"]), CODE, CODE, st.sampled_from([1, 40]))
def test_any_text_can_be_mapped_and_shown(suffix, before, after, times):
    path, old, new = f"a.{suffix}", "".join(before) * times, "".join(after) * times
    assert len(describe({path: old, f"b.{suffix}": old}, {path: new}, [old])) < 9000
    assert views.render(FileChange.of(path, old, new), 1000, (1,))
