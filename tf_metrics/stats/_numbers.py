"""The base of numeric statistics: exact parts, and PyTorch tensors that wait on their device."""

from __future__ import annotations

import abc
import collections
import math
import sys
from collections.abc import Sequence
from typing import SupportsFloat

from tf_metrics._core import checks
from tf_metrics._core.statistics import NOTHING, Part, Statistic
from tf_metrics._core.types import Data, Nest
from tf_metrics.stats._base import StatsBase


def part_of(values: Sequence[float]) -> Part:
    size = len(values)
    if math.isnan(sum(values)):
        values = [value for value in values if not math.isnan(value)]
    return values, len(values), size


class NumberStats(StatsBase):
    """A statistic of numbers. NaN is skipped, and the statistic of nothing is NaN."""

    _statistic: Statistic

    def __init__(self, is_root: bool, is_leaf: bool, horizon: int | None) -> None:
        """`horizon` is how many of the latest pushes can still affect the result."""
        super().__init__(is_root, is_leaf)
        self._merged: Part = NOTHING
        # Tensors not yet read, and to keep the order, the numbers that came after them.
        self._waiting: collections.deque[Nest] = collections.deque(maxlen=horizon)

    @abc.abstractmethod
    def _own(self) -> Part:
        """A part for the values pushed here and not yet moved to `_merged`."""

    def _accept(self, value: Nest) -> SupportsFloat:
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(value, torch.Tensor):
            return checks.number(self._owner, value)
        if value.numel() != 1 or value.is_complex():
            raise ValueError(
                f"{self._owner}: expected one number, got {value.dtype} of {tuple(value.shape)}."
            )
        return value.detach().reshape(()).clone()

    def _push_slowly(self, value: SupportsFloat) -> None:
        value = self._accept(value)
        if type(value) is float and not self._waiting:
            self.push(value)
        else:
            self._waiting.append(value)

    def _read_waiting(self) -> None:
        values = [float(value) for value in self._waiting]
        self._waiting.clear()
        for value in values:
            self.push(value)

    def _held(self) -> Part:
        self._read_waiting()
        own = self._own()
        return self._combine([self._merged, own]) if self._merged[2] else own

    def _combine(self, parts: list[Part]) -> Part:
        return self._statistic.merge(parts)

    def _absorb(self, part: Part) -> None:
        self._merged = self._combine([self._merged, part])

    def _present(self, part: Part, compile: bool) -> object:
        value = self._statistic.finish(part)
        return value if compile else [value]

    def _after_reduce(self) -> None:
        self._merged = NOTHING

    def _dump(self) -> Data:
        self._read_waiting()
        return {**super()._dump(), "merged": self._merged}

    def _load(self, data: Data) -> None:
        super()._load(data)
        terms, count, size = data["merged"]
        self._merged = [float(term) for term in terms], int(count), int(size)
