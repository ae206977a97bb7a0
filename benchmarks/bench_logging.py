"""Stats and the logger beside RLlib's, and TensorBoardWriter beside `tf.summary.scalar`."""

import tempfile

import harness
import numpy as np
import tensorflow as tf
from ray.rllib.utils.metrics import metrics_logger as their_logger
from ray.rllib.utils.metrics import stats as their_stats

from tf_metrics import metrics_logger, stats, writers

VALUES = np.random.default_rng(0).random(5000).tolist()


def compare(label, calls, target, count=None):
    """Times ours and theirs, each called with every one of the values."""
    values = VALUES[:count]
    times = harness.best_of(*(lambda call=call: list(map(call, values)) for call in calls))
    harness.row(label, *(time / len(values) for time in times), target)


for name, settings in [("MeanStats", {"window": 100}), ("SumStats", {}), ("EmaStats", {})]:
    pair = [getattr(module, name)(**settings) for module in (stats, their_stats)]
    compare(f"`{name}.push`", [each.push for each in pair], 20)
    np.testing.assert_allclose(*(each.peek() for each in pair))
    if settings:
        compare("`peek` of a window of 100", [lambda _, s=s: s.peek() for s in pair], 5, 1000)

loggers = metrics_logger.MetricsLogger(), their_logger.MetricsLogger()
compare(
    "`log_value`",
    [lambda x, m=m: m.log_value(("train", "loss"), x, window=100) for m in loggers],
    10,
)
np.testing.assert_allclose(*(logger.peek(("train", "loss")) for logger in loggers))

ROWS, ROW = 20, {f"train/value{index}": VALUES[index] for index in range(50)}
with tempfile.TemporaryDirectory() as folder:
    ours = writers.TensorBoardWriter(f"{folder}/ours")
    theirs = tf.summary.create_file_writer(f"{folder}/theirs")

    def write_ours():
        for step in range(ROWS):
            ours.write(step, ROW)
        ours.flush()

    def write_theirs():
        with theirs.as_default():
            for step in range(ROWS):
                for tag, value in ROW.items():
                    tf.summary.scalar(tag, value, step)
        theirs.flush()

    times = harness.best_of(write_ours, write_theirs)
    harness.row("`TensorBoardWriter`, a row of 50 values", *(time / ROWS for time in times), 20)
    ours.close(), theirs.close()

    def points(name):
        (path,) = tf.io.gfile.glob(f"{folder}/{name}/*")
        return [
            (
                event.step,
                v.tag,
                float(tf.make_ndarray(v.tensor)) if v.HasField("tensor") else v.simple_value,
            )
            for event in tf.compat.v1.train.summary_iterator(path)
            for v in event.summary.value
        ]

    assert points("ours") == points("theirs")
