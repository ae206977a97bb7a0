"""The points of a log as they were written, and how those of one tag become a curve."""

from __future__ import annotations

import struct
from collections.abc import Collection, Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np
import numpy.typing as npt

from tf_metrics.compare._curves import Curve
from tf_metrics.writers import _resume

#: What becomes of several values at one step.
Repeats: TypeAlias = Literal["last", "mean", "all"]
REPEATS: tuple[Repeats, ...] = get_args(Repeats)

#: A point in memory. The kernel writes the same.
POINT = struct.Struct("=qdd")
_ROW = np.dtype([("step", "i8"), ("value", "f8"), ("time", "f8")])
# Steps that go back to within this share of a curve's start are those of a new run.
_START = 0.05
# Steps that go back this often are out of order, and not those of a few resumes.
_OFTEN = 10


class Points:
    """What one file holds of one tag.

    Attributes:
        rows: Each point, packed.
        cuts: The places of the rows that only drop earlier ones, and whether the user asked to.
    """

    __slots__ = ("cuts", "rows")

    def __init__(self) -> None:
        self.rows = bytearray()
        self.cuts: dict[int, bool] = {}

    def __len__(self) -> int:
        return len(self.rows) // POINT.size

    def add(self, step: int, value: float, wall_time: float) -> None:
        self.rows += POINT.pack(step, value, wall_time)

    def extend(self, steps: npt.ArrayLike, values: np.ndarray, wall_times: npt.ArrayLike) -> None:
        rows = np.empty(len(values), _ROW)
        rows["step"], rows["value"], rows["time"] = steps, values, wall_times
        self.rows += rows.data

    def cut(self, step: int, wall_time: float, is_meant: bool) -> None:
        """Drops the earlier points from `step` on."""
        self.cuts[len(self)] = is_meant
        self.add(step, np.nan, wall_time)

    def view(self) -> np.ndarray:
        """The rows, with `step`, `value` and `time`. Nothing can be added while it lives."""
        return np.frombuffer(self.rows, _ROW)


class Piece:
    """What one file holds of one run.

    Attributes:
        points: By tag, for the tags that were asked for.
        passed: The other tags.
    """

    def __init__(self, wanted: Collection[str] | None) -> None:
        self.points: dict[str, Points] = {}
        self.passed: set[str] = set()
        self._wanted = wanted
        self._resumes: list[tuple[int, float, bool]] = []

    def open(self, tag: str) -> Points | None:
        """Where the points of `tag` go, if it was asked for."""
        if (points := self.points.get(tag)) is None:
            if self._wanted is None or tag in self._wanted:
                points = self.points[tag] = self.of(tag)
            else:
                self.passed.add(tag)
        return points

    def of(self, tag: str) -> Points:
        """A resume concerns other files too, so a tag that this one lacks may still have cuts."""
        if (points := self.points.get(tag)) is None:
            points = Points()
            for resume in self._resumes:
                _abandon(tag, points, *resume)
        return points

    def resume(self, step: int, wall_time: float, is_meant: bool) -> None:
        """Abandons the points after `step`."""
        self._resumes.append((step, wall_time, is_meant))
        for tag, points in self.points.items():
            _abandon(tag, points, step, wall_time, is_meant)


def _abandon(tag: str, points: Points, step: int, wall_time: float, is_meant: bool) -> None:
    if step < _resume.LAST_STEP and _resume.applies_to(tag, step):
        points.cut(step + 1, wall_time, is_meant)


