"""Statistics over a window of numbers."""

from __future__ import annotations

import math
import sys
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tf_metrics._core import checks, statistics
from tf_metrics._core.checks import PLAIN_NUMBERS
from tf_metrics._core.statistics import TABLE, Part, Statistic
from tf_metrics._core.types import Data, Floats, Nest
from tf_metrics.history_buffer import HistoryBuffer
from tf_metrics.stats._numbers import NumberStats, part_of

if TYPE_CHECKING:
    from typing_extensions import Self

# Without a window, values are folded into a few terms this many at a time.
_BLOCK = 256


def leaf_window(owner: str, window: float | None, is_leaf: bool) -> int | None:
    """Checks `window`, and returns it where it binds: at a leaf."""
    size = math.inf if window is None else checks.capacity(owner, "window", window)
    return int(size) if is_leaf and math.isfinite(size) else None


class SeriesStats(NumberStats):
    """The base of statistics over the latest numbers.

    >>> left, right, root = MeanStats(), MeanStats(), MeanStats(is_root=True, is_leaf=False)
    >>> for _ in range(99):
    ...     left.push(0)
    >>> right.push(100)
    >>> root.merge([left.reduce(compile=False), right.reduce(compile=False)])
    >>> root.peek()
    1.0

    `push` takes a number, or a NumPy, TensorFlow or PyTorch scalar. A subclass of your own sets
    `stats_cls_identifier` and defines `_np_reduce_fn(values)`, which gets an array without NaN.

    Args:
        window: How many pushes a leaf holds. None or `np.inf` is all since the last `reduce`.
        is_root: Whether it is the top of a tree of workers.
        is_leaf: Whether it is at the bottom.
    """

    # Where a few terms can stand for any number of values: the value that changes no result, and
    # the name of the tensor method that folds values on their device.
    _device_fold: ClassVar[tuple[float, str] | None] = None

    def __init__(
        self, window: float | None = None, is_root: bool = False, is_leaf: bool = True
    ) -> None:
        size = leaf_window(type(self).__name__, window, is_leaf)
        super().__init__(is_root, is_leaf, size)
        self._window = window
        self._recent = HistoryBuffer(size or math.inf)
        self._binds = size is not None
        self._folds = size is None and self._device_fold is not None
        self._room = _BLOCK if self._folds else -1  # Pushes until the next fold.
        self._on_device: dict[Hashable, tuple[Nest, Nest, int]] = {}

    def push(self, value: Nest) -> None:
        """Adds a number."""
        if type(value) not in PLAIN_NUMBERS or self._waiting:
            self._push_slowly(value)
            if self._folds and len(self._waiting) >= _BLOCK:
                self._fold_on_device()
            return
        self._recent.update(value)
        self._room -= 1
        if not self._room:
            self._absorb(self._own())
            self._recent.clear()
            self._room = _BLOCK

    def __len__(self) -> int:
        return self._held()[2]

    def _np_reduce_fn(self, values: Floats) -> object:
        raise NotImplementedError(f"{self._owner} defines no _np_reduce_fn(values).")

    @property
    def _statistic(self) -> Statistic:  # type: ignore[override]
        return Statistic(self._np_reduce_fn)

    def _own(self) -> Part:
        return part_of(self._recent._tail(None).tolist())

    def _continue_in(self, other: Self) -> None:
        if self._binds:
            self._read_waiting()
            other._recent._append(self._recent._tail(None))
        else:
            super()._continue_in(other)

    def _after_reduce(self) -> None:
        super()._after_reduce()
        self._recent.clear()

    def _fold_on_device(self) -> None:
        """Folds the waiting tensors into one part a device, without reading any."""
        assert self._device_fold
        torch, (neutral, method) = sys.modules["torch"], self._device_fold
        waiting = list(self._waiting)
        self._waiting.clear()
        self._absorb(part_of([value for value in waiting if type(value) is float]))
        tensors = [value for value in waiting if type(value) is not float]
        for device in {tensor.device for tensor in tensors}:
            wide = torch.float32 if device.type == "mps" else torch.float64
            block = torch.stack([tensor.to(wide) for tensor in tensors if tensor.device == device])
            skipped = block.isnan()
            term, count, size = self._on_device.get(device, (block.new_full((), neutral), 0, 0))
            terms = torch.cat([block.masked_fill(skipped, neutral), term[None]])
            folded = getattr(terms, method)(), count + (~skipped).sum(), size + len(block)
            self._on_device[device] = folded

    def _read_waiting(self) -> None:
        if self._waiting:
            super()._read_waiting()
        while self._on_device:
            _, (term, count, size) = self._on_device.popitem()
            self._absorb(([float(term)], int(count), size))

    def _settings(self) -> Data:
        return {**super()._settings(), "window": self._window}

    def _dump(self) -> Data:
        return {**super()._dump(), "recent": self._recent._dump()}

    def _load(self, data: Data) -> None:
        super()._load(data)
        self._recent._load(data["recent"])


class MeanStats(SeriesStats):
    """The mean. Merged, every value weighs the same, whichever worker pushed it."""

    stats_cls_identifier = "mean"
    _statistic = TABLE["mean"]
    _device_fold = 0.0, "sum"

    def peek(self, compile: bool = True, latest_merged_only: bool = False) -> Any:
        if compile and not (latest_merged_only or self._folds or self._waiting or self._merged[2]):
            # A search for NaN costs as much as the sum, so it waits until the sum shows one.
            values = self._recent._tail(None).tolist()
            if values and not math.isnan(total := statistics.exact_sum(values)):
                return total / len(values)
        return super().peek(compile, latest_merged_only)


class MinStats(SeriesStats):
    """The least value."""

    stats_cls_identifier = "min"
    _statistic = TABLE["min"]
    _device_fold = math.inf, "min"


class MaxStats(SeriesStats):
    """The greatest value."""

    stats_cls_identifier = "max"
    _statistic = TABLE["max"]
    _device_fold = -math.inf, "max"


class PercentilesStats(SeriesStats):
    """A dict of percentile to value. With `compile=False`, `peek` gives the sorted values.

    It holds and ships every value, so without a window it grows until `reduce`.

    Args:
        percentiles: Numbers from 0 to 100. By default 0, 50, 75, 90, 95, 99 and 100.
        window: As for `SeriesStats`, like `is_root` and `is_leaf`.
    """

    stats_cls_identifier = "percentiles"

    def __init__(
        self,
        percentiles: Sequence[float] | None = None,
        window: float | None = None,
        is_root: bool = False,
        is_leaf: bool = True,
    ) -> None:
        super().__init__(window, is_root, is_leaf)
        levels = [0, 50, 75, 90, 95, 99, 100] if percentiles is None else percentiles
        if np.ndim(levels) != 1 or not all(0 <= level <= 100 for level in levels):
            raise ValueError(checks.expected(self._owner, "percentiles from 0 to 100", percentiles))
        self._percentiles = list(levels)

    def _present(self, part: Part, compile: bool) -> list[float] | dict[float, float]:
        if not compile:
            return sorted(part[0])
        found = statistics.quantiles(np.array(part[0], float), [p / 100 for p in self._percentiles])
        return dict(zip(self._percentiles, found, strict=True))

    def _check_merge(self, incoming: list[Self]) -> None:
        super()._check_merge(incoming)
        for other in incoming:
            if other._percentiles != self._percentiles:
                wanted = f"the percentiles {self._percentiles} to merge"
                raise ValueError(checks.expected(self._owner, wanted, other._percentiles))

    def _settings(self) -> Data:
        return {**super()._settings(), "percentiles": self._percentiles}
