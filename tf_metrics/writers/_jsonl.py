"""One JSON object a line."""

from __future__ import annotations

import contextlib
import io
import json
import mmap
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import SupportsInt

from tf_metrics._core import alerts, checks
from tf_metrics._core.text import strict_json
from tf_metrics.writers import _resume
from tf_metrics.writers._base import Writer
from tf_metrics.writers._file_guard import FileGuard
from tf_metrics.writers._rows import Row

RESERVED = ("step", "wall_time")
# `Path` keeps one of the two slashes. One letter is a Windows drive.
_URL = re.compile(r"[A-Za-z][\w+.-]+:/")


class JsonlWriter(Writer):
    """Appends a line of strict JSON for each row: `step`, `wall_time` and the flat keys.

    >>> import tempfile
    >>> with JsonlWriter(f"{tempfile.mkdtemp()}/log.jsonl") as writer:
    ...     writer.write(3, {"train": {"loss": 0.25}})
    >>> print(writer.path.read_text().strip())  # doctest: +ELLIPSIS
    {"step": 3, "wall_time": ..., "train/loss": 0.25}

    NaN and the infinities are the strings "NaN", "Infinity" and "-Infinity". Each row goes to the
    operating system at once. If a killed process left a torn last line, it is cut off.

    Args:
        path: A local file. Missing folders are made.
        resume_step: The step of a restored checkpoint. Later points are dropped, as by `resume`.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, resume_step: SupportsInt | None = None
    ) -> None:
        super().__init__()
        self.path = Path(path)
        if _URL.match(self.path.as_posix()):
            raise ValueError(checks.expected("JsonlWriter", "a local path", os.fspath(path)))
        self._absolute = self.path.absolute()
        with self._naming_the_path():
            self._file, self._guard = self._open()
        if resume_step is not None:
            self.resume(resume_step)

    def _write(self, step: int, row: Row) -> None:
        _resume.check_step("JsonlWriter", step)
        for key in RESERVED:
            if key in row:
                raise ValueError(f"JsonlWriter: the key {key!r} is its own. Rename yours.")
        self._put(step, strict_json(row))

    def _resume(self, step: int) -> None:
        with self._naming_the_path():
            self._follow_the_path()
        if step < _resume.LAST_STEP and self._guard.size:
            self._put(step, {_resume.JSON_KEY: _resume.JSON_VALUE})

    def _put(self, step: int, values: dict[str, object]) -> None:
        record = {"step": step, "wall_time": time.time()} | values
        line = json.dumps(record, allow_nan=False).encode() + b"\n"
        written = 0
        with self._naming_the_path():
            self._follow_the_path()
            try:
                while written < len(line):
                    written += self._file.write(line[written:])
            except OSError:
                if written:  # Take half a row back, or it would spoil the next one.
                    self._file.truncate(self._file.tell() - written)
                raise
        self._guard.size += written

    def _follow_the_path(self) -> None:
        if harm := self._guard.harm():
            old = self._file
            self._file, self._guard = self._open()
            old.close()
            self._guard.warn(harm)

    def _open(self) -> tuple[io.FileIO, FileGuard]:
        with contextlib.suppress(FileExistsError):  # If it is a file, `open` says so better.
            self._absolute.parent.mkdir(parents=True)
        file = self._absolute.open("a+b", buffering=0)
        try:
            self._finish_last_line(file)
            return file, FileGuard(self._absolute)
        except BaseException:
            file.close()
            raise

    def _close(self) -> None:
        self._file.close()

    def _finish_last_line(self, file: io.FileIO) -> None:
        if not os.fstat(file.fileno()).st_size:
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            start = content.rfind(b"\n") + 1
            start = max(start, content.rfind(b"\r", start) + 1)
            tail = content[start:]
        if not tail:
            return
        try:
            json.loads(tail)
        except ValueError:
            if tail.lstrip(b"\0")[:1] not in (b"{", b""):
                raise ValueError(f"JsonlWriter: {self.path} does not end in a JSON row.") from None
            alerts.warn(f"{self.path}: cutting off a torn last line.")
            file.truncate(start)
        else:
            file.write(b"\n")

    @contextlib.contextmanager
    def _naming_the_path(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from error
