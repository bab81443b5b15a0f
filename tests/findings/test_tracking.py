from msgspec.structs import asdict

from codexd.findings import evidence, tracking
from codexd.findings.anchors import CodeIndex
from codexd.findings.evidence import Versions
from codexd.findings.tracking import Fix, TrackedFinding
from codexd.protocol.findings import Finding

KNOWN = Finding(
    file="a.py",
    line=2,
    line_end=2,
    severity="high",
    title="Unchecked",
    body="",
    recommendation="",
    quote="send(total)",
)
TEXT = "total = price(order)\nsend(total)\nlog(order)\n"
MENDED = TEXT.replace("send(total)", "pay(abs(total))")


def tracked(**fields):
    anchors = [CodeIndex(TEXT).at(2)]
    return TrackedFinding(**asdict(KNOWN) | fields, repository="", paths=["a.py"], anchors=anchors)


def status(finding, text, lib=""):
    return tracking.find(finding, Versions({"a.py": text, "lib.py": lib})).status


def change_to_lib(before, after):
    sides = Versions({"lib.py": before}), Versions({"lib.py": after})
    return evidence.between(*sides, ["lib.py"])


def test_code_that_is_gone_is_absent_until_a_review_has_seen_that():
    assert [status(tracked(), text) for text in (TEXT, MENDED)] == ["open", "absent"]
    fixed, dismissed = tracked(fixes=[Fix(1, "")]), tracked(status="dismissed")
    assert [status(fixed, text) for text in (TEXT, MENDED)] == ["open", "fixed"]
    assert {status(dismissed, text) for text in (TEXT, MENDED)} == {"dismissed"}


def test_a_fix_or_a_cause_in_another_file_counts_only_where_it_is():
    fixed = tracked(fixes=[Fix(1, "", change_to_lib("old\n", "new\n"))])
    caused = tracked(cause=change_to_lib("old\n", "new\n"))
    versions = "more\nold\n", "more\nnew\n"
    assert [status(fixed, TEXT, lib) for lib in versions] == ["open", "fixed"]
    assert [status(caused, TEXT, lib) for lib in versions] == ["absent", "open"]


def test_the_removal_of_a_repeated_line_is_known_again():
    caused = tracked(cause=change_to_lib("lock\na\nlock\n", "lock\na\n"))
    versions = "b\nlock\na\nlock\n", "b\nlock\na\n"
    assert [status(caused, TEXT, lib) for lib in versions] == ["absent", "open"]
