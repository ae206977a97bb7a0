"""Several metrics, handled as one."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Iterator

import tensorflow as tf
from absl import logging

from tf_metrics import _stateful
from tf_metrics._core.types import Data, Metric, Nest, Step
from tf_metrics._engine import backend, observers
from tf_metrics._results import members


def results_of(metrics: Iterable[Metric]) -> collections.OrderedDict[str, Nest]:
    return collections.OrderedDict((metric.name, metric.result()) for metric in members(metrics))


def log_metrics(metrics: Iterable[Metric], prefix: str = "") -> None:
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

    _parts = ("_members",)
    _members: Iterable[Nest]

    def __init__(self, metrics: Iterable[Metric], name: str | None = None) -> None:
        super().__init__(name=name)
        self.metrics = metrics if isinstance(metrics, list | tuple) else list(metrics)

    def __setattr__(self, name: str, value: Nest) -> None:
        super().__setattr__(name, value)
        if name == "metrics":
            # The wrapper that tracks a list is slow to go through. It works on the list itself.
            self.__dict__["_members"] = value

    def __iter__(self) -> Iterator[Nest]:
        return iter(self._members)

    def __call__(self, trajectory: Step) -> tf.Tensor | None:
        """Passes one step to each metric. In traced code, returns what depends on every update."""
        outputs = backend.call_each(self._members, trajectory)
        return self._together(outputs) if outputs else None

    def call_rollout(self, trajectory: Step, time_major: bool = False) -> tf.Tensor | None:
        """Passes a rollout to each metric."""
        if self._observers() is None:
            return observers.call_rollout(self.name, self, trajectory, time_major)
        return self._together([metric.call_rollout(trajectory, time_major) for metric in self])

    def reset(self) -> tf.Tensor | None:
        """Resets each metric."""
        return self._together([metric.reset() for metric in self])

    def results(self) -> collections.OrderedDict[str, Nest]:
        """Returns each metric's result by its name."""
        return results_of(self)

    def __getstate__(self) -> Data:
        return {**_stateful.attributes_of(self), "metrics": list(self)}

    def __setstate__(self, pickled: Data) -> None:
        _stateful.adopt(self, pickled)
        self.metrics = list(pickled["metrics"])

    def _observers(self) -> Iterable[Nest] | None:
        """The metrics, unless a subclass has its own way to pass them a step."""
        return self._members if type(self).__call__ is MetricsGroup.__call__ else None

    @staticmethod
    def _together(outputs: list[Nest]) -> tf.Tensor | None:
        ops = [output for output in outputs if output is not None]
        if not ops or tf.executing_eagerly():
            return None
        with tf.control_dependencies([tf.group(ops)]):
            return tf.identity(True)
