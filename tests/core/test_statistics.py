import functools
import math

import numpy as np
import pytest
import scipy.stats

from tf_metrics._core import statistics

PLAIN = {
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "max": np.max,
    "std": np.std,
    "iqm": lambda values: scipy.stats.trim_mean(values, 0.25),
    "sum": np.sum,
    "latest": lambda values: values[-1],
    "global_avg": np.mean,
    "histogram": lambda values: values,
    **{f"p{q}": functools.partial(np.percentile, q=q) for q in (0, 12.5, 100)},
}


def part(values):
    return list(values), len(values), len(values)


@pytest.mark.parametrize("name", sorted({*statistics.TABLE, *PLAIN}))
def test_each_agrees_with_numpy(name):
    statistic = statistics.find("M", name)
    for size in (1, 2, 3, 4, 7, 64, 65, 500):
        rows = np.random.default_rng(size).normal(size=(3, size))
        wanted = [PLAIN[name](row) for row in rows]
        np.testing.assert_allclose([statistic.of(row.copy()) for row in rows], wanted)


@pytest.mark.parametrize("name", [*PLAIN, np.ptp])
def test_any_tree_of_merges_gives_exactly_the_same(name):
    statistic, rng = statistics.find("M", name), np.random.default_rng(0)
    values = rng.normal(size=60) * 10.0 ** rng.integers(-12, 12, 60)
    wanted = statistic.finish(statistic.merge([part(values)]))
    np.testing.assert_allclose(wanted, PLAIN.get(name, name)(values))
    for _ in range(10):
        parts = [part(each) for each in np.split(values, np.sort(rng.integers(61, size=8)))]
        while len(parts) > 1:
            at = rng.integers(len(parts) - 1)
            parts[at : at + 2] = [statistic.merge(parts[at : at + 2])]
        np.testing.assert_equal(statistic.finish(parts[0]), wanted)
    assert math.isnan(statistic.finish(statistic.merge([statistics.NOTHING] * 2)))


@pytest.mark.parametrize("name", sorted(PLAIN.keys() - {"latest", "histogram"}))
@pytest.mark.parametrize("place", [0, 4, 8])
def test_a_nan_shows_wherever_it_stands(name, place):
    statistic, values = statistics.find("M", name), np.insert(np.arange(8.0), place, np.nan)
    assert math.isnan(statistic.of(values.copy()))
    assert math.isnan(statistic.finish(statistic.merge([part(values[:3]), part(values[3:])])))


def test_a_sum_is_exact_and_may_overflow():
    assert statistics.exact_sum([1e30, 1, -1e30]) == 1
    assert statistics.exact_sum([1e308, 1e308]) == math.inf
    assert math.isnan(statistics.exact_sum([math.inf, -math.inf]))


def test_how_several_are_named():
    assert list(statistics.choose("M", np.ptp)) == [None]
    assert list(statistics.choose("M", ["p95", np.ptp])) == ["p95", "ptp"]
    assert list(statistics.choose("M", {"top": "max", 1: np.ptp})) == ["top", "1"]


@pytest.mark.parametrize(
    "choice", ["Mean", "p", "p-1", "p100.5", None, 3, [], {}, [["min"]], [lambda x: 1, lambda x: 2]]
)
def test_a_bad_choice_is_named(choice):
    with pytest.raises(ValueError, match="M: expected `statistic`"):
        statistics.choose("M", choice)


@pytest.mark.parametrize("values", [[1, 2, 2, 9], [-1e308, 1e308], [1, 1 + 2e-16], [5, 5]])
def test_buckets_hold_every_value(values):
    edges, counts = statistics.buckets(np.array(values, float))
    assert (edges[0], edges[-1], counts.sum()) == (min(values), max(values), len(values))
    assert len(edges) - 1 == len(counts) == (30 if len(set(values)) > 1 else 1)
    assert (edges[:-1] <= edges[1:]).all()
