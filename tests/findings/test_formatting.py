import pytest

from codexd.findings.anchors import CodeIndex
from codexd.findings.formatting import is_reformatted
from codexd.project.change import FileChange


@pytest.mark.parametrize(
    ("path", "before", "after", "is_layout"),
    [
        ("a.py", "if a:\n  pay('x',b)", 'if a:\n    pay("x", b)', True),
        ("a.py", "pay(a, b)", "pay(\n    a,\n    b,\n)", True),
        ("a.py", "f(first, pay, b)", "f(\n    first,\n    pay,\n    b,\n)", True),
        ("a.py", "pay = a + b", "pay = (\n    a + b\n)", True),
        ("a.js", "{\npay(x => x)\n}", "{\n  pay((x) => x);\n}", True),
        ("a.py", "if a:\n    b()\n    pay()", "if a:\n    b()\npay()", False),
        ("a.py", "pay = (a + b) * c", "pay = a + b * c", False),
        ("a.py", "pay = a", "pay = a,", False),
        ("a.js", "pay(`${a}`)", "pay('${a}')", False),
        ("a.js", "check()\npay()\nlog()", "  pay()\ncheck()\nlog()", False),
    ],
)
def test_layout_is_told_from_a_change_of_meaning(path, before, after, is_layout):
    quote = "pay," if "first" in after else before[before.index("pay") :].split("\n")[0]
    anchor = CodeIndex(after).place(quote, 1)
    earlier = CodeIndex(before).follow(anchor)
    assert is_reformatted(FileChange.of(path, before, after), earlier, anchor) == is_layout
