"""The x axes of a metric's summaries: their tags, and checked steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_metrics import _results
from tf_metrics._compat import tf_agents
from tf_metrics._core import alerts, checks, nest, types
from tf_metrics._core.types import Nest
from tf_metrics._tf import bridge
from tf_metrics._tf.metric import Metric


class Axis(NamedTuple):
    """A step, with a tag in full and as the `name` that `tf.summary` would put in scope itself."""

    tag: str
    name: str
    step: tf.Tensor

    @classmethod
    def in_scope(cls, name: str, step: tf.Tensor) -> Axis:
        return cls(nest.join(tf.get_current_name_scope(), name), name, step)


def building_graph() -> bool:
    """Whether ops are being added to a graph that a session will run."""
    return not (tf.executing_eagerly() or tf.inside_function())


def live_step(metric: types.Metric) -> Nest:
    """The result of a step metric, read anew each time a graph runs."""
    if tf.executing_eagerly() or tf_agents.is_in_graph(metric):
        return metric.result()
    with tf.init_scope():
        as_step(metric.name, metric.result())
    return bridge.read(metric.result, tf.int64)


def as_step(source: str, step: Nest) -> tf.Tensor:
    """Casts `step` to an int64 scalar. TensorFlow 2.15 aborts the process on any other shape."""
    if tf.nest.is_nested(step):
        raise ValueError(checks.expected(source, "a scalar as the step", step))
    tensor = tf.convert_to_tensor(step if tf.is_tensor(step) else np.asarray(step))
    if tensor.shape.rank or tensor.dtype == tf.string:
        raise ValueError(
            f"{source}: expected a scalar number as the step, "
            f"got {tensor.dtype.name} of shape {tensor.shape}."
        )
    return tf.ensure_shape(tf.cast(tensor, tf.int64), ())


def resolve(
    metric: Metric,
    train_step: Nest,
    step_metrics: Iterable[types.Metric],
    read: Callable[[types.Metric], Nest] = live_step,
) -> list[Axis]:
    """Returns an axis for the training step, if there is one, and for each other step metric."""
    theirs = (
        tf_agents.imported_class("py_metric", "PyMetric"),
        tf_agents.imported_class("tf_metric", "TFStepMetric"),
    )
    if not isinstance(step_metrics, Iterable):
        raise ValueError(checks.expected(metric.name, "a list as `step_metrics`", step_metrics))
    steps = {}
    if train_step is not None:
        steps[_results.tag(metric)] = as_step(f"train_step of {metric.name}", train_step)
    for other in step_metrics:
        if not issubclass(type(other), (Metric, *filter(None, theirs))):
            wanted = "a PyMetric or a TFStepMetric as a step metric"
            raise ValueError(checks.expected(metric.name, wanted, other))
        if other.name != metric.name:
            steps[_results.tag(metric, other.name)] = as_step(other.name, read(other))
    if steps:
        _warn_without_writer(metric.name)
    return [Axis.in_scope(name, step) for name, step in steps.items()]


def _warn_without_writer(name: str) -> None:
    # With recording forced on, only a missing writer leaves a constant False.
    with tf.summary.record_if(True):
        recording = tf.get_static_value(tf.summary.should_record_summaries())
    if recording is not None and not recording:
        alerts.warn(
            f"{name}: this thread has no default summary writer, so nothing will be written. Call "
            "tf_summaries inside `with tf.summary.create_file_writer(logdir).as_default():`."
        )
