"""How the service's jobs are doing. This is kept in memory, so it is known even when the store cannot be written."""

import math
import time
from dataclasses import dataclass, field

ESSENTIAL_JOBS = {
    "poll": "Taking in ratings",
    "cycle": "Refitting and judging raters",
    "delivery": "Delivering messages",
    "housekeeping": "Sending reminders and digests",
    "alarms": "Raising the monitor's own alarms",
}


@dataclass
class JobVitals:
    runs: int = 0
    failures: int = 0
    seconds: float = 0.0
    """Spent in all runs so far."""
    error: str | None = None
    """Why the latest run failed, if it did."""
    store_at_fault: bool = False
    busy_since: float | None = None
    """On the monotonic clock, as is `due_by`."""
    due_by: float = math.inf
    """If the next run has not begun by then, the scheduler has stopped."""

    @property
    def busy_seconds(self) -> float:
        since = self.busy_since
        return 0.0 if since is None else time.monotonic() - since


@dataclass
class Vitals:
    jobs: dict[str, JobVitals] = field(default_factory=dict)
    refits_pending: bool = False

    @property
    def store_fault(self) -> str | None:
        error = next((job.error for job in self.jobs.values() if job.store_at_fault), None)
        return error and f"{error}. Monitoring is paused, and resumes by itself once the store can be written."

    def stalled(self, stuck_seconds: float) -> dict[str, str]:
        """Say what is wrong with each essential job that is stuck, or is no longer being started."""
        stalled = {}
        for name, work in ESSENTIAL_JOBS.items():
            job = self.jobs.get(name, JobVitals())
            if job.busy_seconds > stuck_seconds:
                stalled[name] = f"{work} has been stuck for over {stuck_seconds:g} seconds. Restart the service."
            elif job.busy_since is None and time.monotonic() > job.due_by:
                stalled[name] = f"{work} is overdue, and has not been started. Restart the service."
        return stalled

    def faults(self, stuck_seconds: float) -> dict[str, str]:
        """Say what is wrong with each essential job that is failing or stalled."""
        errors = {name: job.error for name, job in self.jobs.items() if job.error and name in ESSENTIAL_JOBS}
        failing = {name: f"{ESSENTIAL_JOBS[name]} failed, and will be tried again: {errors[name]}" for name in errors}
        return failing | self.stalled(stuck_seconds)
