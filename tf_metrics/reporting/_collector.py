"""The observer that keeps a worker's ended episodes until they are asked for."""

from __future__ import annotations

import collections
import sys
import warnings
from typing import Any

import numpy as np

from tf_metrics._core import checks, layout, results
from tf_metrics._core.tracker import EpisodeTracker
from tf_metrics._trackable import Checkpointable
from tf_metrics.reporting._record import EpisodeRecord


class EpisodeCollector(Checkpointable):
    """An observer for any driver, whose `get_metrics()` hands over the episodes that have ended.

    >>> from tf_metrics import trajectory
    >>> collector = EpisodeCollector()
    >>> collector(trajectory.single_step((), (), (), 2.0, 0.0))
    >>> [episode.episode_reward for episode in collector.get_metrics()], collector.get_metrics()
    ([2.0], [])

    With a vector or dict reward, an episode's reward is the sum of the components, and each is also
    the custom metric `reward/<component>`. Threads may share a collector.

    Args:
        max_backlog: How many episodes to hold, or `np.inf`. Past it the oldest are dropped, with a
            warning.
    """

    _kind = "episode_collector"
    _is_lean = True

    def __init__(self, max_backlog: float = 100_000) -> None:
        super().__init__()
        limit = checks.capacity(self._owner, "max_backlog", max_backlog)
        self._limit = int(min(limit, sys.maxsize))
        self._tracker = EpisodeTracker(self._owner, self._keep)
        self.reset()

    @property
    def num_dropped(self) -> int:
        """How many episodes a full backlog has cost so far."""
        with self._lock:
            self._tracker.flush()
            return self._dropped

    def __call__(self, trajectory: Any) -> Any:
        """Observes one step of every lane. In traced code, returns an op that does so."""
        return self._bridged(self._observe, trajectory)

    def call_rollout(self, trajectory: Any, time_major: bool = False) -> Any:
        """Observes steps shaped `[batch, time]`, or `[time, batch]` if `time_major`."""
        return self._bridged(self._observe_rollout, trajectory, bool(time_major))

    def get_metrics(self) -> list[EpisodeRecord]:
        """Returns the episodes that have ended since the last call, oldest first."""
        with self._lock:
            self._tracker.flush()
            records = [self._record(*episode) for episode in self._backlog]
            self._backlog.clear()
            self._warned = False
        return records

    def reset(self) -> None:
        """Forgets the backlog and the running episodes. The batch size may then change."""
        with self._lock:
            self._tracker.reset()
            # Each episode is its length, then its sums.
            self._backlog: collections.deque[Any] = collections.deque(maxlen=self._limit)
            self._dropped, self._warned = 0, False

    @staticmethod
    def _bridged(function: Any, trajectory: Any, *more: Any) -> Any:
        tf = sys.modules.get("tensorflow")
        if tf is None or (type(trajectory.step_type) is np.ndarray and not tf.inside_function()):
            return function(trajectory, *more)
        from tf_metrics._tf import bridge

        return bridge.call(function, bridge.step_fields(trajectory), *more)

    def _observe(self, trajectory: Any) -> None:
        with self._lock:
            self._tracker.observe(trajectory)

    def _observe_rollout(self, trajectory: Any, time_major: bool) -> None:
        with self._lock:
            self._tracker.observe_rollout(trajectory, time_major)

    def _keep(self, lengths: Any, sums: Any) -> None:
        if not len(lengths):
            return
        excess = len(self._backlog) + len(lengths) - self._limit
        columns = np.asarray(lengths).tolist(), *np.asarray(sums).tolist()
        self._backlog.extend(zip(*columns, strict=True))
        if excess > 0:
            self._dropped += excess
            if not self._warned:
                self._warned = True
                warnings.warn(
                    f"{self._owner}: more than {self._limit} episodes are waiting, so the oldest "
                    "are dropped. Call get_metrics() more often, or raise max_backlog.",
                    stacklevel=2,
                )

    def _record(self, length: int, *sums: float) -> EpisodeRecord:
        shape = self._tracker.layout
        if shape is None or shape == layout.SCALAR:
            return EpisodeRecord(length, sums[0])
        parts = results.leaves(self._owner, shape.build(np.array(sums)))
        return EpisodeRecord(length, sum(sums), custom_metrics={f"reward{k}": x for k, x in parts})

    def _dump(self) -> dict[str, Any]:
        with self._lock:
            running = self._tracker.dump()
            backlog = [list(episode) for episode in self._backlog]
            return {"episodes": running, "backlog": backlog, "dropped": self._dropped}

    def _load(self, data: dict[str, Any]) -> None:
        with self._lock:
            self.reset()
            self._tracker.load(data["episodes"])
            self._dropped = int(data["dropped"])
            if data["backlog"]:
                lengths, *sums = zip(*data["backlog"], strict=True)
                self._keep(lengths, sums)
