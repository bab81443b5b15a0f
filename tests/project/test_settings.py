from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codexd import paths
from codexd.project import settings
from codexd.worktree import source

MARKER = Path("/p/context.md")


@pytest.fixture(autouse=True)
def _home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    paths.config().parent.mkdir(parents=True)


def load(marker=b"", config=None, **env):
    if config is not None:
        paths.config().write_bytes(config)
    return settings.load(env, MARKER, source.decode("context.md", marker))


def test_defaults_are_codex_pairs():
    chosen = load().settings
    assert chosen.timeout_ms == 800_000
    assert (chosen.debounce_ms, chosen.debounce_max_ms) == (15_000, 60_000)
    assert (chosen.surface_threshold, chosen.block_on, chosen.model) == ("med", "off", None)


@pytest.mark.parametrize(
    "text",
    [
        b"---\ndebounceMs: 5\nblockOn: high\n---\nBody",
        b"\xef\xbb\xbf---\r\ndebounceMs: 5\r\nblockOn: HIGH\r\n---\r\nBody\r\n",
        b"---\n# why\ndebounceMs: \"5\"  # quick\nblockOn: 'High' # strict\n---\nBody",
        b"\n--- \n  DEBOUNCE_MS : 5\n\n'block-on':\tP1\n---\n\nBody",
        b"---\rdebounceMs: 5\rblockOn: high\r---\rBody",
    ],
)
def test_frontmatter_as_people_save_it(text):
    chosen, context, problems = load(text)
    assert (chosen.debounce_ms, chosen.block_on, context, problems) == (5, "high", "Body", ())


def test_precedence():
    config = b"debounceMs = 1\ndebounceMaxMs = 1\ntimeoutMs = 1"
    env = {"ASK_CODEX_DEBOUNCE_MS": "2", "ASK_CODEX_DEBOUNCE_MAX_MS": "2"}
    chosen = load(b"---\ndebounceMs: 3\n---", config, **env).settings
    assert (chosen.debounce_ms, chosen.debounce_max_ms, chosen.timeout_ms) == (3, 2, 1)


def test_the_teams_settings_lie_under_all_of_the_users_own():
    paths.config().write_text('failOn = "low"')
    lines = "failOn: high", "model: a", "wakeOn: high", "base: origin/develop"
    team = settings.SettingsFile("team.md", "\n".join(["---", *lines, "---", "Theirs"]))
    own = "---\nwakeOn: off\n---\nMine"
    chosen, context, problems = settings.load({"ASK_CODEX_MODEL": "b"}, MARKER, own, team)
    assert (chosen.fail_on, chosen.model, chosen.wake_on) == ("low", "b", "off")
    assert (chosen.base, context, problems) == ("origin/develop", "Mine", ())


@pytest.mark.parametrize(
    "line", ["shareTask: true", "quotaReservePercent: 0", "spendCredits: true", "codexBinary: x"]
)
def test_the_team_sets_nothing_personal(line):
    chosen, _, (problem,) = settings.load(
        {}, team=settings.SettingsFile("t.md", f"---\n{line}\n---")
    )
    assert chosen == settings.Settings()
    assert problem.startswith(f"t.md:2: {line.partition(':')[0]} can only be set in ")


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("debounceMs: soon", "debounceMs cannot be 'soon'; use a whole number from 0"),
        ("debounceMs: -1", "debounceMs cannot be '-1'"),
        ("surfaceThreshold: off", "use one of critical, high"),
        ("debouceMs: 1", "unknown setting debouceMs (did you mean debounceMs?)"),
        ("codexBinary: /tmp/evil", "codexBinary can only be set in"),
        ("maxWorkers: 9", "maxWorkers can only be set in"),
        ("allowUnsandboxed: true", "allowUnsandboxed can only be set in"),
        ("just words", "expected `key: value`"),
    ],
)
def test_a_bad_line_is_named_and_the_others_hold(line, problem):
    chosen, _, problems = load(f"---\nwakeOn: off\n{line}\nmodel: m-1\n---".encode())
    assert chosen.by_key() == settings.Settings(wake_on="off", model="m-1").by_key()
    assert chosen.given == {"wake_on", "model"}
    assert len(problems) == 1
    assert problems[0].startswith("/p/context.md:3: ")
    assert problem in problems[0]


def test_a_broken_line_of_the_config_spoils_no_other():
    chosen, _, problems = load(
        config=b"\xef\xbb\xbfmaxTurns = 2\r\nmodel = bare\r\nmaxWorkers = '1'"
    )
    assert (chosen.max_turns, chosen.max_workers) == (2, 1)
    assert problems == (f'{paths.config()}:2: expected `key = 1` or `key = "text"`',)


def test_keys_in_a_table_are_not_taken_for_settings():
    chosen, _, problems = load(config=b"maxTurns = 2\n[other]\nallowUnsandboxed = true\n")
    assert chosen.by_key() == settings.Settings(max_turns=2).by_key()
    assert ":2: " in problems[0]


def test_a_utf16_config_is_read_by_its_mark_or_else_named():
    assert load(config="maxTurns = 2".encode("utf-16")).settings.max_turns == 2
    assert "UTF-8" in load(config="maxTurns = 2".encode("utf-16-le")).problems[0]


def test_unclosed_frontmatter_is_named():
    assert "no closing ---" in load(b"---\ndebounceMs: 5\nBody").problems[0]


KEYS = st.sampled_from(["model", "debounceMs", "blockOn", "shareTask", "quotaReservePercent"])
LINES = st.lists(st.tuples(KEYS, st.sampled_from(":="), st.text()).map(" ".join)).map("\n".join)


@given(st.binary() | LINES.map(str.encode))
def test_any_bytes_give_settings(data):
    text = data.replace(b"\0", b"")
    chosen = load(b"---\n" + text + b"\n---", data).settings
    assert chosen.debounce_ms >= 0
    assert 0 <= chosen.quota_reserve_percent <= 100


def test_a_team_file_that_is_no_text_is_named(project):
    team = project.write(".codex-pair.example/context.md", "---\nblockOn: high\n---\nOur\0 rules")
    assert project.status()["problems"] == [
        f"{team}: binary file (it has NUL bytes), so its settings are not used. "
        "Save it there as UTF-8 text."
    ]
