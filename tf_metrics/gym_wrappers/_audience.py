"""Shows one step to metrics, each in the form that it needs and no costlier."""

from __future__ import annotations

import copy
import sys
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tf_metrics._core import checks, results
from tf_metrics.trajectory import Trajectory

# By the id of a metric that follows episodes, the audience that fed it last.
_FEEDERS: weakref.WeakValueDictionary[int, Audience] = weakref.WeakValueDictionary()


def _copied(value: Any) -> Any:
    """Copies an observation, action or reward, with its numbers as arrays."""
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_copied(item) for item in value)
    value = checks.on_host(value)
    return (
        np.array(value) if hasattr(value, "__array__") or np.isscalar(value) else copy.copy(value)
    )


def _for_graph(step: Trajectory) -> Trajectory:
    """The step as TF-Agents' drivers give it to in-graph metrics: batched, in float32."""
    nest = sys.modules["tensorflow"].nest
    step = step._replace(reward=nest.map_structure(lambda x: x.astype(np.float32), step.reward))
    return step if step.step_type.ndim else nest.map_structure(lambda x: np.array(x)[None], step)


class Audience:
    """Metrics, sorted by what they read.

    Attributes:
        trackers: Of the returns and lengths. They read only the step types and the reward.
        needs_more: Whether `show` has any other metric to serve.
        is_current: Whether this was the last to feed its metrics. If not, `take_over` is due.
    """

    def __init__(self, metrics: Any) -> None:
        self.metrics = results.members(metrics if isinstance(metrics, Iterable) else [metrics])
        self.trackers: list[Any] = []
        self._lean: list[Any] = []
        self._informed: list[Any] = []
        self._others: list[Any] = []
        for metric in self.metrics:
            if isinstance(metric, type) or not callable(metric):
                raise TypeError(checks.expected("observe", "step metrics", metric))
            direct = getattr(metric, "_direct", None)
            if getattr(metric, "_reads_info", False):
                self._informed.append(metric)
            elif direct and hasattr(metric, "_tracker"):
                self.trackers.append(metric._tracker)
            elif getattr(metric, "_is_lean", False):
                self._lean.append(direct or metric)
            else:
                self._others.append(metric)
        self.needs_more = len(self.trackers) < len(self.metrics)
        self.is_current = False
        self._lost: Any = None  # A metric that another environment has fed since.
        self._observation: Any = ()

    def take_over(self, in_episode: bool) -> None:
        """A metric has one running episode a lane, so environments take turns only at resets."""
        if in_episode and self._lost is not None:
            raise ValueError(
                f"observe: {self._lost.name} was fed by another environment in mid-episode. Give "
                "each its own metrics, or observe the vector environment and not each one in it."
            )
        for metric in self.metrics:
            if hasattr(metric, "_tracker"):
                if (earlier := _FEEDERS.get(id(metric))) is not None:
                    earlier.is_current, earlier._lost = False, metric
                _FEEDERS[id(metric)] = self
        self.is_current, self._lost = True, None

    def look(self, observation: Any) -> None:
        """Notes what the next action is chosen on. Environments may reuse their arrays."""
        if self._others:
            self._observation = _copied(observation)

    def show(self, step: Trajectory, action: Any, observation: Any, info: Any) -> None:
        """Serves the metrics other than `trackers`. `observation` is the one after the step."""
        for observe in self._lean:
            observe(step)
        if self._others:
            full = step._replace(observation=self._observation, action=action)
            self.look(observation)
            for metric in self._others:
                own = _copied(full)
                metric(_for_graph(own) if hasattr(metric, "init_variables") else own)
        for metric in self._informed:
            metric.call(step, info)
