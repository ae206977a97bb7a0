"""Tells whether a call is being traced, without importing TensorFlow."""

from __future__ import annotations

import sys
from typing import Any

_modules = sys.modules


def is_traced() -> bool:
    """Whether this runs once, while a `tf.function` is traced, and not each time that is called."""
    tf: Any = _modules.get("tensorflow")
    inside_function = getattr(tf, "inside_function", None)
    # Within `tf.init_scope()` a trace is under way, and yet the code is meant to run once.
    return inside_function is not None and inside_function() and not tf.executing_eagerly()


def refuse(owner: str, remedy: str) -> None:
    """For a call that only Python can make."""
    if is_traced():
        raise RuntimeError(
            f"{owner} is plain Python, so inside tf.function it would run only once, at tracing. "
            f"{remedy}"
        )
