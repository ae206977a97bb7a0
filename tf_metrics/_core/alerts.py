"""The one channel for warnings. It imports no NumPy, so `--help` stays quick."""

from __future__ import annotations

import sys
import warnings
from types import FrameType


class MetricsWarning(UserWarning):
    """The category of every warning of tf_metrics, for `warnings.filterwarnings`."""

    __module__ = "tf_metrics"


def warn(message: str, category: type[MetricsWarning] = MetricsWarning) -> None:
    """Warns at the nearest line outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "tf_metrics":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, level)
