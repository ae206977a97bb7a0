"""The mean of each logged key since the last row: from Python, a graph, XLA or a replica."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tf_metrics._core import checks, nest
from tf_metrics._core.text import encodable
from tf_metrics._core.types import Data, Floats, Nest
from tf_metrics._engine.backend import Window
from tf_metrics._tf import replicas
from tf_metrics.history_buffer import HistoryBuffer

_OWNER = "Run.log"


def leaves(values: object) -> list[tuple[str, Nest]]:
    """The flat key of each value. A list of numbers is one array, and None or `()` is no value."""
    found = [
        (encodable(nest.join(*path)), leaf)
        for path, leaf in nest.by_key(values, _is_numbers)
        if leaf is not None
    ]
    if any(not key for key, _ in found):
        raise ValueError(checks.expected(_OWNER, "a key for each value", values))
    return found


def _is_numbers(items: Nest) -> bool:
    return bool(items) and all(
        isinstance(x, int | float) or getattr(x, "shape", None) == () for x in items
    )


class Means:
    """A sum and a count for each key. A NaN is kept, and makes the mean NaN.

    Attributes:
        windows: By key, what Python has logged. Only their lifetime sums and counts matter.
    """

    # Those of the last closed run that a graph has logged to. The graph may outlive it.
    _last_closed: ClassVar[Means | None] = None

    def __init__(self) -> None:
        self.windows: dict[str, Window] = {}
        self._texts: dict[str, str] = {}
        # What a graph has logged, as `[sum, count]`, by key and replica.
        self._variables: dict[tuple[str, int | None], tf.Variable] = {}

    def add(self, values: list[tuple[str, Nest]]) -> None:
        """Takes eager values, or none if one is refused."""
        converted = [(key, self._converted(key, value)) for key, value in values]
        for key, value in converted:
            if isinstance(value, str):
                self._texts[key] = value
            elif value.size:
                self._window(key)._append(value)

    def add_in_graph(self, values: list[tuple[str, Nest]]) -> None:
        for key, value in values:
            tensor = tf.convert_to_tensor(
                value
                if any(map(tf.is_tensor, tf.nest.flatten(value)))
                else self._converted(key, value)
            )
            if not (tensor.dtype.is_floating or tensor.dtype.is_integer or tensor.dtype.is_bool):
                wanted = f"real numbers for {key!r} inside tf.function"
                raise TypeError(checks.expected(_OWNER, wanted, tensor.dtype.name))
            total = tf.reduce_sum(tf.cast(tensor, tf.float64))
            added = tf.stack([total, tf.cast(tf.size(tensor), tf.float64)])
            self._variable(key).assign_add(added, read_value=False)

    @property
    def has_values(self) -> bool:
        return any(self.dump().values())

    @contextlib.contextmanager
    def taking(self) -> Iterator[dict[str, float | str]]:
        """Gives the mean of each key that has a new value. If the block fails, they stay."""
        self._read_variables()
        sums = {key: window._lifetime() for key, window in dict(self.windows).items()}
        texts = dict(self._texts)
        yield {**{key: total / count for key, (count, total) in sums.items() if count}, **texts}
        for key, (count, total) in sums.items():
            now, grown = self.windows[key]._lifetime()  # Another thread may have logged since.
            self.windows[key]._restore(
                1, (), None, now - count, grown - total if now > count else 0.0
            )
        for key in texts:
            del self._texts[key]

    def close(self) -> None:
        self._discard()
        if self._variables:
            Means._last_closed = self

    @staticmethod
    def take_strays() -> list[str]:
        """The keys that a graph has logged to a closed run since this was last asked."""
        closed = Means._last_closed
        return closed._discard() if closed and tf.executing_eagerly() else []

    def dump(self) -> Data:
        sums = {key: np.array(each._lifetime()[::-1]) for key, each in dict(self.windows).items()}
        for (key, _), variable in dict(self._variables).items():
            sums[key] = sums.get(key, 0.0) + variable.numpy()
        return {
            "sums": {k: x.tolist() for k, x in sums.items() if x[1]},
            "texts": dict(self._texts),
        }

    def load(self, data: Data) -> None:
        self.windows.clear()
        for variable in self._variables.values():
            variable.assign([0.0, 0.0])
        for key, (total, count) in data["sums"].items():
            self._add_sum(key, total, count)
        self._texts = dict(data["texts"])

    def _discard(self) -> list[str]:
        """Forgets all numbers, and returns their keys."""
        self._read_variables()
        keys = list(self.windows)
        self.windows.clear()
        return keys

    def _window(self, key: str) -> Window:
        if key not in self.windows:
            self.windows.setdefault(key, HistoryBuffer(1))
        return self.windows[key]

    def _add_sum(self, key: str, total: float, count: float) -> None:
        window = self._window(key)
        held, before = window._lifetime()
        window._restore(1, (), None, held + int(count), before + float(total))

    def _read_variables(self) -> None:
        for (key, _), variable in dict(self._variables).items():
            total, count = variable.value().numpy()
            if count:
                variable.assign([0.0, 0.0], read_value=False)
                self._add_sum(key, total, count)

    def _variable(self, key: str) -> tf.Variable:
        place = key, replicas.current()
        if place not in self._variables:
            make = functools.partial(tf.Variable, np.zeros(2), trainable=False, name="logged")
            self._variables[place] = replicas.Replicas(_OWNER).make_one(make)
        return self._variables[place]

    @staticmethod
    def _converted(key: str, value: Nest) -> Floats | str:
        if isinstance(value, tf.distribute.DistributedValues) and not hasattr(value, "assign"):
            parts = tf.nest.flatten(value, expand_composites=True)
            value = np.concatenate([np.ravel(part.numpy()) for part in parts])
        value = checks.on_host(value)
        if isinstance(value, str | bytes):
            return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        if type(value) is int:
            value = checks.number(f"{_OWNER}, key {key!r}", value)
        array = checks.numeric(_OWNER, f"a number, an array or text for {key!r}", value)
        return array.astype(np.float64).ravel()


def is_finite(value: object) -> bool:
    return not isinstance(value, float) or math.isfinite(value)
