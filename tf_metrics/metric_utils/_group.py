"""Several metrics, handled as one."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf
from absl import logging

from tf_metrics._core.results import members


def results_of(metrics: Iterable[Any]) -> collections.OrderedDict[str, Any]:
    return collections.OrderedDict((metric.name, metric.result()) for metric in members(metrics))


def log_metrics(metrics: Iterable[Any], prefix: str = "") -> None:
    """Logs `prefix`, then a line `name = value` for each metric, at absl's info level."""
    lines = [f"{metric.name} = {metric.result()}" for metric in members(metrics)]
    logging.info("%s", f"{prefix} " + "".join(f"\n\t\t {line}" for line in lines))


class MetricsGroup(tf.Module):
    """Metrics that are checkpointed together, and that can be one observer.

    >>> from tf_metrics import py_metrics, trajectory
    >>> group = MetricsGroup([py_metrics.EnvironmentSteps(), py_metrics.NumberOfEpisodes()])
    >>> group(trajectory.first((), (), (), 1.0, 1.0))
    >>> {name: int(value) for name, value in group.results().items()}
    {'EnvironmentSteps': 1, 'NumberOfEpisodes': 0}
    """

    def __init__(self, metrics: Iterable[Any], name: str | None = None) -> None:
        super().__init__(name=name)
        self.metrics = metrics if isinstance(metrics, list | tuple) else list(metrics)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.metrics)

    def __call__(self, trajectory: Any) -> Any:
        """Passes one step to each metric. In traced code, returns what depends on every update."""
        return self._together([metric(trajectory) for metric in self.metrics])

    def call_rollout(self, trajectory: Any, time_major: bool = False) -> Any:
        """Passes a rollout to each metric."""
        return self._together([m.call_rollout(trajectory, time_major) for m in self.metrics])

    def reset(self) -> Any:
        """Resets each metric."""
        return self._together([metric.reset() for metric in self.metrics])

    def results(self) -> collections.OrderedDict[str, Any]:
        """Returns each metric's result by its name."""
        return results_of(self.metrics)

    @staticmethod
    def _together(outputs: list[Any]) -> Any:
        ops = [output for output in outputs if output is not None]
        if not ops or tf.executing_eagerly():
            return None
        with tf.control_dependencies([tf.group(ops)]):
            return tf.identity(True)
