"""A run's folder: the lock that keeps a second run out, and `run.json`."""

from __future__ import annotations

import errno
import itertools
import json
import os
import platform
import sys
import time
import weakref
import zlib
from pathlib import Path
from typing import Literal

from tf_metrics import __version__
from tf_metrics._core import alerts
from tf_metrics._core.text import strict_json
from tf_metrics._core.types import Data

#: That of the format of `run.json`. docs/run.md describes it.
VERSION = 1
Status = Literal["running", "finished", "failed"]

_LIBRARIES = "tensorflow", "tensorboard", "numpy", "tf-agents", "gymnasium"
_HEADER_BYTES = 60
# A loop may write thousands of rows a second, and the file is replaced at most this often.
_SECONDS_BETWEEN_SAVES = 1.0
# A lock of the operating system does not keep out the process that holds it.
_HELD: weakref.WeakValueDictionary[tuple[int, Path], Folder] = weakref.WeakValueDictionary()


def _lock(descriptor: int) -> None:
    """The lock ends with this process, however that ends, and a child does not inherit it."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _versions() -> dict[str, str]:
    found = {"tf_metrics": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        if module := sys.modules.get(name.replace("-", "_")):
            found[name] = str(getattr(module, "__version__", ""))
    return found


class Folder:
    """Holds `path` for one run, and says in `run.json` how that run is doing."""

    def __init__(self, path: Path, config: Data) -> None:
        path.mkdir(parents=True, exist_ok=True)
        self.path, self._key = path.resolve(), (os.getpid(), path.resolve())
        self._record = self.path / "run.json"
        self._acquire()
        #: Whether it holds another run's rows, which this one has neither resumed nor added to.
        self.has_earlier = self._record.exists() or any(map(_holds_rows, self.path.iterdir()))
        self._earlier_record = self._set_aside()
        self.started = time.time()
        self._config = config
        self._last_write: float | None = None
        self._saved = -_SECONDS_BETWEEN_SAVES
        self._save("running")

    def resume(self, started: float) -> None:
        """The run in the folder is this one, which began at `started`."""
        self.started, self.has_earlier = started, False
        same = {"start_time": started, "config": strict_json(self._config)}
        if self._earlier_record is not None and _says(self._earlier_record, same):
            self._earlier_record.unlink()
        self._earlier_record = None
        self._save("running")

    def warn_of_earlier_run(self) -> None:
        """For when it is clear that nothing will be restored."""
        if self.has_earlier:
            self.has_earlier = False
            alerts.warn(
                f"{self.path} holds an earlier run, and nothing was restored. Its files stay, but "
                "the curves will mix. Give this run a folder of its own, or restore it first."
            )

    def note_write(self) -> None:
        is_first, self._last_write = self._last_write is None, time.time()
        if is_first or time.monotonic() - self._saved >= _SECONDS_BETWEEN_SAVES:
            self._save("running")

    def close(self, status: Status) -> None:
        try:
            self._save(status)
        finally:
            _HELD.pop(self._key, None)
            self._release()

    @property
    def label(self) -> str:
        """A short name. TensorBoard merges the runs that share one, so it ends in a checksum."""
        return f"{self.path.parent.name}/{self.path.name} {zlib.crc32(bytes(self.path)):08x}"

    @property
    def is_ours(self) -> bool:
        """False in a forked child, which has a copy of the run and must not end it."""
        return os.getpid() == self._key[0]

    def _acquire(self) -> None:
        taken = RuntimeError(f"Run: a live run holds {self.path}. Give each a folder of its own.")
        if self._key in _HELD:
            raise taken
        descriptor = os.open(self.path / ".run.lock", os.O_CREAT | os.O_RDWR, 0o666)
        self._release = weakref.finalize(self, os.close, descriptor)
        self._release.atexit = False
        try:
            _lock(descriptor)
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EAGAIN):
                self._release()
                raise taken from None
            alerts.warn(f"{self.path} cannot be locked ({error.strerror}). Keep other runs out.")
        _HELD[self._key] = self

    def _set_aside(self) -> Path | None:
        if not self._record.exists():
            return None
        names = (self.path / f"run.json.{number}" for number in itertools.count(1))
        kept = next(name for name in names if not name.exists())
        kept.write_bytes(self._record.read_bytes())
        return kept

    def _save(self, status: Status) -> None:
        record = {
            "version": VERSION,
            "status": status,
            "start_time": self.started,
            "last_write_time": self._last_write,
            "config": strict_json(self._config),
            "versions": _versions(),
        }
        self.path.mkdir(parents=True, exist_ok=True)
        scratch = self.path / ".run.json.new"
        scratch.write_text(json.dumps(record, indent=2, allow_nan=False) + "\n", "utf-8")
        scratch.replace(self._record)
        self._saved = time.monotonic()


def _holds_rows(path: Path) -> bool:
    """A writer that was made for this run has left at most an event file's header."""
    if "tfevents" in path.name:
        return path.is_file() and path.stat().st_size > _HEADER_BYTES
    return path.suffix == ".jsonl" and path.is_file() and path.stat().st_size > 0


def _says(record: Path, entries: Data) -> bool:
    try:
        found = json.loads(record.read_bytes())
        return all(found[key] == value for key, value in entries.items())
    except (LookupError, TypeError, ValueError):
        return False
