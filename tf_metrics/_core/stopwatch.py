"""Times blocks of code."""

from __future__ import annotations

import threading
import time


class Stopwatch:
    """Pairs each `stop` with the latest `start` of its thread, so blocks may nest or overlap."""

    __slots__ = ("_starts",)

    def __init__(self) -> None:
        self._starts: dict[int, list[float]] = {}

    def start(self) -> None:
        self._starts.setdefault(threading.get_ident(), []).append(time.perf_counter())

    def stop(self) -> float:
        """Returns the seconds since `start`."""
        now, thread = time.perf_counter(), threading.get_ident()
        seconds = now - self._starts[thread].pop()
        if not self._starts[thread]:
            del self._starts[thread]
        return seconds
