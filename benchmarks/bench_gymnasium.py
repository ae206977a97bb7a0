"""What `observe` adds to a step beside `RecordEpisodeStatistics`, and rollouts beside steps."""

import gymnasium
import harness
import numpy as np
import streams
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics, vector

from tf_metrics import gym_wrappers, py_metrics


class Replay:
    """Plays back what a real CartPole returned, so that its own time does not drown the rest."""

    def __init__(self, env, count):
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = getattr(env, "num_envs", None)
        env.reset(seed=0), env.action_space.seed(0)
        self.recorded = [env.step(env.action_space.sample())[:4] for _ in range(count)]

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.rest = iter(self.recorded)
        return None, {}

    def step(self, action):
        return *next(self.rest), {}


class ReplayVector(Replay, VectorEnv):
    pass


class ReplayOne(Replay, gymnasium.Env):
    pass


def wrappers(label, env, statistics, target):
    metrics = [py_metrics.AverageReturnMetric(), py_metrics.AverageEpisodeLengthMetric()]
    peer, count = statistics(env, buffer_length=10), len(env.recorded)

    def loop(wrapped, finish=lambda: None):
        def work():
            wrapped.reset(seed=0)
            for _ in range(count):
                step = wrapped.step(None)
                if not env.num_envs and (step[2] or step[3]):
                    wrapped.reset()
            finish()

        return work

    ours = loop(gym_wrappers.observe(env, metrics), lambda: [m.result() for m in metrics])
    bare, mine, theirs = harness.best_of(loop(env), ours, loop(peer), rounds=9)
    np.testing.assert_allclose(metrics[0].result(), np.mean(peer.return_queue), rtol=1e-6)
    harness.row(label, (mine - bare) / count, (theirs - bare) / count, target)


def rollouts(lanes, length, target):
    runs = [streams.trajectories(length, lanes, seed=seed) for seed in range(2)]
    stacked = [
        steps[0]._make(
            () if isinstance(field[0], tuple) else np.stack(field, 1)
            for field in zip(*steps, strict=True)
        )
        for steps in runs
    ]
    whole, single = (streams.standard_metrics(py_metrics) for _ in range(2))

    def at_once():
        for rollout in stacked:
            for metric in whole:
                metric.call_rollout(rollout)
        return [metric.result() for metric in whole]

    def by_steps():
        for step in runs[0] + runs[1]:
            for metric in single:
                metric(step)
        return [metric.result() for metric in single]

    np.testing.assert_allclose(at_once(), by_steps(), rtol=1e-6)
    label = f"`call_rollout`, {lanes:,} lanes by {length:,} steps"
    harness.row(label, *(t / 2 for t in harness.best_of(at_once, by_steps, rounds=15)), target)


for lanes, count in [(1, 5000), (64, 3000), (1024, 1000)]:
    env = ReplayVector(gymnasium.make_vec("CartPole-v1", lanes), count)
    wrappers(f"`observe`, a `VectorEnv` of {lanes:,}", env, vector.RecordEpisodeStatistics, 1)
env = ReplayOne(gymnasium.wrappers.Autoreset(gymnasium.make("CartPole-v1")), 20_000)
env.recorded = [step for step in env.recorded if step[1]]  # Without the resets.
wrappers("`observe`, a plain `Env`", env, RecordEpisodeStatistics, 1)
rollouts(4096, 128, 1)
rollouts(8, 2048, 10)
