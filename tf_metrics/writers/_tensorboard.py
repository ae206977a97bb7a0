"""Event files for TensorBoard."""

from __future__ import annotations

import atexit
import os
import sys
import time
from typing import Any, SupportsInt

import numpy as np

from tf_metrics._core import statistics
from tf_metrics._core.text import encodable
from tf_metrics.writers import _records, _resume
from tf_metrics.writers._base import Config, Writer, check_open, lock_of
from tf_metrics.writers._event_file import EventFile
from tf_metrics.writers._rows import Row

# The tags of the HParams tab, which belong to no step.
_HPARAMS = "_hparams_/"


def _fill_histogram(histogram: Any, values: np.ndarray) -> None:
    edges, counts = statistics.buckets(values)
    histogram.min, histogram.max, histogram.num = values.min(), values.max(), values.size
    with np.errstate(over="ignore"):
        histogram.sum, histogram.sum_squares = values.sum(), values @ values
    histogram.bucket_limit.extend(edges[1:].tolist())
    histogram.bucket.extend(counts.tolist())


def _setting(value: bool | int | float | str) -> bool | int | float | str:
    """The HParams tab cannot show NaN or an infinity as a number, so those go as text."""
    if isinstance(value, str) or not abs(value) <= sys.float_info.max:
        return encodable(str(value))
    return value


def _tags(event: Any) -> list[str]:
    return [value.tag for value in event.summary.value]


class TensorBoardWriter(Writer):
    """Writes numbers as scalars, arrays as histograms of their finite values, and strings as text.

    >>> import tempfile
    >>> with TensorBoardWriter(tempfile.mkdtemp()) as writer:
    ...     writer.write(3, {"loss": 0.25, "returns": [1.0, 2.0, 4.0], "phase": "warm-up"})

    It works the same eagerly and beside a session, and needs no default writer. After a resume from
    an earlier step, TensorBoard shows one curve without the old tail.

    Args:
        logdir: Any path that `tf.io.gfile` takes. Local rows are flushed at once. Others are
            flushed by a write a minute after the last flush, by `flush()`, and at exit.
        resume_step: The step of a restored checkpoint. Later points are dropped, as by `resume`.
    """

    def __init__(
        self, logdir: str | os.PathLike[str], *, resume_step: SupportsInt | None = None
    ) -> None:
        import tensorflow as tf  # Here, so that the other writers run without it.

        super().__init__()
        self._tf = tf
        self.logdir = os.fspath(logdir)
        self._file = EventFile(self.logdir)
        self._last_step = 0
        # The tags written since the step last went back, if it may have.
        self._renewed: set[str] | None = set() if len(self._file.paths()) > 1 else None
        if not self._file.is_local:
            atexit.register(self.close)
        if resume_step is not None:
            self.resume(resume_step)

    def _write(self, step: int, row: Row) -> None:
        _resume.check_step("TensorBoardWriter", step)
        event = self._event(step, row)
        if not event.summary.value:
            self._file.append()
            return
        if step < self._last_step:
            self._renewed = set()
        self._last_step = step
        if self._renewed is None or self._renewed.issuperset(_tags(event)):
            self._file.append(event)
        else:
            self._file.append(self._ahead_of(step), event)
            self._renewed.update(_tags(event))

    def _resume(self, step: int) -> None:
        self._flush()
        with self._file.naming_the_path():
            found = _records.tags_after(step, self._file.paths())
        markers = [
            {"tag": tag, _resume.SUMMARY_KIND: b""}
            for tag in sorted(found)
            if _resume.applies_to(tag, step) and not tag.startswith(_HPARAMS)
        ]
        if markers:
            self._file.move_to_the_end()
            event = self._new_event(step + 1, summary={"value": markers})
            self._file.append(self._ahead_of(step + 1), event)
            self._flush()

    def _describe(self, name: str, config: Config) -> None:
        from tensorboard.plugins.hparams import api

        settings = {encodable(key): _setting(value) for key, value in config.items()}
        # With no list of columns in the logs, the tab shows the keys of all the runs.
        summary = api.hparams_pb(settings, trial_id=encodable(name)).SerializeToString()
        event = self._new_event(0, summary=self._tf.compat.v1.Summary.FromString(summary))
        with lock_of(self):
            check_open(self, "_describe")
            self._file.append(event)
            self._file.preamble = [event]
            self._flush()

    def _ahead_of(self, step: int) -> Any:
        """An empty event. The Python reader sees a step go back only against the one before."""
        return self._new_event(min(step + 1, _resume.LAST_STEP), summary={})

    def _new_event(self, step: int, **fields: object) -> Any:
        return self._tf.compat.v1.Event(wall_time=time.time(), step=step, **fields)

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

    def _flush(self) -> None:
        self._file.flush()

    def _close(self) -> None:
        atexit.unregister(self.close)
        self._file.close()
