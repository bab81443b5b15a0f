"""Stock movements, sent to the reporting service in batches."""

import threading


class Events:
    def __init__(self, sink):
        self._sink = sink
        self._lock = threading.Lock()
        self._pending: list[dict] = []

    def record(self, event: dict) -> None:
        with self._lock:
            self._pending.append(event)

    def flush(self) -> None:
        with self._lock:
            if self._pending:
                self._sink(list(self._pending))
                self._pending.clear()
