"""Alerts, their rescore lists, holds, retrainings and the audit trail."""

import json
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json

from monitor.records.alerts import AuditEvent, Hold, Retraining, StoredAlert
from monitor.records.concerns import Probation, Rescore
from monitor.records.results import Record
from monitor.storage.inserting import insert
from monitor.storage.store import Store

Stored = TypeVar("Stored", bound=Record)
RESCORE_LIST = TypeAdapter(list[Rescore])


def find_alerts(
    store: Store, *, alert_id: str | None = None, pool: str | None = None, rater_id: str | None = None
) -> list[StoredAlert]:
    """Return the alerts that match every argument given, closed ones included, oldest first."""
    found = _matching(store, StoredAlert, "alerts", id=alert_id, pool=pool, rater_id=rater_id)
    return sorted(found, key=lambda alert: (alert.as_raised[0]["ratings_seen"], alert.id))


def active_alerts(store: Store) -> list[StoredAlert]:
    return _read(store, StoredAlert, "alerts WHERE state IN ('open', 'acknowledged', 'silenced') ORDER BY name, id")


def alerts_about(store: Store, names: Collection[str]) -> list[StoredAlert]:
    """Return every alert whose key has one of these names, closed ones included."""
    source = """alerts WHERE name IN (SELECT unnest(from_json(?, '["VARCHAR"]'))) ORDER BY id"""
    return _read(store, StoredAlert, source, json.dumps(list(names)))


def alerts_awaiting_time(store: Store, reminders: bool) -> list[StoredAlert]:
    """Return the alerts whose silence may have ended and, if asked, those that may need a reminder."""
    return _read(
        store, StoredAlert, "alerts WHERE state = 'silenced' OR (? AND state = 'open' AND level = 'act')", reminders
    )


def save_alerts(store: Store, alerts: Iterable[StoredAlert]) -> None:
    rows = [
        {
            "id": alert.id,
            "name": alert.key.name,
            "pools": json.dumps(alert.concern.pools),
            "rater_id": alert.key.rater_id,
            "level": alert.level,
            "state": alert.state,
            "record": alert.model_dump_json(),
        }
        for alert in alerts
    ]
    insert(store, "alerts", rows, replace=True)


def rescore_list(store: Store, alert_id: str) -> list[Rescore]:
    """Return the responses that an alert's fault may have changed, most likely first."""
    rows = store.query("SELECT responses FROM rescore_lists WHERE alert_id = ?", [alert_id])
    return RESCORE_LIST.validate_json(rows[0]["responses"]) if rows else []


def save_rescore_lists(store: Store, by_alert_id: Mapping[str, list[dict[str, Any]]]) -> None:
    rows = [{"alert_id": alert_id, "responses": to_json(listed).decode()} for alert_id, listed in by_alert_id.items()]
    insert(store, "rescore_lists", rows, replace=True)


def current_holds(store: Store) -> list[Hold]:
    """Return the holds that have not been released, oldest first."""
    holds = _read(store, Hold, "holds WHERE state != 'released'")
    return sorted(holds, key=lambda hold: (hold.requested_at, hold.rater_id, hold.pool))


def raters_held_since(store: Store, since: datetime) -> set[str]:
    """Return who was put on hold, whether or not they have been released."""
    return {hold.rater_id for hold in _read(store, Hold, "holds WHERE placed_at > ?", since)}


def save_holds(store: Store, holds: Iterable[Hold]) -> None:
    rows = [
        hold.model_dump(include={"id", "pool", "state", "placed_at"}) | {"record": hold.model_dump_json()}
        for hold in holds
    ]
    insert(store, "holds", rows, replace=True)


def probations(store: Store) -> list[Probation]:
    """Return the probations that await a final verdict. A person has at most one."""
    return [retraining.probation for retraining in retrainings(store, pending=True)]


def rating_times(store: Store, rater_id: str) -> list[datetime | None]:
    """Return when a rater made their first and their latest dated rating."""
    [row] = store.query("SELECT min(rated_at), max(rated_at) FROM ratings WHERE rater_id = ?", [rater_id])
    return [time and time.replace(tzinfo=UTC) for time in row.values()]


def retrainings(
    store: Store, pool: str | None = None, rater_id: str | None = None, pending: bool | None = None
) -> list[Retraining]:
    found = _matching(store, Retraining, "retrainings", pool=pool, rater_id=rater_id, pending=pending)
    return sorted(found, key=lambda retraining: retraining.probation.started_at)


def save_retrainings(store: Store, changed: Iterable[Retraining]) -> None:
    rows = [
        {
            "id": retraining.id,
            "pools": json.dumps(retraining.pools),
            "rater_id": retraining.probation.rater_id,
            "pending": retraining.pending,
            "record": retraining.model_dump_json(),
        }
        for retraining in changed
    ]
    insert(store, "retrainings", rows, replace=True)


def audit_trail(
    store: Store, *, alert_id: str | None = None, pool: str | None = None, rater_id: str | None = None
) -> list[AuditEvent]:
    return _matching(store, AuditEvent, "audit", "ORDER BY number", alert_id=alert_id, pool=pool, rater_id=rater_id)


def add_to_audit(store: Store, events: Iterable[AuditEvent]) -> None:
    rows = [
        event.model_dump(include={"rater_id", "alert_id"})
        | {"pools": json.dumps(event.pools), "record": event.model_dump_json()}
        for event in events
    ]
    insert(store, "audit", rows)


def _matching(store: Store, kind: type[Stored], table: str, order: str = "", **columns: object) -> list[Stored]:
    """Return the records that have each value given. `pool` matches any of a record's pools."""
    given = {column: value for column, value in columns.items() if value is not None}
    in_pools = """list_contains(from_json(pools, '["VARCHAR"]'), ?)"""
    where = " AND ".join(in_pools if column == "pool" else f"{column} = ?" for column in given) or "true"
    return _read(store, kind, f"{table} WHERE {where} {order}", *given.values())


def _read(store: Store, kind: type[Stored], source: str, *parameters: object) -> list[Stored]:
    return [kind.model_validate_json(row["record"]) for row in store.query(f"SELECT record FROM {source}", parameters)]
