"""Measures a policy on Gymnasium's CartPole, then evaluates it. It needs no TF-Agents."""

import sys

import gymnasium

from tf_metrics import gym_wrappers, metric_utils, py_metrics, writers


def policy(observations):
    """Pushes the cart toward where the pole is falling."""
    return (observations[:, 2] + observations[:, 3] > 0).astype(int)


steps = py_metrics.EnvironmentSteps()
metrics = [py_metrics.EpisodeReturnMetric(statistic=["mean", "min"]), py_metrics.TruncationRate()]
env = gym_wrappers.observe(gymnasium.make_vec("CartPole-v1", 16), [steps, *metrics])

with writers.TensorBoardWriter(sys.argv[1] if len(sys.argv) > 1 else "runs/gym") as writer:
    observations, _ = env.reset(seed=0)
    for call in range(1, 2001):
        observations, *_ = env.step(policy(observations))
        if call % 100 == 0:
            writer.write(steps.result(), metrics)

found = metric_utils.evaluate(gymnasium.make_vec("CartPole-v1", 8), policy, 40, metrics, seed=1)
writers.ConsoleWriter().write(steps.result(), found)
