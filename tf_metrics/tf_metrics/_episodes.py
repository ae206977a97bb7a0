"""In-graph windows over the returns and lengths of episodes."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from tf_metrics._core import checks
from tf_metrics.tf_metric import TFMultiMetricStepMetric, TFStepMetric
from tf_metrics.tf_metrics._accumulator import Accumulator
from tf_metrics.tf_metrics._deque import done, traced


class _EpisodeMetric(TFStepMetric):
    """A metric over `_episodes`, which is an accumulator or a nest of them."""

    _episodes: Any

    @property
    def buffer_size(self) -> int:
        """How many episodes the window holds at most."""
        return self._any_window._max_len

    @property
    def is_empty(self) -> tf.Tensor:
        """Whether no episode has ended."""
        return tf.equal(self._any_window.length, 0)

    @traced
    def reset(self) -> tf.Tensor:
        """Forgets the window and the running episodes."""
        for accumulator in tf.nest.flatten(self._episodes):
            accumulator.reset()
        return done()

    @property
    def _any_window(self) -> Any:
        return tf.nest.flatten(self._episodes)[0].window


class _ScalarEpisodeMetric(_EpisodeMetric):
    _inherited_name = "_return_accumulator"

    def __init__(self, name: str, prefix: str, dtype: Any, batch_size: int, buffer_size: int):
        super().__init__(name, prefix)
        self._dtype = tf.as_dtype(dtype)
        self._episodes = Accumulator(name, batch_size, buffer_size, dtype)
        setattr(self, self._inherited_name, self._episodes.inherited)

    def call(self, trajectory: Any) -> Any:
        """Observes one step of every lane, and returns `trajectory`."""
        if isinstance(trajectory.reward, dict):
            wanted = "a tensor as the reward (AverageReturnMultiMetric takes a dict)"
            raise TypeError(checks.expected(self.name, wanted, list(trajectory.reward)))
        reward = tf.cast(tf.convert_to_tensor(trajectory.reward), tf.float64)
        outer = tf.convert_to_tensor(trajectory.step_type).shape.rank
        if outer is not None and reward.shape.rank not in (None, outer):
            reward = tf.reduce_sum(reward, list(range(outer, reward.shape.rank)))
        self._episodes.update(trajectory, reward)
        return trajectory

    def result(self) -> tf.Tensor:
        """Returns the mean over the window, or 0 until an episode has ended."""
        return tf.cast(self._episodes.window.mean(), self._dtype)

    def _unless_empty(self, value: tf.Tensor, otherwise: Any) -> tf.Tensor:
        fallback = tf.constant(otherwise, self._dtype)
        return tf.where(self.is_empty, fallback, tf.cast(value, self._dtype))


class AverageReturnMetric(_ScalarEpisodeMetric):
    """The mean return of the latest episodes. The components of a vector reward are added up.

    >>> from tf_metrics import trajectory
    >>> metric = AverageReturnMetric(batch_size=2)
    >>> _ = metric(trajectory.single_step((), (), (), [1.0, 2.0], [0.0, 0.0]))
    >>> float(metric.result())
    1.5

    Args:
        name: Any non-empty text.
        prefix: What tags start with.
        dtype: That of the result. Sums are float64 whatever it is.
        batch_size: The number of lanes.
        buffer_size: How many episodes the window holds.
    """

    def __init__(
        self,
        name: str = "AverageReturn",
        prefix: str = "Metrics",
        dtype: Any = tf.float32,
        batch_size: int = 1,
        buffer_size: int = 10,
    ) -> None:
        super().__init__(name, prefix, dtype, batch_size, buffer_size)


class MaxReturnMetric(_ScalarEpisodeMetric):
    """The greatest of the latest returns. It takes the arguments of `AverageReturnMetric`."""

    def __init__(
        self,
        name: str = "MaxReturn",
        prefix: str = "Metrics",
        dtype: Any = tf.float32,
        batch_size: int = 1,
        buffer_size: int = 10,
    ) -> None:
        super().__init__(name, prefix, dtype, batch_size, buffer_size)

    def result(self) -> tf.Tensor:
        """Returns the greatest return, or `dtype.min` until an episode has ended."""
        return self._unless_empty(self._episodes.window.max(), self._dtype.min)


class MinReturnMetric(_ScalarEpisodeMetric):
    """The least of the latest returns. It takes the arguments of `AverageReturnMetric`."""

    def __init__(
        self,
        name: str = "MinReturn",
        prefix: str = "Metrics",
        dtype: Any = tf.float32,
        batch_size: int = 1,
        buffer_size: int = 10,
    ) -> None:
        super().__init__(name, prefix, dtype, batch_size, buffer_size)

    def result(self) -> tf.Tensor:
        """Returns the least return, or `dtype.max` until an episode has ended."""
        return self._unless_empty(self._episodes.window.min(), self._dtype.max)


class AverageEpisodeLengthMetric(_ScalarEpisodeMetric):
    """The mean length of the latest episodes. It takes the arguments of `AverageReturnMetric`."""

    _inherited_name = "_length_accumulator"

    def __init__(
        self,
        name: str = "AverageEpisodeLength",
        prefix: str = "Metrics",
        dtype: Any = tf.float32,
        batch_size: int = 1,
        buffer_size: int = 10,
    ) -> None:
        super().__init__(name, prefix, dtype, batch_size, buffer_size)

    def call(self, trajectory: Any) -> Any:
        """Observes one step of every lane, and returns `trajectory`."""
        self._episodes.update(trajectory)
        return trajectory


class AverageReturnMultiMetric(_EpisodeMetric, TFMultiMetricStepMetric):
    """The mean return of each component of a vector or nested reward.

    It takes `reward_spec`, a `tf.TensorSpec` or a nest of them, and then the arguments of
    `AverageReturnMetric`. The specs give the results their names and dtypes. As in TF-Agents,
    `dtype` has no effect.
    """

    def __init__(
        self,
        reward_spec: Any,
        name: str = "AverageReturnMultiMetric",
        prefix: str = "Metrics",
        dtype: Any = tf.float32,
        batch_size: int = 1,
        buffer_size: int = 10,
    ) -> None:
        super().__init__(name, prefix, [spec.name for spec in tf.nest.flatten(reward_spec)])
        self._episodes = tf.nest.map_structure(
            lambda spec: Accumulator(name, batch_size, buffer_size, spec.dtype, tuple(spec.shape)),
            reward_spec,
        )
        self._return_accumulator = tf.nest.map_structure(lambda a: a.inherited, self._episodes)
        # A tf.Module wraps the dicts and lists that it holds, and TensorFlow 2.15 cannot return
        # such a wrapper from a tf.function. In a partial the spec keeps its own types.
        self._like_reward = functools.partial(tf.nest.pack_sequence_as, reward_spec)

    def call(self, trajectory: Any) -> Any:
        """Observes one step of every lane, and returns `trajectory`."""
        try:
            tf.nest.assert_same_structure(self._episodes, trajectory.reward, check_types=False)
            if isinstance(self._episodes, dict) and set(self._episodes) != set(trajectory.reward):
                raise ValueError("the keys differ")
        except ValueError as error:
            wanted = "a reward with the structure of reward_spec"
            raise ValueError(checks.expected(self.name, wanted, trajectory.reward)) from error
        rewards = tf.nest.flatten(trajectory.reward)
        for accumulator, reward in zip(tf.nest.flatten(self._episodes), rewards, strict=True):
            accumulator.update(trajectory, reward)
        return trajectory

    def result(self) -> Any:
        """Returns the mean returns in the structure of the reward, or zeros until there are any."""
        parts = tf.nest.flatten(self._episodes)
        return self._like_reward([tf.cast(a.window.mean(), a.inherited.dtype) for a in parts])
