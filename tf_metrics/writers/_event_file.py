"""The event file that a writer appends to, and the next one when that can take no more."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import os
import socket
import time
from collections.abc import Iterator
from typing import Any

from tf_metrics.writers import _records
from tf_metrics.writers._file_guard import FileGuard

# A flush uploads the whole file to an object store, so there it waits this long.
_REMOTE_FLUSH_SECONDS = 60
# In a file of this version, TensorBoard's Python reader drops a tag's old tail when that tag's step
# goes back. Version 2 needs a restart marker for that, which drops the later points of every tag,
# those on other x axes too. The default reader, in Rust, goes by tag in any version.
_FILE_VERSION = "brain.Event:1"
_ERRNO = {"ResourceExhaustedError": errno.ENOSPC, "PermissionDeniedError": errno.EACCES}


@dataclasses.dataclass
class _Open:
    """One object, so that an interrupt cannot leave the parts of two files mixed."""

    path: str
    records: Any
    guard: FileGuard | None
    pid: int = dataclasses.field(default_factory=os.getpid)
    has_rows: bool = False


# Files of a parent process. Letting go of one would write out the parent's buffer a second time.
_inherited: list[_Open] = []


class EventFile:
    """Appends events in `logdir`. TensorFlow's errors become OSErrors that name it.

    Attributes:
        preamble: Events that each new file repeats, in case the earlier files are lost.
    """

    def __init__(self, logdir: str) -> None:
        import tensorflow as tf

        self._tf = tf
        self._logdir = logdir
        self.is_local = "://" not in logdir
        self.preamble: list[Any] = []
        self._folder = os.path.abspath(logdir) if self.is_local else logdir
        self._open: _Open | None = None
        self._flushed = time.monotonic()
        with self.naming_the_path():
            self._start()

    def paths(self) -> list[str]:
        """The event files of the folder, in the order that TensorBoard reads them."""
        gfile = self._tf.io.gfile
        with self.naming_the_path():
            names = gfile.listdir(self._folder) if gfile.exists(self._folder) else []
        return [gfile.join(self._folder, name) for name in sorted(names) if "tfevents" in name]

    def append(self, *events: Any) -> None:
        with self.naming_the_path():
            file = self._own() or self._start()
            if (guard := file.guard) and (harm := guard.harm()):
                file = self._start()
                guard.warn(harm)
            file.has_rows, had_rows = True, file.has_rows
            self._put(file, events, keep=had_rows)

    def move_to_the_end(self) -> None:
        """Makes sure that what comes next is read after all that the folder holds."""
        if (file := self._own()) and self.paths()[-1:] != [file.path]:
            self.close()

    def flush(self) -> None:
        if not self.is_local and (file := self._own()):
            with self.naming_the_path():
                self._put(file, (), keep=True, flush=True)

    def close(self) -> None:
        if file := self._own():
            self._open = None
            with self.naming_the_path():
                file.records.close()

    @contextlib.contextmanager
    def naming_the_path(self) -> Iterator[None]:
        try:
            yield
        except self._tf.errors.OpError as error:
            code = _ERRNO.get(type(error).__name__, errno.EIO)
            raise OSError(code, error.message, self._logdir) from error

    def _own(self) -> _Open | None:
        """The open file, unless it came through a fork: two processes would mix their records."""
        if self._open and self._open.pid != os.getpid():
            _inherited.append(self._open)
            self._open = None
        return self._open

    def _start(self) -> _Open:
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        name = (
            f"events.out.tfevents.{seconds}.{nanoseconds:09d}.{socket.gethostname()}.{os.getpid()}"
        )
        self._tf.io.gfile.makedirs(self._folder)
        path = self._tf.io.gfile.join(self._folder, name)
        file = _Open(
            path, self._tf.io.TFRecordWriter(path), FileGuard(path) if self.is_local else None
        )
        version = self._tf.compat.v1.Event(wall_time=time.time(), file_version=_FILE_VERSION)
        self._put(file, (version, *self.preamble), keep=False, flush=True)
        self._open = file
        return file

    def _put(self, file: _Open, events: tuple[Any, ...], keep: bool, flush: bool = False) -> None:
        """Writes `events`. If that fails, `keep` says whether the file holds anything of value."""
        size = 0
        try:
            for event in events:
                record = event.SerializeToString()
                file.records.write(record)
                size += len(record) + _records.FRAME
            if flush or self.is_local or time.monotonic() - self._flushed >= _REMOTE_FLUSH_SECONDS:
                file.records.flush()
                self._flushed = time.monotonic()
        except self._tf.errors.OpError:
            self._give_up(file, keep)
            raise
        if file.guard:
            file.guard.size += size

    def _give_up(self, file: _Open, keep: bool) -> None:
        """Leaves neither half a record nor, on a full disk, an empty file for each row."""
        self._open = None
        with contextlib.suppress(self._tf.errors.OpError):
            file.records.close()
        if file.guard:
            with contextlib.suppress(OSError):
                if keep:
                    os.truncate(file.path, file.guard.size)
                else:
                    os.remove(file.path)
