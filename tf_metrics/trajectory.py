"""Trajectories with TF-Agents' fields, for use without it. Imports no TensorFlow.

>>> step = last(observation=(), action=(), policy_info=(), reward=1.0, discount=0.0)
>>> bool(step.is_last())
True

The metrics take any namedtuple with these fields, TF-Agents' own included.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from tf_metrics._core import results, steps

__all__ = ["StepType", "Trajectory", "boundary", "first", "last", "mid", "single_step"]


def _constant(value: int) -> np.ndarray:
    array = np.asarray(value, np.int32)
    array.flags.writeable = False
    return array


class StepType:
    """The place of a time step in its episode, as int32 scalars."""

    FIRST = _constant(steps.FIRST)
    MID = _constant(steps.MID)
    LAST = _constant(steps.LAST)

    def __new__(cls, value: int) -> np.ndarray:  # type: ignore[misc]
        if value not in (steps.FIRST, steps.MID, steps.LAST):
            raise ValueError(f"StepType: expected 0, 1 or 2, got {value!r}.")
        return (cls.FIRST, cls.MID, cls.LAST)[int(value)]


def _tensorflow_for(value: Any) -> Any:
    """Returns TensorFlow if `value` holds a tensor, in which case it is already imported."""
    tf = sys.modules.get("tensorflow")
    return tf if tf and any(tf.is_tensor(leaf) for _, leaf in results.branches(value)) else None


def _equals(step_type: Any, kind: int) -> Any:
    tf = None if isinstance(step_type, np.ndarray) else _tensorflow_for(step_type)
    return (tf.equal if tf else np.equal)(step_type, kind)


class Trajectory(NamedTuple):
    """One step of every lane: from a time step of `step_type` to one of `next_step_type`."""

    step_type: Any
    observation: Any
    action: Any
    policy_info: Any
    next_step_type: Any
    reward: Any
    discount: Any

    def is_first(self) -> Any:
        """Marks the steps that start an episode."""
        return _equals(self.step_type, steps.FIRST)

    def is_mid(self) -> Any:
        """Marks the steps that neither start nor end an episode."""
        return _equals(self.step_type, steps.MID) & _equals(self.next_step_type, steps.MID)

    def is_last(self) -> Any:
        """Marks the steps that end an episode."""
        return _equals(self.next_step_type, steps.LAST)

    def is_boundary(self) -> Any:
        """Marks the steps between two episodes."""
        return _equals(self.step_type, steps.LAST)

    def replace(self, **fields: Any) -> Trajectory:
        """Returns a copy with some fields changed."""
        return self._replace(**fields)


def _arrays(value: Any) -> Any:
    """Turns the leaves of a nest into arrays. A list of plain numbers is one leaf."""
    if isinstance(value, Mapping):
        return {key: _arrays(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_arrays(item) for item in value)
    if isinstance(value, list) and not all(np.isscalar(x) for _, x in results.branches(value)):
        return [_arrays(item) for item in value]
    return np.asarray(value)


def _make(now: int, then: int, *fields: Any) -> Trajectory:
    if tf := _tensorflow_for(fields):
        *seen, reward = tf.nest.map_structure(tf.identity, fields[:-1])
        discount = tf.identity(fields[-1])
        types = [tf.fill(tf.shape(discount), kind) for kind in (now, then)]
    else:
        *seen, reward = _arrays(fields[:-1])
        discount = np.asarray(fields[-1])
        types = [np.full(discount.shape, kind, np.int32) for kind in (now, then)]
    return Trajectory._make([types[0], *seen, types[1], reward, discount])


def first(
    observation: Any, action: Any, policy_info: Any, reward: Any, discount: Any
) -> Trajectory:
    """A step from FIRST to MID. As in all five constructors, `discount` sets the batch shape."""
    return _make(steps.FIRST, steps.MID, observation, action, policy_info, reward, discount)


def mid(observation: Any, action: Any, policy_info: Any, reward: Any, discount: Any) -> Trajectory:
    """A step from MID to MID."""
    return _make(steps.MID, steps.MID, observation, action, policy_info, reward, discount)


def last(observation: Any, action: Any, policy_info: Any, reward: Any, discount: Any) -> Trajectory:
    """A step from MID to LAST, which ends an episode."""
    return _make(steps.MID, steps.LAST, observation, action, policy_info, reward, discount)


def single_step(
    observation: Any, action: Any, policy_info: Any, reward: Any, discount: Any
) -> Trajectory:
    """A step from FIRST to LAST: a whole episode."""
    return _make(steps.FIRST, steps.LAST, observation, action, policy_info, reward, discount)


def boundary(
    observation: Any, action: Any, policy_info: Any, reward: Any, discount: Any
) -> Trajectory:
    """A step from LAST to FIRST, which no metric counts."""
    return _make(steps.LAST, steps.FIRST, observation, action, policy_info, reward, discount)
