"""Holds, retraining and probation."""

from datetime import UTC, datetime
from typing import Any

from monitor.alerts import probation
from monitor.alerts.changes import changing_alerts
from monitor.commands import operation
from monitor.commands.alerts import checked_note, parse_time
from monitor.context import Context
from monitor.errors import MonitorError
from monitor.records.alerts import Hold, published
from monitor.records.results import Probation
from monitor.storage import results
from monitor.storage.alerts import current_holds, find_alerts, last_rated_at, retrainings
from monitor.storage.store import Store


@operation
def holds(context: Context) -> dict[str, Any]:
    """List the raters on hold, those whom the cap or trial mode has kept off it, and those on probation."""
    current = current_holds(context.store)
    pending = retrainings(context.store, pending=True)
    on_probation = {(each.probation.pool, each.probation.rater_id) for each in pending}
    entries = [_entry(hold) | {"on_probation": (hold.pool, hold.rater_id) in on_probation} for hold in current]
    return {
        "holds": [entry for entry in entries if entry["state"] == "held"],
        "not_held": [entry for entry in entries if entry["state"] != "held"],
        "probations": [
            published(each.probation) | each.model_dump(mode="json", exclude={"probation"}) for each in pending
        ],
    }


@operation
def retrained(
    context: Context, rater_id: str, who: str, pool: str | None = None, note: str = "", at: str | None = None
) -> dict[str, Any]:
    """Start a probation in each pool where the rater needs one.

    Ratings made before `at` never count. It defaults to the time of their latest rating, by the platform's clock.
    """
    from monitor.storage import ratings  # loads Arrow, which listing holds can do without

    now, rated_after = datetime.now(UTC), parse_time(at) if at else None
    if rated_after and rated_after > now:
        raise MonitorError(f"{rated_after:%Y-%m-%d %H:%M} UTC is in the future. Mark a rater once they are retrained.")
    with changing_alerts(context, now, who) as work:
        after_arrival = ratings.latest_arrival(context.store)
        if rated_after is None and (latest := last_rated_at(context.store, rater_id)):
            rated_after = min(latest, now)
        started = [
            Probation(
                pool=each, rater_id=rater_id, started_at=now, after_arrival=after_arrival, rated_after=rated_after
            )
            for each in _pools_for_probation(context.store, rater_id, pool)
        ]
        for each in started:
            probation.start(work, each, who, checked_note(note))
    return {"probations": [published(each) for each in started]}


@operation
def release(context: Context, rater_id: str, who: str, reason: str, pool: str | None = None) -> dict[str, Any]:
    """End a rater's holds by hand, placed or not. Their alerts stand."""
    if not (reason := checked_note(reason)):
        raise MonitorError("Give a reason for releasing the rater. It is kept in the audit trail.")
    with changing_alerts(context, datetime.now(UTC), who) as work:
        theirs = [
            hold for hold in work.holds.current.values() if hold.rater_id == rater_id and pool in (None, hold.pool)
        ]
        if not theirs:
            raise MonitorError(f"{rater_id!r} is not on hold{_in(pool)}. `rater-monitor holds` lists who is.")
        for hold in theirs:
            why = f"Released by {who}."
            released = work.holds.release((hold.pool, rater_id), why, note=reason)
            alerts = find_alerts(context.store, pool=hold.pool, rater_id=rater_id)
            work.tell_of_hold(released, (alert for alert in alerts if alert.id in hold.grounds), why)
    return {"released": [_entry(hold) | {"state": "released"} for hold in theirs]}


def _pools_for_probation(store: Store, rater_id: str, pool: str | None) -> list[str]:
    """Return the pools in which the rater has an `act` alert standing or, failing that, all of theirs."""
    alerts = find_alerts(store, pool=pool, rater_id=rater_id)
    flagged = {alert.concern.pool for alert in alerts if alert.standing and alert.level == "act"}
    pools = flagged or {
        *(alert.concern.pool for alert in alerts),
        *(
            rater.pool
            for rater in results.raters(store, pool)
            if rater.rater_id == rater_id and rater.standing != "expert"
        ),
    }
    if not pools:
        raise MonitorError(f"There is no rater {rater_id!r}{_in(pool)}. `rater-monitor status` lists them.")
    return sorted(pools)


def _in(pool: str | None) -> str:
    return f" in pool {pool!r}" if pool else ""


def _entry(hold: Hold) -> dict[str, Any]:
    detectors = list(dict.fromkeys(hold.grounds.values()))
    grounds = {"detector": detectors[0], "detectors": detectors, "alert_ids": list(hold.grounds)}
    return published(hold, exclude={"grounds", "channel"}) | grounds
