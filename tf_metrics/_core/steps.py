"""What a step is, and the counting of steps and episodes."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from tf_metrics._core import checks

FIRST, MID, LAST = 0, 1, 2
# NumPy compares an array with one of these in half the time that it needs for a Python int.
NP_FIRST, NP_LAST = np.array(FIRST, np.int32), np.array(LAST, np.int32)

# Below this many lanes, NumPy's cost a call outweighs its cost a lane. Such steps are copied to a
# stage and folded together, when the stage is full or a result is read.
WIDE = 1024

_STAGE_ARRAYS = 512
_Array, _INT32 = np.ndarray, np.dtype(np.int32)


def step_types(
    owner: str, step_type: Any, next_step_type: Any, ranks: tuple[int, ...] = (0, 1)
) -> tuple[np.ndarray, np.ndarray]:
    """Checks a pair of step types, and returns them as arrays."""
    now, then = np.asarray(step_type), np.asarray(next_step_type)
    if now.dtype.kind not in "iu" or then.dtype.kind not in "iu":
        raise TypeError(checks.expected(owner, "integer step types", (step_type, next_step_type)))
    if now.shape != then.shape or now.ndim not in ranks:
        wanted = "[batch, time]" if ranks == (2,) else "[] or [batch] (call_rollout takes two axes)"
        raise ValueError(
            f"{owner}: expected step_type and next_step_type to share the shape {wanted}, "
            f"got {now.shape} and {then.shape}."
        )
    return now, then


def change_lanes(owner: str, known: int | None, found: int, restored: bool) -> None:
    """Refuses a new batch size, or only warns if the old one came from a restore."""
    if not restored:
        raise ValueError(
            f"{owner}: expected a batch size of {known}, got {found}. "
            "Call reset() before changing it."
        )
    warnings.warn(
        f"{owner} was restored with a batch size of {known} and now observes {found}. "
        "Its running episodes are dropped, and the ended ones are kept.",
        stacklevel=2,
    )


def ends(step_type: np.ndarray, next_step_type: np.ndarray) -> Any:
    """Marks the steps that end an episode. A boundary ends none."""
    return (next_step_type == NP_LAST) & (step_type != NP_LAST)


_last_events: tuple[Any, Any] = (None, None)


def events(now: np.ndarray, then: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the lanes of one step that start an episode, are a boundary, and end an episode.

    A driver shows each step to several observers, so the last answer is kept. It is found again by
    content and not by identity, because drivers reuse their arrays.
    """
    global _last_events
    key = now.tobytes(), then.tobytes(), now.dtype, then.dtype
    known, found = _last_events
    if key != known:
        boundary = (now == NP_LAST).nonzero()[0]
        last = then == NP_LAST
        last[boundary] = False
        found = (now == NP_FIRST).nonzero()[0], boundary, last.nonzero()[0]
        _last_events = key, found
    return found


class StepCounter:
    """Counts the steps that are no boundary. The batch size is free to change."""

    __slots__ = ("_count", "_owner", "_stage")

    def __init__(self, owner: str) -> None:
        self._owner = owner
        self.reset()

    def reset(self, count: int = 0) -> None:
        self._count = count
        self._stage: list[bytes] = []

    def total(self) -> int:
        if self._stage:
            stage, self._stage = self._stage, []
            self._add_staged(stage)
        return self._count

    def observe(self, trajectory: Any) -> None:
        """Counts one step of every lane."""
        now = trajectory.step_type
        if type(now) is _Array and now.dtype == _INT32:
            size = now.size
            if size == 1:
                if now.item() != LAST:
                    self._count += 1
                return
            if now.ndim == 1:
                if size >= WIDE:
                    self._add(now, now)
                    return
                self._stage.append(now.tobytes())
                if len(self._stage) >= _STAGE_ARRAYS:
                    self.total()
                return
        self._add(*step_types(self._owner, now, trajectory.next_step_type))

    def observe_rollout(self, trajectory: Any) -> None:
        """Counts steps with a batch and a time axis."""
        self._add(*step_types(self._owner, trajectory.step_type, trajectory.next_step_type, (2,)))

    def _add(self, now: np.ndarray, then: np.ndarray) -> None:
        self._count += int(np.count_nonzero(now != NP_LAST))

    def _add_staged(self, stage: list[bytes]) -> None:
        now = _joined(stage)
        self._add(now, now)


class EpisodeCounter(StepCounter):
    """Counts the steps that end an episode."""

    __slots__ = ()

    def observe(self, trajectory: Any) -> None:
        now, then = trajectory.step_type, trajectory.next_step_type
        if type(now) is type(then) is _Array and now.dtype == then.dtype == _INT32:
            size = now.size
            if size == 1 == then.size:
                if then.item() == LAST != now.item():
                    self._count += 1
                return
            if now.ndim == 1 == then.ndim and size == then.size:
                if size >= WIDE:
                    self._count += len(events(now, then)[2])
                    return
                stage = self._stage
                stage += now.tobytes(), then.tobytes()
                if len(stage) >= _STAGE_ARRAYS:
                    self.total()
                return
        self._add(*step_types(self._owner, now, then))

    def _add(self, now: np.ndarray, then: np.ndarray) -> None:
        self._count += int(np.count_nonzero(ends(now, then)))

    def _add_staged(self, stage: list[bytes]) -> None:
        self._add(_joined(stage[::2]), _joined(stage[1::2]))


def _joined(arrays: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(arrays), _INT32)
