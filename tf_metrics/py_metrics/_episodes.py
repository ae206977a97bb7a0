"""Windows over the returns and lengths of episodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from tf_metrics._core import checks, layout
from tf_metrics._core.tracker import EpisodeTracker
from tf_metrics.history_buffer import HistoryBuffer
from tf_metrics.py_metrics._streaming import StreamingMetric
from tf_metrics.py_metrics._windowed import DEQUE_PATHS, Statistic

# A wide batch ends many episodes a step. This much room keeps it from trimming at each one.
_SLACK = 2048


class Recorder:
    """An episode tracker with a window for each component of what it sums.

    It is a plain object because `tf.Module` makes every assignment slow.
    """

    __slots__ = ("_histories", "_summed", "detour", "tracker")

    def __init__(self, owner: str, first: HistoryBuffer, summed: bool, discount: float) -> None:
        self._summed = summed
        self.tracker = EpisodeTracker(
            owner, self._record, summed=summed, counted=not summed, discount=discount
        )
        self._histories = [first]
        # Takes the episodes in place of the window, if it is set.
        self.detour: Callable[[np.ndarray], None] | None = None
        first._before_read = self.tracker.flush

    def histories(self) -> list[HistoryBuffer]:
        width = self.tracker.width
        del self._histories[width:]
        while len(self._histories) < width:
            history = HistoryBuffer(self._histories[0]._capacity)
            history._before_read = self.tracker.flush
            self._histories.append(history)
        return self._histories

    def reset(self) -> None:
        self.tracker.reset()
        self.histories()[0].clear()

    def _record(self, lengths: Any, sums: Any) -> None:
        if self.detour:
            values = np.asarray(sums if self._summed else [lengths], np.float64)
            self.detour(values[0] if len(values) == 1 else values.T)
        elif not self._summed:
            self._histories[0]._append(lengths, _SLACK)
        elif len(sums) == 1:
            self._histories[0]._append(sums[0], _SLACK)
        else:
            for history, column in zip(self.histories(), sums, strict=True):
                history._append(column, _SLACK)


class EpisodeMetric(StreamingMetric):
    """A window over one quantity of each episode."""

    _is_lean = True
    _summed: ClassVar[bool]
    _discount = 1.0

    def _make_window(self, buffer_size: float) -> None:
        super()._make_window(buffer_size)
        self._recorder = Recorder(self.name, self._buffer.history, self._summed, self._discount)
        self._tracker = self._recorder.tracker
        self._feed_directly(self._tracker.observe)
        if type(self).add_to_buffer is not EpisodeMetric.add_to_buffer:
            self._recorder.detour = self.add_to_buffer

    def _settle(self) -> None:
        super()._settle()
        self._tracker.reset(self._batch_size)

    def call(self, trajectory: Any) -> None:
        """Observes one step of every lane."""
        if self._is_lean:
            self._tracker.observe(trajectory)
        else:
            super().call(trajectory)

    def reset(self) -> None:
        """Forgets the window and the running episodes. The batch size may then change."""
        self._recorder.reset()
        super().reset()

    def running(self) -> Any:
        """Returns the value so far of the episode in each lane, with a leading batch axis.

        This is what there is to read in a task that never ends. A lane between episodes has 0.
        """
        lengths, sums = self._tracker.running()
        return self._components()[0].build(sums) if self._summed else lengths

    def add_to_buffer(self, values: Iterable[Any]) -> None:
        """Adds `values` to the window, after the episodes that have ended so far."""
        self._tracker.flush()
        super().add_to_buffer(values)

    def _reset(self, batch_size: int) -> None:
        """The tracker sets up its own lanes."""

    def _batched_call(self, trajectory: Any) -> None:
        self._tracker.observe(trajectory)
        self._tracker.flush()  # Only a subclass comes this way, and it may look at once.

    def _rollout(self, trajectory: Any, time_major: bool) -> None:
        self._tracker.observe_rollout(trajectory, time_major)

    def _components(self) -> tuple[layout.Layout, list[HistoryBuffer]]:
        return self._tracker.layout or layout.SCALAR, self._recorder.histories()

    def _dump(self) -> dict[str, Any]:
        return {"episodes": self._tracker.dump(), **super()._dump()}

    def _load(self, data: dict[str, Any]) -> None:
        self._tracker.load(data["episodes"])  # The layout says how many windows there are.
        super()._load(data)
        self._tracker.load(data["episodes"])  # A subclass's `_reset` may have wiped the lanes.

    def _load_tf_agents(self, arrays: dict[str, np.ndarray]) -> None:
        self._recorder.reset()
        super()._load_tf_agents(arrays)
        self._np_field = arrays[self._checkpoint_paths[0]]

    @property
    def _np_field(self) -> Any:
        """The running episodes, for a subclass that updates them in place as TF-Agents' do."""
        lengths, sums = self._tracker.lanes(self._batch_size)
        return sums[:, 0] if self._summed else lengths

    @_np_field.setter
    def _np_field(self, running: Any) -> None:
        if np.ndim(running):  # It is a scalar until TF-Agents' metric knows its batch size.
            zeros = np.zeros(len(running))
            lengths, sums = (zeros, np.array(running)) if self._summed else (running, zeros)
            self._tracker.load({"layout": layout.SCALAR, "lengths": lengths, "sums": sums[:, None]})


