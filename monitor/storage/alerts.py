"""Alerts, holds, retrainings and the audit trail."""

import json
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from typing import TypeVar

from monitor.records.alerts import AuditEvent, Hold, Retraining, StoredAlert, concern_key
from monitor.records.results import Probation, Record
from monitor.storage.inserting import insert
from monitor.storage.store import Store

Stored = TypeVar("Stored", bound=Record)
IN_LIST = """IN (SELECT unnest(from_json(?, '["VARCHAR"]')))"""
STANDING = "state IN ('open', 'acknowledged', 'silenced')"


def find_alerts(
    store: Store, *, alert_id: str | None = None, pool: str | None = None, rater_id: str | None = None
) -> list[StoredAlert]:
    """Return the alerts that match every argument given, closed ones included, oldest first."""
    found = _matching(store, StoredAlert, "alerts", id=alert_id, pool=pool, rater_id=rater_id)
    return sorted(found, key=lambda alert: (alert.raisings[0].ratings_seen, alert.raisings[0].at, alert.id))


def standing_alerts(store: Store) -> list[StoredAlert]:
    return _read(store, StoredAlert, f"alerts WHERE {STANDING} ORDER BY concern_key")


def alerts_about(store: Store, keys: Collection[str], rater_ids: Collection[str]) -> list[StoredAlert]:
    """Return every alert that one of these concerns has raised, or that is about one of these raters."""
    where = f"concern_key {IN_LIST} OR rater_id {IN_LIST}" if rater_ids else f"concern_key {IN_LIST}"
    lists = (keys, rater_ids) if rater_ids else (keys,)
    return _read(store, StoredAlert, f"alerts WHERE {where}", *(json.dumps(list(texts)) for texts in lists))


def alerts_awaiting_time(store: Store, reminders: bool) -> list[StoredAlert]:
    """Return the alerts whose silence may have ended and, if asked, those that may need a reminder."""
    return _read(
        store, StoredAlert, "alerts WHERE state = 'silenced' OR (? AND state = 'open' AND level = 'act')", reminders
    )


def save_alerts(store: Store, alerts: Iterable[StoredAlert]) -> None:
    rows = [
        {
            "id": alert.id,
            "concern_key": concern_key(alert.concern),
            "pool": alert.concern.pool,
            "rater_id": alert.concern.rater_id,
            "level": alert.level,
            "state": alert.state,
            "record": alert.model_dump_json(),
        }
        for alert in alerts
    ]
    insert(store, "alerts", rows, replace=True)


def current_holds(store: Store) -> list[Hold]:
    """Return the holds that have not been released, oldest first."""
    holds = _read(store, Hold, "holds WHERE state != 'released'")
    return sorted(holds, key=lambda hold: (hold.requested_at, hold.pool, hold.rater_id))


def holds_placed_since(store: Store, since: datetime) -> dict[str, int]:
    """Return the number in each pool, whether or not they have been released."""
    rows = store.query("SELECT pool, count(*) AS holds FROM holds WHERE placed_at > ? GROUP BY pool", [since])
    return {row["pool"]: row["holds"] for row in rows}


def save_holds(store: Store, holds: Iterable[Hold]) -> None:
    rows = [
        hold.model_dump(include={"id", "pool", "state", "placed_at"}) | {"record": hold.model_dump_json()}
        for hold in holds
    ]
    insert(store, "holds", rows, replace=True)


def probations(store: Store) -> list[Probation]:
    """Return the probations that await a final verdict."""
    return [retraining.probation for retraining in retrainings(store, pending=True)]


def last_rated_at(store: Store, rater_id: str) -> datetime | None:
    [row] = store.query("SELECT max(rated_at) AS at FROM ratings WHERE rater_id = ?", [rater_id])
    return row["at"].replace(tzinfo=UTC) if row["at"] else None


def retrainings(
    store: Store, pool: str | None = None, rater_id: str | None = None, pending: bool | None = None
) -> list[Retraining]:
    found = _matching(store, Retraining, "retrainings", pool=pool, rater_id=rater_id, pending=pending)
    return sorted(found, key=lambda retraining: retraining.probation.started_at)


def save_retrainings(store: Store, changed: Iterable[Retraining]) -> None:
    latest = {retraining.probation: retraining for retraining in changed}
    rows = [
        {
            "id": json.dumps([probation.pool, probation.rater_id, probation.started_at.isoformat()]),
            "pool": probation.pool,
            "rater_id": probation.rater_id,
            "pending": retraining.pending,
            "record": retraining.model_dump_json(),
        }
        for probation, retraining in latest.items()
    ]
    insert(store, "retrainings", rows, replace=True)


def audit_trail(
    store: Store, *, alert_id: str | None = None, pool: str | None = None, rater_id: str | None = None
) -> list[AuditEvent]:
    return _matching(store, AuditEvent, "audit", "ORDER BY number", alert_id=alert_id, pool=pool, rater_id=rater_id)


def add_to_audit(store: Store, events: Iterable[AuditEvent]) -> None:
    rows = [
        event.model_dump(include={"pool", "rater_id", "alert_id"}) | {"record": event.model_dump_json()}
        for event in events
    ]
    insert(store, "audit", rows)


def _matching(store: Store, kind: type[Stored], table: str, order: str = "", **columns: object) -> list[Stored]:
    given = {column: value for column, value in columns.items() if value is not None}
    where = " AND ".join(f"{column} = ?" for column in given) or "true"
    return _read(store, kind, f"{table} WHERE {where} {order}", *given.values())


def _read(store: Store, kind: type[Stored], source: str, *parameters: object) -> list[Stored]:
    return [kind.model_validate_json(row["record"]) for row in store.query(f"SELECT record FROM {source}", parameters)]
