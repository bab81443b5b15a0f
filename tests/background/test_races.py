"""Hooks that arrive at the very moment at which the daemon finishes something."""

import threading
from unittest import mock

from codexd.background.claims import Claims
from codexd.background.queue import EVERYTHING
from codexd.delivery.events import Edited
from codexd.findings import sightings
from codexd.project import marker
from codexd.worktree import history, stamps
from codexd.worktree.tracker import Tracker
from tests.findings.desk import Desk
from tests.support.world import eventually


def test_an_edit_that_the_scan_of_an_earlier_command_has_already_seen_is_reviewed():
    with Desk({"a.py": "a = 1\n"}) as desk:
        desk.hook("prompt")
        eventually(lambda: not desk.app.shell.is_scanning)
        scan, may_scan = Tracker.scan, threading.Event()

        def late_scan(*args, **options):
            assert may_scan.wait(40)
            return scan(*args, **options)

        def let_the_scan_end(*_):
            may_scan.set()
            eventually(lambda: not desk.app.shell.is_unaccounted())
            return False

        with (
            mock.patch.object(Tracker, "scan", late_scan),
            mock.patch.object(history, "has_brought_in_text", let_the_scan_end),
            # The edit falls outside the command's time, however coarse the clock is.
            mock.patch.object(Claims, "_unclaimed", return_value=[]),
        ):
            desk.hook("shell_end", command="make", seconds=0)
            desk.write("a.py", "a = 2\n")
            desk.hook("edit", edits=(Edited(str(desk.root / "a.py"), "a = 1\n"),))
        desk.portal.call(desk.app.flush, EVERYTHING, 40)
        assert desk.requests[-1].changed_lines("a.py") == ["a = 2"]


def test_a_slow_look_at_a_finding_does_not_outlast_a_later_one():
    with Desk({"a.py": "a = 1\n"}) as desk:
        desk.edit("a.py", "unsafe_run(a)\n")
        sight, has_read, may_end = sightings._sight, threading.Event(), threading.Event()
        refresh = desk.app.ledger.sightings.refresh, marker.checkout_of(desk.root)

        def slow_sight(*args):
            seen = sight(*args)
            has_read.set()
            assert may_end.wait(40)
            return seen

        desk.write("a.py", "b = 2\nunsafe_run(a)\n")
        with mock.patch.object(sightings, "_sight", slow_sight):
            slow = desk.portal.start_task_soon(*refresh)
            assert has_read.wait(40)
        desk.write("a.py", "a = 1\n")
        eventually(lambda: stamps.is_settled(stamps.of(desk.root / "a.py")))
        desk.portal.call(*refresh)
        may_end.set()
        slow.result()
        assert desk.summary() == [("a.py", 1, "absent")]
