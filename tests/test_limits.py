"""Every number in the source that could be a cap is listed here.

It is either a limit, with a test that goes past it, or it has a reason why it is none.
A number without a name is listed as its module, a colon and its value.
"""

import ast
import re
from fnmatch import fnmatch
from functools import cache
from importlib import import_module

from tests.support.world import CHECKOUT

# Each has the start of its row in the docs, its constants, and the start of a test's name.
# A limit that no user meets has no row.
LIMITS = [
    ("A file ", "worktree.source.MAX_FILE_BYTES", "a_file_over_the_size_limit"),
    ("Uncommitted files", "worktree.snapshots.MAX_*", "too_much_that_is_uncommitted"),
    (
        "One file's change",
        "background.triage.MAX_CHANGED_BYTES background.batch.MAX_PARTS",
        "a_large_view_is_split_and_a_huge_one_is_skipped",
    ),
    ("Files that one shell", "background.claims.MAX_COMMAND_FILES", "a_formatter_run_hits"),
    ("Files that `watch`", "protocol.api.MAX_FILES_AT_ONCE", "a_slow_formatter_meets_the_cap"),
    (None, "background.claims.MAX_LOGGED", "files_past_the_cap_on_naming"),
    (None, "worktree.tracker.*CLAIMABLE*", "what_is_dropped_before_any"),
    (None, "background.queue.MAX_QUEUED", "a_full_queue_is_refused"),
    (None, "background.queue._MAX_FAILURES", "a_change_that_keeps_failing"),
    (None, "delivery.messages.MAX_NUDGES", "wakes_and_blocks_are_capped"),
    (None, "codex.failures.MAX_RETRIES", "all_causes_share_one_budget"),
    ("A target", "jobs.target.MAX_*", "a_target_that_is_too_large"),
    ("`context.md`", "project.marker.MAX_CONTEXT_BYTES", "a_projects_own_files"),
    (None, "project.settings._MAX_LINE", "a_projects_own_files"),
    (None, "project.consent._MAX_BYTES", "a_projects_own_files"),
    (None, "project.marker.MAX_PROBLEMS_TOLD", "problems_past_those_that_are_told"),
    ("Rules for", "review.rules.MAX_CHARACTERS", "rules_past_the_limit"),
    (None, "review.tools.MAX_LINES", "read_gives_numbered_masked_lines"),
    (
        None,
        "review.tools.MAX_REPLY_CHARACTERS review.tools._LONGEST_LINE",
        "what_a_reviewer_is_shown_in_part",
    ),
    (None, "review.tools.MAX_MATCHES", "search_gives_places_and_is_bounded"),
    (None, "review.tools.MAX_PATTERN review.tools.SEARCH_SECONDS", "bad_calls_get_errors"),
    (None, "codex.permissions.MAX_HIDDEN", "with_too_much_to_hide"),
    ("Files copied", "jobs.work.inventory.MAX_COPIED_BYTES", "what_there_is_no_room_to_copy"),
    (
        None,
        "jobs.runner.MAX_UNFINISHED jobs.debate.service.MAX_RUNNING",
        "jobs_and_debates",
    ),
    (None, "cli.pull_requests.MAX_*", "what_passes_githubs_limits"),
    (None, "jobs.runner._MAX_LOG_LINES", "jobs_and_debates"),
    ("A job's time", "jobs.review.SECONDS jobs.dispute._SECONDS", "a_job_ends_at_its_deadline"),
    ("A job's time", "jobs.debate.service._ROUND_SECONDS", "a_timeout_gives_a_partial_report"),
    ("A debate ", "protocol.debate.MAX_ROUNDS", "the_cap_across_restarts"),
    ("A debate ", "protocol.debate.MAX_FINDINGS", "each_bound_on_a_field"),
    ("Text on standard", "cli.following._MAX_STDIN", "input_that_is_too_long"),
    (None, "protocol.rpc.MAX_REQUEST_BYTES", "a_bad_line_gets_an_error"),
    (None, "bridge.server._MAX_LINE", "the_tool_server"),
    (None, "protocol.rpc.MAX_NESTING", "a_bad_line_gets_an_error"),
    (None, "protocol.api.MAX_SKIPPED", "each_bound_on_a_field"),
    (None, "protocol.triage.MAX_IDS", "the_view_says_that_its_list_is_cut"),
    (
        None,
        "protocol.rpc.MAX_CONNECTIONS daemon.server._ROOM_FOR_HOOKS",
        "past_the_limit_on_connections",
    ),
    (None, "daemon.events.KEPT", "a_subscriber_that_does_not_read"),
    (None, "bridge.server._MAX_CALLS bridge.command._MAX_OUTPUT", "the_tool_server"),
    (None, "bridge.command.LONGEST_RUN", "a_hook_says_which_commands"),
    (
        None,
        "hosts.relayed.MAX_COMMANDS hosts.relayed._LONGEST_RUN",
        "a_hook_says_which_commands",
    ),
    (
        "One run of",
        """worktree.git._DEADLINE worktree.jj._DEADLINE install.files._DEADLINE
        jobs.chat.programs._DEADLINE""",
        "a_program_that_hangs",
    ),
    ("Commit messages", "jobs.revisions.MAX_COMMITS", "what_a_reviewer_is_shown_in_part"),
    ("Commit messages", "jobs.revisions._MESSAGES_CHARACTERS", "text_that_is_cut_is_marked"),
    ("Your prompt", "delivery.hooks._MAX_TASK", "past_the_limits_on_findings"),
    ("Your prompt", "jobs.task._TASK_SHOWN", "text_that_is_cut_is_marked"),
    (None, "jobs.debate.points.MAX_PROSE", "text_that_is_cut_is_marked"),
    (None, "jobs.debate.subject._MAX_LIST", "what_a_reviewer_is_shown_in_part"),
    (None, "jobs.work.describing._MAX_DIFF", "a_tasks_diff_that_is_cut"),
    (None, "jobs.chat.watching._HISTORY", "the_reply_is_never_another_messages"),
    (None, "worktree.tree.MAX_RENAMES", "a_move_sends_nothing"),
    (None, "worktree.writing._LIKELY_STASHES", "a_stash_that_is_too_old"),
    (None, "background.commands.MAX_COMMAND", "a_command_that_is_too_long"),
    (None, "findings.coverage._MAX_EDITS", "past_the_limits_on_findings"),
    (None, "background.batch._MAX_SQUASHED", "a_squash_of_too_many_edits"),
    (None, "project.change.MAX_DELETED_*", "a_large_deleted_file"),
    (None, "project.words._MAX_MENTIONS", "what_a_reviewer_is_shown_in_part"),
    (None, "findings.recording.MAX_TOLD*", "past_the_limits_on_findings"),
    (None, "jobs.review._MAX_MENDING_FILES", "among_too_many_changed_files"),
    (
        None,
        "findings.tables.MAX_LOST findings.moves._MAX_CANDIDATES",
        "past_the_limits_on_findings",
    ),
    (None, "findings.ledger._FIXED_ELSEWHERE", "a_branch_that_is_not_searched"),
    ("Coverage", "daemon.housekeeping._COVERAGE_*", "the_oldest_rows_go"),
    ("The last reviewed", "store.texts.MAX_BYTES", "old_copies_go"),
    ("Snapshots", "worktree.snapshots._UNUSED_SECONDS", "old_copies_go"),
    ("Snapshots", "worktree.objects._KEPT_SECONDS", "old_copies_go"),
    (None, "jobs.work.backup._KEPT_SECONDS", "old_copies_go"),
    (None, "project.state_files._KEPT_LINES", "the_log_is_bounded"),
    (None, "codex.seeds.MAX_SEEDS", "codexs_home_holds_a_bounded_number"),
]
# The start of the row in the docs for each pruned table that users would miss.
TABLES = {
    "reviews": "Reviews",
    "findings": "Findings that are",
    "files": "The last reviewed",
    "jobs": "Jobs",
    "debates": "Debates",
}
NO_LIMITS = {
    "it is the size of a batch, and the rest goes in the next": """*AT_ONCE *._CHUNK
        background.debounce.MAX_FILES review.packing.* daemon.rpc._MAX_IN_FLIGHT offload._THREADS
        review.tools._FIRST_FILES worktree.history._USUAL_STEPS hosts.*._ROOM
        bridge.tools._PART delivery.messages._RESERVED_FOR_FRAME daemon.housekeeping:2000""",
    "it is the size of a cache, or says when one is cleared": """*REMEMBERED* *._MAX_OPEN
        *._OPEN_STORES project.marker._MAX_LOADED delivery.hooks._MAX_STATES *._COLLECT_AT_*
        delivery.sessions._MAX_* codex.pool.TURNS_PER_WORKER daemon.lifecycle._LOG_BYTES
        background.queue._HOOKED_TEXTS""",
    "it says when something happens, and drops no work": """*EVERY *._POLL *._TICK *_GAP *_LAG
        *._RETRY_SECONDS *GRACE* *_GRAIN *.HEARTBEAT background.scheduler.* background.debounce.*
        background.batch._FRESH_SECONDS findings.twins._GATHERING_SECONDS
        background.shell._PAUSES_FOR_GIT
        background.commands.SAME_MOMENT client._RECONNECT_SECONDS codex.head_start.* codex.pause.*
        codex.threads._SANDBOX_TRUSTED_FOR daemon.app._ARRIVAL_SECONDS daemon.events._BATCH_SECONDS
        delivery.hooks._SUBAGENT_SILENCE delivery.messages.REMIND_AFTER offload._*_SECONDS
        delivery.sessions._PRESUMED_ENDED delivery.turn_end._SIBLING_HOOK jobs.chat.watching*
        jobs.work.backup._CODEX_OUTLIVES_BY project.notifications.QUIET_SECONDS jobs.chat.sending.*
        project.watcher._LONGEST_BURST_SECONDS protocol.api.BREAK_SECONDS install.status_line.*
        lsp.server._AUTO_SAVE_*""",
    "it ends a wait, while the work goes on or fails with an error": """*PATIENCE *DEADLINE
        delivery.hook_call.LONGEST_HOLD delivery.turn_end.LONGEST_WAIT install.launchd._LETTING_GO
        install.shim.HOOK_TIMEOUT install.hookfile.QUICK install.codex._LONGEST_AT_EXIT client:*
        codex.worker:5 jobs.check:10""",
    "it chooses the context and the hints around a change, whose own lines are all shown": """
        review.excerpts* review.names.* review.outline* review.places.* review.subjects*
        review.views* review.syntax.* review.search.* jobs.dispute._MAX_LINES
        project.words:500 project.words:5000""",
    "it tunes how text is matched or recognised": """findings.anchors* findings.matching.*
        findings.evidence.* findings.branches._AROUND findings.recording._KEPT_*
        findings.lost._NARROW_SEARCH findings.coverage:5 jobs.debate.matching.* worktree.diff.*
        project.secrets:* project.patterns:* review.rules._SHORTEST_REPEAT offload.LARGE_TEXT
        review.claude_rules.MAX_HOPS
        review.answers._LOOK_AHEAD worktree.history:60 store.texts._PROBE_BYTES
        findings.moves._SAME_FILE project.sandbox._OVERLAP""",
    "it lays out a screen, an id, a draft or a message": """cli.* tui.* install.draft* *:12
        background.reports._RECENT daemon.methods.findings._LINES_AROUND codex.setup:4 offload:*
        jobs.work.describing._CONTEXT bridge.tools._GLANCE
        jobs.work.describing._NAMED_IN_A_FOLDER daemon.rpc:100 hosts.adapter:80 jobs.runner:1000
        jobs.debate.service:100 review.prompts.__init__:6 findings.tables._FIRST_ID_LETTERS""",
    "it is a unit, a code or a size that is not ours to choose": """*._DAY bridge.server._[BNU]*
        hosts.claude._WAKE protocol.rpc.[!M]* protocol.rpc.METHOD_NOT_FOUND *.OLDEST*
        project.notifications._* worktree.spelling.* worktree.stamps.* paths._MAX_SOCKET_BYTES
        daemon.lifecycle._DESCRIPTORS daemon.lifecycle._PIPE_BYTES daemon.lock._FIRST_ACTIVATED_FD
        install.cursor._FOLLOW_UPS *:4096 jobs.chat.rollout:36 jobs.work.inventory:3
        jobs.revisions:4 protocol.text:3""",
    "no sound peer comes near it": """codex.worker._MAX_LINE daemon.events:19 daemon.hook:100
        hosts.claude:10 hosts.codex:1048576""",
}
_CUTTING_CALLS = {"fail_after", "move_on_after", "islice", "readline", "receive_until", "nlargest"}
_CUTTING_KEYWORDS = {"maxlen", "limit", "most", "timeout", "seconds", "patience"}
_UNITS = 1, 2**10, 2**20, 10**6, 2**30, 60, 3600, 24 * 3600


