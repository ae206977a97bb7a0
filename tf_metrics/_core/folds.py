"""The arithmetic of episodes: adds steps to the running ones, and returns those that ended.

Both folds update `lengths` `[lanes]` and `sums` `[lanes, width]` in place. They return the lengths
`[ended]` and sums `[width, ended]` of the ended episodes, in time order, then lane order. Either
may be None, and is then not tracked. A discount needs both.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from tf_metrics._core import segments
from tf_metrics._core.steps import events

_ONE = np.array(1, np.int64)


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

    Each piece of an episode is summed alone: differences of a running sum would lose a small
    episode beside a large one, and spread a NaN.
    """
    cut = segments.of_block(now, then)
    ended_lengths = ended_sums = None
    if lengths is not None:
        counts = cut.counts.copy()
        counts[cut.continued] += lengths[cut.carried]
        lengths[:] = np.where(cut.open_lanes, counts[cut.tails], 0)
        ended_lengths = counts[cut.ended]
    if sums is not None:
        if discount != 1.0:
            live = np.ones(now.size, bool)
            live[cut.boundaries] = False
            seen = live.cumsum()
            before = (counts - seen[cut.edges[1:] - 1]).repeat(np.diff(cut.edges))
            weights = discount ** (seen - live + before)
        ended_sums = np.empty((sums.shape[1], len(cut.ended)))
        for component, running in enumerate(sums.T):
            added = values[..., component].astype(np.float64, order="C").ravel()
            added[cut.boundaries] = 0.0
            if discount != 1.0:
                added *= weights
            totals = np.add.reduceat(added, cut.edges[:-1])
            totals[cut.continued] += running[cut.carried]
            running[:] = np.where(cut.open_lanes, totals[cut.tails], 0.0)
            ended_sums[component] = totals[cut.ended]
    return ended_lengths, ended_sums
