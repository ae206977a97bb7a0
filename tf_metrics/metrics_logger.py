"""Logs any number under a key in one line, as RLlib's MetricsLogger does. Imports no TensorFlow."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tf_metrics._compat.trackable import Checkpointable
from tf_metrics._core import checks, nest
from tf_metrics._core.nest import Path
from tf_metrics._core.types import Data
from tf_metrics.stats import StatsBase, _choice
from tf_metrics.stats._base import CLASSES
from tf_metrics.stats._choice import Settings

__all__ = ["MetricsLogger"]

Key = str | tuple[Hashable, ...]


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Adds the key to a refusal."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"MetricsLogger key {nest.show(path)}: {error}") from None


class MetricsLogger(Checkpointable):
    """A tree of Stats by key. Threads may share it, and `tf.train.Checkpoint` can save it.

    >>> worker, root = MetricsLogger(), MetricsLogger(root=True)
    >>> for _ in range(2):
    ...     worker.log_value(("env", "steps"), 4000, reduce="lifetime_sum")
    ...     root.aggregate([worker.reduce()])
    >>> root.compile()
    {'env': {'steps': 8000.0}}

    A key is a string, or a tuple for a nested one. A refused call changes nothing.

    Args:
        root: Whether this logger is the top of its tree. Only a root keeps lifetime sums past a
            `reduce`, so a logger that stands alone should be one.
        stats_cls_lookup: More Stats classes by the name to give as `reduce`.
    """

    _kind = "logger"
    _parts = "_branches", "_seen", "_started", "_stats"

    def __init__(
        self, root: bool = False, stats_cls_lookup: Mapping[str, type[StatsBase]] | None = None
    ) -> None:
        super().__init__()
        self._is_root = root
        self._lookup = dict(stats_cls_lookup or {})
        self._replace({})

    def log_value(
        self,
        key: Key,
        value: object,
        *,
        reduce: str | None = None,
        window: float | None = None,
        ema_coeff: float | None = None,
        percentiles: Sequence[float] | None = None,
        with_throughput: bool | None = None,
    ) -> None:
        """Pushes `value` to the Stats of `key`, which the first call makes.

        Later calls may leave the settings out, but must not contradict them.

        Args:
            key: A string, or a tuple for a nested key.
            value: A number or scalar tensor, or for "item" and "item_series" any object.
            reduce: "mean", "ema", "min", "max", "sum", "lifetime_sum", "percentiles", "item" or
                "item_series". By default "mean" if there is a window, or else "ema".
            window: How many values to hold.
            ema_coeff: The weight of a new value for "ema". By default 0.01.
            percentiles: Those that "percentiles" reports.
            with_throughput: Whether a sum also reports its rate.
        """
        settings = reduce, window, ema_coeff, percentiles, with_throughput
        with self._lock:
            try:
                stats, known = self._seen[key]
                if known == settings:
                    return stats.push(value)
            except (KeyError, TypeError, ValueError):
                pass  # A new key or a refusal. The route below handles it, and names the key.
            path = nest.of_key(key)
            self._log([(path, value)], settings, "ema")
            self._seen[key if isinstance(key, str) else path] = self._stats[path], settings
        return None

    def log_dict(
        self, value_dict: Mapping[Any, object], *, key: Key | None = None, **settings: object
    ) -> None:
        """Logs each leaf of a nested dict, under `key` if given.

        It takes the settings of `log_value`, but `reduce` is "mean" by default.
        """
        if not isinstance(value_dict, Mapping):
            raise TypeError(checks.expected("MetricsLogger.log_dict", "a dict", value_dict))
        leaves = list(nest.by_key(value_dict, nest.never, key))
        self._log(leaves, _choice.in_order(settings), "mean")

    @contextlib.contextmanager
    def log_time(
        self, key: Key, *, units: float | None = None, **settings: object
    ) -> Iterator[StatsBase]:
        """Logs the seconds that a `with` block takes. It takes the settings of `log_value`.

        `units` is how much work the block does, such as samples, for a report's throughput.
        """
        path, ordered = nest.of_key(key), _choice.in_order(settings)
        with self._lock, _naming(path):
            work = 0.0 if units is None else checks.number("units", units)
            stats = self._stats_for(path, ordered, "ema")
            self._insert_all({path: stats})
        start = time.perf_counter()
        try:
            yield stats
        finally:
            seconds = time.perf_counter() - start
            with self._lock:
                self._log([(path, seconds)], ordered, "ema")
                self._stats[path]._count_work(work, 0.0 if units is None else seconds)

    def peek(
        self,
        key: Key | None = None,
        default: object = None,
        compile: bool = True,
        throughput: bool = False,
        latest_merged_only: bool = False,
    ) -> Any:
        """Returns the value of `key`, or a nested dict of all below it, and changes nothing.

        Args:
            key: By default, the whole logger.
            default: For a key that is not there. If None, that is a KeyError.
            compile: As for `StatsBase.peek`, like `latest_merged_only`.
            throughput: Whether to return the rates of sums instead.
        """
        path = nest.of_key(key)
        with self._lock:
            found = self._below(path)
            if throughput:
                if path in self._stats:
                    with _naming(path):
                        return self._throughput(self._stats[path])
                # RLlib spells the suffix differently below a key.
                return (
                    nest.build(self._rates(found, "_throughputs" if path else "_throughput"))
                    or default
                )
            if path and not found:
                if default is None:
                    raise KeyError(f"MetricsLogger has no key {nest.show(path)}.")
                return default
            values = [(p, stats.peek(compile, latest_merged_only)) for p, stats in found]
        return values[0][1] if found and not found[0][0] else nest.build(values)

    def reduce(self, compile: bool = False) -> dict[Any, Any]:
        """Reduces every Stats. Returns a nested dict of Stats to ship, or of compiled values."""
        with self._lock:
            self._start_interval()
            return nest.build((path, stats.reduce(compile)) for path, stats in self._stats.items())

    def compile(self) -> dict[Any, Any]:
        """Reduces every Stats, and returns their values with each rate as `<key>_throughput`."""
        with self._lock:
            rates = self._rates(self._below(()), "_throughput")
            rates = [(path, rate) for path, rate in rates if path not in self]
            values = [(path, stats.reduce()) for path, stats in self._stats.items()]
            self._start_interval()
        # As in RLlib, a list of one item stands for that item.
        values = [(p, v[0] if isinstance(v, list) and len(v) == 1 else v) for p, v in values]
        return nest.build(values + rates)

    def aggregate(
        self, stats_dicts: Iterable[Mapping[Any, object]], *, key: Key | None = None
    ) -> None:
        """Merges the results of other loggers' `reduce()`, under `key` if given.

        A key takes either merges or `log_value` first, and after `log_value` it refuses merges.
        """
        if isinstance(stats_dicts, Mapping):
            raise TypeError("MetricsLogger.aggregate: expected a list of dicts, got one dict.")
        incoming: dict[Path, list[StatsBase]] = {}
        for stats_dict in stats_dicts:
            for path, stats in nest.by_key(stats_dict, key=key):
                incoming.setdefault(path, []).append(stats)
        with self._lock:
            targets = {}
            for path, parts in incoming.items():
                with _naming(path):
                    targets[path] = self._merge_target(path, parts[0])
                    targets[path]._check_merge(parts)
                    for part in parts:
                        part._check_shipped()
            self._insert_all(targets)
            for path, parts in incoming.items():
                targets[path].merge(parts)

    def delete(self, *key: Hashable, key_error: bool = True) -> None:
        """Removes a key and all below it. A missing one is a KeyError, if `key_error`."""
        path = nest.of_key(key)
        with self._lock:
            if key_error and path not in self:
                raise KeyError(f"MetricsLogger has no key {nest.show(path)}.")
            if path:
                self._replace({p: s for p, s in self._stats.items() if p[: len(path)] != path})

    def reset(self) -> None:
        """Removes every key."""
        with self._lock:
            self._replace({})

    @property
    def stats(self) -> dict[Any, Any]:
        """The Stats objects, in a new nested dict."""
        with self._lock:
            return nest.build(self._stats.items())

    @staticmethod
    def peek_results(results: Mapping[Any, object], compile: bool = True) -> dict[Any, Any]:
        """Returns a nested dict, such as that of `reduce()`, with each Stats as its value."""
        return nest.build(
            (path, leaf.peek(compile) if isinstance(leaf, StatsBase) else leaf)
            for path, leaf in nest.by_key(results)
        )

    def __contains__(self, key: Key) -> bool:
        path = nest.of_key(key)
        return path in self._stats or path in self._branches

    def _replace(self, stats: dict[Path, StatsBase]) -> None:
        self._stats = stats
        self._branches = {path[:end] for path in stats for end in range(1, len(path))}
        # For each key as it was spelled, its Stats and the settings last found to agree with it.
        self._seen: dict[Key, tuple[StatsBase, Settings]] = {}
        self._start_interval()

    def _start_interval(self) -> None:
        """A new key's first rate counts from here: its first value is for work already done."""
        self._started = time.perf_counter()

    def _below(self, path: Path) -> list[tuple[Path, StatsBase]]:
        if path in self._stats:
            return [((), self._stats[path])]
        return [(p[len(path) :], s) for p, s in self._stats.items() if p[: len(path)] == path]

    def _log(self, leaves: list[tuple[Path, object]], settings: Settings, default: str) -> None:
        with self._lock:
            targets, values = {}, []
            for path, value in leaves:
                with _naming(path):
                    targets[path] = self._stats_for(path, settings, default)
                    values.append((path, targets[path]._accept(value)))
            self._insert_all(targets)
            for path, value in values:
                targets[path].push(value)

    def _stats_for(self, path: Path, settings: Settings, default: str) -> StatsBase:
        return _choice.choose(self._stats.get(path), settings, default, self._lookup, self._is_root)

    def _merge_target(self, path: Path, first: object) -> StatsBase:
        if not isinstance(first, StatsBase):
            raise TypeError(checks.expected("aggregate", "Stats from reduce(compile=False)", first))
        target = self._stats.get(path)
        if target is None:
            target = first.clone({"is_root": self._is_root, "is_leaf": False})
        elif target.is_leaf:
            raise ValueError("it is logged here directly, so it takes no merges. Use another key.")
        return target

    def _insert_all(self, targets: dict[Path, StatsBase]) -> None:
        """Adds the new ones among `targets`, unless a key would be a value and a branch."""
        new = {path: stats for path, stats in targets.items() if path not in self._stats}
        branches = {path[:end] for path in new for end in range(1, len(path))}
        clashes = [p for p in branches if p in self._stats or p in new]
        clashes += [p for p in new if p in self._branches]
        if () in new:
            raise ValueError("MetricsLogger: expected a key, got none.")
        if clashes:
            key = nest.show(clashes[0])
            raise ValueError(f"MetricsLogger key {key} cannot hold both a value and other keys.")
        for stats in new.values():
            if stats.has_throughputs:
                stats.initialize_throughput_reference_time(self._started)  # type: ignore[attr-defined]
        self._stats.update(new)
        self._branches |= branches

    @staticmethod
    def _throughput(stats: Any) -> object:
        if not stats.has_throughputs:
            raise ValueError("it was not logged with with_throughput=True.")
        return stats.throughputs

    def _rates(self, found: list[tuple[Path, StatsBase]], suffix: str) -> list[tuple[Path, object]]:
        return [
            ((*path[:-1], f"{path[-1]}{suffix}"), self._throughput(stats))
            for path, stats in found
            if stats.has_throughputs
        ]

    def _dump(self) -> Data:
        with self._lock:
            return {"stats": [(path, s._kind, s._dump()) for path, s in self._stats.items()]}

    def _load(self, data: Data) -> None:
        loaded = {path: self._stats_from(kind, saved) for path, kind, saved in data["stats"]}
        with self._lock:
            self._replace(loaded)

    def _pickled_data(self) -> Data:
        """The Stats are pickled as themselves, so that a class of the user's comes back."""
        with self._lock:
            return {"stats": dict(self._stats)}

    def _revive(self, data: Data) -> None:
        self._replace(data["stats"])

    def _stats_from(self, kind: str, saved: Data) -> StatsBase:
        stats = {**CLASSES, **{cls._kind: cls for cls in self._lookup.values()}}[kind]()
        stats._load(saved)
        return stats
