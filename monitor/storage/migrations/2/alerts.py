"""Alerts, probations and audit events come to cover several pools, and a rescore list comes to belong to its alert.

The records are rewritten as plain JSON, so that later changes to their classes cannot alter this step.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from duckdb import DuckDBPyConnection

Json = dict[str, Any]

TABLES = """
-- Records are JSON, and so is `pools`. The other columns are copies to search by.
CREATE OR REPLACE TABLE alerts (
    id VARCHAR PRIMARY KEY,
    name VARCHAR NOT NULL,
    pools VARCHAR NOT NULL,
    rater_id VARCHAR,
    level VARCHAR NOT NULL,
    state VARCHAR NOT NULL,
    record VARCHAR NOT NULL
);

CREATE OR REPLACE TABLE rescore_lists (
    alert_id VARCHAR PRIMARY KEY,
    responses VARCHAR NOT NULL
);

CREATE OR REPLACE TABLE retrainings (
    id VARCHAR PRIMARY KEY,
    pools VARCHAR NOT NULL,
    rater_id VARCHAR NOT NULL,
    pending BOOLEAN NOT NULL,
    record VARCHAR NOT NULL
);

CREATE OR REPLACE TABLE audit (
    number BIGINT DEFAULT nextval('audit_numbers'),
    pools VARCHAR NOT NULL,
    rater_id VARCHAR,
    alert_id VARCHAR,
    record VARCHAR NOT NULL
);
"""
PENDING = (None, "too_early")
EARLIEST, LATEST = "1970-01-01T00:00:00Z", "9999-01-01T00:00:00Z"
"""Format 1 accepted times so near the calendar's ends that they overflow when put in another zone."""


def migrate(cursor: DuckDBPyConnection) -> None:
    alerts, retrainings = (_records(cursor, table) for table in ("alerts", "retrainings"))
    events = _records(cursor, "audit ORDER BY number")
    lists = cursor.execute("SELECT pool, rater_id, detector, responses FROM rescore_lists").fetchall()
    cursor.execute(TABLES)

    teams = {alert["id"]: alert["concern"]["team"] for alert in alerts}
    who = {(event["alert_id"], event["at"]): event["who"] for event in events}
    _insert(cursor, "alerts", [_alert(each, who.get((each["id"], each["changed_at"]), "monitor")) for each in alerts])
    _insert(cursor, "rescore_lists", list(_rescore_lists(lists, alerts)))
    _insert(cursor, "retrainings", list(_retrainings(retrainings)))
    _insert(cursor, "audit", [_event(event, teams.get(event["alert_id"])) for event in events])


def _alert(old: Json, changed_by: str) -> Json:
    last = old["raisings"][-1]
    concern = _concern(old["concern"]) | {"level": last["concern"]["level"]}
    new = {"concern": concern, "as_raised": [_as_raised(each) for each in old["raisings"]], "raised_at": last["at"]}
    if old["silenced_until"]:
        new["silenced_until"] = min(old["silenced_until"], LATEST)
    return {
        "id": old["id"],
        "name": concern["key"]["name"],
        "pools": json.dumps(concern["pools"]),
        "rater_id": old["concern"]["rater_id"],
        "level": concern["level"],
        "state": old["state"],
        "record": json.dumps(_without(old, "raisings") | new | {"changed_by": changed_by}),
    }


def _concern(old: Json) -> Json:
    key = _identity(old) | {"name": old["pool"] if old["rater_id"] is None else old["rater_id"]}
    return _without(old, "pool", "rater_id", *key) | {"key": key, "pools": [old["pool"]], "examples": _examples(old)}


def _as_raised(raising: Json) -> Json:
    old, pool = raising["concern"], raising["concern"]["pool"]
    new = {"pool": pool or None, "pools": [pool] if pool else [], "is_automated": False, "examples": _examples(old)}
    return {**old, **_identity(old), **new, "ratings_seen": raising["ratings_seen"], "raised_at": raising["at"]}


def _identity(old: Json) -> Json:
    about = "check_paper" if old["detector"] == "suspect_check_paper" else "pool"
    return {
        "about": about if old["rater_id"] is None else "person",
        "detector": old["detector"],
        "subject": old["subject"],
        "attribute": None if old["group"] is None else "group",
        "group": old["group"],
    }


def _examples(old: Json) -> list[Json]:
    return [example | {"pool": old["pool"]} for example in old["examples"]]


def _rescore_lists(lists: list[tuple[Any, ...]], alerts: list[Json]) -> Iterator[Json]:
    """Format 1 kept one list for a pool, rater and detector, which was that of their latest alert."""
    latest = {
        (alert["concern"]["pool"], alert["concern"]["rater_id"], alert["concern"]["detector"]): alert["id"]
        for alert in sorted(alerts, key=lambda alert: alert["episode"])
    }
    for pool, rater_id, detector, responses in lists:
        if alert_id := latest.get((pool, rater_id, detector)):
            rows = [{"pool": pool} | row for row in json.loads(responses)]
            yield {"alert_id": alert_id, "responses": json.dumps(rows)}


def _retrainings(old: list[Json]) -> Iterator[Json]:
    """A person's pending probations in several pools become one. It starts when the latest of them did."""
    pending: defaultdict[str, list[Json]] = defaultdict(list)
    for each in sorted(old, key=lambda each: datetime.fromisoformat(each["probation"]["started_at"])):
        if each["outcome"] in PENDING:
            pending[each["probation"]["rater_id"]].append(each)
        else:
            yield _retraining(each, [each])
    for theirs in pending.values():
        started_at = theirs[-1]["probation"]["started_at"]
        together = [each for each in theirs if each["probation"]["started_at"] == started_at]
        yield _retraining(max(together, key=lambda each: each["outcome"] is not None), theirs)
        yield from (_retraining(each | {"outcome": "superseded"}, [each]) for each in theirs if each not in together)


def _retraining(old: Json, covered: list[Json]) -> Json:
    probation, pools = old["probation"], sorted(each["probation"]["pool"] for each in covered)
    identity = json.dumps([probation["pool"], probation["rater_id"], probation["started_at"]])
    rated_after = probation["rated_after"] and max(probation["rated_after"], EARLIEST)
    probation = _without(probation, "pool") | {"pools": pools, "rated_after": rated_after}
    new = {"id": identity, "probation": probation, "pools": pools}
    return {
        "id": identity,
        "pools": json.dumps(pools),
        "rater_id": probation["rater_id"],
        "pending": old["outcome"] in PENDING,
        "record": json.dumps(old | new),
    }


def _event(old: Json, team: str | None) -> Json:
    return {
        "pools": json.dumps([old["pool"]]),
        "rater_id": old["rater_id"],
        "alert_id": old["alert_id"],
        "record": json.dumps(_without(old, "pool") | {"pools": [old["pool"]], "team": team}),
    }


def _without(record: Json, *names: str) -> Json:
    return {name: value for name, value in record.items() if name not in names}


def _records(cursor: DuckDBPyConnection, source: str) -> list[Json]:
    return [json.loads(record) for (record,) in cursor.execute(f"SELECT record FROM {source}").fetchall()]


def _insert(cursor: DuckDBPyConnection, table: str, rows: list[Json]) -> None:
    if rows:
        shape = json.dumps([dict.fromkeys(rows[0], "VARCHAR")])
        sql = f"INSERT INTO {table} BY NAME SELECT unnest(from_json(?, '{shape}'), recursive := true)"
        cursor.execute(sql, [json.dumps(rows)])
