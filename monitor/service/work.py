"""What the service does, job by job. A job takes up reloaded settings in its own thread, at its next run."""

from dataclasses import replace
from datetime import UTC, datetime

import structlog

from monitor._util.logs import mask
from monitor.alerts import housekeeping
from monitor.context import Context
from monitor.delivery.dispatcher import Dispatcher
from monitor.errors import MonitorError
from monitor.records.vitals import Vitals
from monitor.service import systemd
from monitor.service.alarms import Alarms, send_heartbeat, unreadable_source
from monitor.service.feed import FeedReader
from monitor.service.jobs import Jobs
from monitor.service.judging import Judging

SECONDS_BETWEEN = {"cycle": 1, "delivery": 1, "alarms": 2, "housekeeping": 10, "dashboard": 10}
"""The cycle and delivery are also woken as soon as there is work for them."""

log = structlog.get_logger()


class Work:
    def __init__(self, context: Context, *, once: bool) -> None:
        self.vitals = Vitals()
        self.context = replace(context, vitals=self.vitals)
        self.alarms = Alarms(self.vitals)
        self.unfinished: list[str] = []
        """What `run_once` could not do."""
        self._once = once
        self._reader: FeedReader | None = None
        self._source_problem: str | None = None
        self._judging = Judging(once=once)
        self._dispatcher = Dispatcher(self.context)
        self._wants_dashboard = True
        self._jobs = Jobs(
            self.vitals,
            {
                "poll": self._poll,
                "cycle": self._catch_up,
                "housekeeping": lambda: housekeeping(self.context, _now()),
                "dashboard": self._serve,
                "alarms": lambda: self.alarms.review(self.context, _now()),
                "delivery": lambda: (self._dispatcher.flush if once else self._dispatcher.dispatch)(_now()),
                "heartbeat": lambda: send_heartbeat(self.context, self.vitals),
                "watchdog": self._ping_watchdog,
            },
        )

    def start(self) -> None:
        for name, seconds in SECONDS_BETWEEN.items():
            self._jobs.repeat(name, seconds)
        if interval := systemd.watchdog_interval():
            self._jobs.repeat("watchdog", interval)
        self.reconfigure(self.context)
        self._jobs.start()

    def run_once(self) -> None:
        for name in ("poll", "cycle", "housekeeping", "alarms", "delivery"):
            self._jobs.run(name)
        faults = self.vitals.faults(self.context.settings.health.stuck_seconds)
        self.unfinished = [*filter(None, [self._source_problem]), *faults.values()]
        if not self.unfinished:
            self._jobs.run("heartbeat")

    def reconfigure(self, context: Context) -> None:
        self.context = context
        self._dispatcher.reconfigure(context)
        self._jobs.repeat("poll", context.settings.schedule.poll_seconds)
        self._jobs.repeat("heartbeat", context.settings.health.heartbeat_seconds)

    def wake(self) -> None:
        """Look for work that a command may have brought."""
        self._jobs.wake("cycle")
        self._jobs.wake("delivery")

    def stop(self) -> None:
        self._jobs.stop()
        self._dispatcher.close()
        self._judging.close()

    def _poll(self) -> None:
        reader, self._reader, now = self._reader, None, _now()
        if reader is None or reader.context is not self.context:
            reader = FeedReader(self.context)
        result = reader.poll(now)
        self._reader = reader  # one that raised may be ahead of the store, and is not used again
        if result.taken:
            self._jobs.wake("cycle")
        problem = mask(result.problem) if result.problem and not result.locked else None
        if problem and problem != self._source_problem and not self._once:
            log.warning("the source cannot be read", problem=problem)
        elif result.locked and self._once:
            log.warning("the source is locked; its new rows are left for the next run")
        self._source_problem = problem
        reader.record(result, now)
        if self._once:
            self._source_problem = unreadable_source(self.context, now) or problem

    def _catch_up(self) -> None:
        self.vitals.refits_pending = self._judging.catch_up(self.context, _now())
        self._jobs.wake("delivery")
        if self.vitals.refits_pending:
            self._jobs.wake("cycle", after_seconds=0.1)

    def _ping_watchdog(self) -> None:
        """Without these pings systemd restarts the service, which is the one cure for a job that is stuck."""
        if not self.vitals.stalled(self.context.settings.health.stuck_seconds):
            systemd.notify("WATCHDOG=1")

    def _serve(self) -> None:
        if not self._wants_dashboard:
            return
        from monitor.service.dashboard import serve_dashboard

        try:
            serve_dashboard(lambda: self.context)
        except OSError as error:
            raise MonitorError(
                f"The dashboard cannot be served: {error.strerror}. Monitoring goes on. "
                "Free the port, or change it under [web] and restart."
            ) from None
        self._wants_dashboard = False


def _now() -> datetime:
    return datetime.now(UTC)
