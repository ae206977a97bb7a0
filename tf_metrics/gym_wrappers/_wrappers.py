"""Turns Gymnasium's flags and autoreset modes into step types."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from tf_metrics._core import checks
from tf_metrics._core.checks import PLAIN_NUMBERS
from tf_metrics._core.steps import FIRST, LAST, MID, NP_FIRST
from tf_metrics.gym_wrappers._audience import Audience
from tf_metrics.trajectory import StepType, Trajectory

_TYPES = StepType.FIRST, StepType.MID, StepType.LAST
# Both are indexed by whether a lane has ended.
_NEXT_TYPE, _RESTARTED = np.array([MID, LAST], np.int32), np.array([MID, FIRST], np.int32)
_Array, _BOOL, _new = np.ndarray, np.dtype(bool), tuple.__new__


def observe(env: Any, metrics: Any) -> Any:
    """Returns `env` in a wrapper that shows each step to `metrics`, and changes nothing else.

    >>> from tf_metrics import py_metrics
    >>> lengths = py_metrics.AverageEpisodeLengthMetric()
    >>> env = observe(gymnasium.make("CartPole-v1", max_episode_steps=3), [lengths])
    >>> _ = env.reset(seed=0), env.step(0), env.step(1), env.step(0)
    >>> float(lengths.result())
    3.0

    Args:
        env: A Gymnasium `Env`, or a `VectorEnv` in any autoreset mode.
        metrics: Step metrics, groups of them, or any functions of a trajectory.
    """
    if isinstance(env, VectorEnv):
        return ObserveVector(env, metrics)
    if isinstance(env, gymnasium.Env):
        return Observe(env, metrics)
    raise TypeError(checks.expected("observe", "a Gymnasium Env or VectorEnv", env))


def _rewards(reward: Any) -> Any:
    """Floats, so that one environment's rewards keep one dtype: many give an int now and then."""
    if isinstance(reward, Mapping):
        return {key: _rewards(part) for key, part in reward.items()}
    array = checks.numeric("observe", "a numeric reward", reward)
    return array if array.dtype.kind == "f" else array.astype(np.float64)


class Observe(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """`observe` for one environment. A step after the end is a reset, as under `Autoreset`."""

    def __init__(self, env: Any, metrics: Any) -> None:
        self._audience = Audience(metrics)
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, metrics=self._audience.metrics, _disable_deepcopy=True
        )
        gymnasium.Wrapper.__init__(self, env)
        self._now = FIRST

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        result = self.env.reset(seed=seed, options=options)
        self._now = FIRST
        self._audience.look(result[0])
        return result

    def step(self, action: Any) -> Any:
        now, audience = self._now, self._audience
        if not audience.is_current:
            audience.take_over(now == MID)
        result = self.env.step(action)
        observation, reward, terminated, truncated, info = result
        then = self._now = FIRST if now == LAST else LAST if terminated or truncated else MID
        step = None
        for tracker in audience.trackers:
            if tracker.is_single and type(reward) in PLAIN_NUMBERS:
                tracker.observe_single(now, then, float(reward))
            else:
                step = step or self._trajectory(now, reward, terminated)
                tracker.observe(step)
        if audience.needs_more:
            step = step or self._trajectory(now, reward, terminated)
            audience.show(step, action, observation, info)
        return result

    def _trajectory(self, now: int, reward: Any, terminated: Any) -> Trajectory:
        discount = np.array(not terminated, np.float32)
        return Trajectory(_TYPES[now], (), (), (), _TYPES[self._now], _rewards(reward), discount)


def _autoreset_mode(env: Any) -> AutoresetMode:
    if "autoreset_mode" not in env.metadata:
        warnings.warn(
            f"{env} has no metadata['autoreset_mode'], so NEXT_STEP is assumed.", stacklevel=4
        )
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    try:
        mode = AutoresetMode(declared)
    except ValueError:
        wanted = f"an autoreset mode among {[known.value for known in AutoresetMode]}"
        raise ValueError(checks.expected("observe", wanted, declared)) from None
    # Gymnasium 1.2 writes the mode into a dict that all environments of one class share, so the
    # last one made overwrites the others'. Its own vector classes also keep it in an attribute.
    own = getattr(env.unwrapped, "autoreset_mode", None)
    shared = env.metadata is env.unwrapped.metadata
    return own if shared and isinstance(own, AutoresetMode) else mode


