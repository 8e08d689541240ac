"""Listing alerts, and the steps that people take on them."""

from datetime import UTC, datetime
from typing import Any

from monitor._util.spreadsheet import csv_text
from monitor.alerts.changes import changing_alerts
from monitor.commands import operation
from monitor.context import Context
from monitor.delivery import wording
from monitor.errors import MonitorError
from monitor.records.alerts import StoredAlert
from monitor.records.concerns import Rescore
from monitor.storage.alerts import audit_trail, find_alerts, rescore_list
from monitor.storage.store import Store

LONGEST_NOTE = 2000


@operation
def alerts(
    context: Context, pool: str | None = None, rater_id: str | None = None, as_raised: bool = False
) -> dict[str, Any]:
    """List each alert once for each level that it reached, in the order raised, with the words that it had then.

    `as_raised` leaves out what has happened since, so that later ratings cannot change an entry.
    """
    found = find_alerts(context.store, pool=pool, rater_id=rater_id)
    entries = [
        {"id": alert.id} | raised | ({} if as_raised else _present(alert))
        for alert in found
        for raised in alert.as_raised
    ]
    return {"alerts": sorted(entries, key=lambda entry: (entry["ratings_seen"], entry["raised_at"], entry["id"]))}


@operation
def alert(context: Context, alert_id: str) -> dict[str, Any]:
    """Give one alert, with its history."""
    found = find_alert(context.store, alert_id)
    return _result(found) | {"history": [event.published() for event in audit_trail(context.store, alert_id=found.id)]}


@operation
def acknowledge(context: Context, alert_id: str, who: str, note: str = "") -> dict[str, Any]:
    with changing_alerts(context, datetime.now(UTC), who) as work:
        return _result(work.move(_standing(context.store, alert_id), "acknowledged", checked_note(note)))


@operation
def silence(context: Context, alert_id: str, who: str, until: str, note: str = "") -> dict[str, Any]:
    """`until` is an ISO 8601 time; without a zone, it is UTC."""
    now, end = datetime.now(UTC), parse_time(until)
    if end <= now:
        raise MonitorError(f"{end:%Y-%m-%d %H:%M} UTC has passed. A silence must end in the future.")
    with changing_alerts(context, now, who) as work:
        why = f"Until {end:%Y-%m-%d %H:%M} UTC. {checked_note(note)}".strip()
        return _result(work.move(_standing(context.store, alert_id), "silenced", why, until=end))


@operation
def dismiss(context: Context, alert_id: str, who: str, reason: str) -> dict[str, Any]:
    """Close an alert, and release a hold that rests on it alone."""
    if not (reason := checked_note(reason)):
        raise MonitorError("Give a reason for dismissing the alert. It is kept in the audit trail.")
    with changing_alerts(context, datetime.now(UTC), who) as work:
        found = _standing(context.store, alert_id)
        dismissed = work.move(work.change(found, known_size=found.concern.size), "dismissed", reason)
        why = f"The alert was dismissed by {who}."
        released = work.holds.drop(dismissed, why)
        work.tell_of_holds(released, [dismissed], why)
        return _result(dismissed) | {"hold": wording.hold_news(released)}


@operation
def reopen(context: Context, alert_id: str, who: str, note: str = "") -> dict[str, Any]:
    """Undo an acknowledgement, a silence or a dismissal. After a dismissal, the retraining rule applies afresh."""
    with changing_alerts(context, datetime.now(UTC), who) as work:
        found = find_alert(context.store, alert_id)
        if found.ended or found.state == "open":
            why = "the evidence for it no longer stands" if found.ended else "it is open"
            raise MonitorError(f"Alert {found.id} cannot be reopened: {why}.")
        reopened = work.move(found, "open", checked_note(note), action="reopened")
        if not found.standing:
            work.holds.consider(reopened)
        if not found.standing or not found.told_at:
            reopened = work.announce(reopened, "reminder", f"{who} has reopened this alert.")
        return _result(reopened)


@operation
def audit(
    context: Context, alert_id: str | None = None, pool: str | None = None, rater_id: str | None = None
) -> dict[str, Any]:
    alert_id = alert_id and find_alert(context.store, alert_id).id
    events = audit_trail(context.store, alert_id=alert_id, pool=pool, rater_id=rater_id)
    return {"events": [event.published() for event in events]}


@operation
def rescore(context: Context, alert_id: str) -> dict[str, Any]:
    """Give, as `csv`, the responses that the alert's fault may have changed, most likely first."""
    found = find_alert(context.store, alert_id)
    if (rater_id := found.key.rater_id) is None:
        raise MonitorError(f"Alert {found.id} is not about one rater's scores, so it has no rescore list.")
    listed = [] if found.state == "withdrawn" else rescore_list(context.store, found.id)
    columns = list(dict.fromkeys(["pool", "rater_id", *Rescore.model_fields]))
    rows = (response.model_dump(mode="json") | {"rater_id": rater_id} for response in listed)
    return {"responses": len(listed), "csv": csv_text(columns, ([row[name] for name in columns] for row in rows))}


def find_alert(store: Store, alert_id: str) -> StoredAlert:
    if found := find_alerts(store, alert_id=alert_id.strip().lower()):
        return found[0]
    raise MonitorError(f"There is no alert {alert_id!r}. `rater-monitor alerts` lists them with their ids.")


def checked_note(note: str) -> str:
    if len(note) > LONGEST_NOTE:
        raise MonitorError(f"The note has {len(note):,} characters, and may have at most {LONGEST_NOTE:,}.")
    return note.strip()


def parse_time(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text.strip())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise MonitorError(f"{text!r} is not a time. Write it like 2027-03-09T14:00Z.") from None


def _standing(store: Store, alert_id: str) -> StoredAlert:
    found = find_alert(store, alert_id)
    if not found.standing:
        raise MonitorError(f"Alert {found.id} has already been {found.state}.")
    return found


def _present(alert: StoredAlert) -> dict[str, Any]:
    state = alert.model_dump(mode="json", include={"state", "changed_at", "changed_by", "note", "silenced_until"})
    return state | {"current": alert.concern.published()}


def _result(alert: StoredAlert) -> dict[str, Any]:
    return {"alert": {"id": alert.id} | alert.as_raised[-1] | _present(alert)}
