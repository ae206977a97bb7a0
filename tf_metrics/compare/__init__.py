"""Reads finished runs, and compares them across seeds. TensorFlow is imported for event files."""

from tf_metrics.compare._bootstrap import confidence_interval
from tf_metrics.compare._curves import Aligned, Curve, align
from tf_metrics.compare._estimators import iqm, optimality_gap, probability_of_improvement
from tf_metrics.compare._runs import read_runs, read_scalars

__all__ = [
    "Aligned",
    "Curve",
    "align",
    "confidence_interval",
    "iqm",
    "optimality_gap",
    "probability_of_improvement",
    "read_runs",
    "read_scalars",
]
