"""Metrics whose result is a statistic of a window."""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_metrics._core import checks, layout, reducers
from tf_metrics._core.state import Stateful
from tf_metrics._tf import checkpoint
from tf_metrics.history_buffer import HistoryBuffer
from tf_metrics.py_metric import PyMetric
from tf_metrics.py_metrics._deque import FIELDS, NumpyDeque

Statistic = str | Sequence[str]
DEQUE_PATHS = tuple(f"_buffer/{field}" for field in FIELDS)


def _pooled(statistic: str, histories: Sequence[HistoryBuffer]) -> float:
    """Computes a statistic over the windows of `histories`, taken as one."""
    reducer = reducers.find(statistic)
    if reducer is None:
        totals, counts = zip(*(history._lifetime() for history in histories), strict=True)
        return sum(totals) / sum(counts) if any(counts) else math.nan
    values = array("d")
    for history in histories:
        values += history._tail()
    return reducer(values)


class WindowedMetric(PyMetric, Stateful):
    """The part of a metric that holds a window for each component and reduces it."""

    _kind = "window"
    _statistic: Statistic = "mean"
    _dtype: Any = np.float64
    _empty_result = math.nan

    def _make_window(self, buffer_size: float) -> None:
        self._buffer_size = checks.capacity(self.name, "buffer_size", buffer_size)
        self._buffer = NumpyDeque(self._buffer_size)

    def _widen(self, episodes: float) -> None:
        """Makes the window large enough for this many episodes. A `reset` must follow."""
        if episodes > self._buffer_size:
            self._buffer_size = episodes
            for history in self._components()[1]:
                history._set_capacity(episodes)

    def _set_statistic(self, statistic: Statistic) -> None:
        names = list(statistic) if isinstance(statistic, list | tuple) else [statistic]
        if not names or not all(name == "global_avg" or reducers.find(name) for name in names):
            known = ", ".join([*reducers.BY_NAME, "global_avg"])
            wanted = f'`statistic` to be one or a list of {known}, or a percentile such as "p95"'
            raise ValueError(checks.expected(self.name, wanted, statistic))
        self._statistic = statistic if isinstance(statistic, str) else tuple(statistic)

    def _components(self) -> tuple[layout.Layout, list[HistoryBuffer]]:
        """The layout of one value, and the window of each component."""
        return layout.SCALAR, [self._buffer.history]

    @property
    def buffer_size(self) -> float:
        """How many values the window holds at most."""
        return self._buffer_size

    @property
    def history(self) -> Any:
        """The HistoryBuffer behind the result. A vector reward has a list, a dict reward a dict."""
        shape, histories = self._components()
        return shape.build(
            np.fromiter(histories, object),
            lambda part: part.tolist() if isinstance(part, np.ndarray) else part,
        )

    @property
    def is_empty(self) -> bool:
        """Whether the window holds nothing."""
        return not self._buffer

    def reset(self) -> None:
        """Forgets everything observed."""
        self._buffer.clear()

    def result(self) -> Any:
        """Returns the statistic of the window, or a dict by name if several were asked for."""
        return self._reduce([self])

    @staticmethod
    def aggregate(metrics: Sequence[Any]) -> Any:
        """Returns the first metric's statistic over the values of all, pooled."""
        # A subclass with a `result` of its own has no statistic that we could pool.
        if metrics and all(type(m).result is WindowedMetric.result for m in metrics):
            filled = [metric for metric in metrics if not metric.is_empty]
            return metrics[0]._reduce(filled or metrics[:1])
        return PyMetric.aggregate(metrics)

    def _reduce(self, metrics: Sequence[WindowedMetric]) -> Any:
        shapes, windows = zip(*(metric._components() for metric in metrics), strict=True)
        if any(shape != shapes[0] for shape in shapes):
            raise ValueError(
                f"{self.name}: expected rewards of one shape to aggregate, "
                f"got {', '.join(sorted({str(shape) for shape in shapes}))}."
            )

        def compute(name: str) -> Any:
            values = [
                _pooled(name, histories) if histories[0] else self._empty_result
                for histories in zip(*windows, strict=True)
            ]
            if shapes[0] == layout.SCALAR:
                return self._dtype(values[0])
            return shapes[0].build(np.array(values, self._dtype))

        if isinstance(self._statistic, str):
            return compute(self._statistic)
        return {name: compute(name) for name in self._statistic}

    def _dump(self) -> dict[str, Any]:
        return {"windows": [history._dump() for history in self._components()[1]]}

    def _load(self, data: dict[str, Any]) -> None:
        for history, saved in zip(self._components()[1], data["windows"], strict=True):
            history._load(saved)

    def _load_tf_agents(self, arrays: dict[str, np.ndarray]) -> None:
        self._buffer._load_tf_agents({name: arrays[f"_buffer/{name}"] for name in FIELDS})


class ScalarMetric(WindowedMetric):
    """A statistic of the latest numbers that it was called with, such as a loss.

    >>> loss = ScalarMetric("Loss", buffer_size=2, statistic=["mean", "max"])
    >>> for value in (9.0, 1.0, 2.0):
    ...     loss(value)
    >>> {name: float(value) for name, value in loss.result().items()}
    {'mean': 1.5, 'max': 2.0}

    Args:
        name: Any non-empty text.
        buffer_size: How many numbers the window holds, or `np.inf`.
        statistic: "mean", "median", "global_avg", "min", "max", "std", "iqm", "latest", a
            percentile such as "p95", or a list of them for a dict result.
        prefix: What tags start with.
    """

    def __init__(
        self,
        name: str = "Scalar",
        buffer_size: float = 10,
        *,
        statistic: Statistic = "mean",
        prefix: str = "Metrics",
    ) -> None:
        super().__init__(name, prefix)
        self._set_statistic(statistic)
        self._make_window(buffer_size)
        checkpoint.attach(self, DEQUE_PATHS)

    def call(self, value: Any) -> None:
        """Adds a number to the window."""
        self._buffer.history.update(checks.number(self._owner, value))
