"""Metrics computed in Python. They replace `tf_agents.metrics.py_metrics`, and add to it."""

from tf_metrics.py_metrics._counters import (
    CounterMetric,
    EnvironmentSteps,
    NumberOfEpisodes,
    StepsPerSecond,
)
from tf_metrics.py_metrics._deque import NumpyDeque
from tf_metrics.py_metrics._episodes import (
    AverageEpisodeLengthMetric,
    AverageReturnMetric,
    EpisodeLengthMetric,
    EpisodeReturnMetric,
)
from tf_metrics.py_metrics._outcomes import InfoMetric, TruncationRate
from tf_metrics.py_metrics._streaming import StreamingMetric
from tf_metrics.py_metrics._windowed import ScalarMetric

__all__ = [
    "AverageEpisodeLengthMetric",
    "AverageReturnMetric",
    "CounterMetric",
    "EnvironmentSteps",
    "EpisodeLengthMetric",
    "EpisodeReturnMetric",
    "InfoMetric",
    "NumberOfEpisodes",
    "NumpyDeque",
    "ScalarMetric",
    "StepsPerSecond",
    "StreamingMetric",
    "TruncationRate",
]
