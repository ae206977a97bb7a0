"""Asks workers for their metrics, and keeps track of who owes an answer and who is dead."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tf_metrics._core import checks

LOG = logging.getLogger("tf_metrics.reporting")
# Gets a worker's key, and its answer.
Take = Callable[[Any, Any], None]


def _is_actor(worker: Any) -> bool:
    return hasattr(worker.get_metrics, "remote")


def _key(worker: Any) -> Any:
    """Two handles of one actor are equal. Other workers need not be hashable."""
    return worker if _is_actor(worker) else id(worker)


class _ThreadCall:
    """`get_metrics()` of a worker in this process. A pool's threads would block the exit."""

    def __init__(self, worker: Any) -> None:
        self.worker = worker
        self._answer: Any = None
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name="get_metrics", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            self._answer = self.worker.get_metrics()
        except BaseException as error:
            self._error = error

    @staticmethod
    def finished(calls: list[Any], deadline: float) -> list[Any]:
        for call in calls:
            call._thread.join(_left(deadline))
        return [call for call in calls if not call._thread.is_alive()]

    def result(self) -> Any:
        if self._error is not None:
            raise RuntimeError(repr(self._error)) from self._error
        return self._answer


class _ActorCall:
    """`get_metrics()` of a Ray actor. Whoever holds its handle has imported Ray."""

    def __init__(self, worker: Any) -> None:
        self.worker = worker
        self._reference = worker.get_metrics.remote()

    @staticmethod
    def finished(calls: list[Any], deadline: float) -> list[Any]:
        by_reference = {call._reference: call for call in calls}
        wait = sys.modules["ray"].wait
        ready, _ = wait(list(by_reference), num_returns=len(calls), timeout=_left(deadline))
        return [by_reference[reference] for reference in ready]

    def result(self) -> Any:
        return sys.modules["ray"].get(self._reference)


def _left(deadline: float) -> float:
    """The seconds until `deadline`, within what both threads and Ray can wait."""
    return min(max(deadline - time.monotonic(), 0.0), 1e6)


def _is_death(error: Exception) -> bool:
    """Whether Ray lost the actor. An error that the actor raised comes as a RayTaskError."""
    kinds = sys.modules.get("ray.exceptions")
    if kinds is None or isinstance(error, kinds.RayTaskError):
        return False
    return isinstance(error, (kinds.RayActorError, kinds.NodeDiedError, kinds.OutOfMemoryError))


class Workers:
    """A list of workers, or a set with `local_worker()` and `remote_workers()`.

    The members are looked up at each round, so they may come and go.
    """

    def __init__(self, workers: Any, selected: Iterable[Any] | None) -> None:
        self._is_set = hasattr(workers, "remote_workers")
        if not (self._is_set or isinstance(workers, Iterable)):
            wanted = "a list of workers, or an object with local_worker() and remote_workers()"
            raise TypeError(checks.expected("CollectMetrics", wanted, workers))
        self._workers: Any = list(workers) if isinstance(workers, Iterator) else workers
        self._selected = None if selected is None else list(selected)
        self._owed: dict[Any, Any] = {}
        self._dead: set[Any] = set()
        self._members()

    def given(self) -> tuple[Any, list[Any] | None]:
        """The arguments that make another like this."""
        return self._workers, self._selected

    def count_healthy(self) -> int:
        remote = {_key(worker) for worker in self._remote()}
        self._dead &= remote | self._members().keys()
        return len(remote - self._dead)

    def ask(self, timeout: float, take: Take, wait_for_late: bool) -> None:
        """Asks each worker that owes nothing, and passes each answer to `take`, once."""
        deadline = time.monotonic() + timeout
        members = self._members()
        self._settle(self._owed, 0.0, take)
        late = set(self._owed)
        for key, worker in members.items():
            if key not in late:
                try:
                    self._owed[key] = (_ActorCall if key is worker else _ThreadCall)(worker)
                except Exception as error:
                    self._note_failure(worker, error)
        awaited = [k for k in members if k in self._owed and (wait_for_late or k not in late)]
        self._settle(awaited, deadline, take)
        if missing := sum(key in self._owed for key in awaited):
            message = "%d of %d workers gave no metrics within %g s. A later report will have them."
            LOG.warning(message, missing, len(members), timeout)

    def _remote(self) -> Iterable[Any]:
        return self._workers.remote_workers() if self._is_set else self._workers

    def _members(self) -> dict[Any, Any]:
        local = self._workers.local_worker() if self._is_set else None
        listed = [] if local is None else [local]
        listed += self._remote() if self._selected is None else self._selected
        for worker in listed:
            if not hasattr(worker, "get_metrics"):
                wanted = "workers with get_metrics()"
                raise TypeError(checks.expected("CollectMetrics", wanted, worker))
        return {_key(worker): worker for worker in listed}

    def _settle(self, keys: Iterable[Any], deadline: float, take: Take) -> None:
        """Waits for the calls of `keys`, and takes their answers in that order."""
        calls = {key: self._owed[key] for key in keys}
        finished: set[Any] = set()
        for kind in (_ActorCall, _ThreadCall):
            if alike := [call for call in calls.values() if type(call) is kind]:
                finished.update(kind.finished(alike, deadline))
        for key, call in calls.items():
            if call not in finished:
                continue
            try:
                answer = call.result()
                self._dead.discard(key)
                take(key, answer)
            except Exception as error:
                self._note_failure(call.worker, error)
            del self._owed[key]

    def _note_failure(self, worker: Any, error: Exception) -> None:
        key = _key(worker)
        if not _is_death(error):
            self._dead.discard(key)
            LOG.error("Worker %r gave no metrics: %s", worker, error, exc_info=error)
        elif key not in self._dead:
            self._dead.add(key)
            LOG.error("Worker %r is dead. It rejoins if it restarts. %s", worker, error)
