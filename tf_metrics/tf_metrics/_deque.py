"""A ring of variables with static shapes, so that XLA can compile its updates and statistics."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from tf_metrics._core import checks

traced = tf.function(autograph=False, reduce_retracing=True)


def done() -> tf.Tensor:
    """An output for a traced function that has none, without which a session could not run it."""
    return tf.constant(True)


def zeros_variable(shape: Any, dtype: tf.DType, name: str) -> tf.Variable:
    return tf.Variable(lambda: tf.zeros(shape, dtype), trainable=False, name=name)


def clear_variable(variable: tf.Variable) -> None:
    variable.assign(tf.zeros(variable.shape, variable.dtype), read_value=False)


class TFDeque(tf.Module):
    """The latest `max_len` values of one shape. As an attribute of a metric, it is checkpointed.

    >>> deque = TFDeque(2, "float32")
    >>> deque.extend([1.0, 2.0, 4.0])
    >>> float(deque.mean())
    3.0
    """

    def __init__(self, max_len: int, dtype: Any, shape: Any = (), name: str = "TFDeque") -> None:
        super().__init__(name="deque")
        self._max_len = checks.integer(name, "max_len", checks.on_host(max_len))
        self._dtype, self._shape = tf.as_dtype(dtype), tf.TensorShape(shape)
        # The slot past the end takes the values that a scatter of static size is to leave out.
        self._slots = zeros_variable([self._max_len + 1, *self._shape], self._dtype, "window")
        self._added = zeros_variable((), tf.int64, "added")

    @property
    def length(self) -> tf.Tensor:
        """How many values are held."""
        return tf.cast(tf.minimum(self._added, self._max_len), tf.int32)

    @property
    def data(self) -> tf.Tensor:
        """The values held, in the order of the ring's slots as in TF-Agents."""
        return self._slots.sparse_read(tf.range(self.length))

    @traced
    def add(self, value: Any) -> None:
        """Adds one value."""
        self.extend(tf.convert_to_tensor(value, self._dtype)[None])

    @traced
    def extend(self, value: Any) -> None:
        """Adds each row of `value`."""
        rows = tf.convert_to_tensor(value, self._dtype)
        self._add_where(tf.ones(tf.shape(rows)[:1], tf.bool), rows)

    @traced
    def clear(self) -> None:
        """Removes all values."""
        clear_variable(self._added)

    def mean(self) -> tf.Tensor:
        """Returns the mean, or zeros if empty. Integers are divided toward zero."""
        wide = tf.float64 if self._dtype.is_floating else tf.int64
        total = tf.reduce_sum(tf.cast(self._padded(0), wide), 0)
        divide = tf.divide if self._dtype.is_floating else tf.truncatediv
        return tf.cast(divide(total, tf.cast(tf.maximum(self.length, 1), wide)), self._dtype)

    def max(self) -> tf.Tensor:
        """Returns the greatest value, or the least of the dtype if empty."""
        return self._extreme(tf.reduce_max, self._dtype.min)

    def min(self) -> tf.Tensor:
        """Returns the least value, or the greatest of the dtype if empty."""
        return self._extreme(tf.reduce_min, self._dtype.max)

    def _extreme(self, reduce: Any, if_empty: Any) -> tf.Tensor:
        values = self._padded(self._slots[0])
        found = reduce(values, 0)
        if self._dtype.is_floating:  # Whether a reduction passes a NaN on depends on the device.
            spoiled = tf.reduce_any(tf.math.is_nan(values), 0)
            found = tf.where(spoiled, tf.constant(float("nan"), self._dtype), found)
        return tf.where(self._added > 0, found, tf.constant(if_empty, self._dtype))

    def _padded(self, filler: Any) -> tf.Tensor:
        """All slots, with `filler` in those that hold nothing."""
        held = tf.reshape(tf.range(self._max_len + 1) < self.length, [-1] + [1] * self._shape.rank)
        return tf.where(held, self._slots, tf.cast(filler, self._dtype))

    def _add_where(self, chosen: tf.Tensor, rows: tf.Tensor) -> None:
        """Adds the chosen rows in order, with one scatter."""
        size = tf.constant(self._max_len, tf.int64)
        before = self._added.read_value()
        if chosen.shape == [1]:
            after = before + tf.cast(chosen[0], tf.int64)
            positions = before
        else:
            ones = tf.cast(chosen, tf.int64)
            after = before + tf.reduce_sum(ones)
            positions = before + tf.cumsum(ones, exclusive=True)
            # Of more rows than slots only the last are written, so that no two share a slot.
            chosen &= positions >= after - size
        slots = tf.where(chosen, positions % size, size)
        self._slots.scatter_update(tf.IndexedSlices(rows, slots))
        self._added.assign(after, read_value=False)
