"""The estimators of Agarwal et al. 2021, over scores shaped `[runs, tasks]` or `[runs]`."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt

from tf_metrics._core import checks, statistics
from tf_metrics._core.types import Floats


def table(owner: str, scores: npt.ArrayLike) -> np.ndarray:
    """Copies `scores` into float64, shaped `[runs, tasks]`."""
    array = checks.numeric(owner, "numeric scores", scores).astype(np.float64)
    if array.ndim not in (1, 2) or not array.size:
        raise ValueError(
            f"{owner}: expected scores shaped [runs, tasks] or [runs], got shape {array.shape}."
        )
    if not np.isfinite(array).all():
        where = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise ValueError(f"{owner}: expected finite scores, got {array[where]} at {list(where)}.")
    return array.reshape(len(array), -1)


def pair(owner: str, a: npt.ArrayLike, b: npt.ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    left, right = table(owner, a), table(owner, b)
    if left.shape[1] != right.shape[1]:
        raise ValueError(
            f"{owner}: expected the same tasks, got {left.shape[1]} and {right.shape[1]}."
        )
    return left, right


def iqm(scores: npt.ArrayLike) -> float:
    """The mean of the middle half of all scores, `[runs, tasks]` or `[runs]`.

    >>> iqm([0, 1, 2, 1000])
    1.5
    """
    return float(statistics.TABLE["iqm"].of(table("iqm", scores).ravel()))


def optimality_gap(scores: npt.ArrayLike, gamma: float = 1.0) -> float:
    """By how much the scores, `[runs, tasks]` or `[runs]`, fall short of `gamma` on average.

    >>> optimality_gap([0.5, 3.0])
    0.25
    """
    return float(gap_of_rows(table("optimality_gap", scores).ravel(), gamma))


def gap_of_rows(rows: Floats, gamma: float = 1.0) -> Floats | np.float64:
    return gamma - np.minimum(rows, gamma).mean(axis=-1)


def probability_of_improvement(a: npt.ArrayLike, b: npt.ArrayLike) -> float:
    """The chance that a run of `a` scores above a run of `b`, averaged over the tasks.

    >>> probability_of_improvement([2, 3], [1, 2])
    0.875

    Both are `[runs, tasks]` or `[runs]`, and may differ in their runs. A tie counts half.
    """
    left, right = pair("probability_of_improvement", a, b)
    wins = sum(half_points(x, y).sum() for x, y in zip(left.T, right.T, strict=True))
    return float(wins / (2 * left.size * len(right)))


def half_points(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `values`, 2 for each of `others` that is below it and 1 for each tie."""
    ordered = np.sort(others)
    return ordered.searchsorted(values) + ordered.searchsorted(values, "right")
