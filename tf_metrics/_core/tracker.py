"""The episode tracker: turns a stream of steps into the lengths and sums of ended episodes."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from typing import Any

import numpy as np

from tf_metrics._core import folds, layout, steps
from tf_metrics._core.steps import FIRST, LAST, MID
from tf_metrics._core.window import doubles

# Receives the lengths of ended episodes, and their sums as one sequence a component. There may be
# no episode, and what is not tracked may be None.
Sink = Callable[[Any, Any], None]

# With fewer steps than this in hand, folding them one by one beats setting up a block.
_FEW_STEPS = 6
# The stage holds about this many numbers, in at most this many steps. A larger one has the
# allocator fetch fresh pages for each fold.
_STAGE_SIZE, _STAGE_ROWS = 2**15, 1024
_Array = np.ndarray
_NO_VALUE = array("B")


class EpisodeTracker:
    """Follows one episode a lane.

    FIRST starts an episode and discards what the lane held. A next step type of LAST ends it. A
    step of type LAST is a boundary and counts for nothing.

    A step takes one of three routes. One lane with a scalar value is plain Python arithmetic. A
    narrow batch is staged as bytes until `flush`. A wide batch is folded at once.

    Args:
        owner: The name for error messages.
        sink: Is given the episodes that end, in time order, then lane order.
        summed: Whether to track sums.
        counted: Whether to track lengths.
        discount: The weight of an episode's step k is `discount ** k`.
    """

    __slots__ = (
        "_counted",
        "_discount",
        "_lengths",
        "_owner",
        "_restored",
        "_single",
        "_sink",
        "_stage",
        "_stage_limit",
        "_summed",
        "_sums",
        "_type_dtype",
        "_type_shape",
        "_value_like",
        "layout",
        "width",
    )

    def __init__(
        self,
        owner: str,
        sink: Sink,
        *,
        summed: bool = True,
        counted: bool = True,
        discount: float = 1.0,
    ) -> None:
        self._owner, self._sink, self._summed, self._discount = owner, sink, summed, discount
        self._counted = counted or discount != 1.0
        self.reset()

    def reset(self, lanes: int | None = None) -> None:
        """Forgets the running episodes and the values' layout, and expects `lanes` if given."""
        self.layout: layout.Layout | None = None
        self._restored = False
        # Step types, next step types and values in turn. Tuples would wake the garbage collector.
        self._stage: list[bytes] = []
        self._stage_limit = 0
        self._allocate(lanes or 0)

    def observe(self, trajectory: Any) -> None:
        """Takes one step of every lane, from `step_type`, `next_step_type` and `reward`."""
        now, then, value = trajectory.step_type, trajectory.next_step_type, trajectory.reward
        if self._single:
            try:
                kind, next_kind = now.item(), then.item()
                amount = value.item() + 0.0 if self._summed else 0.0
            except (AttributeError, TypeError, ValueError):
                pass  # Not arrays of one number. The checked route converts them, or says why not.
            else:
                if kind != MID or next_kind != MID or (self._summed and self._counted):
                    self.observe_single(kind, next_kind, amount)
                elif self._summed:
                    self._sums[0] += amount
                else:
                    self._lengths[0] += 1
                return
        elif type(now) is type(then) is _Array and now.dtype == then.dtype == self._type_dtype:
            if self._summed:
                same = type(value) is _Array and (value.shape, value.dtype) == self._value_like
            else:
                same, value = True, _NO_VALUE
            if same and now.shape == then.shape == self._type_shape:
                if self._stage_limit:
                    stage = self._stage
                    stage += now.tobytes(), then.tobytes(), value.tobytes()
                    if len(stage) >= self._stage_limit:
                        self.flush()
                else:
                    self._apply(now, then, value)
                return
        self._observe_checked(now, then, value)

    def observe_single(self, kind: int, next_kind: int, amount: float) -> None:
        """`observe` for Python numbers. Valid only while `is_single`."""
        if kind == LAST:
            return
        length, total = (0, 0.0) if kind == FIRST else (self._lengths[0], self._sums[0])
        total += amount * self._discount**length
        if next_kind == LAST:
            self._lengths[0], self._sums[0] = 0, 0.0
            self._sink([length + 1], [[total]])
        else:
            self._lengths[0], self._sums[0] = length + self._counted, total

    @property
    def is_single(self) -> bool:
        """Whether the steps so far came from one lane, with a scalar value."""
        return self._single

    def observe_rollout(self, trajectory: Any, time_major: bool) -> None:
        """Takes many steps, shaped `[batch, time]`, or `[time, batch]` if `time_major`."""
        now, then = steps.step_types(
            self._owner, trajectory.step_type, trajectory.next_step_type, ranks=(2,)
        )
        admitted, values = self._admit(now, trajectory.reward, now.shape[time_major])
        if not admitted:
            return
        if time_major:
            now, then = now.T, then.T
            values = None if values is None else values.swapaxes(0, 1)
        self._fold(now, then, values)

    def flush(self) -> None:
        """Folds the staged steps."""
        if not self._stage:
            return
        stage, self._stage = self._stage, []
        shape = len(stage) // 3, len(self._lengths)
        *types, values = (b"".join(stage[field::3]) for field in range(3))
        now, then = (np.frombuffer(field, self._type_dtype).reshape(shape).T for field in types)
        if self._summed:
            block = np.frombuffer(values, self._value_like[1]).reshape(*shape, -1)
            self._fold(now, then, block.swapaxes(0, 1))
        else:
            self._fold(now, then, None)

    def running(self) -> tuple[np.ndarray, np.ndarray]:
        """Copies the lengths `[lanes]` and sums `[lanes, width]` of the running episodes."""
        lengths, sums = self.lanes()
        return lengths.copy(), sums.copy()

    def lanes(self, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """`running` without the copies. Before any step, it makes `count` lanes if given."""
        self.flush()
        if count and self.layout is None and count != len(self._lengths):
            self._allocate(count)
        return self._views()

    def dump(self) -> dict[str, Any]:
        lengths, sums = self.running()
        return {"layout": self.layout and list(self.layout), "lengths": lengths, "sums": sums}

    def load(self, data: dict[str, Any]) -> None:
        self.reset()
        self.layout = data["layout"] and layout.Layout(data["layout"])
        self._allocate(len(data["lengths"]))
        lengths, sums = self._views()
        lengths[:], sums[:] = data["lengths"], data["sums"]
        self._restored = True

    def _allocate(self, lanes: int) -> None:
        self.width = self.layout.width if self.layout else 1
        # Packed arrays, because Python indexes them quickly and NumPy views them without a copy.
        self._lengths = array("q", bytes(8 * lanes))
        self._sums = doubles(np.zeros(lanes * self.width))
        self._single = False
        # What a step must be like to skip the checks.
        self._type_shape: Any = None
        self._type_dtype: Any = None
        self._value_like: Any = None

    def _observe_checked(self, now: Any, then: Any, value: Any) -> None:
        """Takes any step, and opens the quick route for the steps like it that follow."""
        now, then = steps.step_types(self._owner, now, then)
        lanes = now.size
        admitted, values = self._admit(now, value, lanes)
        if not admitted:
            return
        self._single = lanes == 1 and self.layout == layout.SCALAR
        self._type_shape, self._type_dtype = now.shape, now.dtype
        if values is not None and type(value) is _Array:
            self._value_like = value.shape, values.dtype
        rows = min(_STAGE_SIZE // (lanes * self.width) + 1, _STAGE_ROWS)
        self._stage_limit = 3 * rows if lanes < steps.WIDE else 0
        self._apply(now.reshape(lanes), then.reshape(lanes), values)

    def _admit(self, now: np.ndarray, value: Any, lanes: int) -> tuple[bool, np.ndarray | None]:
        """Checks steps against those before, and makes room. Returns whether any of them counts."""
        if not now.size:
            return False, None
        known = len(self._lengths)
        if known and lanes != known and not self._restored:
            steps.change_lanes(self._owner, known, lanes, restored=False)
        found, values = layout.SCALAR, None
        if self._summed:
            if self.layout != layout.SCALAR and (now == LAST).all():
                # Environments with vector rewards often give a plain 0.0 on a boundary.
                return False, None
            found, values = layout.flatten(self._owner, value, now.shape)
        if self.layout is not None and found != self.layout:
            raise ValueError(f"{self._owner}: expected rewards like {self.layout}, got {found}.")

        self.flush()
        if known and lanes != known:
            steps.change_lanes(self._owner, known, lanes, restored=True)
        if lanes != known or self.layout is None:
            self.layout = found
            self._allocate(lanes)
        self._restored = False
        return True, values

    def _fold(self, now: np.ndarray, then: np.ndarray, values: Any) -> None:
        if now.shape[1] >= _FEW_STEPS:
            self._apply(now, then, values, folds.fold_block)
            return
        for time in range(now.shape[1]):
            self._apply(now[:, time], then[:, time], values[:, time] if self._summed else None)

    def _apply(self, now: Any, then: Any, values: Any, fold: Any = folds.fold_step) -> None:
        lengths = np.frombuffer(self._lengths, np.int64) if self._counted else None
        sums = np.frombuffer(self._sums).reshape(-1, self.width) if self._summed else None
        self._sink(*fold(lengths, sums, now, then, values, self._discount))

    def _views(self) -> tuple[np.ndarray, np.ndarray]:
        lengths = np.frombuffer(self._lengths, np.int64)
        return lengths, np.frombuffer(self._sums).reshape(len(lengths), self.width)
