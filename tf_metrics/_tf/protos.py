"""Encodes points as the `Summary` protos that `tf.summary` would write."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from tf_metrics._core import statistics
from tf_metrics._core.types import Array, Floats, Nest
from tf_metrics._results import Point

_BUCKETS = 30
_MARK = b"\xff\xfe\xfd\xfc"  # It is no UTF-8, so no tag holds it.
_pack_float = struct.Struct("<f").pack


def encode(tag: str, points: Iterable[tuple[str, Point]]) -> bytes:
    """One proto with every point. Protos in a row read as one."""
    return b"".join([_encoded(tag + suffix, value) for suffix, value in points])


def metadata(plugin: str) -> Nest:
    return tf.compat.v1.SummaryMetadata(plugin_data={"plugin_name": plugin})


def _encoded(tag: str, value: Point) -> bytes:
    if isinstance(value, str):
        return _summary(tag, tf.make_tensor_proto(value), "text")
    if isinstance(value, np.ndarray):
        return _summary(tag, tf.make_tensor_proto(_buckets(value)), "histograms")
    try:
        return _pack_float(value).join(_scalar_frame(tag))
    except OverflowError:
        return _pack_float(math.copysign(math.inf, value)).join(_scalar_frame(tag))


def _summary(tag: str, tensor: Nest, plugin: str) -> bytes:
    value = {"tag": tag, "tensor": tensor, "metadata": metadata(plugin)}
    return tf.compat.v1.Summary(value=[value]).SerializeToString()


@functools.lru_cache(maxsize=4096)
def _scalar_frame(tag: str) -> list[bytes]:
    """The bytes before and after a scalar's four."""
    tensor = {"dtype": tf.float32.as_datatype_enum, "tensor_shape": {}, "tensor_content": _MARK}
    return _summary(tag, tensor, "scalars").split(_MARK)


def _buckets(values: Array) -> Floats:
    """The left edge, right edge and count of each bucket, as the histogram plugin takes them."""
    finite, rows = values[np.isfinite(values)].astype(np.float64), np.zeros((_BUCKETS, 3))
    if finite.size:
        edges, counts = statistics.buckets(finite, _BUCKETS)
        rows[:, :2] = edges[0]
        rows[-len(counts) :] = np.stack([edges[:-1], edges[1:], counts], axis=1)
    return rows
