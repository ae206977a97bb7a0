"""Trains the demo's DQN, and logs plain metrics through `run_summaries` in a session."""

import argparse
import contextlib
import shlex
import sys
import time
from pathlib import Path

import cartpole_dqn
import tensorflow as tf
from tf_agents.drivers import py_driver
from tqdm import tqdm

from tf_metrics import py_metric, py_metrics


def main(logdir, iterations):
    dqn = cartpole_dqn.Dqn()
    steps = py_metrics.EnvironmentSteps()
    returns = py_metrics.AverageReturnMetric(buffer_size=30)
    loss = py_metrics.ScalarMetric("Loss")
    observers = [
        steps,
        returns,
        py_metrics.AverageEpisodeLengthMetric(buffer_size=30),
        py_metrics.NumberOfEpisodes(),
        py_metrics.StepsPerSecond(window_seconds=10),
    ]
    metrics = [*observers, loss]
    driver = py_driver.PyDriver(dqn.env, dqn.policy, [dqn.remember, *observers], max_steps=400)

    # The agent runs eagerly. The summaries have a graph and a session of their own.
    with tf.Graph().as_default() as graph:
        train_step = tf.Variable(0, dtype=tf.int64)
        writer = tf.summary.create_file_writer(str(logdir))
        with writer.as_default():
            for metric in metrics:
                metric.tf_summaries(train_step, step_metrics=[steps])
        flush = writer.flush()
        session = tf.compat.v1.Session(graph=graph)
        session.run([writer.init(), train_step.initializer])
        new_step = tf.compat.v1.placeholder(tf.int64, ())
        set_step = train_step.assign(new_step)

    time_step = dqn.env.reset()
    with contextlib.closing(session), tqdm(range(iterations), desc="Training") as progress:
        for _ in progress:
            time_step, _ = driver.run(time_step)
            loss(dqn.learn(40))
            session.run(set_step, {new_step: dqn.train_step.numpy()})
            py_metric.run_summaries(metrics, session)
            session.run(flush)
            progress.set_postfix_str(f"return {returns.result():.0f}")

    tensorboard = Path(sys.executable).with_name("tensorboard")
    print(f"Average return after {steps.result():,} steps: {returns.result():.0f}. See the curves:")
    print(" ", shlex.join([str(tensorboard), "--logdir", str(logdir.parent)]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logdir", type=Path, default=Path("runs", time.strftime("%m%d-%H%M%S")))
    parser.add_argument("--iterations", type=int, default=200)
    main(**vars(parser.parse_args()))
