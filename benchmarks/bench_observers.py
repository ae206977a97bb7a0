"""The four standard Python observers, beside TF-Agents'."""

import tracemalloc

import harness
import numpy as np
import streams
from tf_agents.drivers import py_driver
from tf_agents.environments import suite_gym
from tf_agents.metrics import py_metrics as theirs
from tf_agents.policies import random_py_policy

from tf_metrics import py_metrics as ours


def observers(label, lanes, count, target, read=False, **stream):
    steps = streams.trajectories(count, lanes, **stream)
    results = {}

    def replay(module):
        metrics = streams.standard_metrics(module)

        def work():
            for step in steps:
                for metric in metrics:
                    metric(step)
                if read:
                    for metric in metrics:
                        metric.result()
            results[module] = [metric.result() for metric in metrics]

        return work

    mine, peer = harness.best_of(replay(ours), replay(theirs), rounds=9)
    np.testing.assert_allclose(results[ours], results[theirs], rtol=1e-6)
    harness.row(label, mine / count, peer / count, target)


def cartpole(count=3000):
    def loop(metrics):
        env = suite_gym.load("CartPole-v0")
        env.seed(0)
        policy = random_py_policy.RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=0)
        driver = py_driver.PyDriver(env, policy, metrics, max_steps=count)
        return lambda: driver.run(env.reset())

    sets = [], streams.standard_metrics(ours), streams.standard_metrics(theirs)
    bare, mine, peer = harness.best_of(*map(loop, sets))
    harness.row("CartPole `PyDriver` loop, a step", mine / count, peer / count)
    print(f"The same loop with no metrics: {harness.duration(bare / count)}")


def memory():
    steps, metrics = streams.trajectories(1000, 64), streams.standard_metrics(ours)
    tracemalloc.start()
    done = 0
    for total in (1_000_000, 10_000_000):
        tracemalloc.reset_peak()
        while done < total:
            for step in steps:
                for metric in metrics:
                    metric(step)
            done += 64 * len(steps)
        print(f"Peak memory up to {total:,} steps: {tracemalloc.get_traced_memory()[1]:,} bytes")
    tracemalloc.stop()


if __name__ == "__main__":
    observers("Four observers, unbatched", None, 2000, 100)
    observers("Four observers, batch 1", 1, 3000, 20)
    observers("Four observers, batch 64", 64, 3000, 20)
    observers("Four observers, batch 4096", 4096, 300, 30)
    observers("Batch 64, episodes of 500 steps", 64, 3000, None, mean_length=500)
    observers("Batch 4096, episodes of 500 steps", 4096, 300, None, mean_length=500)
    for lanes in (None, 1, 64, 4096):
        batch = f"batch {lanes}" if lanes else "unbatched"
        observers(f"The same, read every step, {batch}", lanes, 300, 1, read=True)
    cartpole()
    memory()