def is_arithmetic(node):
    parts = ast.BinOp, ast.UnaryOp, ast.operator, ast.unaryop, ast.Constant, ast.Tuple, ast.Load
    numbers = (type(n.value) in (int, float) for n in ast.walk(node) if isinstance(n, ast.Constant))
    return all(isinstance(n, parts) for n in ast.walk(node)) and set(numbers) == {True}


def cuts(node):
    """The expressions by which this node may cut something short.

    The widths that `protocol.text` is given are not among them, since it marks each cut. Nor are
    the bounds on the fields of a request, which one test goes past in turn.
    """
    match node:
        case ast.Slice(lower=ast.UnaryOp(operand=last)):
            return [last]
        case ast.Slice(upper=ast.expr() as upper):
            return [upper]
        case ast.Compare(ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE(), *_]):
            sides = [node.left, *node.comparators]
            return sides if any(ast.unparse(side).startswith("len(") for side in sides) else []
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            named = [given.value for given in node.keywords if given.arg in _CUTTING_KEYWORDS]
            is_count = name == "range" and len(node.args) == 1
            return named + node.args * (is_count or name in _CUTTING_CALLS)
        case ast.Constant(value=str(text)):
            return [ast.Constant(int(n)) for n in re.findall(r"(?:LIMIT |max-count=)(\d+)", text)]
    return []


