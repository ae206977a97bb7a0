"""A series of numbers with statistics over its latest values. Imports no TensorFlow."""

from __future__ import annotations

from tf_metrics._core import checks, reducers
from tf_metrics._core.state import Stateful
from tf_metrics._core.window import Window

__all__ = ["HistoryBuffer"]


class HistoryBuffer(Window, Stateful):
    """Keeps the latest `max_length` values of a series, with the methods of fvcore's class.

    >>> history = HistoryBuffer(max_length=3)
    >>> history.extend([1, 2, 3, 10])
    >>> history.median(), history.avg(2), history.global_avg()
    (3.0, 6.5, 4.0)

    A `window_size` counts back from the latest value, and None stands for all that is held. The
    statistic of an empty window, or of one that holds a NaN, is NaN.

    Args:
        max_length: How many values to hold, or `np.inf`. Memory grows only as they arrive.
    """

    _kind = "history"

    def __init__(self, max_length: float = 1_000_000) -> None:
        super().__init__(checks.capacity("HistoryBuffer", "max_length", max_length))

    @property
    def is_empty(self) -> bool:
        """Whether no value is held."""
        return not len(self)

    def latest(self) -> float:
        """Returns the last value added. Raises IndexError if there is none."""
        if self.is_empty:
            raise IndexError("HistoryBuffer: latest() needs a value, and the buffer is empty.")
        return self._data[-1]

    def avg(self, window_size: int | None = None) -> float:
        """Returns the mean of the window."""
        return reducers.mean(self._tail(window_size))

    def median(self, window_size: int | None = None) -> float:
        """Returns the median of the window."""
        return reducers.median(self._tail(window_size))

    def min(self, window_size: int | None = None) -> float:
        """Returns the least value of the window."""
        return reducers.minimum(self._tail(window_size))

    def max(self, window_size: int | None = None) -> float:
        """Returns the greatest value of the window."""
        return reducers.maximum(self._tail(window_size))

    def std(self, window_size: int | None = None) -> float:
        """Returns the population standard deviation of the window."""
        return reducers.std(self._tail(window_size))

    def quantile(self, q: float, window_size: int | None = None) -> float:
        """Returns the quantile `q` in [0, 1] of the window, interpolated linearly."""
        if not 0 <= q <= 1:
            raise ValueError(checks.expected("HistoryBuffer", "`q` between 0 and 1", q))
        return reducers.quantile(self._tail(window_size), q)

    def global_avg(self) -> float:
        """Returns the mean of every value ever added, evicted or not, or 0.0 if there is none."""
        total, count = self._lifetime()
        return total / count if count else 0.0

    def values(self) -> list[tuple[float, float]]:
        """Returns a new list of the `(value, iteration)` pairs held, oldest first."""
        values = self._tail()
        iterations = (self._iterations or self._default_iterations(0))[-self._capacity :]
        return [
            (value, int(iteration) if iteration.is_integer() else iteration)
            for value, iteration in zip(values, iterations, strict=True)
        ]

    def __repr__(self) -> str:
        return f"<HistoryBuffer of {len(self)} values>"
