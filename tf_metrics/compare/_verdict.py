"""Says whether one group of runs beats another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Literal, TypeAlias, TypedDict

import numpy as np

from tf_metrics.compare._bootstrap import chunks
from tf_metrics.compare._estimators import half_points, probability_of_improvement
from tf_metrics.compare._seeds import Method

Verdict: TypeAlias = Literal["better", "worse", "too few runs", "no clear difference"]


class Group(TypedDict):
    """A group's estimate with its interval, and the score of each run."""

    name: str
    runs: int
    estimate: float
    low: float
    high: float
    scores: dict[str, float]


class Comparison(TypedDict):
    """How `group` fares against `baseline`. The interval is that of the probability."""

    group: str
    baseline: str
    probability_of_improvement: float
    low: float
    high: float
    p_value: float
    verdict: Verdict


def p_value(a: np.ndarray, b: np.ndarray, reps: int, seed: int) -> float:
    """How often dealing the scores at random would favour either group as much as they do.

    This is the two-sided Mann-Whitney test, by permutation. Unlike the bootstrap, it is sound for
    few runs: three against three that do not overlap still arise by chance one time in ten.
    """
    pooled = np.concatenate([a, b])
    ranks = half_points(pooled, pooled) - len(pooled)  # Whole numbers, centred on 0.
    seen = abs(ranks[: len(a)].sum())
    if math.comb(len(pooled), len(a)) <= reps:
        sums = map(sum, itertools.combinations(ranks.tolist(), len(a)))
        return float(np.mean(np.abs(np.fromiter(sums, float)) >= seen))
    rng, hits = np.random.default_rng(seed), 0
    for count in chunks(reps, len(pooled)):
        dealt = rng.permuted(np.tile(ranks, (count, 1)), axis=1)[:, : len(a)]
        hits += int(np.count_nonzero(np.abs(dealt.sum(axis=1)) >= seen))
    return (hits + 1) / (reps + 1)


def judge(scores: Mapping[str, np.ndarray], method: Method) -> list[Comparison]:
    """Compares each group with each one before it. Higher scores are better."""
    pairs = list(itertools.combinations(scores, 2))
    level = 1 - method.confidence
    found: list[Comparison] = []
    for baseline, name in pairs:
        a, b = scores[baseline], scores[name]
        probability = probability_of_improvement(b, a)
        low, high = method.interval((b, a), probability_of_improvement)
        # Bonferroni's correction: each further pair is a further chance of a false verdict.
        p = min(p_value(a, b, method.reps, method.seed) * len(pairs), 1.0)
        if p <= level:
            verdict: Verdict = "better" if probability > 0.5 else "worse"
        elif 2 * len(pairs) / math.comb(len(a) + len(b), len(a)) > level:
            verdict = "too few runs"
        else:
            verdict = "no clear difference"
        found.append(
            {
                "group": name,
                "baseline": baseline,
                "probability_of_improvement": probability,
                "low": low,
                "high": high,
                "p_value": p,
                "verdict": verdict,
            }
        )
    return found
