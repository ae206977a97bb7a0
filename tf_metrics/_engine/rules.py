"""What the types of a step mean. csrc/fold.c has the same table.

FIRST to anything    starts an episode, and discards what the lane held
FIRST or MID to LAST ends it
LAST to FIRST        is a boundary, and counts for nothing
LAST to LAST         is a whole episode until the stream shows a MID, as a bandit's never does,
                     and is padding from then on
LAST to MID          is a stray, and counts for nothing
"""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from tf_metrics._core import checks
from tf_metrics._core.types import Array, Flags, Step

FIRST, MID, LAST = 0, 1, 2

#: How the values of an episode's steps become one.
Over: TypeAlias = Literal["sum", "mean", "min", "max", "end"]
OVERS: tuple[Over, ...] = get_args(Over)

# NumPy compares an array with one of these in half the time that it needs for a Python int.
_FIRST, _LAST = np.array(FIRST, np.int32), np.array(LAST, np.int32)
_PACKED = np.dtype(np.int32), np.dtype(np.int64)


class Marks(NamedTuple):
    """Which steps count, start an episode and end one, and whether a MID has been shown by now."""

    live: Flags
    first: Flags
    ended: Flags
    shown_mid: bool


def marks(now: Array, then: Array, shown_mid: bool, time_axis: int | None = None) -> Marks:
    live, first, last = now != _LAST, now == _FIRST, then == _LAST
    if not shown_mid:
        mid = (now == MID) | (then == MID)
        shown_mid = bool(mid.any())
        shown: Flags | np.bool_ = np.bool_(shown_mid)
        if time_axis is not None:
            shown = np.logical_or.accumulate(mid.any(1 - time_axis, keepdims=True), time_axis)
        bandit = ~live & last & ~shown
        live, first = live | bandit, first | bandit
    return Marks(live, first, live & last, shown_mid)


def step_types(owner: str, step: Step, is_rollout: bool = False) -> tuple[Array, Array]:
    """Returns the two types of a step as packed arrays of one shape and dtype."""
    try:
        given = step.step_type, step.next_step_type
    except AttributeError:
        raise TypeError(f"{owner}: expected one trajectory, got {type(step).__name__}.") from None
    now, then = np.asarray(given[0], order="C"), np.asarray(given[1], order="C")
    if now.dtype is not then.dtype or now.dtype not in _PACKED or not _aligned(now, then):
        if now.dtype.kind not in "iu" or then.dtype.kind not in "iu":
            raise TypeError(checks.expected(owner, "integer step types", given))
        now, then = now.astype(np.int64), then.astype(np.int64)
    if now.shape != then.shape or (now.ndim != 2 if is_rollout else now.ndim > 1):
        wanted = "[batch, time]" if is_rollout else "[] or [batch] (call_rollout takes two axes)"
        raise ValueError(
            f"{owner}: expected step_type and next_step_type to share the shape {wanted}, "
            f"got {now.shape} and {then.shape}."
        )
    return now, then


def _aligned(now: Array, then: Array) -> bool:
    return now.flags.aligned and then.flags.aligned


def check_range(owner: str, now: Array, then: Array) -> None:
    for types in (now, then):
        if (odd := types[(types < FIRST) | (types > LAST)]).size:
            wanted = "step types of 0, 1 or 2 (FIRST, MID or LAST)"
            raise ValueError(checks.expected(owner, wanted, odd.item(0))) from None
