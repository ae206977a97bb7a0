"""How to tell TF-Agents' metrics apart, and what they expect of ours. It imports no TensorFlow."""

from __future__ import annotations

import abc
import sys


def imported_class(module: str, name: str) -> abc.ABCMeta | None:
    """Returns a class of `tf_agents.metrics` if the user has imported it."""
    return getattr(sys.modules.get(f"tf_agents.metrics.{module}"), name, None)


def prefix_of(metric: object) -> str:
    """TF-Agents' in-graph metrics keep their prefix private."""
    return getattr(metric, "prefix", None) or getattr(metric, "_prefix", "")


def is_in_graph(metric: object) -> bool:
    """Whether `metric` is a `TFStepMetric`, ours or TF-Agents'."""
    return hasattr(metric, "init_variables")
