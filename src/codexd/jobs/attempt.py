"""Runs a job's work to its end, and puts into words how it ended."""

import traceback
from collections.abc import Awaitable, Callable

import anyio
import structlog

from codexd.codex.failures import Failure, Paused
from codexd.protocol import wording
from codexd.protocol.jobs import JobState
from codexd.protocol.rpc import CodexdError
from codexd.protocol.status import Pause
from codexd.review import answers

log = structlog.get_logger()


async def attempt(
    work: Callable[[], Awaitable[None]], scope: anyio.CancelScope, seconds: float, too_slow: str
) -> tuple[JobState, str | None]:
    """Run the work, and return its final state with any error in words for the user."""
    try:
        with scope, anyio.fail_after(seconds):
            await work()
    except TimeoutError:
        return "failed", too_slow
    except Paused as paused:
        return "failed", _explain(paused.pause)
    except (Failure, CodexdError) as failure:
        return "failed", answers.clean(str(failure), 1000) or "Codex failed."
    except Exception as crash:
        log_crash(crash)
        return "failed", answers.clean(f"codexd could not run the job: {crash!r}", 1000)
    return ("cancelled", "The job was cancelled.") if scope.cancelled_caught else ("done", None)


def _explain(pause: Pause) -> str:
    """Say why a job cannot run, and how that ends. A login's reason says so itself."""
    text = "Codex says: " * (pause.kind == "quota") + f"{pause.reason.rstrip('.')}."
    return text if pause.kind == "login" else f"{text} The pause ends {wording.ending(pause)}."


def log_crash(crash: Exception) -> None:
    """Log the traceback without its message, which could quote a debate's sealed finding."""
    frames = "".join(traceback.format_tb(crash.__traceback__))
    log.error("job_crashed", exception=f"Traceback:\n{frames}{type(crash).__name__}")
