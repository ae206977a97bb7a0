"""Writes the leaves of a result as summaries, one event a value.

The leaves are data, not graph structure. So the same op writes nothing for an empty metric, and
writes each component of a reward whose shape was unknown when the graph was built.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_metrics import _results
from tf_metrics._core import nest, statistics
from tf_metrics._core.types import Array, Floats, Metric, Nest
from tf_metrics._tf.axes import Axis

_BUCKETS = 30


class Points(NamedTuple):
    """The leaves of a result as vectors, with the suffix that each adds to the tag."""

    number_suffixes: Nest
    numbers: Nest
    text_suffixes: Nest
    texts: Nest
    histogram_suffixes: Nest
    histograms: Nest


DTYPES = Points(tf.string, tf.float32, tf.string, tf.string, tf.string, tf.float64)
SHAPES = Points([None], [None], [None], [None], [None], [None, _BUCKETS, 3])
_PLUGINS = "scalars", "text", "histograms"


def _buckets(values: Array) -> Floats:
    """The left edge, right edge and count of each bucket, as the histogram plugin takes them."""
    finite, rows = values[np.isfinite(values)].astype(np.float64), np.zeros((_BUCKETS, 3))
    if finite.size:
        edges, counts = statistics.buckets(finite, _BUCKETS)
        rows[:, :2] = edges[0]
        rows[-len(counts) :] = np.stack([edges[:-1], edges[1:], counts], axis=1)
    return rows


def of_metric(metric: Metric) -> Points:
    """The current points of a Python metric, as NumPy arrays."""
    found = dict(_results.points(metric))
    texts = {suffix: x for suffix, x in found.items() if isinstance(x, str)}
    arrays = {suffix: x for suffix, x in found.items() if isinstance(x, np.ndarray)}
    numbers = {suffix: x for suffix, x in found.items() if isinstance(x, float | int)}

    def encoded(strings: Nest) -> Array:
        return np.array([string.encode() for string in strings], object)

    with np.errstate(over="ignore"):
        values = np.array(list(numbers.values()), np.float32)
    histograms = np.array([_buckets(x) for x in arrays.values()]).reshape(-1, _BUCKETS, 3)
    columns = encoded(texts), encoded(texts.values()), encoded(arrays), histograms
    return Points(encoded(numbers), values, *columns)


def live(current: Callable[[], Points]) -> Points:
    """The points that `current` gives: now if eager, or else each time the graph runs."""
    if tf.executing_eagerly():
        return current()
    columns = tf.numpy_function(lambda: list(current()), [], list(DTYPES), name="read_metric")
    return Points(*map(tf.ensure_shape, columns, SHAPES))


def of_tensors(metric: Metric, result: Nest, is_empty: Nest = False) -> Points:
    """The points of a nest of tensors whose shapes are known, or none if `is_empty`."""
    columns: list[list[Nest]] = [[] for _ in Points._fields]
    for path, leaf in nest.walk(result):
        tensor = tf.convert_to_tensor(leaf)
        if _results.is_histogram(metric, path):
            at, suffixes = 4, [_results.suffix(path)]
            tensor = tf.numpy_function(_buckets, [tensor], tf.float64, stateful=False)
        else:
            shape = tuple(tensor.shape) if tensor.shape.is_fully_defined() else ()
            at, suffixes = 2 if tensor.dtype == tf.string else 0, _results.suffixes(path, shape)
        columns[at].append(tf.constant(suffixes, tf.string))
        flat = [len(suffixes), *SHAPES[at + 1][1:]]
        columns[at + 1].append(tf.reshape(tf.cast(tensor, DTYPES[at + 1]), flat))
    found = Points._make(
        tf.concat(parts, 0) if parts else tf.zeros([0, *shape[1:]], dtype)
        for parts, shape, dtype in zip(columns, SHAPES, DTYPES, strict=True)
    )
    if is_empty is False:
        return found
    return Points._make(column[: tf.where(is_empty, 0, tf.shape(column)[0])] for column in found)


@tf.autograph.experimental.do_not_convert
def write(points: Points, axes: Sequence[Axis]) -> tf.Tensor:
    """Writes every point on every axis. Returns how many points there were."""
    kinds = zip(points[::2], points[1::2], _PLUGINS, strict=True)
    return sum(_write_each(suffixes, values, plugin, axes) for suffixes, values, plugin in kinds)


def _write_each(suffixes: Nest, values: Nest, plugin: str, axes: Sequence[Axis]) -> tf.Tensor:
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
