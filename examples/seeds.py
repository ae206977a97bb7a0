"""Trains Q-learning and SARSA on CliffWalking, ten seeds each, for `tf-metrics` to compare."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv
from gymnasium.wrappers import TimeLimit

from tf_metrics import gym_wrappers, py_metrics, writers


def train(algorithm, seed, episodes, writer):
    returns = py_metrics.AverageReturnMetric(buffer_size=50)
    env = gym_wrappers.observe(TimeLimit(CliffWalkingEnv(), max_episode_steps=100), [returns])
    rng, values = np.random.default_rng(seed), np.zeros((48, 4))

    def choose(state):
        return int(rng.integers(4) if rng.random() < 0.1 else values[state].argmax())

    for episode in range(1, episodes + 1):
        state, _ = env.reset()
        action, terminated, truncated = choose(state), False, False
        while not (terminated or truncated):
            after, reward, terminated, truncated, _ = env.step(action)
            following = choose(after)
            future = values[after, following] if algorithm == "sarsa" else values[after].max()
            values[state, action] += 0.3 * (reward + future - values[state, action])
            state, action = after, following
        if episode % 10 == 0:
            writer.write(episode, [returns])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, default=Path("runs"))
parser.add_argument("--episodes", type=int, default=400)
args = parser.parse_args()

for algorithm, seed in itertools.product(["q_learning", "sarsa"], range(10)):
    with writers.TensorBoardWriter(args.folder / algorithm / f"seed{seed}") as writer:
        train(algorithm, seed, args.episodes, writer)
print(
    f"tf-metrics compare {args.folder}/q_learning {args.folder}/sarsa --tag Metrics/AverageReturn"
)
