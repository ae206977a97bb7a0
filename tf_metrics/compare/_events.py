"""Reads the scalars of an event file, through TensorFlow's record reader."""

from __future__ import annotations

import collections
import struct
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from tf_metrics._core import alerts
from tf_metrics.compare._curves import Points, resume
from tf_metrics.writers import _records, _resume

_PROGRESS_BYTES = 2**20
_START = tf.compat.v1.SessionLog.START
_FLOAT, _unpack_float = tf.float32.as_datatype_enum, struct.Struct("<f").unpack


def read(
    path: Path, progress: Callable[[int], object], earlier: Iterable[str] = ()
) -> dict[str, Points]:
    """Returns the points of each tag. A restart marker also concerns the `earlier` files' tags."""
    found: dict[str, Points] = collections.defaultdict(Points)
    # Some writers give a tag's plugin only with its first tensor.
    is_scalar: dict[str, bool] = {}
    parse = tf.compat.v1.Event.FromString
    size, offset, reported = path.stat().st_size, 0, 0
    try:
        for record in _records.read(str(path)):
            event = parse(record)
            values = event.summary.value
            if not values and event.session_log.status == _START:
                resume(found, {*earlier, *found}, event.step - 1, event.wall_time)
            for value in values:
                kind, tag = value.WhichOneof("value"), value.tag
                if kind == "simple_value":
                    found[tag].add(event.step, value.simple_value, event.wall_time)
                elif kind == _resume.SUMMARY_KIND:
                    found[tag].cut(event.step, event.wall_time)
                elif kind == "tensor":
                    if tag not in is_scalar:
                        is_scalar[tag] = value.metadata.plugin_data.plugin_name in ("scalars", "")
                    if is_scalar[tag] and (number := _number(value.tensor)) is not None:
                        found[tag].add(event.step, number, event.wall_time)
            offset += len(record) + _records.FRAME
            if offset - reported > _PROGRESS_BYTES:
                progress(offset - reported)
                reported = offset
    except (tf.errors.DataLossError, DecodeError) as error:
        if not _is_torn(path, offset, error):
            raise ValueError(
                f"{path} is damaged at byte {offset:,}, or is no event file."
            ) from error
    except tf.errors.OpError as error:
        raise OSError(f"Cannot read {path}: {error.message}") from error
    if offset < size:
        alerts.warn(f"{path}: its last record is torn, and is left out.")
    progress(offset - reported)
    return found


def _number(tensor: Any) -> float | None:
    content = tensor.tensor_content
    if len(content) == 4 and tensor.dtype == _FLOAT:
        return _unpack_float(content)[0]
    if tensor.dtype == _FLOAT and len(tensor.float_val) == 1 and not tensor.tensor_shape.dim:
        return tensor.float_val[0]
    array = tf.make_ndarray(tensor)
    numeric = array.dtype.kind in "biuf" or array.dtype.name == "bfloat16"
    return float(array.astype(np.float64).item()) if numeric and array.size == 1 else None


def _is_torn(path: Path, offset: int, error: Exception) -> bool:
    """Whether the file ends within the record at `offset`, or has only zeros from within it on.

    A crash can leave zeros where the last blocks were not yet written. A record's length has a
    checksum of its own, so damage to it is not taken for an early end.
    """
    if isinstance(error, DecodeError):
        return False
    if "truncated record" in str(error):
        return True
    with path.open("rb") as file:
        file.seek(offset)
        rest = file.read()
    written = len(rest.rstrip(b"\0"))
    checksum_is_blank = len(rest) - written >= 4
    return checksum_is_blank and written < _records.FRAME + int.from_bytes(rest[:8], "little")
