"""The labels by which episodes are grouped: from a function of the step, or from `info`."""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Collection

import numpy as np

from tf_metrics._core import checks, nest
from tf_metrics._core.types import Array, Flags, Label, Nest, Step
from tf_metrics._engine import infos, rules

MOST = 1000
_NONE = np.array(None)
_WANTED = "an int or text as the label from `by` (for whole floats, add .astype(int))"


def checked(owner: str, label: object) -> Label:
    if isinstance(label, str | bytes):
        return (
            label.decode(errors="backslashreplace")
            if isinstance(label, bytes)
            else str.__str__(label)
        )
    if isinstance(label, numbers.Integral | np.bool_):
        return int(label)
    raise TypeError(checks.expected(owner, _WANTED, label))


def order(label: Label | None) -> tuple[bool, Label | None]:
    """Sorts labels, so that workers agree whichever each saw first."""
    return isinstance(label, str), label


def of_endings(
    owner: str, given: Nest, ended: Flags, known: Collection[Label | None]
) -> tuple[Array | None, list[Label]]:
    """Returns an array with the label of each step that ends an episode, and the new labels."""
    array = np.asarray(checks.on_host(given), object if isinstance(given, list) else None)
    if array.dtype.kind not in "biuSUOT" or nest.fields(given) is not None:
        raise TypeError(checks.expected(owner, _WANTED, given))
    if type(given) in (int, bool, str, bytes):
        array = np.broadcast_to(array, ended.shape)
    if array.shape != ended.shape:
        raise ValueError(
            f"{owner}: expected a label for each lane, of shape {ended.shape}, "
            f"got shape {array.shape}."
        )
    names = [checked(owner, label) for label in array[ended].tolist()]
    if not names:
        return None, []
    new = [name for name in dict.fromkeys(names) if name not in known]
    if len(known) + len(new) > MOST:
        raise ValueError(
            f"{owner}: expected at most {MOST:,} labels, and {reprlib.repr(new[-1])} is one more. "
            "Let `by` give coarser ones."
        )
    found = np.empty(ended.shape, object)
    found[ended] = np.array(names, object)
    return found, new


class FromInfo(infos.Reader):
    """Finds each lane's label in `info`, and keeps it for the steps whose info lacks it."""

    def __init__(self, owner: str, path: nest.Path) -> None:
        super().__init__(owner)
        self._path = path
        self._reset_keys: list[object] = []
        # Each lane's label or None, and whether it is for an episode that has yet to start. These
        # outlast the metric's reset, since the environment will not tell them again.
        self.held: tuple[Array, Flags] = np.empty(0, object), np.empty(0, bool)

    def dump(self) -> list[list[Nest]]:
        return [each.tolist() for each in self.held]

    def load(self, saved: list[list[Nest]] | None) -> None:
        self.reset()
        labels, fresh = saved or ([], [])
        self.held = np.array(labels, object), np.array(fresh, bool)

    def __call__(self, step: Step) -> Array:
        """The engine's `by`."""
        return self._current.reshape(np.shape(step.step_type))

    def begin(self, info: object, chosen: Flags) -> None:
        """Takes the info of a reset of the `chosen` lanes."""
        labels, fresh = self._lanes(chosen.size)
        given, self._reset_keys = self._read(info, chosen.shape), list(nest.fields(info) or ())
        self.held = np.where(chosen.ravel(), given, labels), fresh | chosen.ravel()

    def _take(self, step: Step | None, info: object) -> None:
        if step is None:
            raise self._needs_steps("a label in info")
        now, then = rules.step_types(self._owner, step)
        live, first, ended, _ = rules.marks(now.ravel(), then.ravel(), self.engine.shown_mid)
        labels, fresh = self._lanes(now.size)
        seen, following = self._read(info, now.shape), _NONE
        final, is_final = infos.final(info)
        if final is not None:  # The rest of such a lane's info is that of its reset.
            following = np.where(is_final, seen, _NONE)
            seen = np.where(is_final, self._read(final, now.shape), seen)
        self._current = np.where(infos.filled(seen), seen, np.where(first & ~fresh, _NONE, labels))
        if not infos.filled(self._current[ended]).all():
            raise KeyError(
                f"{self._owner}: an episode has ended, and no info of it or of its reset had the "
                f"key {nest.show(self._path)}. The last one holds {reprlib.repr(info)}, and "
                f"the last reset's had the keys {reprlib.repr(self._reset_keys)}."
            )
        self.inner.observe(step)
        self.held = np.where(ended, following, self._current), ended | ~live

    def _lanes(self, count: int) -> tuple[Array, Flags]:
        known = len(self.held[0]) == count
        return self.held if known else (np.empty(count, object), np.ones(count, bool))

    def _read(self, info: object, shape: tuple[int, ...]) -> Array:
        node, present = infos.find(info, self._path)
        given = np.array(checks.on_host(node), object)
        if given.shape not in ((), shape):
            raise ValueError(
                f"{self._owner}: expected a label for each lane at the key "
                f"{nest.show(self._path)}, of shape {shape}, got shape {given.shape}."
            )
        lanes = np.broadcast_to(np.where(present, given, _NONE), shape).ravel().tolist()
        return np.array([x if x is None else checked(self._owner, x) for x in lanes], object)