class ObserveVector(VectorWrapper):
    """`observe` for a vector environment.

    A lane that has ended is of type LAST until its reset, so a call that it spends there is a
    boundary. Under SAME_STEP the reset is within the last step, and there is no boundary.
    """

    def __init__(self, env: Any, metrics: Any) -> None:
        super().__init__(env)
        self._mode = _autoreset_mode(env)
        self._audience = Audience(metrics)
        self._shape = (env.num_envs,)
        self._now = np.zeros(self._shape, np.int32)
        # The lanes of type LAST, and those among them that no reset brings back.
        self._paused = np.zeros(self._shape, bool)
        self._retired: np.ndarray | None = None

    def __del__(self) -> None:
        """Leaves the environment open, for whoever else holds it. It closes itself in its turn."""

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        mask = options.get("reset_mask", True) if options else True  # The environment pops it.
        result = self.env.reset(seed=seed, options=options)
        mask = np.asarray(mask, bool)
        self._now, self._paused = np.where(mask, NP_FIRST, self._now), self._paused & ~mask
        self._audience.look(result[0])
        return result

    def step(self, actions: Any) -> Any:
        audience = self._audience
        if not audience.is_current:
            audience.take_over(bool((self._now == MID).any()))
        result = self.env.step(actions)
        observation, reward, terminated, truncated, info = result
        if type(reward) is not _Array or reward.dtype.kind != "f":
            reward = _rewards(reward)
        if not (
            type(terminated) is type(truncated) is _Array
            and terminated.shape == truncated.shape == self._shape
            and terminated.dtype == truncated.dtype == _BOOL
        ):
            terminated = self._flags("terminated", terminated)
            truncated = self._flags("truncated", truncated)
        now, then = self._advance(terminated | truncated)
        if self._retired is not None:
            now, then, reward = self._without_retired(now, then, reward)

        discount = (~terminated).astype(np.float32) if audience.needs_more else ()
        step = _new(Trajectory, (now, (), (), (), then, reward, discount))
        for tracker in audience.trackers:
            tracker.observe(step)
        if audience.needs_more:
            audience.show(step, actions, observation, info)
        return result

    def _advance(self, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the step types of the step just taken."""
        now, paused, then = self._now, self._paused, _NEXT_TYPE.take(ended)
        if self._mode is AutoresetMode.SAME_STEP:
            self._now = _RESTARTED.take(ended)
            return now, then
        then[paused], ended[paused] = NP_FIRST, False
        if self._mode is AutoresetMode.NEXT_STEP:
            self._now, self._paused = then, ended
        else:
            self._now, self._paused = np.where(paused, now, then), paused | ended
        return now, then

    def _without_retired(self, now: np.ndarray, then: np.ndarray, reward: Any) -> tuple[Any, ...]:
        """Shows retired lanes as boundaries, with the reward of 0 that other metrics expect."""
        retired = self._retired

        def zeroed(part: Any) -> Any:
            if isinstance(part, dict):
                return {key: zeroed(item) for key, item in part.items()}
            part = part.copy()
            part[retired] = 0
            return part

        types = np.where(retired, StepType.LAST, now), np.where(retired, NP_FIRST, then)  # type: ignore[arg-type]
        return *types, zeroed(reward)

    def _flags(self, name: str, value: Any) -> np.ndarray:
        flags = checks.numeric("observe", f"booleans as `{name}`", value)
        if flags.shape != self._shape:
            raise ValueError(
                f"observe: expected `{name}` of shape {self._shape}, got shape {flags.shape}."
            )
        return flags.astype(bool)
