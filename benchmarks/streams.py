"""Recorded-looking steps for the benchmarks to replay."""

import numpy as np


def trajectories(count, lanes, mean_length=22, seed=0):
    """Returns TF-Agents trajectories of episodes with random lengths. `lanes=None` is unbatched.

    The default length is that of CartPole under a random policy. The last step of every lane is a
    boundary, so the list can be replayed.
    """
    from tf_agents.trajectories.trajectory import Trajectory

    rng = np.random.default_rng(seed)
    shape = () if lanes is None else (lanes,)
    now, steps = np.zeros(shape, np.int32), []
    for time in range(count):
        ends = (rng.random(shape) < 1 / mean_length) & (time < count - 3) | (time == count - 2)
        then = np.where(now == 2, 0, np.where(ends, 2, 1)).astype(np.int32)
        reward = np.where(now == 2, 0, rng.random(shape)).astype(np.float32)
        steps.append(Trajectory(now, (), (), (), then, reward, np.ones(shape, np.float32)))
        now = then
    return steps


def standard_metrics(module, **windowed):
    return [
        module.AverageReturnMetric(**windowed),
        module.AverageEpisodeLengthMetric(**windowed),
        module.EnvironmentSteps(),
        module.NumberOfEpisodes(),
    ]
