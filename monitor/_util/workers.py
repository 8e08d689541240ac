"""Runs jobs here, in a thread, or on the Dask cluster that the settings name."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from typing import Any, TypeVar

from monitor._util.threads import in_thread, settle
from monitor.errors import ClusterError

Result = TypeVar("Result")
CONNECT_SECONDS, WORKER_SECONDS, JOB_SECONDS = 10, 60, 3600


class Workers:
    """Without a cluster, a job runs at once, or in a thread if `background`. Dask reruns a lost worker's jobs."""

    def __init__(self, address: str | None, background: bool = False) -> None:
        self._address, self._background = address, background
        self._client: Any = None
        self._one_at_a_time, self._is_draining = threading.Lock(), False

    def submit(self, job: Callable[[], Result]) -> "Future[Result]":
        """Return the job's outcome, which is a `ClusterError` if the cluster cannot take it."""
        if self._address is not None:
            return in_thread(lambda: self._on_cluster(job))
        if self._background:
            return in_thread(lambda: self._in_turn(job))
        outcome: Future[Result] = Future()
        settle(outcome, job)
        return outcome

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def drain(self) -> None:
        """Wait for the job that is running here, and start no other. A process that ends beside one can crash."""
        self._is_draining = True
        if self._address is None:
            with self._one_at_a_time:
                return

    def _in_turn(self, job: Callable[[], Result]) -> Result:
        with self._one_at_a_time:
            if self._is_draining:
                raise CancelledError
            return job()

    def _on_cluster(self, job: Callable[[], Result]) -> Result:
        try:
            from distributed import Client
        except ImportError:
            raise ClusterError("cluster.address needs the package's `dask` extra to be installed") from None
        try:
            with self._one_at_a_time:
                if self._client is None or self._client.status != "running":
                    self._client = Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
                self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
            result: Result = self._client.submit(job, pure=False).result(timeout=JOB_SECONDS)
        except (OSError, CancelledError, asyncio.CancelledError) as error:
            raise ClusterError(f"The Dask cluster cannot be reached, or has no worker: {error}") from None
        return result
