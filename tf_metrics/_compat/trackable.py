"""Lets `tf.train.Checkpoint` take an object whose module must not import TensorFlow."""

from __future__ import annotations

import functools
import sys
import threading
from typing import ClassVar

from tf_metrics._core import state
from tf_metrics._core.types import Data
from tf_metrics._stateful import Stateful


@functools.cache
def _with_python_state(plain: type) -> type:
    base = sys.modules["tensorflow"].train.experimental.PythonState
    members = {"_plain_class": plain, "__module__": plain.__module__, "__doc__": plain.__doc__}
    return type(base)(plain.__name__, (plain, base), members)


class Checkpointable(Stateful):
    """A `Stateful` object that becomes a `PythonState` once TensorFlow is there to ask.

    TensorFlow takes only instances of its own base class, and offers no way to register another.
    But `isinstance` falls back on `__class__`, and at that moment the object moves to a subclass
    that has the base. It is pickled as the plain class, so a worker never needs TensorFlow.

    `_lock` is there for a subclass to guard its state with. A copy gets its own.
    """

    _parts: ClassVar[tuple[str, ...]] = ("_lock",)
    _plain_class: type | None = None

    def __init__(self) -> None:
        self._lock = threading.RLock()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if self._plain_class is None and "tensorflow" in sys.modules:
            plain: type = type(self)
            vars(object)["__class__"].__set__(self, _with_python_state(plain))
        return type(self)

    def serialize(self) -> bytes:
        """Returns the state as bytes, for `tf.train.Checkpoint`."""
        return state.to_bytes(self.get_state())

    def deserialize(self, string_value: bytes) -> None:
        """Restores the result of `serialize`."""
        self.set_state(state.from_bytes(self._owner, string_value))

    def __reduce__(self) -> tuple[object, ...]:
        return object.__new__, (self._plain_class or type(self),), self.__getstate__()

    def __setstate__(self, pickled: Data) -> None:
        self._lock = threading.RLock()
        super().__setstate__(pickled)
