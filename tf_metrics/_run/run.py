"""Holds a script's metrics, what it logs, and its writers."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NoReturn

import tensorflow as tf

from tf_metrics import _results, py_metrics, tf_metrics
from tf_metrics._core import alerts, checks, state, tracing
from tf_metrics._core.types import Data, Metric, Nest, Step
from tf_metrics._engine import backend, observers
from tf_metrics._run import config as configs
from tf_metrics._run import values as logged
from tf_metrics._run.folder import Folder, Status
from tf_metrics._run.terminal import Terminal
from tf_metrics._stateful import Stateful
from tf_metrics._tf import bridge, variables
from tf_metrics.metric_utils import MetricsGroup
from tf_metrics.writers import MultiWriter, TensorBoardWriter, Writer

_WINDOW = 100
_NUMBERS = checks.PLAIN_NUMBERS
_is_eager = tf.executing_eagerly


class Run(Stateful, tf.train.experimental.PythonState):
    """All of a script's measuring: episodes, logged values, TensorBoard and the terminal.

    >>> import tempfile
    >>> from tf_metrics import trajectory, writers
    >>> with Run(tempfile.mkdtemp(), {"lr": 0.1}, writers=[writers.ConsoleWriter()]) as run:
    ...     run(trajectory.single_step((), (), (), 2.0, 0.0))  # A driver does this.
    ...     run.log(loss=[1.0, 2.0])
    ...     run.write()  # doctest: +ELLIPSIS
    step 1
      Metrics/AverageReturn         2
      Metrics/AverageEpisodeLength  1
      Metrics/NumberOfEpisodes      1
      Metrics/StepsPerSecond        ...
      loss                          1.5

    List it among a driver's observers, or wrap a Gymnasium environment with `observe`. To resume,
    put it into a `tf.train.Checkpoint`, and restore that before the first `write`.

    Args:
        logdir: A local folder, which no other live run may hold.
        config: A mapping, a dataclass or an `argparse.Namespace`, for `run.json` and TensorBoard.
        metrics: More metrics to write, Python or in-graph. The run passes each step to those that
            observe trajectories. Call the others, such as a `ScalarMetric`, yourself.
        writers: Where rows go. By default, to TensorBoard in `logdir` and to the terminal. The run
            closes them.
        on_non_finite: With "raise", a row with a NaN or an infinity is written, and then raises
            FloatingPointError. By default each such key gets one warning.

    Attributes:
        logdir: The folder.
        metrics: A dict of all the metrics that are written, by name.
    """

    _kind = "run"

    def __init__(
        self,
        logdir: str | os.PathLike[str],
        config: object = None,
        *,
        metrics: Iterable[Metric] = (),
        writers: Iterable[Writer] | None = None,
        on_non_finite: Literal["warn", "raise"] = "warn",
    ) -> None:
        if "://" in os.fspath(logdir):
            wanted = "a local folder (give a remote one to a TensorBoardWriter in `writers`)"
            raise ValueError(checks.expected("Run", wanted, logdir))
        if on_non_finite not in ("warn", "raise"):
            wanted = '"warn" or "raise" as `on_non_finite`'
            raise ValueError(checks.expected("Run", wanted, on_non_finite))
        self.logdir, self._raises = Path(logdir).expanduser(), on_non_finite == "raise"
        self._steps, self._pace = py_metrics.EnvironmentSteps(), py_metrics.StepsPerSecond()
        self.metrics = _by_name(
            py_metrics.AverageReturnMetric(buffer_size=_WINDOW),
            py_metrics.AverageEpisodeLengthMetric(buffer_size=_WINDOW),
            py_metrics.NumberOfEpisodes(),
            self._pace,
            *_results.members(metrics),
        )
        # The pace is told of the steps at each write, which spares every step a look at the clock.
        fed = [m for m in self.metrics.values() if _takes_steps(m) and m is not self._pace]
        self._fed = [self._steps, *fed]
        self._group = MetricsGroup(self._fed)
        self._readers = list(filter(observers.info_reader, fed))
        self._means, self._lock = logged.Means(), threading.RLock()
        self._windows = self._means.windows
        self._last_step, self._counts_steps, self._paced = -1, True, 0
        self._warned: set[tuple[str, ...]] = set()

        settings, given = configs.plain(config), None if writers is None else MultiWriter(writers)
        self._folder, self._is_closed = Folder(self.logdir, settings), False
        try:
            self._writer = given or MultiWriter([TensorBoardWriter(self.logdir), Terminal()])
            self._writer._describe(self._folder.label, configs.flat(settings))
        except BaseException:
            self._folder.close("failed")
            raise
        atexit.register(_close_at_exit, weakref.ref(self))

    @property
    def steps(self) -> int:
        """The environment steps so far, summed over the environments of a batch."""
        return int(self._steps.result())

    def __call__(self, trajectory: Step) -> tf.Tensor | None:
        """Observes one step of every lane. In traced code, returns an op that does so.

        Among a driver's `info_observers`, it passes each info to the metrics that read one.
        """
        is_info = self._readers and not hasattr(trajectory, "next_step_type")
        outputs = backend.call_each(self._readers if is_info else self._fed, trajectory)
        return self._group._together(outputs) if outputs else None

    def call_rollout(self, trajectory: Step, time_major: bool = False) -> tf.Tensor | None:
        """Observes steps shaped `[batch, time]`, or `[time, batch]` if `time_major`."""
        if self._metrics_to_feed() is None:
            return observers.call_rollout("Run", self, trajectory, time_major)
        return self._group.call_rollout(trajectory, time_major)

    def observe(self, env: Nest) -> Nest:
        """Wraps a Gymnasium `Env` or `VectorEnv`, so that this run sees each step."""
        if hasattr(env, "time_step_spec"):
            raise TypeError("Run.observe is for Gymnasium. On TF-Agents, pass observers=[run].")
        from tf_metrics import gym_wrappers

        return gym_wrappers.observe(env, self)

    def log(self, values: object = None, /, **named: object) -> tf.Tensor | None:
        """Takes values, of which the next `write` has the mean for each key.

        It works eagerly, in `tf.function`, under XLA and on replicas. In a session's graph it
        returns the op to run.

        Args:
            values: A dict, namedtuple or dataclass, such as a `LossInfo`. Nested keys are joined by
                "/". Every element of an array counts. Of text, the last is kept.
            **named: More of them, by keyword.
        """
        if values is None and len(named) == 1 and _is_eager():
            for key, value in named.items():
                if type(value) in _NUMBERS and key in self._windows:
                    self._windows[key].update(value)
                    return None
        return self._log(values, named)

    @contextlib.contextmanager
    def time(self, key: str) -> Iterator[None]:
        """Logs the seconds that a `with` block takes, as `Time/key`."""
        tracing.refuse("Run.time", "Put the `with` around the call of the function.")
        start = time.perf_counter()
        yield
        self.log(**{f"Time/{key}": time.perf_counter() - start})

    def write(self, step: Nest = None) -> None:
        """Writes a row: each metric that is not empty, and what was logged since the last row.

        Args:
            step: By default, the count of environment steps.
        """
        tracing.refuse("Run.write", "Call it outside. `Run.log` works inside.")
        given = self.steps if step is None else checks.on_host(step)
        number = checks.integer("Run.write", "step", given, minimum=0)
        with self._lock:
            self._check_open("write")
            self._folder.warn_of_earlier_run()
            self._check_order(number)
            self._pace._advance(self.steps - self._paced)
            self._paced = self.steps
            row = {
                _results.tag(metric) + suffix: value
                for metric in self.metrics.values()
                for suffix, value in _results.points(metric)
            }
            with self._means.taking() as means:
                # A key that is a metric's tag would mix two curves.
                row |= {f"{key} (logged)" if key in row else key: x for key, x in means.items()}
                self._writer.write(number, row)
            self._last_step, self._counts_steps = number, step is None
            self._folder.note_write()
        self._check_sources()
        self._check_finite(row, number)

    def close(self) -> None:
        """Writes what has come since the last row, and marks the run as finished."""
        self._close("finished")

    def __enter__(self) -> Run:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        is_fine = error is None or (isinstance(error, SystemExit) and not error.code)
        self._close("finished" if is_fine else "failed")

    def serialize(self) -> bytes:
        """Returns the state as bytes, for `tf.train.Checkpoint`."""
        return state.to_bytes(self.get_state())

    def deserialize(self, string_value: bytes) -> None:
        """Restores the result of `serialize`."""
        self.set_state(state.from_bytes("Run", string_value))

    def __getstate__(self) -> NoReturn:
        raise TypeError("A Run holds its folder, so it has no copy. Pickle its get_state().")

    def _metrics_to_feed(self) -> Iterable[Nest] | None:
        """The metrics to feed, unless a subclass has its own way to pass them a step."""
        return self._fed if type(self).__call__ is Run.__call__ else None

    @tf.autograph.experimental.do_not_convert
    def _log(self, values: object, named: dict[str, object]) -> tf.Tensor | None:
        self._check_open("log")
        if "step" in named:
            raise TypeError("Run.log takes no step. Log the values, then call write(step).")
        found = logged.leaves(named) + ([] if values is None else logged.leaves(values))
        if not tf.compat.v1.executing_eagerly_outside_functions():
            keys = [key for key, _ in found]
            return bridge.call(
                lambda *arrays: self._means.add(list(zip(keys, arrays, strict=True))),
                *(value for _, value in found),
            )
        (self._means.add_in_graph if tracing.is_traced() else self._means.add)(found)
        return None

    def _check_open(self, method: str) -> None:
        if self._is_closed:
            raise ValueError(f"Run: {method}() after close().")

    def _check_order(self, step: int) -> None:
        """Readers take a step that does not rise for a correction of the points before it."""
        if step < self._last_step or step == self._last_step == 0:
            self._warn_once(
                ("order",),
                f"Run.write: the step is {step} after {self._last_step}, so this row hides the "
                "earlier points from there on. Pass a step that rises. The default is the count of "
                f"environment steps that the run has observed, which is {self.steps}.",
            )

    def _check_sources(self) -> None:
        """Warns of steps that reach a metric past the run, and of values that miss the run."""
        for metric in self._fed[1:]:
            if (seen := observers.steps_seen(metric)) > self.steps:
                self._warn_once(
                    ("steps", metric.name),
                    f"Run: {metric.name!r} has taken {seen} steps, and the run only {self.steps}. "
                    "A run feeds its metrics, so do not list one among the observers as well, and "
                    "give each run new ones.",
                )
        if keys := logged.Means.take_strays():
            self._warn_once(
                ("closed",),
                f"Run: a tf.function logs {keys[0]!r} to the run that it was traced with, which is "
                "closed. Make the function anew for each run, or pass it the run as an argument.",
            )

    def _warn_once(self, about: tuple[str, ...], message: str) -> None:
        if about not in self._warned:
            self._warned.add(about)
            alerts.warn(message)

    def _check_finite(self, row: dict[str, _results.Point], step: int) -> None:
        for key, value in row.items():
            if not logged.is_finite(value):
                message = f"Run: {key!r} is {value} at step {step}."
                if self._raises:
                    raise FloatingPointError(message)
                self._warn_once(("not finite", key), f"{message} It is written as it is.")

    def _close(self, status: Status) -> None:
        with self._lock:
            if self._is_closed or not self._folder.is_ours:
                return
            outcome: Status = "failed"
            try:
                # It may have failed on the way to its restore. A row would hide the earlier ones.
                if not (status == "failed" and self._folder.has_earlier):
                    self._write_the_rest(status)
                outcome = status
            finally:
                self._is_closed = True
                with contextlib.ExitStack() as closing:  # Each is closed, whichever fails.
                    closing.callback(self._folder.close, outcome)
                    closing.callback(self._writer.close)
                    self._means.close()

    def _write_the_rest(self, status: Status) -> None:
        if self._means.has_values or (self._counts_steps and self.steps > self._paced):
            self._raises &= status == "finished"  # That would hide the first error.
            self.write(max(self.steps if self._counts_steps else 0, self._last_step + 1))
        self._folder.warn_of_earlier_run()

    def _dump(self) -> Data:
        with self._lock:
            return {
                "metrics": {name: variables.state_of("Run", m) for name, m in self.metrics.items()},
                "steps": self._steps.get_state(),
                "logged": self._means.dump(),
                "last_step": self._last_step,
                "counts_steps": self._counts_steps,
                "start_time": self._folder.started,
            }

    def _load(self, data: Data) -> None:
        with self._lock:
            for name, saved in data["metrics"].items():
                if name in self.metrics:
                    variables.restore(self.metrics[name], saved)
            self._steps.set_state(data["steps"])
            self._means.load(data["logged"])
            self._last_step, self._counts_steps = int(data["last_step"]), bool(data["counts_steps"])

    def _resume(self, data: Data) -> None:
        self._check_open("set_state")
        self._paced = self.steps
        self._folder.resume(float(data["start_time"]))
        self._writer.resume(self._last_step)
        saved = data["metrics"]
        for name in sorted(saved.keys() ^ self.metrics.keys()):
            alerts.warn(
                f"Run: the checkpoint has the metric {name!r}, which this run lacks and leaves out."
                if name in saved
                else f"Run: the checkpoint lacks the metric {name!r}, which counts from here on."
            )


def _by_name(*metrics: Nest) -> dict[str, Nest]:
    found = {}
    for metric in metrics:
        if isinstance(metric, type) or not _results.is_metric(metric):
            raise TypeError(checks.expected("Run", "metric objects as `metrics`", metric))
        if metric.name in found:
            raise ValueError(
                f"Run: two metrics are named {metric.name!r}. Give yours a name=, and it is "
                "written beside the other."
            )
        found[metric.name] = metric
    return found


def _takes_steps(metric: object) -> bool:
    """A `ScalarMetric`, a counter of calls or a gauge is fed by the script itself."""
    if isinstance(metric, tf_metrics.ScalarMetric):
        return isinstance(metric, tf_metrics.ChosenActionHistogram)
    names = {base.__name__ for base in type(metric).__mro__}  # Those of either library.
    return bool(names & {"PyStepMetric", "TFStepMetric"})


def _close_at_exit(reference: weakref.ref[Run]) -> None:
    """For a script without `with`. Python notes an exception that has ended it."""
    if (run := reference()) is not None:
        run._close("failed" if hasattr(sys, "last_value") else "finished")
