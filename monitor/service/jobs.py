"""Runs the service's jobs on APScheduler, each in its own thread, so that none holds up another."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import structlog
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from monitor._util.logs import describe_error
from monitor._util.threads import in_thread
from monitor.errors import MonitorError, StoreError
from monitor.records.vitals import JobVitals, Vitals

LONGEST_REST_SECONDS = 30
"""A job that keeps failing rests twice as long each time, up to this."""
OVERDUE_SECONDS = 120
"""A job that starts this much later than its interval allows has stalled."""
CLOCK_CHECK_SECONDS = 1

log = structlog.get_logger()


@dataclass
class _Job:
    work: Callable[[], None]
    vitals: JobVitals
    wanted: threading.Event = field(default_factory=threading.Event)
    interval: float = math.inf
    rest_seconds: float = 0.0
    rest_until: float = 0.0


class Jobs:
    def __init__(self, vitals: Vitals, work: dict[str, Callable[[], None]]) -> None:
        self._jobs = {name: _Job(work[name], vitals.jobs.setdefault(name, JobVitals())) for name in work}
        self._stopping = threading.Event()
        self._scheduler = BackgroundScheduler(
            executors={"default": ThreadPoolExecutor(len(work))},
            job_defaults={"coalesce": True, "max_instances": 1, "misfire_grace_time": None},
            timezone=UTC,
        )
        # APScheduler warns whenever a job is still busy at its next turn, which here is ordinary.
        logging.getLogger("apscheduler").setLevel(logging.ERROR)

    def repeat(self, name: str, seconds: float) -> None:
        """Run a job now and at this interval, in place of any earlier one."""
        job = self._jobs[name]
        job.interval, job.vitals.due_by = seconds, time.monotonic() + OVERDUE_SECONDS
        self._scheduler.add_job(
            self._take_turn,
            "interval",
            args=[name],
            id=name,
            seconds=seconds,
            next_run_time=datetime.now(UTC),
            replace_existing=True,
        )

    def start(self) -> None:
        self._scheduler.start()
        in_thread(self._follow_clock)

    def wake(self, name: str, after_seconds: float = 0) -> None:
        """Bring a repeating job's next run forward. With no delay, one that is running goes round again."""
        if self._scheduler.running:
            if not after_seconds:
                self._jobs[name].wanted.set()
            self._scheduler.modify_job(name, next_run_time=datetime.now(UTC) + timedelta(seconds=after_seconds))

    def stop(self) -> None:
        """Start nothing more. What is running goes on: a fit cannot be interrupted."""
        self._stopping.set()
        if self._scheduler.running:
            self._scheduler.pause()

    def run(self, name: str) -> bool:
        """Run a job in this thread, and return whether it succeeded."""
        job = self._jobs[name]
        vitals = job.vitals
        vitals.busy_since = time.monotonic()
        try:
            job.work()
            vitals.error, vitals.store_at_fault = None, False
        except (Exception, SystemExit) as error:
            vitals.store_at_fault = isinstance(error, StoreError)
            earlier, vitals.error = vitals.error, describe_error(error)
            vitals.failures += 1
            if vitals.error != earlier and not self._stopping.is_set():
                log.error("job failed", job=name, error=vitals.error, exc_info=not isinstance(error, MonitorError))
        finally:
            vitals.runs += 1
            vitals.seconds += vitals.busy_seconds
            vitals.due_by = time.monotonic() + job.interval + OVERDUE_SECONDS
            vitals.busy_since = None
        return vitals.error is None

    def _follow_clock(self) -> None:
        """APScheduler plans by the wall clock. When that is put back, bring forward the runs left far in the future."""
        while not self._stopping.wait(CLOCK_CHECK_SECONDS):
            for planned in self._scheduler.get_jobs():
                wait = (planned.next_run_time - datetime.now(UTC)).total_seconds()
                if wait > self._jobs[planned.id].interval + CLOCK_CHECK_SECONDS:
                    self.wake(planned.id)

    def _take_turn(self, name: str) -> None:
        job = self._jobs[name]
        job.wanted.set()
        while job.wanted.is_set() and not self._stopping.is_set() and time.monotonic() >= job.rest_until:
            job.wanted.clear()
            job.rest_seconds = 0 if self.run(name) else min(2 * job.rest_seconds or 1, LONGEST_REST_SECONDS)
            job.rest_until = time.monotonic() + job.rest_seconds
