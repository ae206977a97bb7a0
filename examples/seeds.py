"""Trains Q-learning and SARSA on three small tasks, ten seeds each, for `tf-metrics` to read."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from gymnasium.envs import toy_text
from gymnasium.wrappers import TimeLimit
from tqdm import tqdm

import tf_metrics
from tf_metrics import writers

TASKS = {
    "cliff": toy_text.CliffWalkingEnv,
    "lake": toy_text.FrozenLakeEnv,
    "taxi": toy_text.TaxiEnv,
}


def train(run, task, method, seed, steps):
    env = run.observe(TimeLimit(TASKS[task](), max_episode_steps=100))
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 1e-3, (env.observation_space.n, env.action_space.n))

    def choose(state):
        return int(
            rng.integers(env.action_space.n) if rng.random() < 0.1 else values[state].argmax()
        )

    state, _ = env.reset(seed=seed)
    action = choose(state)
    for step in range(1, steps + 1):
        after, reward, terminated, truncated, _ = env.step(action)
        following = choose(after)
        future = values[after, following] if method == "sarsa" else values[after].max()
        values[state, action] += 0.3 * (
            reward + 0.99 * future * (not terminated) - values[state, action]
        )
        state, action = after, following
        if terminated or truncated:
            state, _ = env.reset()
            action = choose(state)
        if step % 500 == 0:
            run.write()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, default=Path("runs"))
parser.add_argument("--steps", type=int, default=20_000)
args = parser.parse_args()

for task, method, seed in tqdm(list(itertools.product(TASKS, ["q_learning", "sarsa"], range(10)))):
    folder = args.folder / task / method / f"seed{seed}"
    config = {"task": task, "method": method, "seed": seed}
    with tf_metrics.Run(folder, config, writers=[writers.TensorBoardWriter(folder)]) as run:
        train(run, task, method, seed, args.steps)
