"""The arithmetic of episodes: adds steps to the running ones, and returns those that ended.

Both folds update `lengths` `[lanes]` and `sums` `[lanes, width]` in place. They return the lengths
`[ended]` and sums `[width, ended]` of the ended episodes, in time order, then lane order. Either
may be None, and is then not tracked. A discount needs both.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tf_metrics._core.steps import FIRST, LAST, MID, events

_ONE = np.array(1, np.int64)


def _code(now: Any, then: Any) -> Any:
    """Packs the two step types of a step into one small number."""
    return now * 4 + then


_IS_END = np.isin(np.arange(256), [_code(FIRST, LAST), _code(MID, LAST)])


def fold_step(
    lengths: Any, sums: Any, now: np.ndarray, then: np.ndarray, values: Any, discount: float
) -> tuple[Any, Any]:
    """Adds one step: `now` and `then` are `[lanes]`, and `values` has `lanes * width` elements."""
    first, boundary, ended = events(now, then)
    ended_lengths = ended_sums = None
    if lengths is not None:
        lengths[first] = 0
    if sums is not None:
        if sums.shape[1] == 1:  # Indexing one axis is several times quicker than two.
            sums = sums[:, 0]
        added = values.astype(np.float64).reshape(sums.shape)
        added[boundary] = 0.0
        if discount != 1.0:
            added.T[...] *= discount**lengths
        sums[first] = 0.0
        sums += added
        ended_sums = sums[ended][None] if sums.ndim == 1 else sums[ended].T
        sums[ended] = 0.0
    if lengths is not None:
        paused = lengths[boundary]
        lengths += _ONE
        lengths[boundary] = paused
        ended_lengths = lengths[ended]
        lengths[ended] = 0
    return ended_lengths, ended_sums


def fold_block(
    lengths: Any, sums: Any, now: np.ndarray, then: np.ndarray, values: Any, discount: float
) -> tuple[Any, Any]:
    """Adds many steps: `now` and `then` are `[lanes, time]`, `values` `[lanes, time, width]`.

    The lanes are laid end to end and cut into segments, one for each piece of an episode. Each
    segment is summed alone: differences of a running sum would lose a small episode beside a
    large one, and spread a NaN.
    """
    time, size = now.shape[1], now.size
    codes = np.ascontiguousarray(
        _code(*(x.astype(np.uint8, copy=False) for x in (now, then)))
    ).ravel()
    marked = (codes != _code(MID, MID)).nonzero()[0]
    kinds = codes[marked]
    boundaries = marked[kinds >= _code(LAST, 0)]

    lane_edges = np.arange(0, size + 1, time)
    firsts, ends = marked[kinds < _code(MID, 0)], marked[_IS_END.take(kinds)]
    cuts = np.concatenate([lane_edges, firsts, ends + 1])
    cuts.sort()
    cuts = cuts[np.append(True, cuts[1:] != cuts[:-1])]
    starts, stops = cuts[:-1], cuts[1:]

    heads = cuts.searchsorted(lane_edges)
    carried = (now[:, 0] != FIRST).nonzero()[0]
    continued, tails = heads[carried], heads[1:] - 1
    closed = _IS_END.take(codes[stops - 1])
    ended = closed.nonzero()[0]
    # The smallest integer type gets NumPy's radix sort.
    end_times = (ends - ends // time * time).astype(np.min_scalar_type(time))
    ended = ended[end_times.argsort(kind="stable")]

    ended_lengths = ended_sums = None
    if lengths is not None:
        counts = np.diff(cuts - boundaries.searchsorted(cuts))
        counts[continued] += lengths[carried]
        lengths[:] = np.where(closed[tails], 0, counts[tails])
        ended_lengths = counts[ended]
    if sums is not None:
        if discount != 1.0:
            live = codes < _code(LAST, 0)
            seen = live.cumsum()
            weights = discount ** (seen - live + (counts - seen[stops - 1]).repeat(stops - starts))
        ended_sums = np.empty((sums.shape[1], len(ended)))
        for component, running in enumerate(sums.T):
            added = values[..., component].astype(np.float64, order="C").ravel()
            added[boundaries] = 0.0
            if discount != 1.0:
                added *= weights
            totals = np.add.reduceat(added, starts)
            totals[continued] += running[carried]
            running[:] = np.where(closed[tails], 0.0, totals[tails])
            ended_sums[component] = totals[ended]
    return ended_lengths, ended_sums
