"""TF-Agents' `NumpyDeque`, as a view of a HistoryBuffer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_metrics._core import checks
from tf_metrics._core.state import Stateful
from tf_metrics._tf import checkpoint
from tf_metrics.history_buffer import HistoryBuffer

FIELDS = ("_buffer", "_len", "_maxlen", "_start_index")


class NumpyDeque(tf.Module, Stateful):
    """The latest `maxlen` numbers. As an attribute of a metric, it is checkpointed with it.

    >>> deque = NumpyDeque(maxlen=2, dtype=np.float64)
    >>> deque.extend([1, 2, 4])
    >>> float(deque.mean())
    3.0

    Args:
        maxlen: How many values to hold, or `np.inf`.
        dtype: What values are cast to as they are added.
    """

    _kind = "history"

    def __init__(self, maxlen: float, dtype: Any = np.float64) -> None:
        super().__init__(name="deque")
        self._dtype = np.dtype(dtype)
        self.history = HistoryBuffer(checks.capacity("NumpyDeque", "maxlen", maxlen))
        checkpoint.attach(self, FIELDS)

    def add(self, value: Any) -> None:
        """Adds a number."""
        self.extend([checks.number("NumpyDeque", value)])

    def extend(self, values: Iterable[Any]) -> None:
        """Adds each of `values`."""
        block = values if isinstance(values, np.ndarray) else list(values)
        self.history.extend(checks.numeric("NumpyDeque", "numbers", block).astype(self._dtype))

    def clear(self) -> None:
        """Removes all values."""
        self.history.clear()

    @property
    def last(self) -> Any:
        """The last value added. Raises RuntimeError if there is none."""
        if not self.history:
            raise RuntimeError("NumpyDeque: `last` needs a value, and the deque is empty.")
        return self._dtype.type(self.history.latest())

    def mean(self, dtype: Any = None) -> Any:
        """Returns the mean, or NaN if empty. It is summed in float64, then cast to `dtype`."""
        if dtype is None:
            dtype = self._dtype if self._dtype.kind == "f" else np.float64
        return np.dtype(dtype).type(self.history.avg())

    def __len__(self) -> int:
        return len(self.history)

    def _dump(self) -> dict[str, Any]:
        return self.history._dump()

    def _load(self, data: dict[str, Any]) -> None:
        self.history._load(data)

    def _load_tf_agents(self, arrays: dict[str, np.ndarray]) -> None:
        oldest_first = np.roll(arrays["_buffer"], -int(arrays["_start_index"]))
        self.clear()
        self.extend(oldest_first[: int(arrays["_len"])])
