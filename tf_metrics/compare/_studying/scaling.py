"""Puts the scores of different tasks on one scale."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from tf_metrics._core import alerts
from tf_metrics.compare._estimating.tables import Table

# Tasks whose largest scores differ by more than this factor are on different scales.
_SAME_SCALE = 10


def warn_if_unlike(tasks: Sequence[str], tables: Iterable[Table], remedy: str) -> None:
    by_task = zip(*(table.columns() for table in tables), strict=True)
    sizes = np.array([np.abs(np.concatenate(columns)).max() for columns in by_task])
    large, small = int(sizes.argmax()), int(np.where(sizes > 0, sizes, np.inf).argmin())
    if sizes[large] > _SAME_SCALE * sizes[small]:
        alerts.warn(
            f"The tasks' scores differ in scale: they reach {sizes[large]:.4g} on "
            f"{tasks[large]!r} and {sizes[small]:.4g} on {tasks[small]!r}, so the large ones "
            f"decide the aggregates. {remedy}"
        )
