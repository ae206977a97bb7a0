"""Event files for TensorBoard."""

from __future__ import annotations

import atexit
import contextlib
import errno
import os
import socket
import time
from collections.abc import Iterator
from typing import Any, SupportsInt

import numpy as np

from tf_metrics._core import statistics
from tf_metrics.writers import _records, _resume
from tf_metrics.writers._base import Config, Writer, is_gone
from tf_metrics.writers._rows import Row

# A flush uploads the whole file to an object store, so there it waits this long.
_REMOTE_FLUSH_SECONDS = 60
# In a file of this version, TensorBoard's Python reader drops a tag's old tail when that tag's step
# goes back. Version 2 needs a restart marker for that, which drops the later points of every tag,
# those on other x axes too. The default reader, in Rust, goes by tag in any version.
_FILE_VERSION = "brain.Event:1"
# The tags of the HParams tab, which belong to no step.
_HPARAMS = "_hparams_/"


def _fill_histogram(histogram: Any, values: np.ndarray) -> None:
    edges, counts = statistics.buckets(values)
    histogram.min, histogram.max, histogram.num = values.min(), values.max(), values.size
    with np.errstate(over="ignore"):
        histogram.sum, histogram.sum_squares = values.sum(), values @ values
    histogram.bucket_limit.extend(edges[1:].tolist())
    histogram.bucket.extend(counts.tolist())


class TensorBoardWriter(Writer):
    """Writes numbers as scalars, arrays as histograms of their finite values, and strings as text.

    It works the same eagerly and beside a session, and needs no default writer. After a resume from
    an earlier step, TensorBoard shows one curve without the old tail.

    Args:
        logdir: Any path that `tf.io.gfile` takes. Local rows are flushed at once. Others are
            flushed by a write a minute after the last flush, by `flush()`, and at exit.
        resume_step: If given, `resume` is called with it.
    """

    def __init__(
        self, logdir: str | os.PathLike[str], *, resume_step: SupportsInt | None = None
    ) -> None:
        import tensorflow as tf  # Here, so that the other writers run without it.

        super().__init__()
        self._tf = tf
        self.logdir = os.fspath(logdir)
        self._file: Any = None
        self._local = "://" not in self.logdir
        self._folder = os.path.abspath(self.logdir) if self._local else self.logdir
        self._last_step = 0
        # The tags written since the step last went back, if it may have.
        self._renewed: set[str] | None = None
        with self._naming_the_path():
            tf.io.gfile.makedirs(self._folder)
            if any("tfevents" in name for name in tf.io.gfile.listdir(self._folder)):
                self._renewed = set()
            self._open()
        if not self._local:
            atexit.register(self.close)
        if resume_step is not None:
            self.resume(resume_step)

    def _resume(self, step: int) -> None:
        self._flush()
        with self._naming_the_path():
            gfile = self._tf.io.gfile
            self._ensure_file()
            names = sorted(name for name in gfile.listdir(self._folder) if "tfevents" in name)
            paths = [gfile.join(self._folder, name) for name in names]
            tags = [
                tag
                for tag in sorted(_records.tags_after(step, paths))
                if _resume.applies_to(tag, step) and not tag.startswith(_HPARAMS)
            ]
            if tags:
                if paths[-1] != self._path:
                    self._open()
                markers = [{"tag": tag, _resume.SUMMARY_KIND: b""} for tag in tags]
                self._step_ahead_of(step + 1)
                self._put(self._new_event(step + 1, summary={"value": markers}))
        self._flush()

    def _describe(self, name: str, config: Config) -> None:
        from tensorboard.plugins.hparams import api

        # The tab has no list of columns from us, so it takes the keys of all the runs.
        summary = api.hparams_pb(dict(config), trial_id=name).SerializeToString()
        event = self._new_event(0, summary=self._tf.compat.v1.Summary.FromString(summary))
        with self._lock, self._naming_the_path():
            self._check_open("_describe")
            self._ensure_file()
            self._put(event)
            self._flush()

    def _write(self, step: int, row: Row) -> None:
        event = self._event(step, row)
        tags = [value.tag for value in event.summary.value] if self._went_back(step) else []
        with self._naming_the_path():
            self._ensure_file()
            if self._renewed is not None and not self._renewed.issuperset(tags):
                self._step_ahead_of(step)
                self._renewed.update(tags)
            if event.summary.value:
                self._put(event)
        if self._local or time.monotonic() - self._flushed >= _REMOTE_FLUSH_SECONDS:
            self._flush()

    def _step_ahead_of(self, step: int) -> None:
        """The Python reader notices a step that goes back only against the event just before."""
        self._put(self._new_event(min(step + 1, _resume.LAST_STEP), summary={}))

    def _new_event(self, step: int, **fields: object) -> Any:
        return self._tf.compat.v1.Event(wall_time=time.time(), step=step, **fields)

    def _ensure_file(self) -> None:
        if self._file is None or (self._local and is_gone(self._path)):
            self._tf.io.gfile.makedirs(self._folder)
            self._open()

    def _went_back(self, step: int) -> bool:
        """Whether the logs may hold points from `step` on."""
        if step < self._last_step:
            self._renewed = set()
        self._last_step = step
        return self._renewed is not None

    def _event(self, step: int, row: Row) -> Any:
        event = self._new_event(step)
        add = event.summary.value.add
        for tag, value in row.items():
            if isinstance(value, float | int):
                add(tag=tag, simple_value=float(value))
            elif isinstance(value, str):
                metadata = {"plugin_data": {"plugin_name": "text"}}
                add(tag=tag, tensor=self._tf.make_tensor_proto(value), metadata=metadata)
            elif value is not None and (finite := value[np.isfinite(value)]).size:
                _fill_histogram(add(tag=tag).histo, finite.astype(np.float64))
        return event

    def _open(self) -> None:
        # TensorBoard reads files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        name = (
            f"events.out.tfevents.{seconds}.{nanoseconds:09d}.{socket.gethostname()}.{os.getpid()}"
        )
        self._path = self._tf.io.gfile.join(self._folder, name)
        self._file = self._tf.io.TFRecordWriter(self._path)
        self._put(self._tf.compat.v1.Event(wall_time=time.time(), file_version=_FILE_VERSION))
        self._flush()

    def _put(self, event: Any) -> None:
        self._file.write(event.SerializeToString())

    def _flush(self) -> None:
        if self._file is not None:
            with self._naming_the_path():
                self._file.flush()
        self._flushed = time.monotonic()

    def _close(self) -> None:
        atexit.unregister(self.close)
        if self._file is not None:
            with self._naming_the_path():
                self._file.close()

    @contextlib.contextmanager
    def _naming_the_path(self) -> Iterator[None]:
        try:
            yield
        except self._tf.errors.OpError as error:
            self._file = None  # It may end in half a record, so the next row starts another.
            codes = {"ResourceExhaustedError": errno.ENOSPC, "PermissionDeniedError": errno.EACCES}
            code = codes.get(type(error).__name__, errno.EIO)
            raise OSError(code, error.message, self.logdir) from error
