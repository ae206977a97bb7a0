"""The base class for users' own windowed step metrics."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_metrics._core import checks, steps
from tf_metrics._tf import checkpoint
from tf_metrics.py_metric import PyStepMetric
from tf_metrics.py_metrics._deque import NumpyDeque
from tf_metrics.py_metrics._windowed import DEQUE_PATHS, WindowedMetric


class _Lanes:
    """The batch size of a StreamingMetric, and whether the next step may change it."""

    __slots__ = ("inherited", "restored", "settled")

    def __init__(self) -> None:
        self.settled = self.restored = self.inherited = False


class StreamingMetric(WindowedMetric, PyStepMetric):
    """The mean of the latest values that a subclass adds, as float32, or 0.0 while there is none.

    >>> from tf_metrics import trajectory
    >>> class FinalReward(StreamingMetric):
    ...     def _reset(self, batch_size):
    ...         pass
    ...     def _batched_call(self, trajectory):
    ...         self.add_to_buffer(trajectory.reward[trajectory.is_last()])
    >>> metric = FinalReward("FinalReward")
    >>> metric(trajectory.last((), (), (), 5.0, 0.0))
    >>> float(metric.result())
    5.0

    The window and the batch size are checkpointed. So are a subclass's own NumPy arrays, whether
    they are attributes of the metric or of a TF-Agents `NumpyState`.

    Args:
        name: Any non-empty text.
        buffer_size: How many values the window holds, or `np.inf`.
        batch_size: The number of lanes. By default it is taken from the first step.
        prefix: What tags start with.
    """

    _kind = "streaming"
    _dtype: Any = np.float32
    _empty_result = 0.0
    _checkpoint_paths: tuple[str, ...] = DEQUE_PATHS

    def __init__(
        self,
        name: str = "StreamingMetric",
        buffer_size: float = 10,
        batch_size: int | None = None,
        prefix: str = "Metrics",
    ) -> None:
        super().__init__(name, prefix)
        self._batch_size = (
            None if batch_size is None else checks.integer(name, "batch_size", batch_size)
        )
        self._make_window(buffer_size)
        self._lanes = _Lanes()
        checkpoint.attach(self, self._checkpoint_paths)
        self.reset()
        self._settle()

    def _settle(self) -> None:
        """Holds the first step to the batch size that was given, if one was."""
        self._lanes.settled = self._batch_size is not None

    @abc.abstractmethod
    def _reset(self, batch_size: int) -> None:
        """Sets up the state of `batch_size` lanes."""

    @abc.abstractmethod
    def _batched_call(self, trajectory: Any) -> None:
        """Observes one step, whose arrays all have a leading batch axis."""

    @property
    def data(self) -> NumpyDeque:
        """The window, as a NumpyDeque."""
        return self._buffer

    def add_to_buffer(self, values: Iterable[Any]) -> None:
        """Adds `values` to the window."""
        self._buffer.extend(values)

    def reset(self) -> None:
        """Forgets the window and the running episodes. The batch size may then change."""
        super().reset()
        self._lanes = _Lanes()
        if self._batch_size:
            self._reset(self._batch_size)

    def call(self, trajectory: Any) -> None:
        """Observes one step of every lane."""
        now, _ = steps.step_types(self._owner, trajectory.step_type, trajectory.next_step_type)
        lanes = self._lanes
        if now.size != self._batch_size:
            if lanes.settled or lanes.restored:
                steps.change_lanes(self._owner, self._batch_size, now.size, lanes.restored)
            # TF-Agents' checkpoints do not say the batch size, but they may have filled the lanes.
            keep = checkpoint.keeping_fields(self) if lanes.inherited else contextlib.nullcontext()
            self._batch_size = now.size
            with keep:
                self._reset(now.size)
        lanes.settled, lanes.restored, lanes.inherited = True, False, False
        if now.ndim == 0:
            trajectory = tf.nest.map_structure(lambda x: np.asarray(x)[None], trajectory)
        self._batched_call(trajectory)

    def _dump(self) -> dict[str, Any]:
        return {**super()._dump(), "batch_size": self._batch_size, **checkpoint.dump_extras(self)}

    def _load(self, data: dict[str, Any]) -> None:
        super()._load(data)
        self._lanes.settled, self._lanes.restored = False, bool(data["batch_size"])
        self._batch_size = data["batch_size"] or self._batch_size
        if self._batch_size:
            # This creates the subclass's state in a fresh metric. It also wipes whatever a
            # checkpoint has restored there already, which is why we hold a copy of that.
            self._reset(self._batch_size)
        # What was saved before the lanes were set up must not replace them.
        if data["batch_size"] or self._is_lean or not self._batch_size:
            checkpoint.load_extras(self, data)

    def _load_tf_agents(self, arrays: dict[str, np.ndarray]) -> None:
        super()._load_tf_agents(arrays)
        self._lanes.inherited = True
