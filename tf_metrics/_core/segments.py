"""Cuts a block of steps into pieces of episodes."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from tf_metrics._core.steps import FIRST, LAST, MID

# The two types of a step are packed into one byte, as `step_type * _ROW + next_step_type`.
_ROW = 4
# Larger blocks are not kept for the next metric, so that no large memory stays behind.
_SHARED_STEPS = 2**22


class Segments(NamedTuple):
    """The lanes of a block, laid end to end and cut wherever an episode starts or ends."""

    edges: np.ndarray  # Where each segment starts, and where the last one stops.
    boundaries: np.ndarray  # The steps that count for nothing.
    counts: np.ndarray  # The other steps of each segment.
    ended: np.ndarray  # The segments that end an episode, in time order, then lane order.
    carried: np.ndarray  # The lanes that go on with an episode from before the block,
    continued: np.ndarray  # and their first segments.
    tails: np.ndarray  # The last segment of each lane,
    open_lanes: np.ndarray  # and whether its episode goes on after the block.


def of_block(now: np.ndarray, then: np.ndarray) -> Segments:
    """Cuts step types shaped `[lanes, time]`. The result is shared, and must not be changed."""
    codes = now.astype(np.uint8)
    codes *= _ROW
    codes += then.astype(np.uint8)
    cut = _cut_once if codes.size <= _SHARED_STEPS else _cut
    return cut(codes.tobytes(), now.shape[1])


def _cut(packed: bytes, time: int) -> Segments:
    codes = np.frombuffer(packed, np.uint8)
    size = len(codes)
    is_end = (codes == FIRST * _ROW + LAST) | (codes == MID * _ROW + LAST)
    is_boundary = codes >= LAST * _ROW
    is_edge = np.empty(size + 1, bool)
    np.less(codes, MID * _ROW, out=is_edge[:-1])
    carried = (~is_edge[:-1:time]).nonzero()[0]
    is_edge[1:] |= is_end
    is_edge[::time] = True
    edges = is_edge.nonzero()[0]

    leading = is_boundary[edges[:-1]]
    if np.count_nonzero(leading) == np.count_nonzero(is_boundary):
        # As a driver gives them, each boundary follows an end. That spares two searches.
        boundaries, counts = edges.take(leading.nonzero()[0]), np.diff(edges) - leading
    else:
        boundaries = is_boundary.nonzero()[0]
        counts = np.diff(edges - boundaries.searchsorted(edges))

    lasts = edges[1:] - 1
    closed = is_end[lasts]
    ended = closed.nonzero()[0]
    ends = lasts[ended]
    # The smallest integer type gets NumPy's radix sort.
    end_times = (ends - ends // time * time).astype(np.min_scalar_type(time))
    ended = ended[end_times.argsort(kind="stable")]
    heads = edges.searchsorted(np.arange(0, size + 1, time))
    tails = heads[1:] - 1
    return Segments(
        edges, boundaries, counts, ended, carried, heads[carried], tails, ~closed[tails]
    )


# Several metrics see each block, so the last answer is kept.
_cut_once = functools.lru_cache(maxsize=1)(_cut)
