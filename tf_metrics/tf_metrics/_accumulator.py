"""The in-graph twin of the episode tracker."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tf_metrics._core import checks
from tf_metrics._engine.rules import FIRST, LAST
from tf_metrics.tf_metrics._deque import TFDeque, clear_variable, zeros_variable


class Accumulator(tf.Module):
    """Sums a value over the episode of each lane, in float64, into a window of ended episodes.

    Attributes:
        inherited: Running sums as TF-Agents checkpoints them. A metric exposes this variable under
            TF-Agents' name. It is zero except between such a restore and the next step, which moves
            it into our own sums: a checkpoint cannot change a variable's dtype.
    """

    def __init__(
        self, owner: str, batch_size: int, buffer_size: int, dtype: Any, shape: Any = ()
    ) -> None:
        super().__init__(name="episodes")
        self._owner = owner
        self._lanes = checks.integer(owner, "batch_size", checks.on_host(batch_size))
        size = checks.integer(owner, "buffer_size", checks.on_host(buffer_size))
        self.window = TFDeque(size, tf.float64, shape)
        self._running = zeros_variable([self._lanes, *shape], tf.float64, "running")
        self.inherited = zeros_variable([self._lanes, *shape], dtype, "inherited")

    def update(self, trajectory: Any, values: Any = None) -> None:
        """Adds `values`, or 1 for each lane."""
        now, then = (self._per_lane(x) for x in (trajectory.step_type, trajectory.next_step_type))
        first, live = tf.equal(now, FIRST), tf.not_equal(now, LAST)
        ended = tf.equal(then, LAST) & live
        zero = tf.constant(0.0, tf.float64)
        if values is None:
            added = tf.cast(live, tf.float64)
        else:
            values = tf.cast(self._per_lane(values, self._running.shape), tf.float64)
            added = tf.where(self._broadcast(live), values, zero)

        running = self._running + tf.cast(self.inherited, tf.float64)
        totals = tf.where(self._broadcast(first), zero, running) + added
        clear_variable(self.inherited)
        self._running.assign(tf.where(self._broadcast(ended), zero, totals), read_value=False)
        self.window._add_where(ended, totals)

    def reset(self) -> None:
        self.window.clear()
        clear_variable(self._running)
        clear_variable(self.inherited)

    def _per_lane(self, value: Any, shape: Any = None) -> tf.Tensor:
        shape = tf.TensorShape([self._lanes] if shape is None else shape)
        tensor = tf.convert_to_tensor(value)
        if tensor.shape == shape:
            return tensor
        unbatched = self._lanes == 1 and shape[1:].is_compatible_with(tensor.shape)
        if not (unbatched or shape.is_compatible_with(tensor.shape)):
            raise ValueError(
                f"{self._owner}: expected shape {shape} for a batch size of {self._lanes}, "
                f"got {tensor.shape}. Pass the environment's batch_size to the metric."
            )
        return tf.reshape(tensor, shape)

    def _broadcast(self, mask: tf.Tensor) -> tf.Tensor:
        extra = self._running.shape.rank - 1
        return tf.reshape(mask, [self._lanes] + [1] * extra) if extra else mask
