"""The table of statistics as TensorFlow ops, with static shapes so that XLA can compile them.

Eagerly a window is read into NumPy, and the table itself answers: a dozen ops would cost far more.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tf_metrics._core import statistics
from tf_metrics._core.statistics import HISTOGRAM, TABLE, Statistic
from tf_metrics._core.types import Nest
from tf_metrics.tf_metrics._deque import TFDeque


class Pool:
    """The values of one window for each replica, taken as one."""

    def __init__(self, windows: Sequence[TFDeque]) -> None:
        self.windows = windows

    @functools.cached_property
    def count(self) -> tf.Tensor:
        return tf.cast(tf.add_n([window.length for window in self.windows]), tf.float64)

    def padded(self, filler: float) -> tf.Tensor:
        """All slots, with `filler` in those that hold nothing."""
        return tf.concat([window._padded(filler) for window in self.windows], 0)

    def ordered(self) -> tf.Tensor:
        """The values alone, oldest first. Their number varies, so XLA cannot compile this."""
        return tf.concat([window._oldest_first() for window in self.windows], 0)

    def unless_nan(self, of_sorted: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        """Whether a sort or a reduction passes a NaN on depends on the device."""
        values = self.padded(math.inf)
        is_nan = tf.math.is_nan(values)
        found = of_sorted(tf.sort(tf.where(is_nan, _float(math.inf), values)))
        return tf.where(tf.reduce_any(is_nan), _float(math.nan), found)


def _float(value: float) -> tf.Tensor:
    return tf.constant(value, tf.float64)


def _sum(pool: Pool) -> tf.Tensor:
    return tf.reduce_sum(pool.padded(0), 0)


def _std(pool: Pool) -> tf.Tensor:
    mean = _sum(pool) / pool.count
    return tf.sqrt(tf.reduce_sum(tf.square(pool.padded(mean) - mean)) / pool.count)


def _extreme(reduce: Callable[..., tf.Tensor], neutral: float, pool: Pool) -> tf.Tensor:
    values = pool.padded(neutral)
    return tf.where(tf.reduce_any(tf.math.is_nan(values), 0), _float(math.nan), reduce(values, 0))


def _quantile(level: float, pool: Pool) -> tf.Tensor:
    def of_sorted(values: tf.Tensor) -> tf.Tensor:
        place = level * tf.maximum(pool.count - 1, 0)
        low, high = (
            tf.gather(values, tf.cast(f(place), tf.int32)) for f in (tf.floor, tf.math.ceil)
        )
        weight = place - tf.floor(place)
        return tf.where(tf.equal(low, high), low, low * (1 - weight) + high * weight)

    return pool.unless_nan(of_sorted)


def _iqm(pool: Pool) -> tf.Tensor:
    def of_sorted(values: tf.Tensor) -> tf.Tensor:
        cut, ranks = tf.floor(pool.count / 4), tf.range(values.shape[0], dtype=tf.float64)
        middle = tf.where((ranks >= cut) & (ranks < pool.count - cut), values, _float(0))
        return tf.reduce_sum(middle) / (pool.count - 2 * cut)

    return pool.unless_nan(of_sorted)


def _latest(pool: Pool) -> tf.Tensor:
    found = _float(math.nan)
    for window in pool.windows:
        last = window._slots.sparse_read((window._added - 1) % window._max_len)
        found = tf.where(window._added > 0, last, found)
    return found


def _global_avg(pool: Pool) -> tf.Tensor:
    total, count = tf.unstack(tf.add_n([window._total for window in pool.windows]))
    return total / count


OPS: dict[str, Callable[[Pool], tf.Tensor]] = {
    "mean": lambda pool: _sum(pool) / pool.count,
    "median": functools.partial(_quantile, 0.5),
    "min": functools.partial(_extreme, tf.reduce_min, math.inf),
    "max": functools.partial(_extreme, tf.reduce_max, -math.inf),
    "std": _std,
    "iqm": _iqm,
    "sum": _sum,
    "latest": _latest,
    "global_avg": _global_avg,
}
_BY_STATISTIC = {TABLE[name]: op for name, op in OPS.items()}


def compute(
    statistic: Statistic, windows: Sequence[TFDeque], if_empty: float, dtype: tf.DType
) -> tf.Tensor:
    """One statistic of `windows`, pooled. Without ops of its own, it calls back into Python."""
    pool, is_scalar = Pool(windows), not windows[0]._shape.rank
    if tf.executing_eagerly() and is_scalar and not statistic.is_lifetime and dtype.is_floating:
        values = np.concatenate([window._numpy() for window in windows])
        with np.errstate(all="ignore"):
            return tf.constant(np.array(_of(statistic, if_empty, values), dtype.as_numpy_dtype))
    if statistic is HISTOGRAM:
        return pool.ordered()
    if statistic in _BY_STATISTIC:
        found = _BY_STATISTIC[statistic](pool)
    elif statistic.level is not None:
        found = _quantile(statistic.level, pool)
    else:
        of = functools.partial(_of, statistic, if_empty)
        found = tf.ensure_shape(tf.numpy_function(of, [pool.ordered()], tf.float64), ())
    return tf.where(pool.count > 0, tf.cast(found, dtype), tf.constant(if_empty, dtype))


def _of(statistic: Statistic, if_empty: float, values: Nest) -> Nest:
    is_known = len(values) or statistic is statistics.HISTOGRAM
    return np.asarray(statistic.of(np.array(values)) if is_known else if_empty, np.float64)
