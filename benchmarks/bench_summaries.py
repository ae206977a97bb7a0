"""`tf_summaries` and `run_summaries`, beside TF-Agents': eagerly, traced and in a session."""

import tempfile

import harness
import streams
import tensorflow as tf
from tf_agents.metrics import py_metric as their_py_metric
from tf_agents.metrics import py_metrics as their_py
from tf_agents.metrics import tf_metrics as theirs

from tf_metrics import py_metrics, run_summaries
from tf_metrics import tf_metrics as ours


def filled(module, **windowed):
    metrics = streams.standard_metrics(module, **windowed)
    for step in streams.trajectories(100, 1):
        for metric in metrics:
            metric(step)
    return metrics


def eagerly(folder, recording, target, count=100):
    """As in TF-Agents' examples: each metric against the training step and the two counts."""
    step = tf.Variable(1, dtype=tf.int64)

    def work(metrics):
        def once():
            for metric in metrics:
                metric.tf_summaries(train_step=step, step_metrics=metrics[2:])

        return harness.repeat(count, once)

    writer = tf.summary.create_file_writer(folder)
    with writer.as_default(), tf.summary.record_if(recording):
        times = harness.best_of(work(filled(ours)), work(filled(theirs)), rounds=7)
    label = f"Four in-graph `tf_summaries`, eagerly, `record_if({recording})`"
    harness.row(label, *(time / count for time in times), target)


def traced(folder, count=2000):
    step, metrics = tf.Variable(1, dtype=tf.int64), [ours.ScalarMetric(name) for name in "abc"]

    def plain(name, value):
        tf.summary.scalar(name, value, step)

    def measured(name, value):
        metric = metrics["abc".index(name)]
        metric(value)
        metric.tf_summaries(step)

    def train_step(log):
        @tf.function
        def run(x):
            for power, name in enumerate("abc"):
                log(name, x**power)

        return harness.repeat(count, run, tf.constant(2.0))

    writer = tf.summary.create_file_writer(folder)
    with writer.as_default(), tf.summary.record_if(lambda: tf.equal(step % 1000, 0)):
        times = harness.best_of(train_step(measured), train_step(plain))
    assert [float(metric.result()) for metric in metrics] == [1, 2, 4]
    label = "Three `ScalarMetric`s gated off in a traced step, beside `tf.summary.scalar`"
    harness.row(label, *(time / count for time in times), 0.25)


def in_a_session(folder, count=300):
    def work(metrics, run):
        with tf.Graph().as_default():
            step = tf.Variable(1, dtype=tf.int64)
            writer = tf.summary.create_file_writer(folder)
            with writer.as_default():
                for metric in metrics:
                    metric.tf_summaries(step, metrics[2:])
            session = tf.compat.v1.Session()
            session.run([writer.init(), step.initializer])
        return harness.repeat(count, run, metrics, session)

    mine = work(filled(py_metrics), run_summaries)
    peer = work(filled(their_py), their_py_metric.run_summaries)
    times = harness.best_of(mine, peer, rounds=9)
    harness.row("`run_summaries` of four Python metrics", *(time / count for time in times), 1)


with tempfile.TemporaryDirectory() as root:
    eagerly(f"{root}/off", False, 6)
    eagerly(f"{root}/on", True, 3)
    traced(f"{root}/traced")
    in_a_session(f"{root}/session")
