"""TensorBoard's event files. The kernel reads the usual scalars, and protobuf all else."""

from __future__ import annotations

import math
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tf_metrics._engine import backend
from tf_metrics.compare._reading.base import BLOCK, MAX_RECORD, LogFile
from tf_metrics.compare._reading.points import Points
from tf_metrics.writers import _resume
from tf_metrics.writers._records import FRAME

_HEADER, _FLOAT = struct.Struct("<QI"), struct.Struct("<f")
_FLOAT32, _BFLOAT16 = 1, 14
# By the number of a tensor's type: how its content is packed, and the field that lists it instead.
_TYPES = {
    _FLOAT32: ("<f4", "float_val"),
    2: ("<f8", "double_val"),
    3: ("<i4", "int_val"),
    4: ("u1", "int_val"),
    5: ("<i2", "int_val"),
    6: ("i1", "int_val"),
    9: ("<i8", "int64_val"),
    10: ("?", "bool_val"),
    _BFLOAT16: ("<f4", "half_val"),
    17: ("<u2", "int_val"),
    19: ("<f2", "half_val"),
    22: ("<u4", "uint32_val"),
    23: ("<u8", "uint64_val"),
}


class EventFile(LogFile):
    def start(self) -> None:
        super().start()
        self._piece = self.piece()
        # Some writers give a tag's plugin only with its first tensor.
        self._is_scalar: dict[str, bool] = {}

    def read(self, file: BinaryIO, size: int) -> None:
        wanted = BLOCK
        while self.offset < size:
            file.seek(self.offset)
            data = file.read(min(wanted, size - self.offset))
            if done := backend.scan_events(data, self._sink_of, self._read_event):
                self.offset, wanted = self.offset + done, BLOCK
                self.options.progress(done)
            elif (wanted := self._size_to_try(data, file, size)) <= len(data):
                self.note_torn("record")
                return

    def _size_to_try(self, data: bytes, file: BinaryIO, size: int) -> int:
        """For a record that could not be read from `data`: its size, or 0 if it is torn."""
        if len(data) < _HEADER.size:
            return 0
        length = _length(data)
        if length is not None and length > MAX_RECORD:
            raise ValueError(
                f"{self.path} has a record past the limit of {MAX_RECORD >> 30} GiB, "
                f"at byte {self.offset:,}."
            )
        end = self.offset + (_HEADER.size if length is None else length + FRAME)
        if end > size:
            return 0
        if end > self.offset + len(data):
            return end - self.offset
        # A crash can leave zeros where the last blocks were not yet written.
        file.seek(end - 1)
        while block := file.read(BLOCK):
            if block.strip(b"\0"):
                raise self._damaged(0)
        file.seek(size - 4)
        if file.read(4).strip(b"\0"):
            raise self._damaged(0)
        return 0

    def _damaged(self, offset: int) -> ValueError:
        byte = self.offset + offset
        return ValueError(f"{self.path} is damaged at byte {byte:,}, or is no event file.")

    def _points_of(self, tag: str, plugin: str | None) -> Points | None:
        if plugin is None or self._is_scalar.setdefault(tag, plugin in ("scalars", "")):
            return self._piece.open(tag)
        return None

    def _sink_of(self, tag: bytes, plugin: bytes | None) -> bytearray | None:
        name = None if plugin is None else plugin.decode(errors="replace")
        points = self._points_of(tag.decode(errors="backslashreplace"), name)
        return None if points is None else points.rows

    def _read_event(self, record: bytes, values_done: int, offset: int) -> None:
        # Most files never get here, and are spared these imports.
        import google.protobuf.message
        import tensorboard.compat.proto.event_pb2 as protos

        try:
            event = protos.Event.FromString(record)
        except google.protobuf.message.DecodeError:
            raise self._damaged(offset) from None
        step, wall_time = event.step, event.wall_time
        if event.HasField("session_log") and event.session_log.status == protos.SessionLog.START:
            self._piece.resume(step - 1, wall_time, is_meant=False)
        for value in event.summary.value[values_done:]:
            kind = value.WhichOneof("value")
            if kind not in ("simple_value", "tensor", _resume.SUMMARY_KIND):
                continue
            plugin = value.metadata.plugin_data.plugin_name if kind == "tensor" else None
            if (points := self._points_of(value.tag, plugin)) is None:
                continue
            if kind == _resume.SUMMARY_KIND:
                points.cut(step, wall_time, is_meant=True)
            elif kind == "simple_value":
                points.add(step, value.simple_value, wall_time)
            elif (number := _number(value.tensor)) is not None:
                points.add(step, number, wall_time)


def begins_as_one(path: Path) -> bool:
    """Whether a file of any name starts as an event file does."""
    with path.open("rb") as file:
        header = file.read(_HEADER.size)
    return len(header) == _HEADER.size and _length(header) is not None


def _length(data: bytes) -> int | None:
    """That of the first record. It has a checksum of its own, so damage is not taken for an end."""
    length, stored = _HEADER.unpack_from(data)
    return length if backend.checksum(data[:8]) == stored else None


def _number(tensor: Any) -> float | None:
    content = tensor.tensor_content
    if len(content) == _FLOAT.size and tensor.dtype == _FLOAT32:  # TF2's scalars, and quickly.
        return _FLOAT.unpack(content)[0]
    if tensor.dtype not in _TYPES or math.prod(dim.size for dim in tensor.tensor_shape.dim) != 1:
        return None
    packing, field = _TYPES[tensor.dtype]
    if not content:
        number = next(iter(getattr(tensor, field)), 0)
        if field != "half_val":
            return float(number)
        content = (number & 0xFFFF).to_bytes(2, "little")
    if tensor.dtype == _BFLOAT16:  # The upper half of a float32.
        content = bytes(2) + content
    is_whole = len(content) == np.dtype(packing).itemsize
    return float(np.frombuffer(content, packing)[0]) if is_whole else None