def join(pieces: Sequence[Points], repeats: Repeats) -> tuple[Curve, dict[str, str]]:
    """Merges files by time, and drops each point that a later one has replaced.

    Also returns, by kind, what the user may not expect of that. Each text follows the tag's name.
    The curve may be a view of the pieces, to which nothing can be added while it lives.
    """
    views = [piece.view() for piece in pieces]
    steps = views[0]["step"]
    if len(pieces) == 1 and not pieces[0].cuts and (steps[1:] > steps[:-1]).all():
        return _curve(views[0]), {}
    rows, files, is_cut, is_meant = _in_time_order(pieces, views)
    steps = rows["step"]
    # A group is the points that one file has at one step, in a row. It is kept or dropped whole.
    is_first = np.ones(len(rows), bool)
    is_first[1:] = (steps[1:] != steps[:-1]) | (files[1:] != files[:-1]) | is_cut[1:] | is_cut[:-1]
    starts = np.flatnonzero(is_first)
    lowest_after = np.minimum.accumulate(steps[starts][:0:-1])[::-1]
    is_kept = np.append(steps[starts[:-1]] < lowest_after, True) & ~is_cut[starts]
    kept = np.repeat(is_kept, np.diff(starts, append=len(rows)))
    notes = _surprises(steps, files[~is_cut], is_cut, is_meant, kept)
    curve = _curve(rows[kept])
    if repeats == "last" and (dropped := _differing(curve)):
        notes["repeats"] = (
            f"has several values at one step, and all but the last were dropped ({dropped:,} "
            'differ). To use them, pass repeats="mean" or "all" (--repeats).'
        )
    return reduce_repeats(curve, repeats), notes


def reduce_repeats(curve: Curve, repeats: Repeats) -> Curve:
    """Leaves one point a step, unless `repeats` is "all"."""
    lasts = np.flatnonzero(np.append(curve.steps[1:] != curve.steps[:-1], True))
    if repeats == "all" or len(lasts) >= len(curve.steps):
        return curve
    values = curve.values[lasts]
    if repeats == "mean":
        counts = np.diff(lasts, prepend=-1)
        with np.errstate(invalid="ignore", over="ignore"):
            values = np.add.reduceat(curve.values, lasts - counts + 1) / counts
    return Curve(curve.steps[lasts], values, curve.wall_times[lasts])


def _curve(rows: np.ndarray) -> Curve:
    return Curve(rows["step"], rows["value"], rows["time"])


def _in_time_order(pieces: Sequence[Points], views: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Returns the rows, and for each its file, whether it is a cut, and whether that was meant."""
    files = []
    for index in sorted(range(len(pieces)), key=lambda index: views[index]["time"][0]):
        rows, cuts = views[index], pieces[index].cuts
        is_cut, is_meant = np.zeros((2, len(rows)), bool)
        is_cut[list(cuts)], is_meant[list(cuts)] = True, list(cuts.values())
        files.append([rows, np.full(len(rows), index, np.int32), is_cut, is_meant])
    if len(files) == 1:
        return files[0]
    # A clock that was set back must not reorder the points of one file.
    times = np.concatenate([np.fmax.accumulate(rows["time"]) for rows, *_ in files])
    order = times.argsort(kind="stable")
    return [np.concatenate(column)[order] for column in zip(*files, strict=True)]


def _surprises(
    steps: np.ndarray, files: np.ndarray, is_cut: np.ndarray, is_meant: np.ndarray, kept: np.ndarray
) -> dict[str, str]:
    dropped = f"{np.count_nonzero(~kept & ~is_cut):,} points"
    if len(files) and np.count_nonzero(np.diff(files)) >= len(np.unique(files)):
        return {
            "mixed": "was written to several files at the same time, as by two processes, so its "
            f"curve is a mix and {dropped} were dropped. Give each process a folder of its own."
        }
    backs = np.flatnonzero((steps[1:] < steps[:-1]) & ~is_meant[1:] & ~is_cut[:-1]) + 1
    if len(backs) >= _OFTEN:
        return {"order": f"has steps that go back {len(backs):,} times, which dropped {dropped}."}
    for back in backs:
        first, last = float(steps[~is_cut][0]), float(steps[back - 1])
        if steps[back] <= first + _START * (last - first):
            return {
                "again": f"starts again at step {steps[back]}, so a whole earlier run was dropped "
                f"({dropped}). Give each run a folder or file of its own."
            }
    return {}


def _differing(curve: Curve) -> int:
    """How many points differ from the next one at their step."""
    before, after = curve.values[:-1], curve.values[1:]
    same = (before == after) | (np.isnan(before) & np.isnan(after))
    return int(np.count_nonzero((curve.steps[:-1] == curve.steps[1:]) & ~same))
