"""The base classes of metrics computed in Python, and `run_summaries`."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import six
import tensorflow as tf
from absl import logging

from tf_metrics._core import checks, results, steps
from tf_metrics._tf import axes, bridge, points, session_summary
from tf_metrics._tf.metric import Metric

__all__ = ["PyMetric", "PyStepMetric", "run_summaries"]

# The methods through which a subclass can change how a step is handled.
_STEP_HOOKS = {"call", "_batched_call", "_reset", "add_to_buffer"}
_NOTHING = object()

# Bound once: a look-up through a module costs as much as the arithmetic of a step.
_Array, _default_graph = np.ndarray, tf.compat.v1.get_default_graph
# The default graph outside any trace. Knowing it by sight is quicker than asking it.
_OUTER_GRAPH = None if tf.inside_function() else _default_graph()


def run_summaries(metrics: Iterable[Any], session: Any = None) -> None:
    """Writes the current results of `metrics` with one `session.run`.

    Step metrics are fed whether or not they are in the list. An empty metric writes no point.

    Args:
        metrics: Python or in-graph metrics whose `tf_summaries` was called in the session's graph.
        session: By default, the default session.

    Raises:
        AttributeError: There is no session.
        RuntimeError: A metric has no `summary_op`.
        ValueError: Two metrics share a tag.
    """
    if session is None:
        session = tf.compat.v1.get_default_session()
    if session is None:
        raise AttributeError(
            "run_summaries: expected a session, as the argument or as the default, and got none. "
            "When running eagerly, call each metric's tf_summaries() instead."
        )
    session_summary.run(metrics, session)


class PyMetric(six.with_metaclass(abc.ABCMeta, Metric)):
    """A metric computed in Python. Subclasses define `reset`, `result` and usually `call`.

    >>> class Best(PyMetric):
    ...     def __init__(self):
    ...         super().__init__("Best")
    ...         self.reset()
    ...     def reset(self):
    ...         self.best = float("-inf")
    ...     def call(self, score):
    ...         self.best = max(self.best, score)
    ...     def result(self):
    ...         return self.best
    >>> best = Best()
    >>> best(3.0); best(2.0); best.result()
    3.0

    One thread at a time may update and read a metric.

    Args:
        name: Any non-empty text.
        prefix: What tags start with.
    """

    #: Whether there is nothing to report yet. An empty metric writes no summary.
    is_empty: Any = False

    _summary_placeholder: Any = None
    _session_summary: session_summary.SessionSummary | None = None

    def __init__(self, name: str, prefix: str = "Metrics") -> None:
        super().__init__(name, prefix)

    @abc.abstractmethod
    def reset(self) -> None:
        """Forgets everything observed."""

    @abc.abstractmethod
    def result(self) -> Any:
        """Returns the current value: a number, a string, an array, or a dict of them."""

    def call(self, *args: Any) -> None:
        """Updates the metric. Tensors arrive as NumPy arrays."""
        raise NotImplementedError(f"{self.name}: {type(self).__name__} defines no call().")

    def __call__(self, *args: Any) -> Any:
        """Forwards to `call`. In traced code, returns an op that does so each time it runs."""
        return bridge.call(self.call, *args)

    def log(self) -> None:
        """Logs `prefix/name = value` at absl's info level."""
        logging.info("%s", f"{results.tag(self)} = {self.result()}")

    @property
    def summary_placeholder(self) -> Any:
        """A placeholder shaped like the result, or a dict of them. It is made on first use."""
        if self._summary_placeholder is None:
            # Past `tf.Module`, which would track a dict of placeholders for checkpoints.
            self.__dict__["_summary_placeholder"] = session_summary.placeholders(self)
        return self._summary_placeholder

    @tf.autograph.experimental.do_not_convert
    def tf_summaries(self, train_step: Any = None, step_metrics: Iterable[Any] = ()) -> Any:
        """Plots the result against `train_step` and against each step metric.

        Eagerly or in `tf.function`, this writes the current result. In a graph it builds, once,
        the op that `run_summaries` runs. Either way it needs a default summary writer.

        Args:
            train_step: A scalar for the tag `prefix/name`, or None to leave that tag out.
            step_metrics: Metrics, ours or TF-Agents', each for a tag `prefix_vs_STEP/name`.

        Returns:
            In a graph, the op.
        """
        if axes.building_graph():
            if self._summary_op is not None:
                raise RuntimeError(f"{self.name}: in a graph, call tf_summaries() only once.")
            self._session_summary = session_summary.SessionSummary(self, train_step, step_metrics)
            self._keep_summary(self._session_summary.op, self._session_summary.tags)
            return self._summary_op
        on = axes.resolve(self, train_step, step_metrics)
        return points.write(points.live(lambda: points.of_metric(self)), on)

    @staticmethod
    def aggregate(metrics: Sequence[Any]) -> Any:
        """Returns the mean of the results, leaving out empty metrics unless all are."""
        if not metrics:
            raise ValueError(checks.expected("aggregate", "at least one metric", metrics))
        found = [m.result() for m in metrics if not results.is_empty(m)] or [metrics[0].result()]
        return tf.nest.map_structure(lambda *leaves: np.mean(leaves, axis=0), *found)


