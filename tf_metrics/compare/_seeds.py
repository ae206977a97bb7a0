"""Takes runs as seeds of one experiment: their tags, their band, and their final scores."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from tf_metrics._core import alerts
from tf_metrics._core.types import Floats
from tf_metrics.compare import _curves
from tf_metrics.compare._bootstrap import STATISTICS, Estimator, confidence_interval
from tf_metrics.compare._curves import Curve
from tf_metrics.compare._runs import Run


class Method(NamedTuple):
    """How the seeds' values are reduced to an estimate with an interval."""

    statistic: str
    confidence: float
    reps: int
    seed: int

    def interval(
        self, scores: Floats | tuple[Floats, Floats], statistic: Estimator | None = None
    ) -> tuple[float, float]:
        return confidence_interval(
            scores,
            statistic or STATISTICS[self.statistic],
            reps=self.reps,
            seed=self.seed,
            confidence=self.confidence,
        )

    def estimate(self, scores: np.ndarray) -> tuple[float, float, float]:
        return float(STATISTICS[self.statistic](scores)), *self.interval(scores)

    def __str__(self) -> str:
        name = "IQM" if self.statistic == "iqm" else self.statistic
        return f"{name} with {self.confidence * 100:g}% interval"


class Band(NamedTuple):
    """An estimate along the steps. `counts` is the number of runs behind each point."""

    steps: np.ndarray
    centre: np.ndarray
    low: np.ndarray
    high: np.ndarray
    counts: np.ndarray


def tags_of(source: str, runs: Mapping[str, Run], wanted: Iterable[str] = ()) -> list[str]:
    """Returns the `wanted` tags if the runs have them, or all of theirs if none is wanted."""
    known = sorted({tag for run in runs.values() for tag in run})
    if not known:
        raise ValueError(f"{source} holds no scalars.")
    for tag in wanted:
        if tag not in known:

            def likeness(other: str, tag: str = tag.lower()) -> tuple[bool, float]:
                return tag in other.lower(), difflib.SequenceMatcher(
                    None, tag, other.lower()
                ).ratio()

            raise ValueError(
                f"{source} has no tag {tag!r}. The nearest is {max(known, key=likeness)!r}."
            )
    return list(dict.fromkeys(wanted)) or known


def curves_of(runs: Mapping[str, Run], tag: str) -> dict[str, Curve]:
    return {name: run[tag] for name, run in runs.items() if tag in run}


def band(tag: str, curves: Iterable[Curve], method: Method, max_points: int) -> Band:
    listed = list(curves)
    if spoiled := sum(not np.isfinite(curve.values).all() for curve in listed):
        alerts.warn(
            f"{tag}: {spoiled} of {len(listed)} runs have NaN or infinite values, "
            "and are left out of the band at those steps."
        )
    steps, values, counts = _curves.align(listed, max_points)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "With fewer than")  # The caller says so, once.
        rows = [
            method.estimate(column[np.isfinite(column)]) if count else (np.nan,) * 3
            for column, count in zip(values.T, counts, strict=True)
        ]
    centre, low, high = np.array(rows).T
    return Band(steps, centre, low, high, counts)


def until(curve: Curve, step: int | None) -> Curve:
    """The curve as if its run had stopped at `step`, which lies within it."""
    if step is None:
        return curve
    before = curve.steps < step
    return Curve(
        np.append(curve.steps[before], step),
        np.append(curve.values[before], _curves.at(curve, np.array(step))),
        np.append(curve.wall_times[before], np.interp(step, curve.steps, curve.wall_times)),
    )


def score_name(last: int, step: int | None) -> str:
    if step is None:
        return f"mean of the last {last} points" if last > 1 else "final score"
    return f"mean of {last} points to step {step}" if last > 1 else f"score at step {step}"


def final_score(name: str, curve: Curve, last: int, step: int | None) -> float:
    """The mean of the `last` points of a run, as if it had stopped at `step`."""
    if step is not None and not curve.steps[0] <= step <= curve.steps[-1]:
        raise ValueError(
            f"{name} runs from step {curve.steps[0]} to {curve.steps[-1]}, "
            f"so it has no score at {step}."
        )
    values = until(curve, step).values
    if len(values) < last:
        raise ValueError(f"{name} has {len(values)} points, too few for --last {last}.")
    if not np.isfinite(values[-last:]).all():
        raise ValueError(
            f"{name} ends in NaN or an infinity, so it has no score. Score an earlier point with "
            "--step, or leave the run out with --runs."
        )
    return float(values[-last:].mean())
