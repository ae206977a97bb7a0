"""Measures a random CartPole policy on a traced driver, and writes summaries eagerly."""

import os
import sys

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # TF-Agents needs Keras 2.

import tensorflow as tf
from tf_agents.drivers import dynamic_step_driver
from tf_agents.environments import suite_gym, tf_py_environment
from tf_agents.policies import random_tf_policy

from tf_metrics import py_metrics

env = tf_py_environment.TFPyEnvironment(suite_gym.load("CartPole-v0"))
policy = random_tf_policy.RandomTFPolicy(env.time_step_spec(), env.action_spec())
steps = py_metrics.EnvironmentSteps()
returns = py_metrics.EpisodeReturnMetric(statistic=["mean", "p95"])
driver = dynamic_step_driver.DynamicStepDriver(env, policy, [steps, returns], num_steps=200)
collect = tf.function(driver.run)

logdir = sys.argv[1] if len(sys.argv) > 1 else "runs/eager"
with tf.summary.create_file_writer(logdir).as_default():
    for iteration in range(5):
        collect()
        returns.tf_summaries(train_step=iteration, step_metrics=[steps])
        print(f"{steps.result()} steps, mean return {returns.result()['mean']:.1f}")
