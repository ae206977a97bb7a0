"""Counts of steps, episodes and calls, and the rate of steps."""

from __future__ import annotations

import collections
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tf_metrics._core import checks, steps
from tf_metrics._core.state import Stateful
from tf_metrics._tf import bridge, checkpoint
from tf_metrics.py_metric import PyMetric, PyStepMetric


class _Count(PyMetric, Stateful):
    """An int64 count. `_kind` is also the name of its field in TF-Agents' checkpoints."""

    _is_count = True
    _counter_class: ClassVar[type[steps.StepCounter]] = steps.StepCounter

    def __init__(self, name: str, prefix: str) -> None:
        super().__init__(name, prefix)
        self._counter = self._counter_class(name)
        checkpoint.attach(self, [f"_np_state/{self._kind}"])

    def reset(self) -> None:
        """Sets the count to zero."""
        self._counter.reset()

    def result(self) -> Any:
        """Returns the count as `np.int64`. Under `tf.function` it is a tensor that keeps moving."""
        if tf.inside_function():
            return bridge.read(self._counter.total, tf.int64)
        return np.int64(self._counter.total())

    def _dump(self) -> dict[str, Any]:
        return {"count": self._counter.total(), **checkpoint.dump_extras(self)}

    def _load(self, data: dict[str, Any]) -> None:
        self._np_field = data["count"]
        checkpoint.load_extras(self, data)

    def _load_tf_agents(self, arrays: dict[str, np.ndarray]) -> None:
        self._np_field = arrays[f"_np_state/{self._kind}"]

    @property
    def _np_field(self) -> Any:
        return np.int64(self._counter.total())

    @_np_field.setter
    def _np_field(self, count: Any) -> None:
        self._counter.reset(checks.integer(self.name, "count", np.asarray(count), minimum=0))


class _StepCount(_Count, PyStepMetric):
    _is_lean = True

    def __init__(self, name: str, prefix: str) -> None:
        super().__init__(name, prefix)
        self._feed_directly(self._counter.observe)

    def call(self, trajectory: Any) -> None:
        """Observes one step of every lane."""
        self._counter.observe(trajectory)

    @staticmethod
    def aggregate(metrics: Sequence[Any]) -> Any:
        """Returns the sum of the counts."""
        return np.int64(sum(metric.result() for metric in metrics))

    def _rollout(self, trajectory: Any, time_major: bool) -> None:
        self._counter.observe_rollout(trajectory)


class EnvironmentSteps(_StepCount):
    """Counts the steps of all lanes. The boundary between two episodes is no step."""

    _kind = "environment_steps"

    def __init__(self, name: str = "EnvironmentSteps", prefix: str = "Metrics") -> None:
        super().__init__(name, prefix)

    def reset(self, environment_steps: int = 0) -> None:
        """Sets the count to `environment_steps`."""
        self._np_field = environment_steps


class NumberOfEpisodes(_StepCount):
    """Counts the episodes that have ended in all lanes."""

    _kind = "number_episodes"
    _counter_class = steps.EpisodeCounter

    def __init__(self, name: str = "NumberOfEpisodes", prefix: str = "Metrics") -> None:
        super().__init__(name, prefix)


class CounterMetric(_Count):
    """Counts how often it is called."""

    _kind = "count"

    def __init__(self, name: str = "Counter", prefix: str = "Metrics") -> None:
        super().__init__(name, prefix)

    def call(self) -> None:
        """Adds one."""
        self._counter.reset(self._counter.total() + 1)


class _Pace:
    """A step counter with marks `(time, count)` that reach one window back."""

    __slots__ = ("_clock", "_marks", "_next_mark", "_seconds", "counter")
    _MARKS_A_WINDOW = 64

    def __init__(self, owner: str, seconds: float, clock: Callable[[], float]) -> None:
        self.counter = steps.StepCounter(owner)
        self._seconds, self._clock = seconds, clock
        self.restart()

    def restart(self) -> None:
        self.counter.reset()
        self._marks = collections.deque([(self._clock(), 0)])
        self._next_mark = self._marks[0][0] + self._seconds / self._MARKS_A_WINDOW

    def mark(self) -> None:
        now = self._clock()
        if now >= self._next_mark:
            self._marks.append((now, self.counter.total()))
            self._next_mark = now + self._seconds / self._MARKS_A_WINDOW
            while self._marks[1][0] <= now - self._seconds:
                self._marks.popleft()

    def rate(self) -> float:
        since, before = self._marks[0]
        elapsed = self._clock() - since
        count = self.counter.total()
        return (count - before) / elapsed if count and elapsed > 0 else math.nan


class StepsPerSecond(PyStepMetric, Stateful):
    """Environment steps a second, over about the last `window_seconds`. NaN before any step.

    The clock starts at construction, and again at `reset()` and at a restore: neither the steps of
    an earlier process nor the time since it stopped enter the rate.

    Args:
        name: Any non-empty text.
        prefix: What tags start with.
        window_seconds: How far back the rate looks. `np.inf` is since the clock started.
        clock: Returns the time in seconds.
    """

    _kind = "steps_per_second"
    _is_lean = True

    def __init__(
        self,
        name: str = "StepsPerSecond",
        prefix: str = "Metrics",
        *,
        window_seconds: float = 60.0,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(name, prefix)
        if not window_seconds > 0:
            raise ValueError(checks.expected(name, "a positive `window_seconds`", window_seconds))
        self._pace = _Pace(name, window_seconds, clock)
        checkpoint.attach(self)

    @property
    def is_empty(self) -> bool:
        """Whether there is no rate yet."""
        return math.isnan(self._pace.rate())

    def call(self, trajectory: Any) -> None:
        """Observes one step of every lane."""
        self._pace.counter.observe(trajectory)
        self._pace.mark()

    def reset(self) -> None:
        """Starts the clock and the count anew."""
        self._pace.restart()

    def result(self) -> np.float64:
        """Returns the rate."""
        return np.float64(self._pace.rate())

    @staticmethod
    def aggregate(metrics: Sequence[Any]) -> Any:
        """Returns the sum of the rates."""
        rates = [metric.result() for metric in metrics if not metric.is_empty]
        return np.float64(sum(rates) if rates else math.nan)

    def _rollout(self, trajectory: Any, time_major: bool) -> None:
        self._pace.counter.observe_rollout(trajectory)
        self._pace.mark()

    def _dump(self) -> dict[str, Any]:
        return {}

    def _load(self, data: dict[str, Any]) -> None:
        self.reset()
