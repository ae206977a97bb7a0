"""The in-graph twin of the engine: what a step means, and the running episode of each lane."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_metrics._core.types import Nest, Step
from tf_metrics._engine import rules
from tf_metrics._engine.episodes import change_lanes
from tf_metrics._tf import variables
from tf_metrics.tf_metrics._deque import TFDeque

# It chooses between tensors of one shape, whole or row by row. `tf.where` takes longer, as it first
# works out how to broadcast them.
_select = tf.compat.v1.where


class Marks(NamedTuple):
    """Which lanes of a step count, start an episode and end one."""

    live: tf.Tensor
    first: tf.Tensor
    ended: tf.Tensor


class Stream:
    """Knows whether a MID has been shown, and so whether LAST to LAST is a bandit's episode.

    Its variable is in no checkpoint, whose keys are TF-Agents'. The first MID sets it again.
    """

    def __init__(self) -> None:
        self.shown_mid = tf.compat.v1.Variable(
            False, trainable=False, collections=[], name="shown_mid", use_resource=True
        )

    def marks(self, step: Step) -> Marks:
        """Takes a step, as `rules.marks` does. What needs no variable, metrics compute together."""
        now, then = (tf.convert_to_tensor(x) for x in (step.step_type, step.next_step_type))
        if not (now.shape.is_fully_defined() and now.shape == then.shape):
            now, then = now + tf.zeros_like(then, now.dtype), then + tf.zeros_like(now, then.dtype)
        shown = self._read() | tf.reduce_any(tf.equal(now, rules.MID) | tf.equal(then, rules.MID))
        self.shown_mid.assign(shown, read_value=False)
        live, last = tf.not_equal(now, rules.LAST), tf.equal(then, rules.LAST)
        first = tf.equal(now, rules.FIRST)
        usual, bandit = (live, first, live & last), (live | last, first | ~live & last, last)
        return Marks(*(_select(shown, *pair) for pair in zip(usual, bandit, strict=True)))

    def _read(self) -> tf.Tensor:
        if not tf.is_symbolic_tensor(self.shown_mid.handle):
            return self.shown_mid.value()
        # No initialiser or Saver knows of it.
        return tf.cond(
            self.shown_mid.is_initialized(), self.shown_mid.value, lambda: tf.constant(False)
        )


class Lanes(tf.Module):
    """Folds a value over the episode of each lane, in float64, into a window of ended episodes.

    Args:
        lanes: With None, the first step that is traced sets it.
        inherits: A dtype, for the attribute `inherited`: running sums as TF-Agents checkpoints
            them. A metric exposes that variable under TF-Agents' name. It is zero except between
            such a restore and the next step, which moves it into our own sums: a checkpoint cannot
            change a variable's dtype.
    """

    def __init__(
        self,
        owner: str,
        window: TFDeque,
        lanes: int | None,
        over: rules.Over,
        shape: Sequence[int] = (),
        inherits: tf.DType | None = None,
    ) -> None:
        super().__init__(name="episodes")
        self._owner, self._lanes, self._over, self._shape = (
            owner,
            lanes,
            over,
            tf.TensorShape(shape),
        )
        self.window = window
        self._running = self._for_each_lane(tf.float64, "running")
        self.inherited = None if inherits is None else self._for_each_lane(inherits, "inherited")
        self._lengths = (
            None if over in ("sum", "end") else self._for_each_lane(tf.float64, "lengths")
        )

    def update(self, marks: Marks, values: Nest) -> None:
        """Adds `values`, which is a Python number or has one for each lane."""
        if self._lanes is None:
            self._find_lanes(marks.live)
        live, first, ended = (self._per_lane(each, ()) for each in marks)
        zero = tf.zeros([self._lanes, *self._shape], tf.float64)
        if isinstance(values, int | float):
            values = tf.fill(zero.shape, tf.constant(values, tf.float64))
        else:
            values = tf.cast(self._per_lane(values, self._shape), tf.float64)

        held = self._read(self._running)
        if self.inherited is not None:
            held += tf.cast(self.inherited, tf.float64)
            variables.clear(self.inherited)
        held = _select(first, zero, held)
        if self._lengths is not None:
            before = _select(first, zero, self._read(self._lengths))
            lengths = before + tf.cast(live, tf.float64)
            self._lengths.assign(_select(ended, zero, lengths), read_value=False)
        if self._over in ("sum", "mean"):
            values = held + values
        elif self._over != "end":
            is_beyond = values < held if self._over == "min" else values > held
            values = _select(is_beyond | tf.math.is_nan(values) | (before < 1), values, held)
        totals = _select(live, values, held)
        self._running.assign(_select(ended, zero, totals), read_value=False)
        self.window._add_where(ended, totals / lengths if self._over == "mean" else totals)

    def reset(self) -> None:
        self.window.clear()
        for variable in (self._running, self.inherited, self._lengths):
            if variable is not None:
                variables.clear(variable)

    def _for_each_lane(self, dtype: tf.DType, name: str) -> tf.Variable:
        if self._lanes is not None:
            return variables.zeros([self._lanes, *self._shape], dtype, name)
        return tf.Variable(lambda: tf.zeros([0], dtype), trainable=False, name=name, shape=[None])

    def _read(self, variable: tf.Variable) -> tf.Tensor:
        if variable.shape.is_fully_defined():
            return variable.value()
        padded = tf.concat([variable, tf.zeros([self._lanes], variable.dtype)], 0)
        return tf.ensure_shape(padded[: self._lanes], [self._lanes])

    def _find_lanes(self, live: tf.Tensor) -> None:
        lanes = live.shape.num_elements()
        if lanes is None or live.shape.rank > 1:
            raise ValueError(
                f"{self._owner}: expected step types of a known shape [] or [batch], got "
                f"{live.shape}. Pass batch_size to the metric."
            )
        with tf.init_scope():  # XLA cannot change the shape of a variable, so that is done now.
            if (
                not tf.is_symbolic_tensor(self._running.handle)
                and (held := len(self._running.numpy())) != lanes
            ):
                if held:
                    change_lanes(self._owner, held, lanes, restored=True)
                for variable in filter(tf.is_tensor, (self._running, self._lengths)):
                    variable.assign(tf.zeros([lanes], variable.dtype))
        self._lanes = lanes

    def _per_lane(self, value: Nest, inner: Sequence[int]) -> tf.Tensor:
        shape, tensor = tf.TensorShape([self._lanes, *inner]), tf.convert_to_tensor(value)
        if tensor.shape == shape:
            return tensor
        unbatched = self._lanes == 1 and shape[1:].is_compatible_with(tensor.shape)
        if not (unbatched or shape.is_compatible_with(tensor.shape)):
            raise ValueError(
                f"{self._owner}: expected shape {shape} for a batch size of {self._lanes}, "
                f"got {tensor.shape}. Pass the environment's batch_size to the metric."
            )
        return tf.reshape(tensor, shape)
