"""Runs jobs here, in a thread, or on the Dask cluster that the settings name."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from monitor.errors import SettingsError
from monitor.settings.detection import ClusterSettings

Result = TypeVar("Result")
CONNECT_SECONDS = 10


def in_thread(job: Callable[[], Result]) -> "Future[Result]":
    """Start a job in a thread that, unlike an executor's, does not keep the process from ending."""
    outcome: Future[Result] = Future()
    threading.Thread(target=_settle, args=(outcome, job), daemon=True).start()
    return outcome


def _settle(outcome: "Future[Result]", job: Callable[[], Result]) -> None:
    try:
        outcome.set_result(job())
    except (Exception, SystemExit) as error:
        outcome.set_exception(error)


class Workers:
    """Without a cluster, a job runs at once, or in a thread if `background`. Dask reruns a lost worker's jobs."""

    def __init__(self, cluster: ClusterSettings, background: bool = False) -> None:
        self._background = background
        self._client = _connect(cluster.address) if cluster.address else None
        self._one_at_a_time = threading.Lock()

    def submit(self, job: Callable[[], Result]) -> "Future[Result]":
        outcome: Future[Result] = Future()
        if self._client is not None:
            outcome = self._client.get_executor(pure=False).submit(job)
        elif self._background:
            outcome = in_thread(lambda: self._in_turn(job))
        else:
            _settle(outcome, job)
        return outcome

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _in_turn(self, job: Callable[[], Result]) -> Result:
        with self._one_at_a_time:
            return job()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise SettingsError("cluster.address: a cluster needs the package's `dask` extra to be installed") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(f"cluster.address: the Dask scheduler cannot be reached: {error}") from None
