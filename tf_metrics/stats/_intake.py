"""Brings values and other loggers' Stats into a logger's tree. The caller holds the lock."""

from __future__ import annotations

from collections.abc import Mapping

from tf_metrics._core import alerts, checks, nest
from tf_metrics._core.empty import EMPTY
from tf_metrics._core.nest import Path
from tf_metrics._core.types import Data
from tf_metrics.stats._base import StatsBase
from tf_metrics.stats._choice import Chooser, Settings
from tf_metrics.stats._numbers import NumberStats
from tf_metrics.stats._series import MeanStats
from tf_metrics.stats._tree import Leaves, Tree, naming
from tf_metrics.stats._undo import Undo


class Intake:
    """Checks all that a call brings before it adds any of it, and warns once of a key's NaN."""

    def __init__(self, tree: Tree, chooser: Chooser) -> None:
        self._tree, self._chooser = tree, chooser
        self._warned: set[Path] = set()

    def open(self, path: Path, settings: Settings, default: str) -> StatsBase:
        """Returns the Stats of a key, which is made if it is new."""
        with naming(path):
            stats = self._chooser.for_values(self._tree.get(path), settings, default)
        with Undo() as undo:
            self._tree.add({path: stats}, undo)
        return stats

    def log(
        self,
        leaves: list[tuple[Path, object]],
        settings: Settings,
        default: str,
        weight: object = None,
    ) -> list[StatsBase]:
        """Pushes each value to the Stats of its key. Returns those Stats."""
        targets, values = {}, []
        for path, value in leaves:
            with naming(path):
                stats = self._chooser.for_values(self._tree.get(path), settings, default)
                targets[path] = stats
                if weight is not None:
                    _mean(stats)
                values.append((path, value if value is EMPTY else stats._accept(value)))
        with Undo() as undo:
            self._tree.add(targets, undo)
            for path, value in values:
                with naming(path):
                    self.push(path, targets[path], value, weight)
        return list(targets.values())

    def push(self, path: Path, stats: StatsBase, value: object, weight: object) -> None:
        if isinstance(stats, NumberStats) and value is not EMPTY:
            value = stats._accept(value) if weight is None else checks.number(stats._owner, value)
            if isinstance(value, float) and value != value:
                self._warn(path)
        if weight is None:
            stats.push(value)
        else:
            _mean(stats).push_weighted(value, weight)

    def merge(self, incoming: Mapping[Path, list[StatsBase]], undo: Undo) -> None:
        targets = {}
        for path, parts in incoming.items():
            with naming(path):
                targets[path] = self._chooser.for_merge(self._tree.get(path), parts)
        self._tree.add(targets, undo)
        for path, stats in targets.items():
            stats._keep(undo)
            with naming(path):
                stats.merge(incoming[path])

    def restored(self, path: Path, kind: str, data: Data) -> StatsBase:
        """Makes a Stats from saved state, for the key `path`. It is not added."""
        stats, before = self._chooser.restored(kind, data), self._tree.get(path)
        if before is not None and before._reducer == stats._reducer:
            stats._learn_from(before)
        return stats

    def remove(self, path: Path) -> None:
        self._warned -= {path + rest for rest, _ in self._tree.below(path)} if path else set()
        self._tree.remove(path)

    def warn_of_tensors(self, leaves: Leaves, above: Path = ()) -> None:
        """A NaN in a PyTorch tensor shows only once its Stats has been read."""
        for path, stats in leaves:
            if stats._found_nan:
                self._warn(above + path)

    def _warn(self, path: Path) -> None:
        if path not in self._warned:
            self._warned.add(path)
            alerts.warn(
                f"MetricsLogger key {nest.show(path)} was given NaN. It is skipped, so the key's "
                "result covers only its other values. Run.log writes a NaN as it is."
            )


def _mean(stats: StatsBase) -> MeanStats:
    if not isinstance(stats, MeanStats):
        raise ValueError(f'a weight needs reduce="mean", and it is logged as {stats._reducer!r}.')
    return stats
