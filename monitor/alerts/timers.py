"""What falls due with time alone."""

from datetime import datetime, timedelta

from monitor.alerts.changes import AlertChanges, changing_alerts
from monitor.alerts.digest import queue_digest_if_due
from monitor.context import Context
from monitor.delivery import wording
from monitor.delivery.alarms import announce_lasting_alarms
from monitor.storage.alerts import alerts_awaiting_time, find_alerts


def housekeeping(context: Context, now: datetime) -> None:
    """Place overdue holds, end silences, and queue reminders and the digest. Writes nothing when nothing is due."""
    with changing_alerts(context, now) as work:
        _place_overdue_holds(work)
        _wake_alerts(work)
    announce_lasting_alarms(context, now)
    queue_digest_if_due(context, now)


def _place_overdue_holds(work: AlertChanges) -> None:
    for holds in work.holds.overdue():
        theirs = find_alerts(work.store, rater_id=holds[0].rater_id)
        grounds = [alert for alert in theirs if any(alert.id in hold.grounds for hold in holds)]
        work.tell_of_holds(work.holds.place(holds, grounds), grounds)


def _wake_alerts(work: AlertChanges) -> None:
    minutes = work.settings.alerting.remind_after_minutes
    for alert in alerts_awaiting_time(work.store, reminders=minutes is not None):
        quiet_since = max(alert.told_at or alert.changed_at, alert.changed_at)
        if alert.silenced_until:
            if alert.silenced_until <= work.now:
                alert = work.move(alert, "open", "The silence ended.", action="reopened")
                work.announce(alert, "reminder", "The silence on this alert has ended, and it still stands.")
        elif minutes and work.now - quiet_since >= timedelta(minutes=minutes):
            waiting = f"Nobody has acknowledged this since {wording.moment(work.settings, alert.changed_at)}."
            work.audit.note_alert(work.announce(alert, "reminder", waiting), "reminded", waiting)
