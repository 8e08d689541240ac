"""Listing alerts, and the steps that people take on them.

Each step takes `seen`, the alert's `changed_at` as the person saw it. If it is given, and someone else or the monitor
has changed the alert since, the step is refused. Repeating a step changes nothing, and is not an error.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from monitor._util.phrases import counted
from monitor.alerts.changes import AlertChanges, changing_alerts
from monitor.alerts.times import parse_time
from monitor.commands import operation
from monitor.context import Context
from monitor.delivery import wording
from monitor.errors import MonitorError
from monitor.records.alerts import State, StoredAlert
from monitor.records.concerns import Rescore
from monitor.storage.alerts import audit_trail, current_holds, find_alerts, rescore_list, retrainings
from monitor.storage.rereads import requested_reads, resolved_responses
from monitor.storage.store import Store

LONGEST_NOTE = 2000
LONGEST_SILENCE = timedelta(days=366)
RESCORE_COLUMNS = list(dict.fromkeys(["pool", "rater_id", *Rescore.model_fields]))


@operation
def alerts(
    context: Context, pool: str | None = None, rater_id: str | None = None, as_raised: bool = False
) -> dict[str, Any]:
    """List each alert once for each level that it reached, in the order raised, with the words that it had then.

    `as_raised` leaves out what has happened since, so that later ratings cannot change an entry.
    """
    entries = [
        {"id": alert.id} | raised | ({} if as_raised else _present(alert))
        for alert in find_alerts(context.store, pool=pool, rater_id=rater_id)
        for raised in alert.as_raised
    ]
    return {"alerts": sorted(entries, key=lambda entry: (entry["ratings_seen"], entry["raised_at"], entry["id"]))}


@operation
def alert(context: Context, alert_id: str) -> dict[str, Any]:
    """Give one alert, with its history and its rater's holds and probation."""
    store, found = context.store, find_alert(context.store, alert_id)
    rater_id = found.key.rater_id
    pending = [] if rater_id is None else retrainings(store, rater_id=rater_id, pending=True)
    return _result(found) | {
        "holds": [hold.published() for hold in current_holds(store) if hold.rater_id == rater_id],
        "probation": pending[0].published() if pending else None,
        "history": [event.published() for event in audit_trail(store, alert_id=found.id)],
    }


@operation
def acknowledge(context: Context, alert_id: str, who: str, note: str = "", seen: str | None = None) -> dict[str, Any]:
    """Take an alert on. This ends another person's silence only if `seen` shows that it was known."""
    with changing_alerts(context, datetime.now(UTC), who) as work:
        found = find_alert(context.store, alert_id)
        if not _is_needed(work, found, "acknowledged", seen):
            return _result(found)
        if found.state == "silenced" and found.changed_by != who and not seen:
            raise MonitorError(f"{_describe(work, found)} To end that silence, reopen the alert first.")
        return _result(work.move(found, "acknowledged", checked_note(note)))


@operation
def silence(
    context: Context, alert_id: str, who: str, until: str, note: str = "", seen: str | None = None
) -> dict[str, Any]:
    """`until` is an ISO 8601 time; without a zone, it is in `time_zone`."""
    now, end = datetime.now(UTC), parse_time(until, context.settings.detection.time_zone)
    if end <= now:
        raise MonitorError("That time has passed. A silence must end in the future.")
    if end - now > LONGEST_SILENCE:
        raise MonitorError("A silence may last a year at most. To close the alert for good, dismiss it.")
    with changing_alerts(context, now, who) as work:
        found = find_alert(context.store, alert_id)
        if not _is_needed(work, found, "silenced", seen):
            return _result(found)
        why = f"Until {wording.moment(context.settings, end)}. {checked_note(note)}".strip()
        return _result(work.move(found, "silenced", why, until=end))


@operation
def dismiss(context: Context, alert_id: str, who: str, reason: str, seen: str | None = None) -> dict[str, Any]:
    """Close an alert, and release the holds that rest on it alone."""
    if not (reason := checked_note(reason)):
        raise MonitorError("Give a reason for dismissing the alert. It is kept in the audit trail.")
    with changing_alerts(context, datetime.now(UTC), who) as work:
        found = find_alert(context.store, alert_id)
        if not _is_needed(work, found, "dismissed", seen):
            return _result(found) | {"hold": ""}
        dismissed = work.move(work.change(found, known_size=found.concern.size), "dismissed", reason)
        why = f"The alert was dismissed by {who}."
        released = work.holds.drop(dismissed, why)
        work.tell_of_holds(released, [dismissed], why)
        return _result(dismissed) | {"hold": wording.hold_news(released)}


