"""Writes the leaves of a result as summaries, one event a value.

The leaves are data, not graph structure. So the same op writes nothing for an empty metric, and
writes each component of a reward whose shape was unknown when the graph was built.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_metrics._core import results
from tf_metrics._tf.axes import Axis


class Points(NamedTuple):
    """The leaves of a result as vectors, with the suffix that each adds to the tag."""

    number_suffixes: Any
    numbers: Any
    text_suffixes: Any
    texts: Any


DTYPES = Points(tf.string, tf.float32, tf.string, tf.string)


def of_metric(metric: Any) -> Points:
    """The current points of a Python metric, as NumPy arrays."""
    leaves = [] if results.is_empty(metric) else list(results.leaves(metric.name, metric.result()))
    numbers = {suffix: x for suffix, x in leaves if not isinstance(x, str)}
    texts = {suffix: x for suffix, x in leaves if isinstance(x, str)}

    def encoded(strings: Any) -> np.ndarray:
        return np.array([string.encode() for string in strings], object)

    with np.errstate(over="ignore"):
        values = np.array(list(numbers.values()), np.float32)
    return Points(encoded(numbers), values, encoded(texts), encoded(texts.values()))


def live(current: Callable[[], Points]) -> Points:
    """The points that `current` gives: now if eager, or else each time the graph runs."""
    if tf.executing_eagerly():
        return current()
    columns = tf.numpy_function(lambda: list(current()), [], list(DTYPES), name="read_metric")
    return Points(*(tf.ensure_shape(column, [None]) for column in columns))


def of_tensors(result: Any, is_empty: Any = False) -> Points:
    """The points of a nest of tensors whose shapes are known, or none if `is_empty`."""
    columns: list[list[Any]] = [[], [], [], []]
    for suffix, leaf in results.branches(result):
        tensor = tf.convert_to_tensor(leaf)
        shape = tuple(tensor.shape) if tensor.shape.is_fully_defined() else ()
        suffixes = results.indices(suffix, shape)
        at = 2 if tensor.dtype == tf.string else 0
        columns[at] += suffixes
        columns[at + 1].append(tf.reshape(tf.cast(tensor, DTYPES[at + 1]), [len(suffixes)]))
    found = Points(
        tf.constant(columns[0], tf.string),
        tf.concat([tf.zeros([0]), *columns[1]], 0),
        tf.constant(columns[2], tf.string),
        tf.concat([tf.constant([], tf.string), *columns[3]], 0),
    )
    if is_empty is False:
        return found
    return Points(*(column[: tf.where(is_empty, 0, tf.size(column))] for column in found))


@tf.autograph.experimental.do_not_convert
def write(points: Points, axes: Sequence[Axis]) -> tf.Tensor:
    """Writes every point on every axis. Returns how many points there were."""
    numbers = _write_each(points.number_suffixes, points.numbers, "scalars", axes)
    return numbers + _write_each(points.text_suffixes, points.texts, "text", axes)


def _write_each(suffixes: Any, values: Any, plugin: str, axes: Sequence[Axis]) -> tf.Tensor:
    metadata = tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": plugin})
    if tf.executing_eagerly():
        for suffix, value in zip(np.asarray(suffixes), np.asarray(values), strict=True):
            for axis in axes:
                tf.summary.write(axis.tag + suffix.decode(), value, axis.step, metadata)
        return tf.constant(len(suffixes))

    def write_one(index: tf.Tensor) -> list[tf.Tensor]:
        written = [
            tf.summary.write(
                tf.strings.join([axis.tag, suffixes[index]]), values[index], axis.step, metadata
            )
            for axis in axes
        ]
        with tf.control_dependencies(written):
            return [index + 1]

    # `tf.summary.write` lists its op for `all_v2_summary_ops()`, and no session can fetch an op
    # from inside a loop. A function keeps that list to itself.
    @tf.function(autograph=False)
    def write_all() -> tf.Tensor:
        size = tf.size(suffixes)
        return tf.while_loop(lambda index: index < size, write_one, [0], parallel_iterations=1)[0]

    return write_all()
