"""The table, the ending and the scoring, with no daemon and no Codex."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codexd.jobs.debate import ending, scoring, table
from codexd.jobs.debate.subject import effort_for
from codexd.protocol.debate import CATEGORIES, STANCES, Point, Position, Round
from codexd.protocol.findings import SEVERITIES, rank
from codexd.protocol.rpc import CodexdError

BEST_FIRST = ["MERGE", "REVISE", "REJECT"]
scored = st.tuples(st.sampled_from(CATEGORIES), st.sampled_from(SEVERITIES))
sides = st.sampled_from(["agent", "codex"])


def point(author, severity="high", line=10, category="bug", title=None, end=None, file="a.py"):
    return Point(
        author=author,
        category=category,
        file=file,
        line=line,
        line_end=end or line,
        severity=severity,
        title=title or f"{author}{line}",
        body="Because.",
        recommendation="",
        quote="",
    )


def table_of(*raised):
    points = []
    for side in ("agent", "codex"):
        table.add(points, [p for p in raised if p.author == side], 1)
    return points


def take(points, side, id, stance, severity=None, evidence="", round=2):
    position = Position(id=id, position=stance, severity=severity, evidence=evidence)
    table.take(points, side, position, round)


def shape(points):
    return [(" ".join(r.ids), r.standing, r.agreed, r.disputed) for r in table.rows(points)]


@pytest.mark.parametrize(
    ("theirs", "matched"),
    [
        ({}, True),
        ({"line": 8, "end": 12}, True),
        ({"line": 12, "title": "Rounding drops a cent"}, True),
        ({"line": 11, "title": "Something else"}, False),
        ({"line": 14, "title": "Rounding drops a cent"}, False),
        ({"category": "security"}, False),
        ({"file": "b.py"}, False),
    ],
)
def test_matches_are_proposed_by_category_and_place(theirs, matched):
    points = table_of(point("agent", title="Wrong rounding"), point("codex", **theirs))
    assert points[0].matches == ["ISSUE-1"] * matched


def test_findings_without_a_place_match_by_their_titles():
    def about(author, title):
        return point(author, line=0, file="", category="commit-hygiene", title=title)

    points = table_of(
        about("agent", "Vague message"),
        about("codex", "Merge noise"),
        about("codex", "Bad message"),
    )
    assert points[0].matches == ["ISSUE-2"]


def test_two_problems_on_one_line_stay_two():
    titles = ["Divides by zero", "Returns floats"]
    points = table_of(
        *(point("agent", title=t) for t in titles), *(point("codex", title=t) for t in titles[::-1])
    )
    assert [row.ids for row in table.rows(points)] == [
        ["FINDING-1", "ISSUE-2"],
        ["FINDING-2", "ISSUE-1"],
    ]


def test_a_wide_finding_does_not_absorb_unrelated_ones():
    inside = (point("codex", line=line) for line in (11, 12, 13))
    assert len(table.rows(table_of(point("agent", end=20), *inside))) == 3
    assert len(table.rows(table_of(point("agent", "low", end=20), point("codex", line=11)))) == 2


def test_one_finding_matches_several_and_the_agent_can_correct_that():
    wide, second = (
        point("agent", end=20, title="Wrong sums"),
        point("codex", line=20, title="Wrong"),
    )
    points = table_of(wide, point("codex", "low", title="Sums"), second)
    assert shape(points) == [("FINDING-1 ISSUE-1 ISSUE-2", "agreement", "high", None)]
    table.correct(points, {"finding-1": ["ISSUE-2"]})
    assert shape(points) == [
        ("FINDING-1 ISSUE-2", "agreement", "high", None),
        ("ISSUE-1", "codex_only", None, "low"),
    ]
    with pytest.raises(CodexdError, match="of one side"):
        table.correct(points, {"ISSUE-1": ["ISSUE-2"]})


@pytest.mark.parametrize(
    ("moves", "expected"),
    [
        ([], ("codex_only", None, "high")),
        ([("codex", "maintain")], ("codex_only", None, "high")),
        ([("codex", "accept")], ("codex_only", None, "high")),
        ([("agent", "accept")], ("agreement", "high", None)),
        ([("agent", "accept", "low")], ("different_severity", "low", "high")),
        ([("agent", "accept", "low"), ("codex", "maintain", "low")], ("agreement", "low", None)),
        ([("agent", "dispute")], ("disagreement", None, "high")),
        ([("agent", "dispute"), ("agent", "accept")], ("agreement", "high", None)),
        ([("agent", "dispute"), ("codex", "withdraw")], ("withdrawn", None, None)),
    ],
)
def test_a_one_sided_finding_is_a_dispute_until_accepted_or_withdrawn(moves, expected):
    points = table_of(point("codex"))
    for side, *position in moves:
        take(points, side, "ISSUE-1", *position)
    assert shape(points) == [("ISSUE-1", *expected)]


@pytest.mark.parametrize(
    ("move", "expected"),
    [
        (("agent", "ISSUE-1", "accept"), [("agreement", "high", None)]),
        (("codex", "FINDING-1", "accept"), [("agreement", "med", None)]),
        (("agent", "FINDING-1", "maintain", "high"), [("agreement", "high", None)]),
        (("agent", "ISSUE-1", "dispute"), [("different_severity", "med", "high")]),
        (("codex", "FINDING-1", "dispute", "med"), [("different_severity", "med", "high")]),
        (
            ("agent", "FINDING-1", "withdraw"),
            [("withdrawn", None, None), ("codex_only", None, "high")],
        ),
    ],
)
def test_a_difference_of_severity(move, expected):
    points = table_of(point("agent", "med"), point("codex", "high"))
    take(points, *move)
    assert [row[1:] for row in shape(points)] == expected


def test_disputing_an_agreed_match_parts_it():
    points = table_of(point("agent"), point("codex"))
    take(points, "agent", "ISSUE-1", "dispute")
    assert [row.standing for row in table.rows(points)] == ["agent_only", "disagreement"]


def test_a_repeat_gets_no_id_and_a_new_finding_does_not_undo_a_dispute():
    points = table_of(point("agent"), point("codex", line=50))
    take(points, "codex", "FINDING-1", "dispute")
    table.add(points, [point("codex", line=50), point("codex")], 2)
    assert [row[:2] for row in shape(points)] == [
        ("FINDING-1", "disagreement"),
        ("ISSUE-1", "codex_only"),
        ("ISSUE-2", "codex_only"),
    ]


def after(number, *severities, new=False):
    disputes = {f"ISSUE-{n}": severity for n, severity in enumerate(severities)}
    return Round(number=number, disputes=disputes, new_evidence=new)


@pytest.mark.parametrize(
    ("rounds", "expected"),
    [
        ([after(1)], "full_consensus"),
        ([after(1, "low")], "partial_consensus"),
        ([after(1, "low", "low")], "partial_consensus"),
        ([after(1, "low", "low", "low")], "minor_points_open"),
        ([after(1, "med")], None),
        ([after(1, "med"), after(2, "med")], "stalemate"),
        ([after(1, "med"), after(2, "med", new=True)], None),
        ([after(1, "med", "high"), after(2, "med")], None),
        ([after(1, "high"), after(2, "med")], None),
        ([after(1, "low"), after(2, "low")], "partial_consensus"),
        ([after(4, "med"), after(5, "critical", new=True)], "stalemate"),
        ([after(4, "med"), after(5)], "full_consensus"),
    ],
)
def test_the_loop(rounds, expected):
    assert ending.outcome(rounds, 5) == expected


@pytest.mark.parametrize(
    ("evidence", "new"), [("", False), (" because!", False), ("See line 3.", True)]
)
def test_only_what_was_not_said_before_is_new_evidence(evidence, new):
    points = table_of(point("codex"), point("codex", line=50))
    take(points, "codex", "ISSUE-1", "maintain", evidence=evidence)
    take(points, "agent", "ISSUE-2", "accept", evidence="This one is settled.")
    assert ending.summarise(table.rows(points), 2).new_evidence == new


@pytest.mark.parametrize(
    ("agreed", "expected"),
    [
        ("", "MERGE"),
        ("bug:critical", "REJECT"),
        ("security:critical", "REJECT"),
        ("performance:critical", "REVISE"),
        ("edge-case:critical", "REVISE"),
        ("bug:high edge-case:high performance:critical", "REJECT"),
        ("bug:high security:high performance:high", "REVISE"),
        ("edge-case:high", "REVISE"),
        ("bug:med bug:med security:med", "REVISE"),
        ("bug:med bug:med edge-case:med bug:low", "MERGE"),
        ("performance:high maintainability:critical scope:critical", "MERGE"),
        ("pr-description:critical commit-hygiene:critical", "MERGE"),
    ],
)
def test_the_recommendation(agreed, expected):
    assert scoring.rule([tuple(entry.split(":")) for entry in agreed.split()]).result == expected


@pytest.mark.parametrize(
    ("severity", "grade"), list(zip(SEVERITIES, ["fail", "fail", "concern", "pass"], strict=True))
)
def test_the_scorecard_counts_agreed_findings_only(severity, grade):
    both = [point(side, severity, category="scope") for side in ("agent", "codex")]
    rows = table.rows(table_of(*both, point("codex", "critical")))
    grades = {score.category: score.grade for score in scoring.scorecard(rows)}
    assert grades == dict.fromkeys(CATEGORIES, "pass") | {"scope": grade}


def test_silence_or_a_grave_finding_that_codex_holds_withholds_merge():
    points = table_of(point("codex", "critical"), point("codex", line=50, category="scope"))
    assert scoring.recommend(table.rows(points)).result == "INCOMPLETE"
    take(points, "agent", "ISSUE-1", "dispute")
    rows = table.rows(points)
    assert scoring.recommend(rows).result == "INCOMPLETE"
    assert [scoring.if_confirmed(rows, [row]) for row in rows] == ["REJECT", "MERGE"]
    take(points, "codex", "ISSUE-1", "maintain", severity="med")
    assert scoring.recommend(rows := table.rows(points)).result == "MERGE"
    assert scoring.recommend(rows, ["A reviewer is missing."]).result == "INCOMPLETE"


@given(st.lists(scored, max_size=8), scored)
def test_a_further_agreed_finding_never_improves_the_result(agreed, further):
    before, later = (scoring.rule(found).result for found in (agreed, [further, *agreed]))
    assert BEST_FIRST.index(later) >= BEST_FIRST.index(before)


moves = st.tuples(sides, st.integers(0, 7), st.sampled_from(STANCES), scored, st.text(max_size=2))


@given(
    st.lists(st.tuples(sides, scored, st.integers(1, 4)), min_size=1, max_size=8),
    st.lists(st.lists(moves, max_size=4), min_size=4, max_size=4),
)
def test_any_argument_keeps_the_table_sound_and_ends_by_round_five(raised, later_rounds):
    points = table_of(*(point(side, s, line, c) for side, (c, s), line in raised))
    ids = sorted(p.id for p in points)
    rounds = [ending.summarise(table.rows(points), 1)]
    for number, said in enumerate(later_rounds, 2):
        for side, index, stance, (_, severity), evidence in said:
            about = points[index % len(points)]
            if stance != "withdraw" or about.author == side:
                take(points, side, about.id, stance, severity, evidence, number)
        rows = table.rows(points)
        rounds.append(ending.summarise(rows, number))
        assert sorted(id for row in rows for id in row.ids) == ids
        for row in rows:
            accepted = any(r.position == "accept" for p in row.findings for r in p.remarks)
            assert not row.agreed or accepted or len({p.author for p in row.findings}) == 2
            assert not row.agreed or rank(row.agreed) == max(rank(row.agent), rank(row.codex))
        disputes = [row for row in rows if row.disputed]
        now, confirmed = (scoring.if_confirmed(rows, some) for some in ([], disputes))
        assert BEST_FIRST.index(confirmed) >= BEST_FIRST.index(now)
        grave = any(row.disputed != "low" for row in disputes)
        assert (ending.outcome(rounds, 5) in (None, "stalemate")) == grave
    assert ending.outcome(rounds, 5)


def test_the_effort_follows_the_number_of_files():
    assert list(map(effort_for, (9, 10, 50, 51))) == ["medium", "high", "high", "xhigh"]
