"""Holds, retraining and probation."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from monitor.alerts import probation
from monitor.alerts.changes import changing_alerts
from monitor.alerts.times import parse_time
from monitor.commands import operation
from monitor.commands.alerts import checked_note
from monitor.context import Context
from monitor.errors import MonitorError
from monitor.records.concerns import Probation
from monitor.storage import ratings, results
from monitor.storage.alerts import current_holds, find_alerts, rating_times, retrainings
from monitor.storage.store import Store

A_YEAR = timedelta(days=366)


@operation
def holds(context: Context) -> dict[str, Any]:
    """List the raters on hold, those whom the cap or trial mode has kept off it, and those on probation."""
    current = current_holds(context.store)
    pending = retrainings(context.store, pending=True)
    on_probation = {each.probation.rater_id: each.probation for each in pending}
    entries = [
        hold.published()
        | {"on_probation": hold.rater_id in on_probation and on_probation[hold.rater_id].covers(hold.pool)}
        for hold in current
    ]
    return {
        "holds": [entry for entry in entries if entry["state"] == "held"],
        "not_held": [entry for entry in entries if entry["state"] != "held"],
        "probations": [each.published() for each in pending],
    }


@operation
def retrained(
    context: Context,
    rater_id: str,
    who: str,
    pool: str | None = None,
    note: str = "",
    at: str | None = None,
    keep_open: Sequence[str] = (),
) -> dict[str, Any]:
    """Start a probation, in all of the rater's pools unless one is given.

    Ratings made before `at` never count. Without a zone, it is in `time_zone`. It defaults to the time of their
    latest rating, by the platform's clock. Their open alerts become acknowledged, except those in `keep_open`.
    """
    now = datetime.now(UTC)
    with changing_alerts(context, now, who) as work:
        wanted = Probation(
            rater_id=rater_id,
            pools=() if pool is None else (pool,),
            started_at=now,
            after_arrival=ratings.latest_arrival(context.store),
            rated_after=_retraining_time(context, rater_id, at, now),
        )
        started = probation.start(work, wanted, _pools_of(context.store, rater_id, pool), checked_note(note))
        probation.acknowledge(work, started.probation, keep_open)
    return {"probations": [started.published()]}


@operation
def release(context: Context, rater_id: str, who: str, reason: str, pool: str | None = None) -> dict[str, Any]:
    """End a rater's holds by hand, placed or not. Their alerts stand."""
    if not (reason := checked_note(reason)):
        raise MonitorError("Give a reason for releasing the rater. It is kept in the audit trail.")
    with changing_alerts(context, datetime.now(UTC), who) as work:
        theirs = [hold for hold in work.holds.of(rater_id) if pool in (None, hold.pool)]
        if not theirs:
            _pools_of(context.store, rater_id, pool)  # a mistyped name is an error, but a repeated release is not
        why, alerts = f"Released by {who}.", find_alerts(context.store, rater_id=rater_id)
        grounds = [alert for alert in alerts if any(alert.id in hold.grounds for hold in theirs)]
        work.tell_of_holds(work.holds.release(theirs, why, note=reason), grounds, why)
    return {"released": [hold.published() | {"state": "released"} for hold in theirs]}


def _retraining_time(context: Context, rater_id: str, at: str | None, now: datetime) -> datetime | None:
    first, latest = rating_times(context.store, rater_id)
    if not at:
        return latest and min(latest, now)
    time = parse_time(at, context.settings.detection.time_zone)
    if time > now:
        raise MonitorError("That time is in the future. Mark a rater once they have been retrained.")
    if min(first or now, now) - time > A_YEAR:
        raise MonitorError("That time is over a year before this rater began scoring. Check the date.")
    return time


def _pools_of(store: Store, rater_id: str, wanted: str | None) -> list[str]:
    """Return the pools in which a rater has scored, which must include the one wanted."""
    pools = {pool for alert in find_alerts(store, rater_id=rater_id) for pool in alert.concern.pools}
    pools |= {
        rater.pool for rater in results.statuses(store) if rater.rater_id == rater_id and rater.status != "expert"
    }
    if not pools or wanted not in (None, *pools):
        where = f" in pool {wanted!r}" if wanted else ""
        raise MonitorError(f"There is no rater {rater_id!r}{where}. `rater-monitor status` lists them.")
    return sorted(pools)
