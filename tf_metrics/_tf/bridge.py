"""Runs Python code on NumPy values, whether the caller is eager, traced or building a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

# The fields that the built-in metrics read. Leaving the rest out saves copying observations.
STEP_FIELDS = ("step_type", "next_step_type", "reward", "discount")


@tf.autograph.experimental.do_not_convert
def call(function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function` with each tensor in `args` as a NumPy array.

    Under `tf.function`, or given a graph's tensors, the call becomes an op that runs each time the
    graph does, and its output is returned: a traced driver refuses an observer that returns None.
    """
    flat = tf.nest.flatten(args)
    where = [index for index, leaf in enumerate(flat) if tf.is_tensor(leaf)]
    traced = tf.inside_function() or bool(where and not tf.executing_eagerly())
    if not (where or traced):
        function(*args)
        return None

    # Sparse and ragged tensors cross as their components.
    tensors = [
        tf.identity(x) if isinstance(x, tf.Variable) else x for x in (flat[i] for i in where)
    ]
    components = tf.nest.flatten(tensors, expand_composites=True)

    def run(*arrays: Any) -> bool:
        leaves = list(flat)
        values = tf.nest.pack_sequence_as(tensors, [np.array(x) for x in arrays], True)
        for index, value in zip(where, values, strict=True):
            leaves[index] = value
        function(*tf.nest.pack_sequence_as(args, leaves))
        return True

    if traced:
        return tf.numpy_function(run, components, tf.bool, name="update_metric")
    run(*components)
    return None


@tf.autograph.experimental.do_not_convert
def read(function: Callable[[], Any], dtype: tf.DType, shape: Any = ()) -> tf.Tensor:
    """Returns a tensor that takes the value of `function()` each time it is evaluated."""
    value = tf.numpy_function(
        lambda: np.asarray(function(), dtype.as_numpy_dtype), [], dtype, name="read_metric"
    )
    return tf.ensure_shape(value, shape)


def step_fields(trajectory: Any) -> Any:
    """Returns `trajectory` with only the fields that the built-in metrics read."""
    return trajectory._replace(
        **{name: () for name in trajectory._fields if name not in STEP_FIELDS}
    )
