"""Turns a logger's Stats into plain values."""

from __future__ import annotations

from tf_metrics._core.nest import Path
from tf_metrics.stats._base import StatsBase
from tf_metrics.stats._tree import Leaves, naming


def peek(path: Path, stats: StatsBase, compile: bool, latest_merged_only: bool) -> object:
    with naming(path):
        if latest_merged_only:  # A subclass need not take this argument.
            return stats.peek(compile=compile, latest_merged_only=True)
        return stats.peek(compile=compile)


def reduce(path: Path, stats: StatsBase, compile: bool) -> object:
    with naming(path):
        return stats.reduce(compile=compile)


def unwrapped(value: object) -> object:
    """As in RLlib's `compile`, a list of one item stands for that item."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def rate(path: Path, stats: StatsBase) -> object:
    with naming(path):
        if not stats.has_throughputs:
            raise ValueError("it was not logged with with_throughput=True.")
        return stats.throughputs


def rates(leaves: Leaves, suffix: str) -> list[tuple[Path, object]]:
    """Returns the rates of those that have one, with `suffix` added to their keys."""
    return [
        ((*path[:-1], f"{path[-1]}{suffix}"), stats.throughputs)
        for path, stats in leaves
        if stats.has_throughputs
    ]
