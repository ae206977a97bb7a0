"""Methods that run as a `tf.function`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

import tensorflow as tf

from tf_metrics._tf import replicas

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

#: The attribute that holds an object's functions. A pickle leaves it out.
CACHE = "_functions"


class _Functions:
    """Hides its functions from `tf.Module`, which would search and save a plain dict."""

    def __init__(self) -> None:
        self.by_key: dict[object, Callable[..., object]] = {}


def traced(method: Callable[Concatenate[T, P], R]) -> Callable[Concatenate[T, P], R]:
    """Gives each object, on each replica, a function of its own. It is traced without AutoGraph.

    TensorFlow counts the traces of all functions that share their code, and warns at the fifth.
    A partial has no code of its own to share.
    """

    @functools.wraps(method)
    def call(self: T, /, *args: P.args, **kwargs: P.kwargs) -> R:
        held = vars(self).get(CACHE) or vars(self).setdefault(CACHE, _Functions())
        replica = replicas.current()
        key = method if replica is None else (method, replica, tf.distribute.get_strategy())
        if key not in held.by_key:
            bound = functools.partial(method, self)
            held.by_key[key] = tf.function(bound, autograph=False, reduce_retracing=True)
        return held.by_key[key](*args, **kwargs)

    return tf.autograph.experimental.do_not_convert(call)


def done() -> tf.Tensor:
    """An output for a traced function that has none, without which a session could not run it."""
    return tf.constant(True)
