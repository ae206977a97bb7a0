"""Curves: how the pieces of one are joined, and how several are put on one grid."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tf_metrics._core import checks
from tf_metrics.writers import _resume


class Curve(NamedTuple):
    """The points of one tag, in order of their distinct steps.

    Attributes:
        steps: int64.
        values: float64.
        wall_times: Seconds since the epoch.
    """

    steps: np.ndarray
    values: np.ndarray
    wall_times: np.ndarray


class Aligned(NamedTuple):
    """Curves on one grid.

    Attributes:
        steps: The grid, shaped `[points]`.
        values: Shaped `[runs, points]`. NaN before a run's first step and after its last.
        counts: How many runs have a finite value at each point.
    """

    steps: np.ndarray
    values: np.ndarray
    counts: np.ndarray


class Points:
    """What one file holds of one tag, as it was written."""

    __slots__ = ("cuts", "steps", "values", "wall_times")

    def __init__(self) -> None:
        self.steps, self.values, self.wall_times = array("q"), array("d"), array("d")
        self.cuts: list[int] = []

    def add(self, step: int, value: float, wall_time: float) -> None:
        self.steps.append(step)
        self.values.append(value)
        self.wall_times.append(wall_time)

    def cut(self, step: int, wall_time: float) -> None:
        """Adds a point that replaces the earlier ones from `step` on, and is itself left out."""
        self.cuts.append(len(self.steps))
        self.add(step, np.nan, wall_time)

    def is_shown(self) -> np.ndarray:
        shown = np.ones(len(self.steps), bool)
        shown[self.cuts] = False
        return shown


def resume(found: Mapping[str, Points], tags: Iterable[str], step: int, wall_time: float) -> None:
    """Abandons the points of `tags` after `step`."""
    for tag in tags:
        if _resume.applies_to(tag, step):
            found[tag].cut(step + 1, wall_time)


def join(pieces: Sequence[Points]) -> Curve:
    """Merges the files of a run by time, and drops each point that a later one has replaced."""
    pieces = sorted(pieces, key=lambda piece: piece.wall_times[0])
    columns = [np.concatenate([getattr(p, field) for p in pieces]) for field in Curve._fields]
    shown = np.concatenate([piece.is_shown() for piece in pieces])
    if len(pieces) > 1:
        # A clock that was set back must not reorder the points of one file.
        times = np.concatenate([np.fmax.accumulate(piece.wall_times) for piece in pieces])
        order = times.argsort(kind="stable")
        columns, shown = [column[order] for column in columns], shown[order]
    steps = columns[0]
    lowest_after = np.minimum.accumulate(steps[:0:-1])[::-1]
    kept = np.append(steps[:-1] < lowest_after, True) & shown
    return Curve(*(column[kept] for column in columns))


def align(curves: Iterable[Curve], max_points: int = 1000) -> Aligned:
    """Interpolates curves linearly onto one grid, and never past their own ends.

    >>> short = Curve(np.array([0, 10]), np.array([0.0, 1.0]), np.zeros(2))
    >>> long = Curve(np.array([5, 20]), np.array([2.0, 5.0]), np.zeros(2))
    >>> found = align([short, long])
    >>> found.steps.tolist(), found.values.tolist(), found.counts.tolist()
    ([0, 5, 10, 20], [[0.0, 0.5, 1.0, nan], [nan, 2.0, 3.0, 5.0]], [1, 2, 2, 1])

    Args:
        curves: One for each run.
        max_points: The grid is every step that any run has, or at most this many, evenly spread.
    """
    listed = list(curves)
    limit = checks.integer("align", "max_points", max_points, minimum=2)
    if not listed:
        raise ValueError(checks.expected("align", "at least one curve", listed))
    for curve in listed:
        if not (hasattr(curve, "steps") and len(curve.steps) and (np.diff(curve.steps) > 0).all()):
            raise ValueError(checks.expected("align", "Curves whose steps rise", curve))
    grid = np.unique(np.concatenate([curve.steps for curve in listed]))
    if len(grid) > limit:
        chosen = grid.searchsorted(np.linspace(grid[0], grid[-1], limit))
        grid = grid[np.unique(chosen.clip(max=len(grid) - 1))]
    values = np.stack([at(curve, grid) for curve in listed])
    return Aligned(grid, values, np.isfinite(values).sum(axis=0))


def at(curve: Curve, steps: np.ndarray) -> np.ndarray:
    """The values of `curve` at `steps`, with NaN past its ends."""
    return np.interp(steps, curve.steps, curve.values, left=np.nan, right=np.nan)
