"""Brings what workers' loggers ship into the driver's logger."""

from __future__ import annotations

from collections.abc import Hashable

from tf_metrics._core import nest
from tf_metrics._core.nest import Path
from tf_metrics._core.types import Data
from tf_metrics.metrics_logger import MetricsLogger
from tf_metrics.reporting import _logged
from tf_metrics.reporting._workers import LOG, Shipped
from tf_metrics.stats import LifetimeSumStats, StatsBase


class Inbox:
    """Keeps each worker's Stats apart until the report. Counters pass at once, for the step gate.

    A worker may answer many times for one report. Merging each answer as it came would restart its
    windows, and average its EMAs with their own past.
    """

    def __init__(self, logger: MetricsLogger) -> None:
        self._logger = logger
        self._kept: dict[tuple[Hashable, Path], StatsBase] = {}

    def add(self, worker: Hashable, shipped: Shipped) -> None:
        for path, stats in nest.by_key(shipped):
            is_counter = path in _logged.COUNTERS or isinstance(stats, LifetimeSumStats)
            if is_counter or not isinstance(stats, StatsBase):
                self._merge(path, stats)
                continue
            kept = self._kept.get((worker, path))
            if kept is None or (kept._kind, kept._settings()) != (stats._kind, stats._settings()):
                if kept is not None:
                    self._merge(path, kept)
                kept = self._kept[worker, path] = stats.clone()
            stats._hand_to(kept)

    def deliver(self) -> None:
        while self._kept:
            _, path = key = next(iter(self._kept))
            self._merge(path, self._kept.pop(key))

    def dump(self) -> list[tuple[Path, str, Data]]:
        return [(path, stats._kind, stats._dump()) for (_, path), stats in self._kept.items()]

    def load(self, data: list[tuple[Path, str, Data]]) -> None:
        """What was kept stands apart from later answers, since workers have no lasting names."""
        self._kept = {
            (object(), path): self._logger._stats_from(kind, saved) for path, kind, saved in data
        }

    def _merge(self, path: Path, stats: object) -> None:
        """A key that does not fit costs no other key."""
        logger = self._logger
        try:
            _logged.check_counter(path, stats)
            with logger._lock:
                if isinstance(stats, LifetimeSumStats) and _logged.is_logged_here(logger, path):
                    # A leaf takes no merge, but for a counter a push is the same.
                    stats._check_shipped()
                    logger.log_value(path, stats.peek(), reduce="lifetime_sum")
                else:
                    logger.aggregate([{path: stats}])
        except (TypeError, ValueError) as error:
            LOG.error("A worker's %s is left out of the report. %s", nest.show(path), error)
