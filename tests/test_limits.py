"""Each limit has a test that goes past it, and the docs give those that users meet."""

import re
from fnmatch import filter as matching
from importlib import import_module

from tests.support.world import CHECKOUT

# Each has the start of its row in the docs, its constants, and the start of a test's name.
# A limit that no user meets has no row.
LIMITS = [
    ("A file ", "worktree.source.MAX_FILE_BYTES", "a_file_over_the_size_limit"),
    ("Uncommitted files", "worktree.snapshots.MAX_*", "too_much_that_is_uncommitted"),
    (
        "One file's change",
        "background.reading.MAX_CHANGED_BYTES background.batch.MAX_PARTS",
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
    ("A target", "jobs.target.MAX_* jobs.differences.MAX_*", "a_target_that_is_too_large"),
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
    (None, "worktree.tree.MAX_RENAMES", "a_move_sends_one_line"),
    (None, "worktree.history._LIKELY_STASHES", "a_stash_that_is_too_old"),
    (None, "changes.coverage._MAX_EDITS", "past_the_limits_on_findings"),
    (None, "background.batch._MAX_SQUASHED", "a_squash_of_too_many_edits"),
    (None, "changes.change.MAX_DELETED_*", "a_large_deleted_file"),
    (None, "scope.words._MAX_MENTIONS", "what_a_reviewer_is_shown_in_part"),
    (None, "findings.reviewed.MAX_TOLD*", "past_the_limits_on_findings"),
    (None, "jobs.review._MAX_FIXING_FILES", "among_too_many_changed_files"),
    (
        None,
        "findings.tables._MAX_LOST findings.moves._MAX_FILES",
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
_UNITS = 1, 2**10, 2**20, 10**6, 2**30, 60, 3600, 24 * 3600


def numbers_in_row(start):
    docs = (CHECKOUT / "docs/configuration.md").read_text().partition("## Fixed limits")[2]
    [row] = [line for line in docs.splitlines() if line.startswith(f"| {start}")]
    return {int(number.replace(",", "")) for number in re.findall(r"\d[\d,]*", row)}


def test_every_limit_has_a_test_and_its_row_has_its_value():
    tests = "".join(file.read_text() for file in (CHECKOUT / "tests").rglob("test_*.py"))
    for start, names, test in LIMITS:
        assert f"\ndef test_{test}" in tests, test
        for path, _, pattern in (name.rpartition(".") for name in names.split()):
            constants = vars(import_module(f"codexd.{path}"))
            found = matching(constants, pattern)
            assert found, f"{path}.{pattern}"
            for name in found if start else ():
                assert numbers_in_row(start) & {constants[name] / unit for unit in _UNITS}, name


def test_the_docs_say_how_long_each_table_is_kept():
    for table, _, days, rows, _ in import_module("codexd.daemon.housekeeping")._LIMITS:
        if table in TABLES:
            assert {days, rows} - {float("inf")} <= numbers_in_row(TABLES[table]), table
