"""Trajectories with TF-Agents' fields, for use without it. Imports no TensorFlow.

>>> step = last(observation=(), action=(), policy_info=(), reward=1.0, discount=0.0)
>>> bool(step.is_last())
True

The metrics take any namedtuple with these fields, TF-Agents' own included.
"""

from __future__ import annotations

import sys
from typing import NamedTuple

import numpy as np

from tf_metrics._core import nest
from tf_metrics._core.types import Array, Nest
from tf_metrics._engine import rules

__all__ = ["StepType", "Trajectory", "boundary", "first", "last", "mid", "single_step"]


def _constant(value: int) -> Array:
    array = np.asarray(value, np.int32)
    array.flags.writeable = False
    return array


class StepType:
    """The place of a time step in its episode, as int32 scalars."""

    FIRST = _constant(rules.FIRST)
    MID = _constant(rules.MID)
    LAST = _constant(rules.LAST)

    def __new__(cls, value: int) -> Array:  # type: ignore[misc]
        if value not in (rules.FIRST, rules.MID, rules.LAST):
            raise ValueError(f"StepType: expected 0, 1 or 2, got {value!r}.")
        return (cls.FIRST, cls.MID, cls.LAST)[int(value)]


def _tensorflow_for(value: Nest) -> Nest:
    """Returns TensorFlow if `value` holds a tensor, in which case it is already imported."""
    tf = sys.modules.get("tensorflow")
    return tf if tf and any(tf.is_tensor(leaf) for _, leaf in nest.walk(value)) else None


def _equals(step_type: Nest, kind: int) -> Nest:
    tf = None if isinstance(step_type, np.ndarray) else _tensorflow_for(step_type)
    return (tf.equal if tf else np.equal)(step_type, kind)


class Trajectory(NamedTuple):
    """One step of every lane. A lane is one environment in a batch.

    Each field has a leading batch axis, or none for a single environment.

    Attributes:
        step_type: The `StepType` before the action.
        observation: What the action was chosen on.
        action: What the policy chose.
        policy_info: Whatever else the policy gave.
        next_step_type: The `StepType` after the action. LAST ends the episode.
        reward: What the action earned.
        discount: 0 where the episode has terminated. A time limit leaves it above 0.
    """

    step_type: Nest
    observation: Nest
    action: Nest
    policy_info: Nest
    next_step_type: Nest
    reward: Nest
    discount: Nest

    def is_first(self) -> Nest:
        """Marks the steps that start an episode."""
        return _equals(self.step_type, rules.FIRST)

    def is_mid(self) -> Nest:
        """Marks the steps that neither start nor end an episode."""
        return _equals(self.step_type, rules.MID) & _equals(self.next_step_type, rules.MID)

    def is_last(self) -> Nest:
        """Marks the steps that end an episode."""
        return _equals(self.next_step_type, rules.LAST)

    def is_boundary(self) -> Nest:
        """Marks the steps between two episodes."""
        return _equals(self.step_type, rules.LAST)

    def replace(self, **fields: Nest) -> Trajectory:
        """Returns a copy with some fields changed."""
        return self._replace(**fields)


def _arrays(value: Nest) -> Nest:
    """Turns the leaves of a nest into arrays. A list of plain numbers is one leaf."""

    def is_numbers(items: object) -> bool:
        return isinstance(items, list) and all(np.isscalar(x) for _, x in nest.walk(items))

    return nest.map_leaves(np.asarray, value, is_numbers)


def _make(now: int, then: int, *fields: Nest) -> Trajectory:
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
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Nest
) -> Trajectory:
    """A step from FIRST to MID. As in all five constructors, `discount` sets the batch shape."""
    return _make(rules.FIRST, rules.MID, observation, action, policy_info, reward, discount)


def mid(
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Nest
) -> Trajectory:
    """A step from MID to MID."""
    return _make(rules.MID, rules.MID, observation, action, policy_info, reward, discount)


def last(
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Nest
) -> Trajectory:
    """A step from MID to LAST, which ends an episode."""
    return _make(rules.MID, rules.LAST, observation, action, policy_info, reward, discount)


def single_step(
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Nest
) -> Trajectory:
    """A step from FIRST to LAST: a whole episode."""
    return _make(rules.FIRST, rules.LAST, observation, action, policy_info, reward, discount)


def boundary(
    observation: Nest, action: Nest, policy_info: Nest, reward: Nest, discount: Nest
) -> Trajectory:
    """A step from LAST to FIRST, which no metric counts."""
    return _make(rules.LAST, rules.FIRST, observation, action, policy_info, reward, discount)
