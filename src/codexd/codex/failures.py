"""The kinds of failure, told apart by Codex's error codes."""

import random
from collections import Counter
from contextlib import suppress
from typing import Literal

import msgspec

from codexd.codex import wire
from codexd.protocol.status import Pause

FailureKind = Literal[
    "quota",
    "login",
    "paused",
    "transient",
    "crashed",
    "stalled",
    "timeout",
    "too_large",
    "spawn_failed",
    "parse_failed",
    "misquoted",
    "gone",
    "refused",
    "config",
    "error",
]

MAX_RETRIES = 6

_BY_CODE: dict[str, FailureKind] = {
    "usageLimitExceeded": "quota",
    "apiKeySpendLimitExceeded": "quota",
    "projectSpendLimitExceeded": "quota",
    "organizationSpendLimitExceeded": "quota",
    "unauthorized": "login",
    "contextWindowExceeded": "too_large",
    "cyberPolicy": "refused",
    "bioPolicy": "refused",
    "misalignmentPolicyViolation": "refused",
    "inferenceHookDenied": "refused",
    "rateLimitExceeded": "transient",
    "serverOverloaded": "transient",
    "internalServerError": "transient",
    "flexUnavailable": "transient",
    "policyCapacityUnavailable": "transient",
}
_CARRY_A_STATUS = {
    "httpConnectionFailed",
    "responseStreamConnectionFailed",
    "responseStreamDisconnected",
    "responseTooManyFailedAttempts",
}


class Failure(Exception):
    """A turn gave no usable answer. `retried` is set if Codex had already tried again itself."""

    def __init__(self, kind: FailureKind, message: str, *, retried: bool = False) -> None:
        super().__init__(message)
        self.kind, self.retried = kind, retried


class Paused(Failure):
    """The account cannot be used for now. This is no fault of the work that met it."""

    def __init__(self, pause: Pause) -> None:
        # The provider's own words, which may be an advert, are said once by whoever ends the work.
        reason = "the Codex quota is used up" if pause.kind == "quota" else pause.reason
        super().__init__("paused", reason)
        self.pause = pause


class CallRefused(Failure):
    """Codex answered a call with an error, whose own `words` are kept."""

    def __init__(self, method: str, error: dict[str, object]) -> None:
        self.words, data = str(error.get("message")), error.get("data")
        # SQLite's own words are the only mark of a locked database that arrives as a bad request.
        busy = error.get("code") in (-32603, -32001) or "database is locked" in self.words
        too_large = isinstance(data, dict) and "input_too_large" in data.values()
        kind: FailureKind = "too_large" if too_large else "transient" if busy else "error"
        super().__init__(kind, f"Codex refused {method}: {self.words}")


def classify(error: wire.TurnError, *, retried: bool) -> Failure:
    kind, words = _kind(error.codex_error_info, retried), _words(error.message)
    # Codex drops the code of this refusal, `invalid_prompt`, and passes on only its words.
    flagged = kind == "error" and words.startswith("Invalid prompt:")
    return Failure("refused" if flagged else kind, words, retried=retried)


def _words(message: str) -> str:
    """Pick out the message. For a bad request, Codex passes on the provider's whole body."""
    with suppress(msgspec.DecodeError, RecursionError):
        match msgspec.json.decode(message):
            case {"error": {"message": str(words)}} | {"detail": str(words)} if words:
                return words
    return message


def _kind(info: str | dict[str, object] | None, retried: bool) -> FailureKind:
    if isinstance(info, str) and info in _BY_CODE:
        return _BY_CODE[info]
    if isinstance(info, dict):
        for code in _CARRY_A_STATUS.intersection(info):
            detail = info[code]
            match detail.get("httpStatusCode") if isinstance(detail, dict) else None:
                case 401:
                    return "login"
                case 413:
                    return "too_large"
                case int(status) if 400 <= status < 500 and status not in (408, 429):
                    return "error"
            return "transient"
    # A cut stream has no code of its own, but Codex retries it, and never retries a bad request.
    return "transient" if retried else "error"


def back_off(failure: Failure, attempt: int, jitter: float) -> float | None:
    """Choose the seconds to wait after try number `attempt`, or None to give up.

    The first try is number 1, and `jitter` is from 0 to 1.
    """
    tries = {"transient": 2 if failure.retried else 4, "crashed": 3, "stalled": 2, "login": 2}
    if attempt >= tries.get(failure.kind, 1):
        return None
    first = 0.25 if failure.kind == "crashed" else 1.0
    return min(first * 2.0 ** (attempt - 1), 8.0) * (0.5 + jitter / 2)


class RetryBudget:
    """Counts every further try at one piece of work, whatever made it necessary."""

    def __init__(self) -> None:
        self._spent: Counter[str] = Counter()

    def take(self, cause: str, most: int = 1) -> bool:
        """Spend a retry, unless all are spent or `cause` has had `most` of them."""
        if self._spent.total() >= MAX_RETRIES or self._spent[cause] >= most:
            return False
        self._spent[cause] += 1
        return True

    def delay_after(self, failure: Failure) -> float | None:
        """Spend a retry on a fault that may pass. Returns the seconds to wait, or None."""
        delay = back_off(failure, self._spent[failure.kind] + 1, random.random())
        return delay if delay is not None and self.take(failure.kind, MAX_RETRIES) else None
