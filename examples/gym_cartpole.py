"""Measures a policy on Gymnasium's CartPole, and resumes if run again. It needs no TF-Agents."""

import sys

import gymnasium
import tensorflow as tf

import tf_metrics
from tf_metrics import metric_utils, py_metrics


def policy(observations):
    """Pushes the cart toward where the pole is falling."""
    return (observations[:, 2] + observations[:, 3] > 0).astype(int)


logdir = sys.argv[1] if len(sys.argv) > 1 else "runs/gym"
with tf_metrics.Run(logdir, metrics=[py_metrics.TruncationRate()]) as run:
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(run=run), f"{logdir}/checkpoints", 1)
    manager.restore_or_initialize()
    env = run.observe(gymnasium.make_vec("CartPole-v1", 16))
    observations, _ = env.reset(seed=0)
    for _ in range(20):
        for _ in range(100):
            observations, *_ = env.step(policy(observations))
        run.log(eval=metric_utils.evaluate(gymnasium.make_vec("CartPole-v1", 8), policy, 8))
        run.write()
        manager.save()
