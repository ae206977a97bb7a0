"""Pairs a step with its `info`, and reads a value for each lane out of that.

An info is a dict of one lane's values, a dict of arrays with Gymnasium's `_key` masks, or a list
with a dict for each lane. Each may nest the others.
"""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Protocol

import numpy as np

from tf_metrics._core import checks, nest
from tf_metrics._core.nest import Path
from tf_metrics._core.types import Array, Flags, Nest, Step

if TYPE_CHECKING:
    from tf_metrics._engine.episodes import Engine

_FINAL = "final_info"
# Gymnasium's vector RecordEpisodeStatistics puts this beside `final_info`, not into it.
_STATISTICS = "episode"


class TakesSteps(Protocol):
    def observe(self, step: Step, /) -> None: ...


class Reader(abc.ABC):
    """Takes a step and its info, in one call or in two, and then passes the step on."""

    reads_types_alone = False

    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._waiting: Step | None = None

    def before(self, engine: Engine, inner: TakesSteps) -> Reader:
        """Passes steps to `inner`, which is `engine` or leads to it."""
        self.engine, self.inner = engine, inner
        return self

    def reset(self) -> None:
        self._waiting = None

    def begin(self, info: object, chosen: Flags) -> None:  # noqa: B027
        """Takes the info of a reset of the `chosen` lanes."""

    def observe(self, step_or_info: Nest, *info: object) -> None:
        if not hasattr(step_or_info, "next_step_type"):
            step, self._waiting = self._waiting, None
            self._take(step, step_or_info)
        elif info:
            self._take(step_or_info, *info)
        elif self._waiting is None:
            self._waiting = nest.map_leaves(checks.copied, step_or_info)
        else:
            raise ValueError(
                f"{self._owner}: a step came with no info. List it in info_observers too, which "
                "PyDriver and train.Actor have. If a Run holds it, list the run alone in both. "
                "gym_wrappers.observe and metric_utils.evaluate pass the info themselves. TFDriver "
                "and the Dynamic drivers have none: there, put the value into the observation, and "
                "read it with EpisodeMetric."
            )

    @abc.abstractmethod
    def _take(self, step: Step | None, info: object) -> None: ...

    def _needs_steps(self, what: str) -> ValueError:
        return ValueError(
            f"{self._owner}: {what} needs each step before its info. "
            "List it in observers as well as in info_observers."
        )


def read(
    owner: str, info: object, path: Path, shape: tuple[int, ...] | None
) -> tuple[Array, Flags]:
    """Returns the values at `path` as float64, and which lanes have one.

    Both broadcast to `shape`, which is None if the lanes are not known. Where a lane has a
    `final_info`, that is read: the rest of its info is then about the next episode.
    """
    values, present = _numbers(owner, info, path, shape)
    last, is_final = final(info)
    if last is None or path[0] == _FINAL:
        return values, present
    last_values, last_present = _numbers(owner, last, path, shape)
    if path[0] == _STATISTICS:
        is_final = is_final & last_present
    return np.where(is_final, last_values, values), np.where(is_final, last_present, present)


def final(info: object) -> tuple[Nest, Flags]:
    """The `final_info`, or None, and the lanes that have one."""
    return _child(info, _FINAL)


def find(node: Nest, path: Path) -> tuple[Nest, Flags]:
    """Returns what lies at `path`, or None, and the lanes that it is valid for."""
    present: Nest = np.True_
    for key in path:
        node, mask = _child(node, key)
        if node is None:
            return None, np.array(False)
        present = present & mask
    return node, present


def filled(lanes: Nest) -> Flags:
    return np.array([lane is not None for lane in lanes], bool)


def _numbers(
    owner: str, info: object, path: Path, shape: tuple[int, ...] | None
) -> tuple[Array, Flags]:
    node, present = find(info, path)
    if node is None:
        return np.zeros(()), present
    if _is_objects(node):
        present = present & filled(node)
        node = [0 if item is None else item for item in node]
    what = f"a number for each lane at the key {nest.show(path)}"
    values = checks.numeric(owner, what, node).astype(np.float64)
    if values.shape != shape and (shape is not None or values.ndim > 1):
        wanted = "() or (lanes,)" if shape is None else shape
        raise ValueError(f"{owner}: expected {what}, of shape {wanted}, got shape {values.shape}.")
    return values, present


def _child(node: Nest, key: object) -> tuple[Nest, Nest]:
    if (named := nest.fields(node)) is not None:
        child, mask = named.get(key), named.get(f"_{key}")
        if isinstance(mask, np.ndarray) and mask.dtype == bool:
            return child, mask
        return child, filled(child) if _is_objects(child) or type(child) is list else np.True_
    if isinstance(node, list | tuple) or _is_objects(node):
        children = np.fromiter((_child(lane, key)[0] for lane in node), object, len(node))
        held = filled(children)
        return children if held.any() else None, held
    return None, np.False_


def _is_objects(node: object) -> bool:
    """Whether `node` has any object for each lane, with None where there is none."""
    return isinstance(node, np.ndarray) and node.dtype == object and node.ndim == 1
