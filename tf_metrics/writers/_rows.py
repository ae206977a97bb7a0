"""Turns what is given to `write` into a flat row."""

from __future__ import annotations

import enum
import json
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tf_metrics._core import checks, paths, results
from tf_metrics._core.text import encodable
from tf_metrics.stats import StatsBase

# Each value is None, a bool, an int, a float, a str, or a numeric array with at least one axis.
Row = dict[str, Any]

_PLAIN = frozenset({float, int, bool, str, type(None)})


def flatten(values: Any) -> Row:
    """Returns a snapshot of a nested mapping or a list of metrics."""
    if isinstance(values, Mapping):
        leaves = _of_mapping(values, "")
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


def describe(values: np.ndarray) -> dict[str, float]:
    """Summarises an array for a backend that has no histograms."""
    if not values.size:
        return {"count": 0}
    with np.errstate(invalid="ignore", over="ignore"):
        found = {name: float(getattr(values, name)()) for name in ("mean", "min", "max")}
    return {"count": values.size, **found}


def _of_mapping(values: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        key = prefix + (name if type(name) is str else results.join(*paths.of_key(name)))
        if isinstance(value, StatsBase):
            value = value.peek()
        if type(value) in _PLAIN:
            yield key, value
        elif isinstance(value, Mapping):
            yield from _of_mapping(value, key + "/")
        else:
            yield key, _converted(key, value)


def _of_metrics(metrics: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for metric in results.members(metrics):
        if not (hasattr(metric, "result") and hasattr(metric, "name")):
            raise TypeError(checks.expected("write", "a metric", metric))
        if not results.is_empty(metric):
            tag, result = results.tag(metric), getattr(metric, "_labelled_result", metric.result)()
            if getattr(metric, "_is_histogram", False):
                yield tag, _converted(tag, result)
            else:
                yield from ((tag + suffix, x) for suffix, x in results.leaves(tag, result))


def _converted(key: str, value: Any) -> Any:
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