@operation
def reopen(context: Context, alert_id: str, who: str, note: str = "", seen: str | None = None) -> dict[str, Any]:
    """Undo an acknowledgement, a silence or a dismissal. After a dismissal, the retraining rule applies afresh."""
    with changing_alerts(context, datetime.now(UTC), who) as work:
        found = find_alert(context.store, alert_id)
        if found.ended:
            raise MonitorError(f"Alert {found.id} cannot be reopened, because the evidence for it no longer stands.")
        if not _is_needed(work, found, "open", seen):
            return _result(found) | {"hold": ""}
        reopened = work.move(found, "open", checked_note(note), action="reopened")
        if found.is_active:
            return _result(work.introduce(reopened)) | {"hold": ""}
        placed, why = work.holds.consider(reopened), f"{who} has reopened this alert."
        if not reopened.needs_answer:
            work.tell_of_holds(placed, [reopened], why)
        return _result(work.announce(reopened, "reminder", why)) | {"hold": wording.hold_news(placed)}


@operation
def audit(
    context: Context, alert_id: str | None = None, pool: str | None = None, rater_id: str | None = None
) -> dict[str, Any]:
    alert_id = alert_id and find_alert(context.store, alert_id).id
    events = audit_trail(context.store, alert_id=alert_id, pool=pool, rater_id=rater_id)
    return {"events": [event.published() for event in events]}


@operation
def rescore(context: Context, alert_id: str) -> dict[str, Any]:
    """Give the responses that an alert's fault may have changed and that have not been rescored, as `rows`.

    Given a cut score, they are the alert's part of the window's queue, with its chances and in its order.
    `notes` says what the list leaves out.
    """
    store, found = context.store, find_alert(context.store, alert_id)
    listed = [] if found.state == "withdrawn" else rescore_list(store, found.id)
    if (rater_id := found.key.rater_id) is None and not listed:
        raise MonitorError(
            f"Alert {found.id} is not about one rater's scores, so it has no rescore list. "
            "For the whole window, run `rescore` without an alert."
        )
    left_out = resolved_responses(store)
    if not context.settings.rescoring.count_requested:
        left_out |= {(pool, response) for pool, response, reader in requested_reads(store) if reader == rater_id}
    blank = dict.fromkeys(RESCORE_COLUMNS) | {"rater_id": rater_id}
    rows = [blank | each.model_dump(mode="json") for each in listed if (each.pool, each.response_id) not in left_out]
    notes = [note] if rows and (note := wording.rescore_note(found.key)) else []
    if rows and context.settings.has_cut_score:
        notes += _put_in_queue_order(context, rater_id, rows)
    return {"responses": len(rows), "rows": rows, "columns": RESCORE_COLUMNS, "notes": notes}


def _put_in_queue_order(context: Context, rater_id: str | None, rows: list[dict[str, Any]]) -> list[str]:
    """Give the rows the queue's chances, and return a note on any that it does not have."""
    from monitor.commands.rescoring import chances_of_wrong_results  # the models are slow to import

    chances = chances_of_wrong_results(context, rater_id)
    for row in rows:
        row["chance"] = chances.get((row["pool"], row["response_id"]), row["chance"])
    without_result = {key for row in rows if (key := (row["pool"], row["response_id"])) not in chances}
    rows.sort(key=lambda row: ((row["pool"], row["response_id"]) in without_result, -row["chance"]))
    note = (
        f"This rater's score has no part in a pass or fail for the last {counted(len(without_result), 'response')}, "
        "so there the chance is that the fault changed a score."
    )
    return [note] if without_result else []


def find_alert(store: Store, alert_id: str) -> StoredAlert:
    if found := find_alerts(store, alert_id=alert_id.strip().lower()):
        return found[0]
    raise MonitorError(f"There is no alert {alert_id!r}. `rater-monitor alerts` lists them with their ids.")


def checked_note(note: str) -> str:
    if len(note) > LONGEST_NOTE:
        raise MonitorError(f"The note has {len(note):,} characters, and may have at most {LONGEST_NOTE:,}.")
    return note.strip()


def _is_needed(work: AlertChanges, alert: StoredAlert, state: State, seen: str | None) -> bool:
    """Say whether a step to `state` has yet to be taken, or raise if it may not be."""
    if alert.state == state and state in ("open", "dismissed"):
        return False
    if not alert.is_active and state != "open":
        raise MonitorError(f"Alert {alert.id} has already been {alert.state}.")
    if not seen or parse_time(seen, UTC) == alert.changed_at:
        return True
    if (alert.state, alert.changed_by) == (state, work.who):
        return False
    raise MonitorError(f"Nothing was done, because the alert has changed since you saw it. {_describe(work, alert)}")


def _describe(work: AlertChanges, alert: StoredAlert) -> str:
    return f"Alert {alert.id} is {wording.state(work.settings, alert)}."


def _present(alert: StoredAlert) -> dict[str, Any]:
    state = alert.model_dump(mode="json", include={"state", "changed_at", "changed_by", "note", "silenced_until"})
    return state | {"current": alert.concern.published()}


def _result(alert: StoredAlert) -> dict[str, Any]:
    return {"alert": {"id": alert.id} | alert.as_raised[-1] | _present(alert)}
