"""Summaries of Python metrics in a graph: placeholders, and what a session feeds them."""

from __future__ import annotations

import types
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tf_metrics import _results
from tf_metrics._compat import tf_agents
from tf_metrics._core import nest
from tf_metrics._core.types import Array, Metric, Nest
from tf_metrics._tf import axes, summaries

Feeds = dict[tf.Tensor, object]


def placeholders(metric: Nest) -> Nest:
    """Makes a placeholder for each array in the metric's result."""
    result = metric.result()
    growing = [leaf for path, leaf in nest.walk(result) if _results.is_histogram(metric, path)]

    def make(leaf: Nest) -> tf.Tensor:
        array = np.asarray(leaf)
        if array.dtype.kind in "SUO":
            dtype = tf.string
        elif array.dtype.kind == "f" or metric._is_count:
            dtype = tf.as_dtype(array.dtype)
        else:
            dtype = tf.float64  # A result that starts at the int 0 may be 0.75 later.
        shape = [None] if any(leaf is each for each in growing) else array.shape
        return tf.compat.v1.placeholder(dtype, shape, name="metric_value")

    return tf.nest.map_structure(make, result)


class SessionSummary:
    """The op that writes one Python metric.

    It runs with only the `summary_placeholder`s fed, as TF-Agents' code does it. `feeds` gives it
    finished protos and steps in one vector of strings instead. That is quicker, and covers a result
    of a new shape.
    """

    def __init__(self, metric: Nest, train_step: Nest, step_metrics: Iterable[Metric]) -> None:
        self._step_metrics: list[Metric] = []
        self._on = on = axes.resolve(metric, train_step, step_metrics, self._placeholder_of)
        self.tags = [axis.tag for axis in on]
        steps = []
        fed: dict[int, int] = {}  # For each axis with a Python step, its place in the vector.
        for index, axis in enumerate(on):
            steps.append(axis.step())
            if len(self._step_metrics) > len(fed):
                fed[index] = len(on) + len(fed)

        def encode(*leaves: Array) -> Array:
            result = tf.nest.pack_sequence_as(metric.summary_placeholder, leaves)
            given: Nest = types.SimpleNamespace(name=metric.name, result=lambda: result)
            given._is_histogram = lambda path: _results.is_histogram(metric, path)
            return np.array(summaries.encoded(given, on), object)

        found = tf.numpy_function(encode, tf.nest.flatten(metric.summary_placeholder), tf.string)
        default = tf.concat([found, *(tf.as_string(steps[index])[None] for index in fed)], 0)
        self._vector = tf.compat.v1.placeholder_with_default(default, [len(on) + len(fed)])
        parts = tf.unstack(self._vector)
        for index, place in fed.items():
            steps[index] = tf.strings.to_number(parts[place], tf.int64)

        def record() -> None:
            for proto, step in zip(parts, steps, strict=False):
                tf.summary.experimental.write_raw_pb(proto, step)

        checked = [axes.Axis(tag, lambda: steps[0]) for tag in self.tags]
        self.op = tf.group(summaries.write(metric, checked, record), name="write_metric")

    def feeds(self, metric: Metric) -> Feeds:
        """Returns nothing if there is no point to write."""
        found = summaries.encoded(metric, self._on)
        steps = [b"%d" % int(other.result()) for other in self._step_metrics]
        return {self._vector: np.array(found + steps, object)} if any(found) else {}

    def _placeholder_of(self, metric: Nest) -> Nest:
        if tf_agents.is_in_graph(metric):
            return metric.result()
        self._step_metrics.append(metric)
        return metric.summary_placeholder


def run(metrics: Iterable[Nest], session: tf.compat.v1.Session) -> None:
    """Runs the summary ops of `metrics` together."""
    listed = list({id(metric): metric for metric in _results.members(metrics)}.values())
    ops, taken, needs_results = [], set(), False
    feeds: Feeds = {}
    for metric in listed:
        op = _op_of(metric)
        for tag in getattr(metric, "_summary_tags", ()) or [_results.tag(metric)]:
            if tag in taken:
                raise ValueError(
                    f"run_summaries: two metrics write the tag {tag!r}. "
                    "Rename one of them, or if their writers differ, make two calls."
                )
            taken.add(tag)
        summary = getattr(metric, "_session_summary", None)
        if summary is None or op is not summary.op:
            needs_results |= not tf_agents.is_in_graph(metric)
            ops.append(op)
        elif own := summary.feeds(metric):
            feeds.update(own)
            ops.append(op)
    if needs_results:  # An op that is not ours may read any metric's placeholder.
        for metric in listed:
            if not tf_agents.is_in_graph(metric):
                feeds.update(_result_feeds(metric))
    session.run(ops, feed_dict=feeds)


def _op_of(metric: Nest) -> tf.Operation:
    if not hasattr(metric, "summary_op"):
        raise RuntimeError(
            f"{metric.name}: TF-Agents' in-graph metrics keep no summary_op. Run the ops that "
            "its tf_summaries() returned, or derive it from tf_metrics.tf_metric.TFStepMetric."
        )
    if metric.summary_op is None:
        raise RuntimeError(
            f"{metric.name}: call tf_summaries() in the session's graph before run_summaries()."
        )
    return metric.summary_op


def _result_feeds(metric: Nest) -> Feeds:
    """Feeds `summary_placeholder` with those parts of the result that still fit it."""
    values = dict(nest.walk(metric.result()))
    return {
        placeholder: values[path]
        for path, placeholder in nest.walk(metric.summary_placeholder)
        if path in values and placeholder.shape.is_compatible_with(np.shape(values[path]))
    }
