"""Statistics of a window. To add one, write a function and name it in `BY_NAME`.

Each takes a packed array of float64, which it may reorder. It returns NaN if the array is empty or
holds a NaN.
"""

from __future__ import annotations

import functools
import math
import re
from array import array
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    Reducer = Callable[[array[float]], float]

# Up to this length, Python's own `sum` and `sorted` beat the fixed cost of a NumPy call.
_SHORT = 64


def _sorted(values: array[float]) -> Any:
    """Sorts `values`. Returns None if there is no order: no value, or a NaN."""
    if len(values) <= _SHORT and not math.isnan(sum(values)):
        return sorted(values) or None
    view = np.frombuffer(values)
    view.sort()
    return None if math.isnan(values[-1]) else values


def mean(values: array[float]) -> float:
    if len(values) > _SHORT:
        return float(np.add.reduce(np.frombuffer(values))) / len(values)
    return sum(values) / len(values) if values else math.nan


def std(values: array[float]) -> float:
    """The population standard deviation."""
    with np.errstate(invalid="ignore"):
        return float(np.frombuffer(values).std()) if values else math.nan


def minimum(values: array[float]) -> float:
    return float(np.frombuffer(values).min()) if values else math.nan


def maximum(values: array[float]) -> float:
    return float(np.frombuffer(values).max()) if values else math.nan


def latest(values: array[float]) -> float:
    """The last value, whatever came before it."""
    return values[-1] if values else math.nan


def median(values: array[float]) -> float:
    ordered = _sorted(values)
    if ordered is None:
        return math.nan
    half, odd = divmod(len(ordered), 2)
    return float(ordered[half] if odd else (ordered[half - 1] + ordered[half]) / 2)


def quantiles(values: array[float], levels: Sequence[float]) -> list[float]:
    """Interpolates linearly between neighbours, like `np.quantile`. Levels are in [0, 1]."""
    ordered = _sorted(values)
    if ordered is None:
        return [math.nan] * len(levels)
    results = []
    for level in levels:
        index, weight = divmod(level * (len(ordered) - 1), 1)
        low = ordered[int(index)]
        high = ordered[int(index) + 1] if weight else low
        results.append(low if low == high else low * (1 - weight) + high * weight)
    return results


def quantile(values: array[float], level: float) -> float:
    return quantiles(values, [level])[0]


def iqm_of_rows(rows: np.ndarray) -> Any:
    """The interquartile mean along the last axis, which is sorted in place.

    A quarter of the values, rounded down, is dropped from each end.
    """
    rows.sort()
    size = rows.shape[-1]
    middle = rows[..., size // 4 : size - size // 4].mean(axis=-1)
    return np.where(np.isnan(rows[..., -1]), np.nan, middle)


def iqm(values: array[float]) -> float:
    return float(iqm_of_rows(np.frombuffer(values))) if values else math.nan


BY_NAME: dict[str, Reducer] = {
    "mean": mean,
    "median": median,
    "min": minimum,
    "max": maximum,
    "std": std,
    "iqm": iqm,
    "latest": latest,
}


def find(name: object) -> Reducer | None:
    """Returns the reducer that a name such as "median" or "p99.9" stands for, if any."""
    if not isinstance(name, str):
        return None
    if re.fullmatch(r"p\d+(\.\d+)?", name) and float(name[1:]) <= 100:
        return functools.partial(quantile, level=float(name[1:]) / 100)
    return BY_NAME.get(name)


def exact_sum(values: Sequence[float]) -> float:
    """The sum, rounded once. It does not depend on the order of the values."""
    try:
        return math.fsum(values)
    except (OverflowError, ValueError):  # Past the range of a float, or infinities of both signs.
        return sum(values)


def exact_terms(values: Sequence[float]) -> list[float]:
    """Returns a few floats whose sum, taken without rounding, is that of `values`."""
    rest, terms = list(values), []
    while term := exact_sum(rest):
        terms.append(term)
        if not math.isfinite(term):
            break
        rest.append(-term)
    return terms
