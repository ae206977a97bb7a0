"""The twin of csrc/lanes.c and csrc/fold.c. New state is computed aside, then committed."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from tf_metrics._core.types import Array, Floats, Label, Nest, Step, StepFunction
from tf_metrics._engine import rules
from tf_metrics._engine.reference.atomic import LOCK, Change, commit
from tf_metrics._engine.reference.window import Window

_SUM, _MEAN, _MIN, _MAX, _END = range(len(rules.OVERS))
_ONE = np.array(1)


class _Events(NamedTuple):
    """The lanes of one step that start an episode, count for nothing, and end an episode."""

    first: Array
    idle: Array
    ended: Array
    strays: int
    shown_mid: bool


_remembered: tuple[object, Any] = (None, None)


def _events(now: Array, then: Array, shown_mid: bool) -> _Events:
    """Several observers see each step, so the last answer is kept, and found again by content."""
    global _remembered
    key = now.tobytes(), then.tobytes(), now.dtype, shown_mid
    known, found = _remembered
    if key != known:
        unsigned = f"u{now.itemsize}"
        if np.count_nonzero(np.maximum(now.view(unsigned), then.view(unsigned)) > rules.LAST):
            raise ValueError("a step type is not 0, 1 or 2")
        live, first, ended, shown_mid = rules.marks(now, then, shown_mid)
        idle = (~live).nonzero()[0]
        strays = then[idle].tolist().count(rules.MID)
        found = _Events(first.nonzero()[0], idle, ended.nonzero()[0], strays, shown_mid)
        _remembered = key, found
    return found


class Lanes:
    _overs: bytes
    _lengths: Array
    totals: Floats
    windows: dict[Label | None, Any]
    note: Any

    def __init__(
        self,
        sources: tuple[str | float | StepFunction, ...],
        discount: float,
        after: Callable[[], object] | None,
    ) -> None:
        self.sources, self._discount, self.after = sources, discount, after
        self.steps = self.episodes = self.lanes = 0
        self.shown_mid = self.ready = False

    def observe(self, step: Step) -> None:
        self._admit(step, ())

    def _admit(self, step: Step, values: Sequence[Nest]) -> None:
        raise NotImplementedError

    def fold(
        self,
        now: Array,
        then: Array,
        columns: Sequence[Nest],
        labels: Array | None,
        windows: dict[Label | None, Sequence[Window]],
        lane_major: bool,
    ) -> int:
        block = now, then, labels, *columns
        with LOCK:
            steps, episodes, strays, shown_mid = self.steps, self.episodes, 0, self.shown_mid
            lengths, totals = self._lengths, self.totals.copy()
            ended: dict[Window, list[float]] = {}
            for now, then, labels, *columns in _times(block, lane_major):
                events = _events(now, then, shown_mid)
                steps += len(now) - len(events.idle)
                episodes += len(events.ended)
                strays, shown_mid = strays + events.strays, events.shown_mid
                if columns:
                    lengths, found = self._fold_step(events, lengths, totals, columns)
                    _deal(ended, found, windows, None if labels is None else labels[events.ended])
            own = vars(self)
            changes: list[Change] = [
                (own, "steps", steps),
                (own, "episodes", episodes),
                (own, "shown_mid", shown_mid),
                (own, "_lengths", lengths),
                (self.totals, ..., totals),
            ]
            for window, values in ended.items():
                changes += window._changes(values)
            commit(changes)
        return strays

    def _fold_step(
        self, events: _Events, lengths: Array, totals: Floats, columns: Sequence[Nest]
    ) -> tuple[Array, list[list[float]]]:
        """Updates `totals`. Returns the new lengths, and each column's values of ended episodes."""
        first, idle, ended, _, _ = events
        before = lengths.copy()
        before[first] = 0
        lengths = before + _ONE
        lengths[idle] = before[idle]
        found = []
        with np.errstate(all="ignore"):
            for column, over in enumerate(self._overs):
                total, value = totals[column], columns[column]
                total[first] = 0.0
                paused = total[idle]
                if over <= _MEAN:
                    total += value if self._discount == 1 else value * self._discount**before
                elif over == _END:
                    total[:] = value
                else:
                    extreme = (np.minimum if over == _MIN else np.maximum)(total, value)
                    total[:] = np.where(before == 0, np.float64(value), extreme)
                total[idle] = paused
                found.append(
                    (total[ended] / lengths[ended] if over == _MEAN else total[ended]).tolist()
                )
                total[ended] = 0.0
        lengths[ended] = 0
        return lengths, found

    def arrange(
        self,
        overs: bytes,
        lengths: npt.ArrayLike,
        totals: npt.ArrayLike,
        windows: dict[Label | None, Any],
        note: object,
    ) -> None:
        counts, sums = np.array(lengths, np.int64), np.array(totals, np.float64, order="C")
        if counts.ndim != 1 or sums.shape != (len(overs), len(counts)):
            raise ValueError("the shapes disagree")
        new = {"_overs": overs, "_lengths": counts, "totals": sums, "windows": windows}
        with LOCK:
            vars(self).update(new, lanes=len(counts), note=note, ready=False)

    def snapshot(self) -> tuple[Any, ...]:
        with LOCK:
            windows = [(k, [w._snapshot() for w in v]) for k, v in dict(self.windows).items()]
            lanes = self._lengths.copy(), self.totals.copy()
            return self.steps, self.episodes, self.shown_mid, *lanes, windows, self.note


def _times(block: tuple[Nest, ...], lane_major: bool) -> list[Sequence[Nest]]:
    """Cuts arrays of one shape into steps of one axis. Constants stay as they are."""
    rank = block[0].ndim
    if rank == 1:
        return [block]
    places = (
        [np.s_[:, t] if lane_major else t for t in range(block[0].shape[lane_major])]
        if rank
        else [None]
    )
    return [[x[at] if isinstance(x, np.ndarray) else x for x in block] for at in places]


def _deal(
    ended: dict[Window, list[float]],
    columns: list[list[float]],
    windows: dict[Label | None, Sequence[Window]],
    labels: Array | None,
) -> None:
    """Notes the values of ended episodes under the windows that they go to."""
    if not columns[0]:
        return
    if labels is None:
        for window, values in zip(windows[None], columns, strict=True):
            ended.setdefault(window, []).extend(values)
        return
    by_label = collections.defaultdict(list)
    for label, *row in zip(labels.tolist(), *columns, strict=True):
        by_label[label].append(row)
    for label, rows in by_label.items():
        _deal(ended, list(map(list, zip(*rows, strict=True))), {None: windows[label]}, None)
