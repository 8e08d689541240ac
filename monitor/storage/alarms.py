"""The monitor's own alarms."""

from monitor.records.alerts import Alarm
from monitor.storage.inserting import insert
from monitor.storage.store import Store


def all_alarms(store: Store) -> dict[str, Alarm]:
    """Return the latest occurrence of each alarm, cleared or not, by key."""
    rows = store.query("SELECT key, record FROM alarms")
    return {row["key"]: Alarm.model_validate_json(row["record"]) for row in rows}


def save_alarm(store: Store, alarm: Alarm) -> None:
    insert(store, "alarms", [{"key": alarm.key, "record": alarm.model_dump_json()}], replace=True)
