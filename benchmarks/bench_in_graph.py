"""The four standard in-graph metrics in one `tf.function` loop, beside TF-Agents'."""

import harness
import numpy as np
import streams
import tensorflow as tf
from tf_agents.metrics import tf_metrics as theirs

from tf_metrics import tf_metrics as ours


def loop(module, lanes, rollout, jit_compile=False):
    metrics = streams.standard_metrics(module, batch_size=lanes)

    @tf.function(jit_compile=jit_compile)
    def run(rollout):
        for time in tf.range(len(rollout.reward)):
            step = tf.nest.map_structure(lambda x: x[time], rollout)  # noqa: B023
            for metric in metrics:
                metric(step)
        return [metric.result() for metric in metrics]

    return run, [float(result) for result in run(rollout)]


for lanes, count, target in [(1, 2000, 1), (64, 1000, 1.5), (4096, 100, 6)]:
    rollout = tf.nest.map_structure(
        lambda *x: tf.constant(np.stack(x)), *streams.trajectories(count, lanes)
    )
    runs, results = zip(
        loop(ours, lanes, rollout),
        loop(ours, lanes, rollout, jit_compile=True),
        loop(theirs, lanes, rollout),
        strict=True,
    )
    np.testing.assert_allclose(results[:2], [results[2]] * 2, rtol=1e-5)
    mine, compiled, peer = harness.best_of(*(harness.repeat(1, run, rollout) for run in runs))
    assert [run.experimental_get_tracing_count() for run in runs[:2]] == [1, 1]
    harness.row(f"Four in-graph metrics, batch {lanes}", mine / count, peer / count, target)
    harness.row("The same, ours under XLA", compiled / count, peer / count)
