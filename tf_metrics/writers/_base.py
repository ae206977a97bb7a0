"""What every writer does."""

from __future__ import annotations

import abc
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any, SupportsInt, TypeVar

from tf_metrics._core import alerts, checks
from tf_metrics._core.types import Metric
from tf_metrics.writers import _rows

W = TypeVar("W", bound="Writer")


def is_gone(path: str | os.PathLike[str]) -> bool:
    """Whether a local file has lost its name, with a warning if so. Writes to it raise no error."""
    if os.path.exists(path):
        return False
    alerts.warn(f"{path} was deleted or moved. Later rows go to a new file.")
    return True


class Writer(abc.ABC):
    """A destination for rows. Threads may share one, and `with` closes it.

    A backend defines `_write(step, row)`, and `_flush()` and `_close()` if it needs them. They are
    called one at a time. A row is a flat dict of numbers, text, None and numeric arrays.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._closed = False

    def write(self, step: SupportsInt, values: Mapping[Any, object] | Iterable[Metric]) -> None:
        """Writes one row. A refused row writes nothing.

        Args:
            step: A whole number, or a tensor or variable that holds one.
            values: A nested mapping, whose keys are joined by "/", or a list of metrics, which
                keep their tags. Empty metrics are left out.
        """
        owner = type(self).__name__
        number = checks.integer(owner, "step", checks.on_host(step), minimum=0)
        row = _rows.flatten(values)
        with self._lock:
            if self._closed:
                raise ValueError(f"{owner}: write() after close().")
            self._write(number, row)

    def flush(self) -> None:
        """Makes the rows so far outlive this process, even if it is killed."""
        with self._lock:
            if not self._closed:
                self._flush()

    def close(self) -> None:
        """Flushes, and lets go of the destination. A second call does nothing."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._close()

    def __enter__(self: W) -> W:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abc.abstractmethod
    def _write(self, step: int, row: _rows.Row) -> None: ...

    def _flush(self) -> None:  # noqa: B027
        pass

    def _close(self) -> None:
        self._flush()
