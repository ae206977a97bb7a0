"""In-graph metrics that need no state a lane."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tf_metrics._core import checks
from tf_metrics._engine.rules import LAST
from tf_metrics.tf_metric import TFHistogramStepMetric, TFStepMetric
from tf_metrics.tf_metrics._deque import TFDeque, clear_variable, done, traced, zeros_variable


class _Count(TFStepMetric):
    # The attribute that holds the variable, which is its name in TF-Agents' checkpoints too.
    _field: str

    def __init__(self, name: str, prefix: str, dtype: Any) -> None:
        super().__init__(name, prefix)
        self.dtype = dtype
        setattr(self, self._field, zeros_variable((), dtype, self._field))

    def call(self, trajectory: Any) -> Any:
        """Observes one step of every lane, and returns `trajectory`."""
        count = tf.reduce_sum(tf.cast(self._counted(trajectory), self.dtype))
        getattr(self, self._field).assign_add(count, read_value=False)
        return trajectory

    def result(self) -> tf.Tensor:
        """Returns the count."""
        return tf.identity(getattr(self, self._field))

    @traced
    def reset(self) -> tf.Tensor:
        """Sets the count to zero."""
        clear_variable(getattr(self, self._field))
        return done()

    def _counted(self, trajectory: Any) -> tf.Tensor:
        return tf.not_equal(trajectory.step_type, LAST)


class EnvironmentSteps(_Count):
    """Counts the steps of all lanes, in the variable `environment_steps`. A boundary is no step."""

    _field = "environment_steps"

    def __init__(
        self, name: str = "EnvironmentSteps", prefix: str = "Metrics", dtype: Any = tf.int64
    ) -> None:
        super().__init__(name, prefix, dtype)


class NumberOfEpisodes(_Count):
    """Counts the episodes that have ended in all lanes, in the variable `number_episodes`."""

    _field = "number_episodes"

    def __init__(
        self, name: str = "NumberOfEpisodes", prefix: str = "Metrics", dtype: Any = tf.int64
    ) -> None:
        super().__init__(name, prefix, dtype)

    def _counted(self, trajectory: Any) -> tf.Tensor:
        return tf.equal(trajectory.next_step_type, LAST) & super()._counted(trajectory)


class ChosenActionHistogram(TFHistogramStepMetric):
    """The latest `buffer_size` actions. As in TF-Agents, those of boundary steps are included."""

    def __init__(
        self,
        name: str = "ChosenActionHistogram",
        dtype: Any = tf.int32,
        buffer_size: int = 100,
        prefix: str = "Metrics",
    ) -> None:
        super().__init__(name, prefix)
        self._dtype = tf.as_dtype(dtype)
        self._buffer = TFDeque(checks.integer(name, "buffer_size", buffer_size), dtype)

    @property
    def is_empty(self) -> tf.Tensor:
        """Whether no action has been seen."""
        return tf.equal(self._buffer.length, 0)

    def call(self, trajectory: Any) -> Any:
        """Observes one step of every lane, and returns `trajectory`."""
        actions = tf.convert_to_tensor(trajectory.action)
        if actions.dtype.is_floating and not self._dtype.is_floating:
            raise TypeError(
                f"{self.name}: expected {self._dtype.name} actions, got {actions.dtype.name}. "
                "Pass their dtype to the metric."
            )
        self._buffer.extend(tf.reshape(tf.cast(actions, self._dtype), [-1]))
        return trajectory

    def result(self) -> tf.Tensor:
        """Returns the actions held. Their number varies, so XLA cannot compile this."""
        return self._buffer.data

    @traced
    def reset(self) -> tf.Tensor:
        """Forgets the actions."""
        self._buffer.clear()
        return done()