class AverageReturnMetric(EpisodeMetric):
    """The mean return of the latest episodes, as float32, or 0.0 until one has ended.

    >>> from tf_metrics import trajectory
    >>> metric = AverageReturnMetric()
    >>> metric(trajectory.first((), (), (), 1.0, 1.0))
    >>> metric(trajectory.last((), (), (), 2.0, 0.0))
    >>> float(metric.result())
    3.0

    A vector or dict reward gives a return for each component.

    Args:
        name: Any non-empty text.
        buffer_size: How many episodes the window holds, or `np.inf`.
        batch_size: The number of lanes. By default it is taken from the first step.
        prefix: What tags start with.
    """

    _kind = "returns"
    _summed = True
    _checkpoint_paths = ("_np_state/episode_return", *DEQUE_PATHS)

    def __init__(
        self,
        name: str = "AverageReturn",
        buffer_size: float = 10,
        batch_size: int | None = None,
        prefix: str = "Metrics",
    ) -> None:
        super().__init__(name, buffer_size, batch_size, prefix)


class AverageEpisodeLengthMetric(EpisodeMetric):
    """The mean length of the latest episodes, as float32, or 0.0 until one has ended.

    It takes the arguments of `AverageReturnMetric`.
    """

    _kind = "lengths"
    _summed = False
    _checkpoint_paths = ("_np_state/episode_steps", *DEQUE_PATHS)

    def __init__(
        self,
        name: str = "AverageEpisodeLength",
        buffer_size: float = 10,
        batch_size: int | None = None,
        prefix: str = "Metrics",
    ) -> None:
        super().__init__(name, buffer_size, batch_size, prefix)


class EpisodeReturnMetric(AverageReturnMetric):
    """Any statistic of the latest returns, as float64, or NaN until an episode has ended.

    >>> from tf_metrics import trajectory
    >>> metric = EpisodeReturnMetric(statistic="max", discount=0.5)
    >>> metric(trajectory.first((), (), (), 1.0, 1.0))
    >>> metric(trajectory.last((), (), (), 1.0, 0.0))
    >>> float(metric.result())
    1.5

    It takes the arguments of `AverageReturnMetric`, and two more.

    Args:
        statistic: As for `ScalarMetric`.
        discount: The reward of an episode's step k counts `discount ** k` times.
    """

    _dtype = np.float64
    _empty_result = np.nan

    def __init__(
        self,
        name: str = "EpisodeReturn",
        buffer_size: float = 10,
        batch_size: int | None = None,
        prefix: str = "Metrics",
        *,
        statistic: Statistic = "mean",
        discount: float = 1.0,
    ) -> None:
        self._discount = checks.number(name, discount)
        if not 0 <= self._discount <= 1:
            raise ValueError(checks.expected(name, "`discount` between 0 and 1", discount))
        super().__init__(name, buffer_size, batch_size, prefix)
        self._set_statistic(statistic)


class EpisodeLengthMetric(AverageEpisodeLengthMetric):
    """Any statistic of the latest episode lengths, as float64, or NaN until an episode has ended.

    It takes the arguments of `AverageReturnMetric`, and `statistic` as `ScalarMetric` does.
    """

    _dtype = np.float64
    _empty_result = np.nan

    def __init__(
        self,
        name: str = "EpisodeLength",
        buffer_size: float = 10,
        batch_size: int | None = None,
        prefix: str = "Metrics",
        *,
        statistic: Statistic = "mean",
    ) -> None:
        super().__init__(name, buffer_size, batch_size, prefix)
        self._set_statistic(statistic)
