import numpy as np
import pytest
import tensorflow as tf
from tf_agents.drivers import dynamic_episode_driver, dynamic_step_driver, py_driver, tf_driver
from tf_agents.environments import tf_py_environment
from tf_agents.policies import random_py_policy, random_tf_policy
from tf_agents.train import actor

from tests.support.environments import make_env
from tf_metrics import py_metrics

REWARDS = {
    "scalar": np.float32(2),
    "vector": np.float32([2, 3]),
    "dict": {"a": np.float32(2), "b": np.float32([3, 4])},
}


def make_metrics():
    return [
        py_metrics.AverageReturnMetric(),
        py_metrics.AverageEpisodeLengthMetric(),
        py_metrics.EnvironmentSteps(),
        py_metrics.NumberOfEpisodes(),
    ]


def check(metrics, reward, episodes):
    wanted = [tf.nest.map_structure(lambda r: 3 * r, reward), 3, 3 * episodes, episodes]
    np.testing.assert_equal([metric.result() for metric in metrics], wanted)


@pytest.mark.parametrize("reward", REWARDS.values(), ids=REWARDS)
@pytest.mark.parametrize("lanes", [None, 2])
@pytest.mark.parametrize("as_actor", [False, True])
def test_python_drivers(reward, lanes, as_actor):
    env, metrics = make_env(reward, lanes), make_metrics()
    policy = random_py_policy.RandomPyPolicy(env.time_step_spec(), env.action_spec())
    if as_actor:
        actor.Actor(env, policy, tf.Variable(0), episodes_per_run=4, metrics=metrics).run()
    else:
        py_driver.PyDriver(env, policy, metrics, max_episodes=4).run(env.reset())
    check(metrics, reward, 4)


@pytest.mark.parametrize(("reward", "lanes"), [("scalar", None), ("vector", 2), ("dict", 2)])
@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("kind", ["tf", "step", "episode"])
def test_tensorflow_drivers(reward, lanes, traced, kind):
    env, metrics = (
        tf_py_environment.TFPyEnvironment(make_env(REWARDS[reward], lanes)),
        make_metrics(),
    )
    policy = random_tf_policy.RandomTFPolicy(env.time_step_spec(), env.action_spec())
    if kind == "tf":
        driver = tf_driver.TFDriver(env, policy, metrics, max_episodes=2, disable_tf_function=True)
    elif kind == "step":
        driver = dynamic_step_driver.DynamicStepDriver(env, policy, metrics, num_steps=6)
    else:
        driver = dynamic_episode_driver.DynamicEpisodeDriver(env, policy, metrics, num_episodes=2)
    run = tf.function(driver.run) if traced else driver.run
    for _ in range(2):
        run(env.reset())
    check(metrics, REWARDS[reward], 4)


def test_a_driver_in_a_session():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        env, metrics = tf_py_environment.TFPyEnvironment(make_env(np.float32(2), 2)), make_metrics()
        policy = random_tf_policy.RandomTFPolicy(env.time_step_spec(), env.action_spec())
        run = dynamic_episode_driver.DynamicEpisodeDriver(
            env, policy, metrics, num_episodes=2
        ).run()
        session.run(run), session.run(run)
    check(metrics, np.float32(2), 4)
