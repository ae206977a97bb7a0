"""Intervals beside rliable's, reading beside TensorBoard's EventAccumulator, and `--help`."""

import subprocess
import sys
import tempfile
import warnings

import harness
import numpy as np
import tensorflow as tf
from rliable import library, metrics
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

from tf_metrics import compare

TAGS = [f"train/value{index}" for index in range(10)]


def intervals():
    scores, found = np.random.default_rng(0).gamma(2, 0.4, (10, 26)), {}

    def ours():
        found["ours"] = compare.confidence_interval(scores, reps=50_000)

    def theirs():
        statistic = metrics.aggregate_iqm
        found["theirs"] = library.get_interval_estimates({"": scores}, statistic, reps=50_000)[1][
            ""
        ]

    harness.row("IQM interval, 10 runs by 26 tasks", *harness.best_of(ours, theirs, rounds=3), 20)
    np.testing.assert_allclose(found["ours"], found["theirs"].ravel(), rtol=0.005)


def coverage():
    """Of the 95% interval of the IQM, for normal scores."""
    rng = np.random.default_rng(0)
    for tasks in (1, 26):
        centres, shares = np.linspace(0, 1, tasks), []
        for runs in (3, 5, 10, 30):
            tables = rng.normal(centres, 0.5, (2000, runs, tasks))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                bounds = np.array([compare.confidence_interval(t, reps=1000) for t in tables])
            shares.append(
                np.mean((bounds[:, 0] < centres.mean()) & (centres.mean() < bounds[:, 1]))
            )
        print(f"Coverage, {tasks} tasks, 3, 5, 10, 30 runs:", *(f"{x:.0%}" for x in shares))


def write(folder, count, tensors):
    """One event a point, as `tf.summary.scalar` writes them: TF2's tensors, or TF1's floats."""
    event = tf.compat.v1.Event()
    value = event.summary.value.add()
    if tensors:
        value.metadata.plugin_data.plugin_name, value.tensor.dtype = "scalars", 1
    with tf.io.TFRecordWriter(f"{folder}/events.out.tfevents.1") as file:
        for index, number in enumerate(np.random.default_rng(0).random(count, np.float32)):
            event.step, event.wall_time, value.tag = index // 10, index, TAGS[index % 10]
            if tensors:
                value.tensor.tensor_content = number.tobytes()
            else:
                value.simple_value = number
            file.write(event.SerializeToString())


def reading(tensors):
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        write(folder, 10**6, tensors)

        def ours():
            found["ours"] = compare.read_scalars(folder)[TAGS[0]].values

        def theirs():
            module = plugin_event_accumulator if tensors else event_accumulator
            found["theirs"] = module.EventAccumulator(folder, {"scalars": 0, "tensors": 0}).Reload()

        mine, peer = harness.best_of(ours, theirs, rounds=2)
    if tensors:
        values = [tf.make_ndarray(e.tensor_proto) for e in found["theirs"].Tensors(TAGS[0])]
    else:
        values = [e.value for e in found["theirs"].Scalars(TAGS[0])]
    np.testing.assert_array_equal(found["ours"], values)
    harness.row(f"Reading a million points, {'TF2' if tensors else 'TF1'}", mine, peer, 2)
    return mine


def linearity(million):
    with tempfile.TemporaryDirectory() as folder:
        write(folder, 10**7, tensors=True)
        (seconds,) = harness.best_of(lambda: compare.read_scalars(folder), rounds=1)
    print(f"Ten million points take {seconds / million:.1f} times as long as one million")


intervals()
coverage()
reading(tensors=False)
linearity(reading(tensors=True))
command = [sys.executable, "-m", "tf_metrics.cli", "--help"]
(seconds,) = harness.best_of(lambda: subprocess.run(command, check=True, capture_output=True))
print(f"`tf-metrics --help`: {harness.duration(seconds)}")
