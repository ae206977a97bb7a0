"""Trains with `train.Actor` and `Checkpointer`. Kill it and start it again: the curves go on."""

import argparse
import os
import signal
from pathlib import Path

import cartpole_dqn
from tf_agents.train import actor
from tf_agents.utils import common

from tf_metrics import metric_utils, py_metrics

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--iterations", type=int, default=10)
parser.add_argument("--die-at", type=int, help="the iteration after which to kill this process")
args = parser.parse_args()

dqn = cartpole_dqn.Dqn()
metrics = [py_metrics.EnvironmentSteps(), py_metrics.AverageReturnMetric()]
checkpointer = common.Checkpointer(
    str(args.folder / "checkpoints"), agent=dqn.agent, metrics=metric_utils.MetricsGroup(metrics)
)
checkpointer.initialize_or_restore()
collector = actor.Actor(
    dqn.env,
    dqn.policy,
    dqn.train_step,
    steps_per_run=400,
    observers=[dqn.remember],
    metrics=metrics,
    summary_dir=str(args.folder / "logs"),
    summary_interval=0,
)

UPDATES = 10
print(f"Starting at step {int(dqn.train_step)}", flush=True)
for iteration in range(int(dqn.train_step) // UPDATES + 1, args.iterations + 1):
    collector.run()
    dqn.learn(UPDATES)
    collector.write_metric_summaries()
    collector.summary_writer.flush()
    if iteration % 4 == 0:
        checkpointer.save(dqn.train_step)
    if iteration == args.die_at:
        os.kill(os.getpid(), signal.SIGKILL)
