"""Metrics computed by TensorFlow ops. They replace `tf_agents.metrics.tf_metrics`."""

from tf_metrics import _stateful
from tf_metrics.metric_utils import log_metrics
from tf_metrics.tf_metrics._deque import TFDeque
from tf_metrics.tf_metrics._episodes import (
    AverageEpisodeLengthMetric,
    AverageReturnMetric,
    AverageReturnMultiMetric,
    MaxReturnMetric,
    MinReturnMetric,
)
from tf_metrics.tf_metrics._steps import ChosenActionHistogram, EnvironmentSteps, NumberOfEpisodes

__all__ = [
    "AverageEpisodeLengthMetric",
    "AverageReturnMetric",
    "AverageReturnMultiMetric",
    "ChosenActionHistogram",
    "EnvironmentSteps",
    "MaxReturnMetric",
    "MinReturnMetric",
    "NumberOfEpisodes",
    "TFDeque",
    "log_metrics",
]

_stateful.publish(globals())
