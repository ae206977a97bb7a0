"""Reads a value for each lane out of an environment's `info`.

An info is a dict of one lane's values, a dict of arrays with Gymnasium's `_key` masks, or a list
with a dict for each lane. Each may nest the others.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_metrics._core import checks, paths
from tf_metrics._core.paths import Path

_FINAL = "final_info"
# Gymnasium's vector RecordEpisodeStatistics puts this beside `final_info`, not into it.
_STATISTICS = "episode"


def read(owner: str, info: Any, path: Path, shape: tuple[int, ...] | None) -> tuple[Any, Any]:
    """Returns the values at `path` as float64, and which lanes have one.

    Both broadcast to `shape`, which is None if the lanes are not known. Where a lane has a
    `final_info`, that is read: the rest of its info is then about the next episode.
    """
    values, present = _read(owner, info, path, shape)
    final, is_final = _child(info, _FINAL)
    if final is None or path[0] == _FINAL:
        return values, present
    last_values, last_present = _read(owner, final, path, shape)
    if path[0] == _STATISTICS:
        is_final = is_final & last_present
    return np.where(is_final, last_values, values), np.where(is_final, last_present, present)


def has_final(info: Any) -> bool:
    return _child(info, _FINAL)[0] is not None


def _read(owner: str, node: Any, path: Path, shape: tuple[int, ...] | None) -> tuple[Any, Any]:
    present: Any = np.True_
    for key in path:
        node, mask = _child(node, key)
        if node is None:
            return np.float64(0), np.False_
        present = present & mask
    if _is_objects(node):
        present = present & _filled(node)
        node = [0 if item is None else item for item in node]
    what = f"a number for each lane at the key {paths.show(path)}"
    values = checks.numeric(owner, what, node).astype(np.float64)
    if values.shape != shape and (shape is not None or values.ndim > 1):
        wanted = "() or (lanes,)" if shape is None else shape
        raise ValueError(f"{owner}: expected {what}, of shape {wanted}, got shape {values.shape}.")
    return values, present


def _child(node: Any, key: Any) -> tuple[Any, Any]:
    """Returns what `node` holds under `key`, or None, and the lanes that it is valid for."""
    if hasattr(node, "_asdict"):
        node = node._asdict()
    if isinstance(node, Mapping):
        child, mask = node.get(key), node.get(f"_{key}")
        if isinstance(mask, np.ndarray) and mask.dtype == bool:
            return child, mask
        return child, _filled(child) if _is_objects(child) or type(child) is list else np.True_
    if isinstance(node, list | tuple) or _is_objects(node):
        children = np.fromiter((_child(lane, key)[0] for lane in node), object, len(node))
        filled = _filled(children)
        return children if filled.any() else None, filled
    return None, np.False_


def _is_objects(node: Any) -> bool:
    """Whether `node` has any object for each lane, with None where there is none."""
    return isinstance(node, np.ndarray) and node.dtype == object and node.ndim == 1


def _filled(lanes: Any) -> np.ndarray:
    return np.array([lane is not None for lane in lanes], bool)
