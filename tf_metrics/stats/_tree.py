"""Holds a logger's Stats by their keys."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Hashable, Iterator, Mapping
from typing import TypeAlias

from tf_metrics._core import nest
from tf_metrics._core.nest import Path
from tf_metrics.stats._base import StatsBase
from tf_metrics.stats._undo import Undo

Branch: TypeAlias = "dict[Hashable, StatsBase | Branch]"
Leaves: TypeAlias = list[tuple[Path, StatsBase]]


def named(path: Path, error: Exception) -> Exception:
    """Returns a refusal with the key added."""
    kind = TypeError if isinstance(error, TypeError) else ValueError
    return kind(f"MetricsLogger key {nest.show(path)}: {error}")


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds the key to a refusal."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise named(path, error) from None


class Tree:
    """Nested dicts, none of them empty. One assignment adds or removes a key."""

    def __init__(self, stats: Mapping[Path, StatsBase]) -> None:
        self._top: Branch = nest.build(stats.items())
        self.start_interval()

    def start_interval(self) -> None:
        """A new key's first rate counts from here: its first value is for work already done."""
        self._started = time.perf_counter()

    def __contains__(self, path: Path) -> bool:
        return bool(path) and self._node(path) is not None

    def get(self, path: Path) -> StatsBase | None:
        node = self._node(path)
        return None if isinstance(node, dict) else node

    def below(self, path: Path = ()) -> Leaves:
        """Returns the Stats at or under `path`, each with the rest of its own path."""
        node = self._node(path)
        return [] if node is None else list(nest.walk(node))

    def add(self, targets: Mapping[Path, StatsBase], undo: Undo) -> None:
        """Adds the new ones among `targets`. No key may be both a value and a branch."""
        for path, stats in targets.items():
            if not path:
                raise ValueError("MetricsLogger: expected a key, got none.")
            depth, node = self._descend(path)
            if node is stats and depth == len(path):
                continue
            if depth == len(path) or not isinstance(node, dict):
                key = nest.show(path[:depth])
                raise ValueError(
                    f"MetricsLogger key {key} cannot hold both a value and other keys."
                )
            if stats.has_throughputs:
                stats.initialize_throughput_reference_time(self._started)
            undo.add(functools.partial(self.remove, path))
            node.update(nest.build([(path[depth:], stats)]))

    def remove(self, path: Path) -> None:
        """Removes a key if it is there, and the branches that held nothing else."""
        if path in self:
            while isinstance(parent := self._node(path[:-1]), dict):
                if len(parent) > 1 or parent is self._top:
                    del parent[path[-1]]
                    return
                path = path[:-1]

    def keep(self, undo: Undo) -> Leaves:
        """Returns every Stats, ready to be reduced under `undo`, and starts a new interval."""
        leaves = self.below()
        for _, stats in leaves:
            stats._keep(undo)
        undo.attributes(self)
        self.start_interval()
        return leaves

    def _node(self, path: Path) -> StatsBase | Branch | None:
        depth, node = self._descend(path)
        return node if depth == len(path) else None

    def _descend(self, path: Path) -> tuple[int, StatsBase | Branch]:
        """Follows `path` as far as it exists. Returns how far that is, and what is there."""
        node: StatsBase | Branch = self._top
        for depth, name in enumerate(path):
            if not isinstance(node, dict) or name not in node:
                return depth, node
            node = node[name]
        return len(path), node
