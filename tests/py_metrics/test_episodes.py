import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

from tests.support.steps import (
    FIRST,
    LAST,
    MID,
    Reference,
    episode,
    feed,
    random_steps,
    stack,
    step,
)
from tf_metrics import py_metrics, trajectory


def values(history):
    return [value for value, _ in history.values()]


@pytest.mark.parametrize("reward_shape", [(), (2,)])
@pytest.mark.parametrize(
    ("lanes", "count"), [(None, 400), (1, 400), (3, 2500), (300, 250), (1100, 25)]
)
def test_agree_with_the_reference(lanes, count, reward_shape, tmp_path):
    rng = np.random.default_rng([lanes or 0, len(reward_shape)])

    def make():
        return [
            py_metrics.EpisodeReturnMetric(buffer_size=np.inf),
            py_metrics.EpisodeReturnMetric(buffer_size=np.inf, discount=0.9),
            py_metrics.EpisodeLengthMetric(buffer_size=np.inf),
            py_metrics.AverageReturnMetric(buffer_size=7),
            py_metrics.EnvironmentSteps(),
            py_metrics.NumberOfEpisodes(),
        ]

    def check():
        assert [m.result() for m in metrics[4:]] == [plain.steps, len(plain.returns)]
        assert values(metrics[2].history) == plain.lengths
        assert metrics[0].is_empty == (not plain.returns)
        if plain.returns:
            for metric, wanted in ((metrics[0], plain), (metrics[1], discounted)):
                found = (
                    [values(h) for h in metric.history] if reward_shape else values(metric.history)
                )
                np.testing.assert_allclose(np.transpose(found), wanted.returns, atol=1e-10)
            np.testing.assert_allclose(metrics[3].result(), np.mean(plain.returns[-7:], 0), 1e-6)

    metrics, plain, discounted = make(), Reference(), Reference(0.9)
    steps = random_steps(rng, count, lanes, reward_shape)
    while steps:
        size = int(rng.choice([1, 2, 9, count // 10, count // 2], p=[0.3, 0.2, 0.3, 0.15, 0.05]))
        some, steps = steps[:size], steps[size:]
        as_rollout, time_major = lanes and rng.random() < 0.3, rng.random() < 0.5
        for metric in metrics:
            if as_rollout:
                metric.call_rollout(stack(some, axis=int(not time_major)), time_major)
            else:
                feed(metric, some)
        feed(plain, some), feed(discounted, some)

        action = rng.integers(12)
        if action == 0:
            for each in (*metrics, plain, discounted):
                each.reset()
        elif action == 1:
            path = tf.train.Checkpoint(metrics=metrics).write(str(tmp_path / "ckpt"))
            metrics = make()
            tf.train.Checkpoint(metrics=metrics).read(path).assert_consumed()
        elif action == 2:
            metrics = pickle.loads(pickle.dumps(metrics))
        elif action == 3:
            metrics = copy.deepcopy(metrics)
        elif action < 7:
            check()
    check()


def test_a_reset_environment_starts_a_new_length():
    steps = episode(1, 1, 1, 1, 1)[:4] + episode(1, 1, 1)
    assert feed(py_metrics.AverageEpisodeLengthMetric(), steps).result() == 3


def test_batch_size_is_inferred():
    ended = trajectory.last((), (), (), [1.0, 2.0, 3.0], [0.0, 0.0, 0.0])
    assert feed(py_metrics.AverageReturnMetric(), [ended]).result() == 2


def test_empty_results_and_dtypes():
    for theirs in (py_metrics.AverageReturnMetric(), py_metrics.AverageEpisodeLengthMetric()):
        feed(theirs, episode(1, 1)[:1])
        assert (theirs.is_empty, theirs.result(), theirs.result().dtype) == (True, 0, np.float32)
    for new in (py_metrics.EpisodeReturnMetric(), py_metrics.ScalarMetric(statistic="global_avg")):
        assert new.is_empty
        assert np.isnan(new.result())


def test_vector_and_dict_rewards_give_a_return_a_component():
    vector = feed(py_metrics.AverageReturnMetric(), episode([1, 2], [3, 4]))
    assert vector.result().tolist() == [4, 6]
    nested = episode({"b": 1, "a": [2, 0]}, {"a": [4, 1], "b": 3})
    metric = feed(py_metrics.AverageReturnMetric(), nested)
    np.testing.assert_equal(metric.result(), {"a": [6, 1], "b": 4})
    assert metric.history["a"][0].latest() == 6


def test_a_boundary_may_have_a_scalar_reward_among_vectors():
    steps = [step(LAST, FIRST, 0), *episode([1, 2])] * 2
    assert feed(py_metrics.AverageReturnMetric(), steps).result().tolist() == [1, 2]


def test_discount_restarts_with_each_episode():
    metric = feed(py_metrics.EpisodeReturnMetric(discount=0.5), episode(1, 1, 1) * 2)
    assert values(metric.history) == [1.75, 1.75]


@pytest.mark.parametrize("lanes", [1, 2, 1500])
def test_a_return_depends_on_its_own_rewards_alone(lanes):
    metric = py_metrics.EpisodeReturnMetric(buffer_size=lanes)
    for reward in [1e30, np.nan, np.inf] * 3 + [0.25]:
        metric(step([FIRST] * lanes, [LAST] * lanes, reward))
        metric(step([LAST] * lanes, [FIRST] * lanes, np.nan))
    assert metric.result() == 0.25
    metric(step([FIRST] * lanes, [LAST] * lanes, np.nan))
    assert np.isnan(metric.result())
    assert not metric.is_empty


@pytest.mark.parametrize("lanes", [1, 4, 1500])
def test_arrays_may_be_reused(lanes):
    metrics = [py_metrics.AverageReturnMetric(buffer_size=np.inf), py_metrics.NumberOfEpisodes()]
    shared = step([FIRST] * lanes, [MID] * lanes)
    for reward in range(10):
        shared.step_type[:], shared.next_step_type[:] = reward % 2, reward % 2 + 1
        shared.reward[:] = reward
        for metric in metrics:
            metric(shared)
    shared.next_step_type[:], shared.reward[:] = MID, 1000
    assert [metric.result() for metric in metrics] == [9, 5 * lanes]


def test_a_history_in_hand_stays_current():
    metric = py_metrics.AverageReturnMetric()
    history = metric.history
    feed(metric, [step([FIRST] * 2, [LAST] * 2, reward) for reward in (1, 2, 3)])
    assert (len(history), history.latest(), len(metric.data)) == (6, 3, 6)


def test_statistics():
    returns = np.random.default_rng(0).integers(100, size=30).astype(float)
    held = returns[-21:]
    wanted = {
        "mean": held.mean(),
        "median": np.median(held),
        "global_avg": returns.mean(),
        "min": held.min(),
        "max": held.max(),
        "std": held.std(),
        "iqm": scipy.stats.trim_mean(held, 0.25),
        "latest": held[-1],
        "p97.5": np.percentile(held, 97.5),
    }
    metric = py_metrics.EpisodeReturnMetric(buffer_size=21, statistic=list(wanted))
    assert feed(metric, [episode(r)[0] for r in returns]).result() == pytest.approx(wanted)
    assert values(metric.history) == held.tolist()


def test_aggregate_pools_episodes_and_adds_counts():
    def workers(make):
        return [feed(make(), steps) for steps in (episode(0) * 3, episode(8), [])]

    assert py_metrics.AverageReturnMetric.aggregate(workers(py_metrics.AverageReturnMetric)) == 2
    assert py_metrics.EnvironmentSteps.aggregate(workers(py_metrics.EnvironmentSteps)) == 4
    medians = workers(lambda: py_metrics.EpisodeReturnMetric(statistic="median"))
    assert py_metrics.EpisodeReturnMetric.aggregate(medians) == 0


def test_running_episodes_can_be_read():
    steps = [step([FIRST, FIRST], [MID, MID], [1, 2]), step([MID, MID], [MID, LAST], [3, 4])]
    assert feed(py_metrics.AverageReturnMetric(), steps).running().tolist() == [4, 0]
    assert feed(py_metrics.EpisodeLengthMetric(), steps).running().tolist() == [2, 0]


@pytest.mark.parametrize("lanes", [1, 2])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: step([MID] * 4, [LAST] * 4), r"batch size of [12], got 4"),
        (lambda s: s._replace(reward=np.ones(3, np.float32)), r"got shape \(3,\)"),
        (lambda s: s._replace(reward={"a": s.reward}), "rewards like scalar"),
        (lambda s: s._replace(reward=s.reward.astype(str)), "a numeric reward"),
        (lambda s: s._replace(reward=None), "a numeric reward"),
        (lambda s: s._replace(next_step_type=np.ones(5, np.int32)), r"and \(5,\)"),
        (lambda s: stack([s, s]), "call_rollout"),
        (lambda s: 3.0, "one trajectory"),
    ],
)
def test_a_refused_step_changes_nothing(lanes, spoil, message):
    good = step([MID] * lanes, [MID] * lanes)
    metric = feed(py_metrics.AverageReturnMetric(), [good] * 3)
    with pytest.raises((TypeError, ValueError), match=f"AverageReturn: .*{message}"):
        metric(spoil(good))
    assert feed(metric, [step([MID] * lanes, [LAST] * lanes)]).result() == 4


def test_a_given_batch_size_binds_until_reset():
    metric, three = py_metrics.AverageReturnMetric(batch_size=2), step([FIRST] * 3, [LAST] * 3)
    with pytest.raises(ValueError, match="batch size of 2, got 3"):
        metric(three)
    metric.reset()
    assert feed(metric, [three]).result() == 1


@pytest.mark.parametrize(
    "arguments",
    [
        {"buffer_size": 0},
        {"buffer_size": -1},
        {"buffer_size": None},
        {"batch_size": 0},
        {"discount": 1.5},
        {"statistic": "p101"},
        {"statistic": []},
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(ValueError, match=f"EpisodeReturn: expected `{next(iter(arguments))}`"):
        py_metrics.EpisodeReturnMetric(**arguments)


def test_memory_is_flat():
    metric, steps = (
        py_metrics.AverageReturnMetric(),
        random_steps(np.random.default_rng(0), 500, 64),
    )
    tracemalloc.start()
    peaks = []
    for rounds in (5, 25):
        feed(metric, steps * rounds)
        peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
