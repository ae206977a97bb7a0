"""Maps a scalar, vector or nested reward to a flat row of components, and back."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tf_metrics._core import checks
from tf_metrics._core.paths import Path


def _is_array(value: Any) -> bool:
    """Whether a list only spells out an array, as `[1.0, 2.0]` does, rather than nests arrays."""
    if isinstance(value, list | tuple):
        return all(_is_array(item) for item in value)
    return not isinstance(value, Mapping) and np.ndim(value) == 0


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _leaves(value[key], (*path, (key,)))
    elif isinstance(value, list | tuple) and not _is_array(value):
        for index, item in enumerate(value):
            yield from _leaves(item, (*path, index))
    else:
        yield path, value


def _nest(leaves: list[tuple[Path, Any]]) -> Any:
    if not leaves[0][0]:
        return leaves[0][1]
    groups: dict[Any, list[tuple[Path, Any]]] = {}
    for path, leaf in leaves:
        groups.setdefault(path[0], []).append((path[1:], leaf))
    if isinstance(leaves[0][0][0], tuple):
        return {key[0]: _nest(group) for key, group in groups.items()}
    return [_nest(group) for group in groups.values()]


class Layout(tuple[tuple[Path, tuple[int, ...]], ...]):
    """The path and shape of each leaf. In a path, `(key,)` enters a dict and an int a list."""

    __slots__ = ()

    @property
    def width(self) -> int:
        """The number of components."""
        return sum(math.prod(shape) for _, shape in self)

    def build(self, components: np.ndarray, leaf: Callable[[Any], Any] = lambda x: x) -> Any:
        """Arranges `components`, shaped `[..., width]`, like the reward that they came from."""
        leaves, start = [], 0
        for path, shape in self:
            stop = start + math.prod(shape)
            part = components[..., start:stop].reshape(components.shape[:-1] + shape)
            leaves.append((path, leaf(part[()])))
            start = stop
        return _nest(leaves)

    def __str__(self) -> str:
        return str(_nest([(path, shape or "scalar") for path, shape in self]))


SCALAR = Layout([((), ())])


def flatten(owner: str, value: Any, outer: tuple[int, ...]) -> tuple[Layout, np.ndarray]:
    """Returns the layout of `value` and its components, shaped `[*outer, width]`."""
    entries, parts = [], []
    for path, leaf in _leaves(value):
        part = checks.numeric(owner, "a numeric reward", leaf)
        if part.shape[: len(outer)] != outer or not part.size:
            raise ValueError(
                f"{owner}: expected a reward for each step type, of shape {outer} or with "
                f"further axes, got shape {part.shape}."
            )
        entries.append((path, part.shape[len(outer) :]))
        parts.append(part.reshape(*outer, -1))
    if not parts:
        raise ValueError(checks.expected(owner, "a numeric reward", value))
    return Layout(entries), parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
