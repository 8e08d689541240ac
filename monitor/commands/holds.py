"""Holds, retraining and probation."""

from datetime import UTC, datetime
from typing import Any

from monitor.alerts import probation
from monitor.alerts.changes import changing_alerts
from monitor.commands import operation
from monitor.commands.alerts import checked_note, parse_time
from monitor.context import Context
from monitor.errors import MonitorError
from monitor.records.alerts import Hold, Retraining
from monitor.records.concerns import Probation, published_pools
from monitor.storage import results
from monitor.storage.alerts import current_holds, find_alerts, last_rated_at, retrainings
from monitor.storage.store import Store


@operation
def holds(context: Context) -> dict[str, Any]:
    """List the raters on hold, those whom the cap or trial mode has kept off it, and those on probation."""
    current = current_holds(context.store)
    pending = retrainings(context.store, pending=True)
    on_probation = {each.probation.rater_id: each.probation for each in pending}
    entries = [
        _entry(hold) | {"on_probation": hold.rater_id in on_probation and on_probation[hold.rater_id].covers(hold.pool)}
        for hold in current
    ]
    return {
        "holds": [entry for entry in entries if entry["state"] == "held"],
        "not_held": [entry for entry in entries if entry["state"] != "held"],
        "probations": [_probation_entry(each) for each in pending],
    }


@operation
def retrained(
    context: Context, rater_id: str, who: str, pool: str | None = None, note: str = "", at: str | None = None
) -> dict[str, Any]:
    """Start a probation, in all of the rater's pools unless one is given.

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
        wanted = Probation(
            rater_id=rater_id,
            pools=() if pool is None else (pool,),
            started_at=now,
            after_arrival=after_arrival,
            rated_after=rated_after,
        )
        started = probation.start(work, wanted, _pools_of(context.store, rater_id, pool), checked_note(note))
    return {"probations": [_probation_entry(started)]}


@operation
def release(context: Context, rater_id: str, who: str, reason: str, pool: str | None = None) -> dict[str, Any]:
    """End a rater's holds by hand, placed or not. Their alerts stand."""
    if not (reason := checked_note(reason)):
        raise MonitorError("Give a reason for releasing the rater. It is kept in the audit trail.")
    with changing_alerts(context, datetime.now(UTC), who) as work:
        theirs = [hold for hold in work.holds.of(rater_id) if pool in (None, hold.pool)]
        if not theirs:
            raise MonitorError(f"{rater_id!r} is not on hold{_in(pool)}. `rater-monitor holds` lists who is.")
        why, alerts = f"Released by {who}.", find_alerts(context.store, rater_id=rater_id)
        grounds = (alert for alert in alerts if any(alert.id in hold.grounds for hold in theirs))
        work.tell_of_holds(work.holds.release(theirs, why, note=reason), grounds, why)
    return {"released": [_entry(hold) | {"state": "released"} for hold in theirs]}


def _pools_of(store: Store, rater_id: str, wanted: str | None) -> list[str]:
    """Return the pools in which a rater has scored, which must include the one wanted."""
    pools = {pool for alert in find_alerts(store, rater_id=rater_id) for pool in alert.concern.pools}
    pools |= {
        rater.pool for rater in results.raters(store) if rater.rater_id == rater_id and rater.standing != "expert"
    }
    if not pools or wanted not in (None, *pools):
        raise MonitorError(f"There is no rater {rater_id!r}{_in(wanted)}. `rater-monitor status` lists them.")
    return sorted(pools)


def _in(pool: str | None) -> str:
    return f" in pool {pool!r}" if pool else ""


def _entry(hold: Hold) -> dict[str, Any]:
    detectors = list(dict.fromkeys(hold.grounds.values()))
    grounds = {"detector": detectors[0], "detectors": detectors, "alert_ids": list(hold.grounds)}
    return hold.model_dump(mode="json", exclude={"grounds", "channel"}) | {"pool": hold.pool or None} | grounds


def _probation_entry(retraining: Retraining) -> dict[str, Any]:
    rest = retraining.model_dump(mode="json", exclude={"id", "probation"})
    return retraining.probation.model_dump(mode="json") | rest | published_pools(retraining.pools)
