"""Decides which of the service's own alarms should stand, and sends the heartbeat."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import structlog

from monitor._util.connections import http_client
from monitor._util.logs import describe_error
from monitor.commands.health import feed_state, stays_unreadable
from monitor.context import Context
from monitor.delivery import wording
from monitor.delivery.alarms import QUIET_PERIOD, active_alarms, alarm_notice, clear_alarm, raise_alarm
from monitor.delivery.messages import new_message
from monitor.delivery.routing import alarm_channels
from monitor.delivery.sender import send_directly
from monitor.records.messages import Event
from monitor.records.vitals import Vitals
from monitor.storage.service import load_feed

HEARTBEAT_TIMEOUT_SECONDS = 10
Findings = dict[str, str | None]
"""Each alarm's message, or None if all is well. An alarm is left out while that is not yet known."""

log = structlog.get_logger()


class Alarms:
    def __init__(self, vitals: Vitals) -> None:
        self.settings_problem: str | None = None
        """Why the latest reload was refused."""
        self._vitals = vitals
        self._store_alarm_stands = False
        self._store_alarm_at: datetime | None = None

    def review(self, context: Context, now: datetime) -> None:
        self._review_store(context, now)
        findings = {
            "settings": self.settings_problem
            and f"The new settings were refused, and the old ones stay in force. {self.settings_problem}",
            "plugins": _plugins_finding(context),
            "disk": _disk_finding(context),
            **self._job_findings(context),
            **(_feed_findings(context, now) if self._vitals.jobs["poll"].runs else {}),
        }
        active = {alarm.key: alarm.message for alarm in active_alarms(context.store)}
        for key, message in findings.items():
            if message is None and key in active:
                clear_alarm(context, key, now)
            elif message is not None and message != active.get(key):
                raise_alarm(context, key, message, now)

    def _job_findings(self, context: Context) -> Findings:
        jobs = self._vitals.jobs
        faults = self._vitals.faults(context.settings.health.stuck_seconds)
        findings: Findings = {f"job:{name}": None for name, job in jobs.items() if job.runs}
        findings |= {f"job:{name}": fault for name, fault in faults.items() if not jobs[name].store_at_fault}
        if jobs["dashboard"].runs:
            findings["dashboard"] = jobs["dashboard"].error
        return findings

    def _review_store(self, context: Context, now: datetime) -> None:
        """The outbox is in the store, so this one alarm goes straight to the channels."""
        error = self._vitals.store_fault
        quiet = self._store_alarm_at is not None and abs(now - self._store_alarm_at) < QUIET_PERIOD
        if error and not self._store_alarm_stands and not quiet:
            self._store_alarm_stands, self._store_alarm_at = True, now
            _tell_directly(context, "trouble", error, now)
        elif self._store_alarm_stands and not error:
            self._store_alarm_stands = False
            _tell_directly(context, "trouble_cleared", "The store can be written again. Monitoring has resumed.", now)


def send_heartbeat(context: Context, vitals: Vitals) -> None:
    """Fetch the heartbeat URL, but only while monitoring really works: one that dies on starting sends none."""
    settings = context.settings.health
    if settings.heartbeat_url is None or not vitals.jobs["cycle"].runs or vitals.faults(settings.stuck_seconds):
        return
    if unreadable_source(context, datetime.now(UTC)):
        return
    import httpx

    try:
        url = str(settings.heartbeat_url.get_secret_value())
        reply = http_client(url, HEARTBEAT_TIMEOUT_SECONDS).get(url, follow_redirects=True)
    except httpx.HTTPError as error:
        log.warning("the heartbeat was not delivered", error=describe_error(error))
    else:
        if reply.is_error:
            log.warning("the heartbeat was refused", status=reply.status_code)


def _feed_findings(context: Context, now: datetime) -> Findings:
    settings, latest = context.settings, load_feed(context.store)
    state = feed_state(settings, latest, now)
    findings: Findings = {"feed:unreadable": None, "feed:stale": None}
    if state == "stale":
        findings["feed:stale"] = (
            f"The source has brought no new ratings for over {settings.health.stale_minutes:g} minutes. "
            "If scoring is going on, nobody is being monitored: check the platform's export."
        )
    elif latest.failing_since:
        findings = {}  # an unreadable source says nothing of whether it has gone quiet
    if unreadable := unreadable_source(context, now):
        findings["feed:unreadable"] = unreadable
    return findings


def unreadable_source(context: Context, now: datetime) -> str | None:
    """Return the words of the alarm, if the source has been unreadable for long enough to raise it."""
    latest = load_feed(context.store)
    if latest.failing_since is None or not stays_unreadable(context.settings, latest, now):
        return None
    state, since = feed_state(context.settings, latest, now), wording.moment(context.settings, latest.failing_since)
    return f"The source has been {state} since {since}. {latest.problem}"


def _plugins_finding(context: Context) -> str | None:
    failures = " ".join(f"{each}." for each in context.plugins.failures_in_service())
    return f"{failures} Monitoring goes on without what failed. Correct it, and reload." if failures else None


def _disk_finding(context: Context) -> str | None:
    folder, least = context.settings.store.path.parent, context.settings.health.min_free_megabytes
    if shutil.disk_usage(folder).free >= least * 1e6:
        return None
    return f"The disk that holds {folder} has under {least:g} MB free. Monitoring will pause if it fills."


def _tell_directly(context: Context, event: Event, text: str, now: datetime) -> None:
    def send(channel: str) -> None:
        message = new_message(event, [alarm_notice("store", text)], now)
        if problem := send_directly(context.settings, context.plugins, channel, message):
            log.warning("not delivered", channel=channel, kind=event, error=problem)

    with ThreadPoolExecutor() as threads:
        list(threads.map(send, alarm_channels(context.settings, None)))
