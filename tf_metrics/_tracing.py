"""Tells whether a call is being traced, without importing TensorFlow."""

from __future__ import annotations

import sys

_modules = sys.modules


def is_traced() -> bool:
    """Whether this runs once, while a `tf.function` is traced, and not each time that is called."""
    inside_function = getattr(_modules.get("tensorflow"), "inside_function", None)
    return inside_function is not None and inside_function()


def refuse(owner: str, remedy: str) -> None:
    """For a call that only Python can make."""
    if is_traced():
        raise RuntimeError(
            f"{owner} is plain Python, so inside tf.function it would run only once, at tracing. "
            f"{remedy}"
        )
