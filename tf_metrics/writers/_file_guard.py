"""Notices that a local log is no longer the open file. Writes to that would raise no error."""

from __future__ import annotations

import os
import stat

from tf_metrics._core import alerts


class FileGuard:
    """Looks after the file that is at `path` now.

    Attributes:
        size: The least that the file should hold. The writer adds what it has written.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = path
        self._first = os.stat(path)
        self.size = self._first.st_size

    def harm(self) -> str | None:
        """Says what has happened to the file, if anything."""
        try:
            now = os.stat(self._path)
        except (FileNotFoundError, NotADirectoryError):
            return "deleted or moved"
        if not os.path.samestat(now, self._first):
            return "replaced"
        if now.st_size < self.size and stat.S_ISREG(now.st_mode):
            return "cut short"
        self.size = now.st_size
        return None

    def warn(self, harm: str) -> None:
        alerts.warn(f"{self._path} was {harm}. The log is opened anew for later rows.")