class PyStepMetric(PyMetric):
    """A Python metric that observes trajectories. It works on any driver, traced or not."""

    # Whether `call` is one of ours, which reads only `bridge.STEP_FIELDS`. A subclass that
    # overrides the handling of steps loses this, and with it the shortcuts that rely on it.
    _is_lean = False
    _direct: Callable[[Any], None] | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        owners = [base for base in cls.__mro__ if vars(base).keys() & _STEP_HOOKS]
        cls._is_lean = vars(owners[0]).get("_is_lean", False)

    @abc.abstractmethod
    def call(self, trajectory: Any) -> None:
        """Observes one step of every lane."""

    def __call__(self, trajectory: Any = _NOTHING, *more: Any) -> Any:
        """Forwards to `call`. In traced code, returns an op that does so each time it runs."""
        try:
            plain = type(trajectory.next_step_type) is _Array and not more
        except AttributeError:
            return self._call_other(*([] if trajectory is _NOTHING else [trajectory]), *more)
        if plain and (_default_graph() is _OUTER_GRAPH or not tf.inside_function()):
            return (self._direct or self.call)(trajectory)
        return bridge.call(self.call, self._needed(trajectory), *more)

    def call_rollout(self, trajectory: Any, time_major: bool = False) -> Any:
        """Observes many steps at once, with the same outcome as one call a step.

        Args:
            trajectory: Shaped `[batch, time, ...]`. Episodes carry over to the next rollout.
            time_major: Whether it is shaped `[time, batch, ...]` instead.
        """
        rollout = self._rollout if self._is_lean else self._rollout_by_steps
        return bridge.call(rollout, self._needed(trajectory), bool(time_major))

    def _rollout_by_steps(self, trajectory: Any, time_major: bool) -> None:
        now, _ = steps.step_types(self.name, trajectory.step_type, trajectory.next_step_type, (2,))
        axis = 0 if time_major else 1
        leaves = [np.moveaxis(leaf, axis, 0) for leaf in tf.nest.flatten(trajectory)]
        for time in range(now.shape[axis]):
            self.call(tf.nest.pack_sequence_as(trajectory, [leaf[time] for leaf in leaves]))

    _rollout = _rollout_by_steps

    def _feed_directly(self, observe: Callable[[Any], None]) -> None:
        """Lets `__call__` go straight to what `call` would call, which saves a tenth of a step."""
        if self._is_lean:
            self._direct = observe

    def _needed(self, trajectory: Any) -> Any:
        return bridge.step_fields(trajectory) if self._is_lean else trajectory

    def _call_other(self, *args: Any) -> Any:
        """Takes arguments that are not one trajectory, which a subclass may well expect."""
        if self._is_lean:
            came = ", ".join(type(arg).__name__ for arg in args) or "no argument"
            raise TypeError(f"{self.name}: expected one trajectory, got {came}.")
        return bridge.call(self.call, *args)
