"""Confidence intervals by the stratified percentile bootstrap."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, SupportsFloat, TypeAlias

import numpy as np
import numpy.typing as npt

from tf_metrics._core import alerts, checks, statistics
from tf_metrics._core.types import Floats
from tf_metrics.compare import _estimators

_OWNER = "confidence_interval"
# With fewer runs, the interval covers the truth clearly less often than it says.
ENOUGH_RUNS = 10
# Resamples are drawn about this many numbers at a time, which stays in the processor's cache.
_CHUNK = 2**16

#: A function of the scores, or of two sets of them.
Estimator: TypeAlias = Callable[..., SupportsFloat]

STATISTICS: dict[str, Estimator] = {
    "iqm": _estimators.iqm,
    "mean": np.mean,
    "median": np.median,
}
# For each statistic of all scores, its form over the rows of `[resamples, scores]`.
_OF_ROWS: dict[Estimator, Callable[[Floats], npt.ArrayLike] | None] = {
    _estimators.iqm: statistics.TABLE["iqm"].of_rows,
    _estimators.optimality_gap: _estimators.gap_of_rows,
    np.mean: statistics.TABLE["mean"].of_rows,
    np.median: statistics.TABLE["median"].of_rows,
}


def confidence_interval(
    scores: Any,
    statistic: Estimator = _estimators.iqm,
    *,
    reps: int = 50_000,
    seed: int | None = 0,
    confidence: float = 0.95,
) -> tuple[float, float]:
    """Returns `(low, high)` for a statistic, by resampling the runs of each task on their own.

    >>> low, high = confidence_interval(np.arange(20), np.mean)
    >>> round(low), round(high)
    (7, 12)

    Fewer than 10 runs get a warning: their interval is too narrow.

    Args:
        scores: `[runs, tasks]` or `[runs]`. For `probability_of_improvement`, the pair `(a, b)`.
        statistic: `iqm`, `optimality_gap` or a `functools.partial` of it, `np.mean`, `np.median` or
            `probability_of_improvement`, which are all vectorised. Any other function of the scores
            is called once for each resample.
        reps: The number of resamples. Memory is 8 bytes for each, and a fixed amount.
        seed: The same seed gives the same interval. None takes a new one.
        confidence: The share of the resamples that the interval holds.
    """
    count = checks.integer(_OWNER, "reps", reps)
    if not 0 < confidence < 1:
        raise ValueError(checks.expected(_OWNER, "`confidence` between 0 and 1", confidence))
    if not callable(statistic):
        raise TypeError(checks.expected(_OWNER, "a function as the statistic", statistic))
    rng = np.random.default_rng(seed)
    draws: Iterator[npt.ArrayLike]
    if statistic is _estimators.probability_of_improvement:
        if len(scores) != 2:
            raise ValueError(checks.expected(_OWNER, "the pair (a, b) as the scores", scores))
        a, b = _estimators.pair(_OWNER, *scores)
        runs, draws = min(len(a), len(b)), _improvements(a, b, count, rng)
    else:
        table = _estimators.table(_OWNER, scores)
        of_rows = _of_rows(statistic, np.shape(scores))
        runs, draws = len(table), map(of_rows, _resamples(table, count, rng))
    if runs < ENOUGH_RUNS:
        alerts.warn(
            f"With fewer than {ENOUGH_RUNS} runs an interval is too narrow to trust, "
            f"and here there {'is' if runs == 1 else 'are'} {runs}."
        )
    low, high = np.quantile(
        np.concatenate(list(draws)), [(1 - confidence) / 2, (1 + confidence) / 2]
    )
    return float(low), float(high)


def chunks(reps: int, width: int) -> Iterator[int]:
    """Splits `reps` rows of `width` numbers into counts that bound the memory."""
    size = max(_CHUNK // width, 1)
    return (min(size, reps - start) for start in range(0, reps, size))


def _of_rows(statistic: Estimator, shape: tuple[int, ...]) -> Callable[[Floats], npt.ArrayLike]:
    if isinstance(statistic, functools.partial) and statistic.func is _estimators.optimality_gap:
        return functools.partial(_estimators.gap_of_rows, **statistic.keywords)
    known = [rows for function, rows in _OF_ROWS.items() if rows and function is statistic]
    return known[0] if known else lambda rows: [_one(statistic, row, shape) for row in rows]


def _one(statistic: Estimator, row: np.ndarray, shape: tuple[int, ...]) -> float:
    return checks.number(_OWNER, statistic(row.reshape(shape)))


def _resamples(table: np.ndarray, reps: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yields `[resamples, runs * tasks]`. Each row is a flattened table like the one given."""
    runs, tasks = table.shape
    by_task = table.T.ravel()
    starts = np.tile(np.arange(tasks) * runs, runs)
    for count in chunks(reps, table.size):
        picks = rng.integers(runs, size=(count, table.size), dtype=np.uint32)
        yield by_task.take(picks + starts)


def _improvements(
    a: np.ndarray, b: np.ndarray, reps: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """A resample is how often each run is drawn, so the comparisons need not be made again."""
    ordered = np.sort(b, axis=0)
    places = [
        (y.searchsorted(x), y.searchsorted(x, "right")) for x, y in zip(a.T, ordered.T, strict=True)
    ]
    for count in chunks(reps, len(a) + len(b)):
        total, rows = np.zeros(count), np.arange(count)[:, None]
        for below, up_to in places:
            # Column k is how many of the draws from `b` are among its k lowest runs.
            picks = rng.integers(len(b), size=(count, len(b))) + 1 + rows * (len(b) + 1)
            lowest = np.bincount(picks.ravel(), minlength=count * (len(b) + 1))
            lowest = lowest.reshape(count, -1).cumsum(axis=1)
            wins = lowest[:, below] + lowest[:, up_to]
            total += wins[rows, rng.integers(len(a), size=(count, len(a)))].sum(axis=1)
        yield total / (2 * len(a) * len(b) * len(places))
