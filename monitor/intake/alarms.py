"""The alarms that intake raises about itself."""

from collections.abc import Collection
from datetime import datetime, timedelta

from monitor._util.phrases import counted, listed
from monitor.context import Context
from monitor.delivery.alarms import active_alarms, clear_alarm, raise_alarm
from monitor.storage import arrivals, rejected

SURGE, REFUSED, KEPT = "rejected rows", "refused files", "vanished rows"
SURGE_SPAN = timedelta(hours=1)
KEPT_SPAN = timedelta(days=1)


def review_alarms(context: Context, now: datetime) -> None:
    """Raise or end the alarm about a surge of rejected rows, and end any about vanished rows once it is old."""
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
    if any(trouble.key == KEPT and now - trouble.since > KEPT_SPAN for trouble in active_alarms(store)):
        clear_alarm(context, KEPT, now)


def report_refusals(context: Context, reasons: Collection[str], now: datetime) -> None:
    if reasons:
        raise_alarm(
            context, REFUSED, f"Nothing was taken from {counted(len(reasons), 'file')}. {listed(reasons, 3)}", now
        )
    else:
        clear_alarm(context, REFUSED, now)


def report_kept_rows(context: Context, name: str, scores: int, now: datetime) -> None:
    message = (
        f"{counted(scores, 'score')} vanished at once from {name}, which seems to have been emptied or replaced. "
        "The monitor has kept them. If they should no longer count, send them again with is_void set to true."
    )
    raise_alarm(context, KEPT, message, now)
