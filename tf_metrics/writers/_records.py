"""Reads the records of event files. TensorFlow is imported at the first call."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterable, Iterator

#: A record is its length, a checksum of that, its content, and a checksum of that.
FRAME = 8 + 4 + 4


def read(path: str) -> Iterator[bytes]:
    """The one public reader that works both eagerly and in a graph, without its deprecation."""
    import tensorflow as tf

    logger = tf.get_logger()
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        return tf.compat.v1.io.tf_record_iterator(path)
    finally:
        logger.setLevel(level)


def tags_after(step: int, paths: Iterable[str]) -> set[str]:
    """Returns the tags that have a later step. As in TensorBoard, damage ends a file."""
    import tensorflow as tf
    from google.protobuf.message import DecodeError

    tags: set[str] = set()
    for path in paths:
        if tf.io.gfile.isdir(path):
            continue
        with contextlib.suppress(tf.errors.DataLossError, DecodeError):
            for event in map(tf.compat.v1.Event.FromString, read(path)):
                if event.step > step:
                    tags.update(value.tag for value in event.summary.value)
    return tags
