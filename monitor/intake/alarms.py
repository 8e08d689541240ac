"""The alarms that intake raises about itself."""

from collections.abc import Collection
from datetime import datetime, timedelta

from monitor._util.phrases import counted, listed
from monitor.context import Context
from monitor.delivery.alarms import active_alarms, clear_alarm, raise_alarm
from monitor.storage import arrivals, rejected
from monitor.storage.alarms import save_alarm

SURGE, REFUSED, CHANGED = "rejected rows", "refused files", "source columns"
KEPT, DELETED, RETYPED, PASSED_OVER = EVENTS = "vanished rows", "deleted rows", "column types", "ignored corrections"
"""These alarms tell of something that happened once, so they end by themselves."""
SURGE_SPAN = timedelta(hours=1)
EVENT_SPAN = timedelta(days=1)
SAME_EVENT = timedelta(hours=1)


def review_alarms(context: Context, now: datetime) -> None:
    """Raise or end the alarm about a surge of rejected rows, and end those about events once they are old."""
    settings, store = context.settings.intake, context.store
    bad, rows = arrivals.worst_run(store, now - SURGE_SPAN, settings.surge_rows)
    if bad and bad >= settings.surge_share * rows and (reason := rejected.commonest_reason(store)):
        message = (
            f"{bad:,} of the latest {rows:,} scores were rejected, and are not being monitored. "
            f"The commonest reason: {reason}. `rater-monitor rejected` lists them."
        )
        raise_alarm(context, SURGE, message, now)
    else:
        clear_alarm(context, SURGE, now)
    for alarm in active_alarms(store):
        if alarm.key in EVENTS and now - alarm.since > EVENT_SPAN:
            clear_alarm(context, alarm.key, now)


def report_refusals(context: Context, reasons: Collection[str], now: datetime) -> None:
    if reasons:
        raise_alarm(
            context, REFUSED, f"Nothing was taken from {counted(len(reasons), 'file')}. {listed(reasons, 3)}", now
        )
    else:
        clear_alarm(context, REFUSED, now)


def report_changed_columns(context: Context, reasons: Collection[str], now: datetime) -> None:
    if reasons:
        raise_alarm(context, CHANGED, " ".join(reasons), now)
    else:
        clear_alarm(context, CHANGED, now)


def report_new_types(context: Context, changes: str, now: datetime) -> None:
    _report_event(context, RETYPED, f"{changes} No rating has changed as a result, and monitoring goes on.", now)


def report_passed_over(context: Context, warning: str, now: datetime) -> None:
    _report_event(context, PASSED_OVER, warning, now)


def report_kept_rows(context: Context, name: str, scores: int, now: datetime) -> None:
    message = (
        f"{counted(scores, 'score')} vanished from {name}, which seems to have been purged or restored from a backup. "
        "The monitor has kept them. If they should no longer count, send them again with is_void set to true."
    )
    _report_event(context, KEPT, message, now)


def report_deleted_rows(context: Context, name: str, scores: int, now: datetime) -> None:
    message = (
        f"{counted(scores, 'score')} were deleted from {name} within a day, and no longer count. "
        "If that was a mistake, put the rows back or `ingest` them."
    )
    _report_event(context, DELETED, message, now)


def _report_event(context: Context, key: str, message: str, now: datetime) -> None:
    """An event that comes well after the last of its kind is announced in its turn, and stands for its own day."""
    for alarm in active_alarms(context.store):
        if alarm.key == key and now - alarm.since > SAME_EVENT:
            save_alarm(context.store, alarm.model_copy(update={"is_active": False}))
    raise_alarm(context, key, message, now)
