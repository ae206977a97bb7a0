"""`get_state`, `set_state` and pickling, from one description of an object's state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from tf_metrics._compat import formats, pickles
from tf_metrics._core import checks, state
from tf_metrics._core.types import Data

# The entry of a pickle that holds the state. The others are attributes.
_SAVED = "tf_metrics.state"


def attributes_of(owner: object) -> Data:
    """What a pickle keeps as it is: the settings, and whatever a subclass has added."""
    parts = {name for cls in type(owner).__mro__ for name in vars(cls).get("_parts", ())}
    return {
        name: value._for_pickle() if hasattr(type(value), "_for_pickle") else value
        for name, value in dict(vars(owner)).items()
        if name not in parts and not pickles.is_note(name)
    }


def adopt(owner: object, attributes: Mapping[str, object]) -> None:
    """Reverses `attributes_of`. A `tf.Module` tracks again what it tracked before."""
    for name, value in attributes.items():
        if type(value) in (dict, list, tuple):  # It would have wrapped these, had it tracked them.
            vars(owner)[name] = value
        elif not pickles.is_note(name):
            setattr(owner, name, value)


def publish(names: Mapping[str, object]) -> None:
    """Makes pickles name the classes of a package, given its `globals()`, by their public path."""
    package = str(names["__name__"])
    for value in names.values():
        if isinstance(value, type) and value.__module__.startswith(f"{package}._"):
            value.__module__ = package


class Stateful:
    """A subclass defines `_kind`, `_dump` and `_load`, and makes its `_parts` in `_build`."""

    __slots__ = ()
    _kind: ClassVar[str]
    #: The attributes that a pickle leaves out. Each class names its own.
    _parts: ClassVar[tuple[str, ...]] = ()

    def get_state(self) -> Data:
        """Returns a snapshot made of plain JSON types."""
        return {"version": state.VERSION, "kind": self._kind, "data": state.pack(self._dump())}

    def set_state(self, state: Mapping[str, object]) -> None:
        """Restores a snapshot from `get_state`. A refused snapshot changes nothing."""
        version, data = self._open(state)
        before = self._dump()
        try:
            data = formats.upgrade(version, self._kind, data)
            self._load(data)
            self._resume(data)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            self._load(before)
            cause = str(error).rstrip(".") if type(error) is ValueError else repr(error)
            raise ValueError(f"{self._owner}: the saved state does not fit ({cause}).") from error

    def __getstate__(self) -> Data:
        saved = {"version": state.VERSION, "kind": self._kind, "data": self._pickled_data()}
        return {**attributes_of(self), _SAVED: saved}

    def __setstate__(self, pickled: Data) -> None:
        if _SAVED not in pickled:
            pickled = pickles.upgrade(self, pickled, _SAVED)
        adopt(self, {name: value for name, value in pickled.items() if name != _SAVED})
        if _SAVED in pickled:
            version, data = self._open(pickled[_SAVED], packed=False)
            self._revive(formats.upgrade(version, self._kind, data))

    @property
    def _owner(self) -> str:
        """The name that error messages start with."""
        return getattr(self, "_name", None) or type(self).__name__

    def _open(self, saved: object, packed: bool = True) -> tuple[int, Data]:
        version, kind, data = state.open_state(self._owner, saved, packed)
        if kind != self._kind:
            raise ValueError(checks.expected(self._owner, f"a state of kind {self._kind!r}", kind))
        return version, data

    def _build(self) -> None:
        """Makes the parts, empty, from the attributes."""

    def _dump(self) -> Data:
        raise NotImplementedError

    def _load(self, data: Data) -> None:
        """Fills the parts. It also undoes a restore that has failed, so it does nothing else."""
        raise NotImplementedError

    def _resume(self, data: Data) -> None:
        """Does the rest of a restore, once `_load` has taken the data."""

    def _pickled_data(self) -> Data:
        """What `_revive` is given."""
        return self._dump()

    def _revive(self, data: Data) -> None:
        """Completes an unpickled object, which has its attributes."""
        self._build()
        self._load(data)
