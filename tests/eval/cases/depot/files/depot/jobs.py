"""Pick jobs, leased to one picker at a time."""

import threading
import time
from dataclasses import dataclass

LEASE_SECONDS = 300


@dataclass
class Job:
    order: str
    claims: int = 0
    leased_until: float | None = None


@dataclass(frozen=True)
class Claim:
    order: str
    number: int


class Jobs:
    def __init__(self, clock=time.monotonic):
        self._clock = clock
        self._lock = threading.Lock()
        self._open: dict[str, Job] = {}
        self._seen: set[str] = set()

    def add(self, order: str) -> None:
        with self._lock:
            if order not in self._seen:
                self._seen.add(order)
                self._open[order] = Job(order)

    def claim(self) -> Claim | None:
        with self._lock:
            now = self._clock()
            for job in self._open.values():
                if job.leased_until is None or job.leased_until <= now:
                    job.claims += 1
                    job.leased_until = now + LEASE_SECONDS
                    return Claim(job.order, job.claims)
            return None

    def finish(self, claim: Claim) -> bool:
        with self._lock:
            job = self._open.get(claim.order)
            if job is None or job.claims != claim.number or job.leased_until is None:
                return False
            del self._open[claim.order]
            return True
