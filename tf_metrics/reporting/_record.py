"""What a worker hands over for each episode."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy.typing as npt

from tf_metrics._core import alerts, checks, state


class Episode(Protocol):
    """An ended episode: an `EpisodeRecord`, or RLlib's `RolloutMetrics`."""

    @property
    def episode_length(self) -> int: ...
    @property
    def episode_reward(self) -> float: ...
    @property
    def agent_rewards(self) -> object: ...
    @property
    def custom_metrics(self) -> object: ...
    @property
    def perf_stats(self) -> object: ...
    @property
    def hist_data(self) -> object: ...
    @property
    def media(self) -> object: ...
    @property
    def episode_faulty(self) -> bool: ...
    @property
    def connector_metrics(self) -> object: ...


class _Fields(NamedTuple):
    episode_length: int
    episode_reward: float
    agent_rewards: dict[tuple[Any, Any], float]
    custom_metrics: dict[str, Any]
    perf_stats: dict[str, float]
    hist_data: dict[str, list[float]]
    media: dict[str, Any]
    episode_faulty: bool
    connector_metrics: dict[str, Any]


class EpisodeRecord(_Fields):
    """One ended episode: a namedtuple with the fields of RLlib's `RolloutMetrics`.

    Args:
        episode_length: Its number of steps.
        episode_reward: Its return.
        agent_rewards: A return for each `(agent, policy)`.
        custom_metrics: Numbers by name, which a report gives the mean, min and max of.
        perf_stats: Numbers by name, which a report averages.
        hist_data: Lists of numbers by name, which a report joins.
        media: Any objects by name, which a report lists.
        episode_faulty: If true, only `perf_stats` counts.
        connector_metrics: `{policy: {pipeline: {name: number}}}`, averaged by name.
    """

    __slots__ = ()

    def __new__(
        cls,
        episode_length: int = 0,
        episode_reward: float = 0,
        agent_rewards: Mapping[tuple[Any, Any], float] | None = None,
        custom_metrics: Mapping[str, npt.ArrayLike] | None = None,
        perf_stats: Mapping[str, float] | None = None,
        hist_data: Mapping[str, Iterable[float]] | None = None,
        media: Mapping[str, object] | None = None,
        episode_faulty: bool = False,
        connector_metrics: Mapping[str, Mapping[str, Mapping[str, float]]] | None = None,
    ) -> EpisodeRecord:
        # A new dict for each default, so that filling in one record leaves the others alone.
        fields = (
            episode_length,
            episode_reward,
            agent_rewards or {},
            custom_metrics or {},
            perf_stats or {},
            hist_data or {},
            media or {},
            episode_faulty,
            connector_metrics or {},
        )
        return tuple.__new__(cls, fields)


def records(episodes: object) -> list[Episode]:
    """Lists `episodes`, after checking that each has the fields of a record."""
    if not isinstance(episodes, Iterable):
        raise TypeError(checks.expected("get_metrics()", "a list of episodes", episodes))
    listed = list(episodes)
    for example in {type(episode): episode for episode in listed}.values():
        if not all(hasattr(example, field) for field in EpisodeRecord._fields):
            raise TypeError(checks.expected("get_metrics()", "EpisodeRecords", example))
    return listed


def dump(episodes: Iterable[Episode]) -> list[tuple[object, ...]]:
    """Returns records as plain tuples, without the media that saved state cannot hold."""
    saved = []
    for record in map(EpisodeRecord._make, map(operator.attrgetter(*_Fields._fields), episodes)):
        try:
            state.pack(record.media)
        except TypeError as error:
            alerts.warn(f"An episode is saved without its media. {error}")
            record = record._replace(media={})
        saved.append(tuple(record))
    return saved
