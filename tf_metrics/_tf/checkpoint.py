"""Puts a Python object's state into `tf.train.Checkpoint`.

An object that replaces one of TF-Agents' has the same children in the checkpoint as that one has.
Either library's checkpoint then matches the object graph in full, so `assert_consumed()` holds.
Our whole state goes into the first child and the others stay empty. TF-Agents fills each with the
bytes of `np.save`.
"""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_metrics._core import state


class _Receiver:
    """Gathers the children of one object as they are restored."""

    def __init__(self, owner: Any, paths: Sequence[str]) -> None:
        self.owner = owner
        self.paths = paths
        self._arrays: dict[str, np.ndarray] = {}

    def receive(self, path: str, data: bytes) -> None:
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            self._arrays[path] = np.load(io.BytesIO(data), allow_pickle=False)
            if len(self._arrays) == len(self.paths):
                arrays, self._arrays = self._arrays, {}
                self.owner._load_tf_agents(arrays)
        elif path == self.paths[0]:
            self.owner.set_state(state.from_bytes(self.owner._owner, data))


class _Child(tf.train.experimental.PythonState):
    def __init__(self, receiver: _Receiver, path: str) -> None:
        self._receiver, self._path = receiver, path

    def serialize(self) -> bytes:
        if self._path != self._receiver.paths[0]:
            return b""
        return state.to_bytes(self._receiver.owner.get_state())

    def deserialize(self, string_value: bytes) -> None:
        self._receiver.receive(self._path, string_value)


def attach(owner: Any, paths: Sequence[str] = ("_state",)) -> None:
    """Makes a `tf.Module` that is `Stateful` save and restore itself.

    Args:
        owner: The module. With TF-Agents' paths it also needs `_load_tf_agents(arrays)`.
        paths: Its children, each "name" or "parent/name". Children already there are taken over.
    """
    receiver = _Receiver(owner, paths)
    for path in paths:
        parent_name, _, name = path.rpartition("/")
        if parent_name and not hasattr(owner, parent_name):
            setattr(owner, parent_name, tf.Module(name="state"))
        setattr(getattr(owner, parent_name) if parent_name else owner, name, _Child(receiver, path))


def foreign_fields(owner: tf.Module) -> dict[str, Any]:
    """Finds the Python state that others keep in `owner`'s attributes, as `NumpyState` does."""
    children = tf.train.TrackableView.children
    return {
        f"{name}/{field}": leaf
        for name, child in children(owner).items()
        for field, leaf in children(child).items()
        if isinstance(leaf, tf.train.experimental.PythonState) and not isinstance(leaf, _Child)
    }
