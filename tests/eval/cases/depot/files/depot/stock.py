"""Counts of one article in storage bins."""

import threading


class Bin:
    def __init__(self, name: str, count: int = 0):
        self.name = name
        self.count = count
        self.lock = threading.Lock()

    def put(self, units: int) -> None:
        _check(units)
        with self.lock:
            self.count += units

    def take(self, units: int) -> bool:
        _check(units)
        with self.lock:
            if self.count < units:
                return False
            self.count -= units
            return True


def transfer(source: Bin, target: Bin, units: int) -> bool:
    if source is target:
        raise ValueError("a transfer needs two bins")
    if not source.take(units):
        return False
    target.put(units)
    return True


def _check(units: int) -> None:
    if units <= 0:
        raise ValueError("units must be positive")
