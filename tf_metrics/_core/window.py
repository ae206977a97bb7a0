"""The storage behind every window."""

from __future__ import annotations

import math
import sys
from array import array
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tf_metrics._core import checks
from tf_metrics._core.checks import PLAIN_NUMBERS

# Values are summed this many at a time, which bounds the scratch memory.
_CHUNK = 8192
_FLOAT64 = np.dtype(np.float64)


def doubles(values: Any) -> array[float]:
    """Copies a numeric NumPy array into a packed array of float64."""
    return array("d", np.asarray(values, np.float64).tobytes())


class Window:
    """The latest `capacity` numbers of a stream, with the count and the sum of the whole stream.

    Values go to the end of one packed array, and the evicted front is cut off in bulk. Unlike a
    ring, this keeps every tail contiguous and needs no index arithmetic on a write. An entry takes
    8 bytes, or 16 once a caller has given an iteration of its own.
    """

    __slots__ = (
        "_before_read",
        "_capacity",
        "_cut",
        "_data",
        "_iterations",
        "_limit",
        "_sum",
        "_summed",
    )

    def __init__(self, capacity: float) -> None:
        self._set_capacity(capacity)
        # Set by a feeder that holds values back, so that no reader sees a stale window.
        self._before_read: Callable[[], None] | None = None
        self.clear()

    def clear(self) -> None:
        """Forgets everything, evicted values included."""
        if self._before_read:
            self._before_read()
        self._data = array("d")
        self._iterations: array[float] | None = None
        self._cut = 0  # Values cut from the front of `_data`.
        self._sum = 0.0  # Of those and of `_data[:_summed]`.
        self._summed = 0

    def update(self, value: Any, iteration: Any = None) -> None:
        """Adds a number. `iteration` defaults to the count of values before it."""
        if type(value) is not float and type(value) not in PLAIN_NUMBERS:
            value = checks.number(type(self).__name__, value)
        data = self._data
        if iteration is None:
            if self._iterations is not None:
                self._iterations.append(self._cut + len(data))
        else:
            if self._iterations is None:
                self._iterations = self._default_iterations(0)
            try:
                self._iterations.append(iteration)
            except TypeError:  # An array of one element, or no number at all.
                self._iterations.append(checks.number(type(self).__name__, iteration))
        data.append(value)
        if len(data) > self._limit:
            self._trim()

    def extend(self, values: Iterable[Any]) -> None:
        """Adds each number of a flat sequence, or none if one is refused."""
        owner = type(self).__name__
        block = checks.numeric(owner, "numbers", values if np.ndim(values) else list(values))  # type: ignore[arg-type]
        if block.ndim != 1:
            raise ValueError(f"{owner}: expected a flat sequence, got shape {block.shape}.")
        self._append(block)

    def __len__(self) -> int:
        if self._before_read:
            self._before_read()
        return min(len(self._data), self._capacity)

    def _set_capacity(self, capacity: float) -> None:
        """On a window that holds values, follow this with `clear`."""
        bounded = math.isfinite(capacity)
        self._capacity: int = int(capacity) if bounded else sys.maxsize
        self._limit: int = self._capacity + (max(self._capacity // 16, 64) if bounded else 0)

    def _append(self, block: np.ndarray | list[float], slack: int = 0) -> None:
        """`extend` for values known to be good. It trims only `slack` values past the limit."""
        data = self._data
        before = len(data)
        if type(block) is list:
            data.fromlist(block)
        else:
            data.frombytes(np.asarray(block, _FLOAT64).tobytes())
        if self._iterations is not None:
            self._iterations.extend(self._default_iterations(before))
        if len(data) - slack > self._limit:
            self._trim()

    def _tail(self, size: int | None = None) -> array[float]:
        """Copies the latest `size` values, or all that are held, oldest first."""
        if self._before_read:
            self._before_read()
        if size is None:
            return self._data[-self._capacity :]
        if type(size) is not int or size < 1:
            size = int(min(checks.capacity(type(self).__name__, "window_size", size), sys.maxsize))
        return self._data[-size:] if size < self._capacity else self._data[-self._capacity :]

    def _lifetime(self) -> tuple[float, int]:
        """The sum and the count of all values, evicted or not."""
        if self._before_read:
            self._before_read()
        self._add_up()
        return self._sum, self._cut + len(self._data)

    def _add_up(self) -> None:
        while self._summed < len(self._data):
            fresh = np.frombuffer(self._data[self._summed : self._summed + _CHUNK])
            with np.errstate(invalid="ignore", over="ignore"):
                fresh[0] += self._sum
                # A running sum adds in order, so the total does not depend on when it was read.
                self._sum = float(np.add.accumulate(fresh)[-1])
            self._summed += len(fresh)

    def _trim(self) -> None:
        self._add_up()
        excess = len(self._data) - self._capacity
        del self._data[:excess]
        if self._iterations is not None:
            del self._iterations[:excess]
        self._cut += excess
        self._summed -= excess

    def _default_iterations(self, start: int) -> array[float]:
        return doubles(np.arange(self._cut + start, self._cut + len(self._data)))

    def _dump(self) -> dict[str, Any]:
        total, count = self._lifetime()
        given = self._iterations
        return {
            "values": np.frombuffer(self._tail()),
            "iterations": None if given is None else np.frombuffer(given[-self._capacity :]),
            "count": count,
            "sum": total,
        }

    def _load(self, data: dict[str, Any]) -> None:
        """Takes the latest values that fit: the capacity is a setting, not state."""
        self.clear()
        self._data = doubles(data["values"][-self._capacity :])
        if data["iterations"] is not None:
            self._iterations = doubles(data["iterations"][-self._capacity :])
            if len(self._iterations) != len(self._data):
                raise ValueError("values and iterations differ in length")
        self._summed = len(self._data)
        self._cut = checks.integer("Window", "count", data["count"], self._summed) - self._summed
        self._sum = float(data["sum"])
