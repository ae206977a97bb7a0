"""Summaries of Python metrics in a graph: placeholders, and what a session feeds them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tf_metrics import _results
from tf_metrics._compat import tf_agents
from tf_metrics._core import nest
from tf_metrics._core.types import Metric, Nest
from tf_metrics._tf import axes, points


def placeholders(metric: Nest) -> Nest:
    """Makes a placeholder for each array in the metric's result."""

    result = metric.result()
    grown = [leaf for path, leaf in nest.walk(result) if _results.is_histogram(metric, path)]

    def make(leaf: Nest) -> tf.Tensor:
        array = np.asarray(leaf)
        if array.dtype.kind in "SUO":
            dtype = tf.string
        elif array.dtype.kind == "f" or metric._is_count:
            dtype = tf.as_dtype(array.dtype)
        else:
            dtype = tf.float64  # A result that starts at the int 0 may be 0.75 later.
        shape = [None] if any(leaf is each for each in grown) else array.shape
        return tf.compat.v1.placeholder(dtype, shape, name="metric_value")

    return tf.nest.map_structure(make, result)


class SessionSummary:
    """The op that writes one Python metric.

    It runs with only `summary_placeholder` fed, as TF-Agents' code does it. `feeds` goes further
    and overrides the points themselves, which covers an empty metric and a result of a new shape.
    """

    def __init__(self, metric: Nest, train_step: Nest, step_metrics: Iterable[Metric]) -> None:
        self._step_metrics: list[Nest] = []
        on = axes.resolve(metric, train_step, step_metrics, self._fed_step)
        self.tags = [axis.tag for axis in on]
        defaults = points.of_tensors(metric, metric.summary_placeholder)
        self._points = points.Points(
            *map(tf.compat.v1.placeholder_with_default, defaults, points.SHAPES)
        )
        self.op = tf.group(points.write(self._points, on), name="write_metric")

    def feeds(self, metric: Nest) -> dict[tf.Tensor, Nest]:
        feeds = {x: _fitted(x, value) for x, value in _result_feeds(metric).items()}
        feeds.update(zip(self._points, points.of_metric(metric), strict=True))
        for other in self._step_metrics:
            feeds[other.summary_placeholder] = other.result()
        return feeds

    def _fed_step(self, metric: Nest) -> Nest:
        if tf_agents.is_in_graph(metric):
            return metric.result()
        self._step_metrics.append(metric)
        return metric.summary_placeholder


def _result_feeds(metric: Nest) -> dict[tf.Tensor, Nest]:
    """Feeds `summary_placeholder` with the result."""
    values = dict(nest.walk(metric.result()))
    return {x: values.get(path) for path, x in nest.walk(metric.summary_placeholder)}


def _fitted(placeholder: tf.Tensor, value: Nest) -> Nest:
    """Returns `value`, or a filler if the result has outgrown its placeholder."""
    is_text = placeholder.dtype == tf.string
    if value is not None:
        array = np.asarray(value)
        if placeholder.shape.is_compatible_with(array.shape) and is_text == (
            array.dtype.kind in "SUO"
        ):
            return value
    return np.full([size or 0 for size in placeholder.shape], "" if is_text else np.nan)


def run(metrics: Iterable[Nest], session: tf.compat.v1.Session) -> None:
    """Runs the summary ops of `metrics` together."""
    ops, taken = [], set()
    feeds: dict[tf.Tensor, Nest] = {}
    for metric in {id(metric): metric for metric in metrics}.values():
        if not hasattr(metric, "summary_op"):
            raise RuntimeError(
                f"{metric.name}: TF-Agents' in-graph metrics keep no summary_op. Run the ops that "
                "its tf_summaries() returned, or derive it from tf_metrics.tf_metric.TFStepMetric."
            )
        if metric.summary_op is None:
            raise RuntimeError(
                f"{metric.name}: call tf_summaries() in the session's graph before run_summaries()."
            )
        ops.append(metric.summary_op)
        summary = getattr(metric, "_session_summary", None)
        for tag in getattr(metric, "_summary_tags", ()) or [_results.tag(metric)]:
            if tag in taken:
                raise ValueError(
                    f"run_summaries: two metrics write the tag {tag!r}. "
                    "Rename one of them, or if their writers differ, make two calls."
                )
            taken.add(tag)
        if not tf_agents.is_in_graph(metric):
            feeds.update(summary.feeds(metric) if summary else _result_feeds(metric))
    session.run(ops, feed_dict=feeds)
