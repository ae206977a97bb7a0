"""Summaries beside RLlib's, a report beside a bare `ray.get`, and how reports scale."""

import gc
import sys
import tracemalloc
from pathlib import Path

import harness
import numpy as np

from tf_metrics import MetricsLogger, reporting

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import local_ray


def episodes(count, rich=False):
    rng = np.random.default_rng(0)
    return [
        reporting.EpisodeRecord(
            length,
            reward,
            agent_rewards={(0, "default_policy"): reward} if rich else None,
            custom_metrics={"score": reward, "success": length % 2} if rich else None,
        )
        for length, reward in zip(
            rng.integers(1, 500, count).tolist(), rng.random(count).tolist(), strict=True
        )
    ]


class Worker:
    """Hands over the same episodes each time, and three logged values."""

    def __init__(self, count):
        self.episodes, self.logger = episodes(count), MetricsLogger()

    def get_metrics(self):
        self.logger.log_value("num_steps_sampled", 100, reduce="lifetime_sum")
        self.logger.log_value("entropy", 0.5, reduce="mean")
        with self.logger.log_time("sample", units=100):
            pass
        return self.episodes, self.logger.reduce()


def summaries():
    from ray.rllib.evaluation.metrics import summarize_episodes as theirs

    for label, rich in [("bare", False), ("with a policy and two custom metrics", True)]:
        records = episodes(100_000, rich)
        functions = reporting.summarize_episodes, theirs
        ours, peer = (function(records) for function in functions)
        assert ours["hist_stats"] == peer["hist_stats"]
        np.testing.assert_allclose(ours["episode_reward_mean"], peer["episode_reward_mean"])
        times = harness.best_of(*(harness.repeat(1, f, records) for f in functions))
        harness.row(f"`summarize_episodes`, 100,000 episodes, {label}", *times, 2)


def actors(ray):
    workers = [ray.remote(num_cpus=0)(Worker).remote(100) for _ in range(16)]
    collect = reporting.CollectMetrics(workers)

    def bare():
        return ray.get([worker.get_metrics.remote() for worker in workers])

    assert collect(None)["episodes_this_iter"] == sum(len(found) for found, _ in bare())
    times = harness.best_of(harness.repeat(20, collect, None), harness.repeat(20, bare))
    harness.row("A report from 16 actors, beside a bare `ray.get`", *(t / 20 for t in times), 0.5)


def scaling():
    sizes = 100, 1000
    collects = [reporting.CollectMetrics([Worker(10) for _ in range(size)]) for size in sizes]
    for size, seconds in zip(sizes, harness.best_of(*collects, rounds=15), strict=True):
        print(f"{size:,} workers in the process: {harness.duration(seconds / size)} a worker")


def memory():
    collect = reporting.CollectMetrics([Worker(10), Worker(10)])
    tracemalloc.start()
    for report in range(1, 10_001):
        collect(None)
        if report in (1000, 10_000):
            gc.collect()
            print(f"Memory after {report:,} reports: {tracemalloc.get_traced_memory()[0]:,} bytes")
    tracemalloc.stop()


if __name__ == "__main__":
    scaling()
    memory()
    with local_ray.started() as ray:
        actors(ray)
    summaries()