@cache
def numbers_in_the_source():
    source, found = CHECKOUT / "src/codexd", set()
    for file in source.rglob("*.py"):
        module = ".".join(file.relative_to(source).with_suffix("").parts)
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                names = [n.id for n in ast.walk(target) if getattr(n, "id", "").isupper()]
                if names and (is_arithmetic(node.value) or is_derived(node.value)):
                    found |= {f"{module}.{name}" for name in names}
            values = (eval(ast.unparse(cut)) for cut in cuts(node) if is_arithmetic(cut))
            found |= {f"{module}:{value}" for value in values if value > 2}
    return found


def is_derived(node):
    return isinstance(node, ast.BinOp) and (is_arithmetic(node.left) or is_arithmetic(node.right))


def matching(patterns):
    return {
        n for pattern in patterns.split() for n in numbers_in_the_source() if fnmatch(n, pattern)
    }


def numbers_in_row(start):
    docs = (CHECKOUT / "docs/configuration.md").read_text().partition("## Fixed limits")[2]
    [row] = [line for line in docs.splitlines() if line.startswith(f"| {start}")]
    return {int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", row)}


def test_every_number_is_listed_and_nothing_else():
    patterns = " ".join([*(names for _, names, _ in LIMITS), *NO_LIMITS.values()])
    unlisted = sorted(numbers_in_the_source() - matching(patterns))
    assert not unlisted, f"Add {unlisted} to LIMITS or to NO_LIMITS."
    assert [pattern for pattern in patterns.split() if not matching(pattern)] == []


def test_every_limit_has_a_test_and_its_row_has_its_value():
    tests = "".join(file.read_text() for file in (CHECKOUT / "tests").rglob("test_*.py"))
    for start, names, test in LIMITS:
        assert f"\ndef test_{test}" in tests, test
        for module, _, name in (name.rpartition(".") for name in matching(names) if start):
            value = getattr(import_module(f"codexd.{module}"), name)
            assert numbers_in_row(start) & {value / unit for unit in _UNITS}, name


def test_the_docs_say_how_long_each_table_is_kept():
    for table, _, days, rows, _ in import_module("codexd.daemon.housekeeping")._LIMITS:
        if table in TABLES:
            assert {days, rows} - {float("inf")} <= numbers_in_row(TABLES[table]), table
