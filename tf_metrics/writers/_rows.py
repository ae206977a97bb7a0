"""Turns what is given to `write` into a flat row."""

from __future__ import annotations

import enum
import json
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import numpy as np

from tf_metrics import _results
from tf_metrics._core import checks, nest
from tf_metrics._core.text import encodable
from tf_metrics._core.types import Array, Nest
from tf_metrics.stats import StatsBase

# Each value is None, a bool, an int, a float, a str, or a numeric array with at least one axis.
Value: TypeAlias = bool | int | float | str | Array | None
Row: TypeAlias = dict[str, Value]

_PLAIN = frozenset({float, int, bool, str, type(None)})


def flatten(values: object) -> Row:
    """Returns a snapshot of a nested mapping or a list of metrics."""
    if isinstance(values, Mapping):
        leaves = _of_mapping(values)
    elif isinstance(values, Iterable) and not isinstance(values, str | bytes):
        leaves = _of_metrics(values)
    else:
        raise TypeError(checks.expected("write", "a mapping or a list of metrics", values))
    row: Row = {}
    for name, value in leaves:
        key = encodable(name)
        if key in row or not key:
            raise ValueError(f"write: expected distinct, non-empty keys, got {key!r}.")
        row[key] = encodable(value) if type(value) is str else value
    return row


def describe(values: Array) -> dict[str, float]:
    """Summarises an array for a backend that has no histograms."""
    if not values.size:
        return {"count": 0}
    with np.errstate(invalid="ignore", over="ignore"):
        found = {name: float(getattr(values, name)()) for name in ("mean", "min", "max")}
    return {"count": values.size, **found}


def _of_mapping(values: object) -> Iterator[tuple[str, Value]]:
    for path, value in nest.walk(values, nest.always):
        key = path[0] if len(path) == 1 and type(path[0]) is str else _joined(path)
        if type(value) in _PLAIN:
            yield key, value
        elif isinstance(value, StatsBase):
            yield from _of_mapping({key: value.peek()})
        else:
            yield key, _converted(key, value)


def _joined(path: nest.Path) -> str:
    return "/".join(nest.join(*nest.of_key(name)) for name in path)


def _of_metrics(metrics: Iterable[object]) -> Iterator[tuple[str, Value]]:
    for metric in _results.members(metrics):
        if not (hasattr(metric, "result") and hasattr(metric, "name")):
            raise TypeError(checks.expected("write", "a metric", metric))
        tag = _results.tag(metric)
        yield from ((tag + suffix, value) for suffix, value in _results.points(metric))


def _converted(key: str, value: Nest) -> Value:
    if isinstance(value, enum.Enum):
        return value.name
    value = checks.on_host(value)
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if isinstance(value, str | bytes):
        return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    try:
        array = checks.numeric(f"write, key {key!r}", "a number, text or an array", value)
    except (TypeError, ValueError):
        if not isinstance(value, list | tuple | np.ndarray):
            raise
        # A list of mixed or ragged things, such as a report's episode media.
        return json.dumps(list(value), default=reprlib.repr, ensure_ascii=False, skipkeys=True)
    return array.copy() if array.ndim else array.item()
