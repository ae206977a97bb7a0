"""Runs TF-Agents drivers on Ray actors, and writes one report an iteration to TensorBoard."""

import argparse
import os

import local_ray

from tf_metrics import MetricsLogger, reporting, writers

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # TF-Agents needs Keras 2.
STEPS = 500


class Worker:
    """Plays CartPole at random."""

    def __init__(self, seed):
        from tf_agents.drivers import py_driver
        from tf_agents.environments import suite_gym
        from tf_agents.policies import random_py_policy

        env = suite_gym.load("CartPole-v0")
        env.seed(seed)
        policy = random_py_policy.RandomPyPolicy(env.time_step_spec(), env.action_spec(), seed=seed)
        self.episodes, self.logger = reporting.EpisodeCollector(), MetricsLogger()
        self.driver = py_driver.PyDriver(env, policy, [self.episodes], max_steps=STEPS)
        self.time_step = env.reset()

    def sample(self):
        with self.logger.log_time("sample", units=STEPS, reduce="mean"):
            self.time_step, _ = self.driver.run(self.time_step)
        self.logger.log_value("num_steps_sampled", STEPS, reduce="lifetime_sum")

    def get_metrics(self):
        return self.episodes.get_metrics(), self.logger.reduce()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("logdir", nargs="?", default="runs/ray")
parser.add_argument("--workers", type=int, default=3)
parser.add_argument("--iterations", type=int, default=10)
args = parser.parse_args()

with local_ray.started() as ray, writers.TensorBoardWriter(args.logdir) as writer:
    workers = [ray.remote(max_restarts=-1)(Worker).remote(seed) for seed in range(args.workers)]
    train_op = (ray.get([w.sample.remote() for w in workers]) for _ in range(args.iterations))
    for report in reporting.StandardMetricsReporting(train_op, workers, config={}):
        writer.write(report["timesteps_total"], report)
        print(f"{report['timesteps_total']} steps, mean return {report['episode_reward_mean']:.1f}")

print(f"tensorboard --logdir {args.logdir}")
