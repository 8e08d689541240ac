"""The monitor's own alarms."""

from monitor.alert_records import Trouble
from monitor.storage.batches import insert
from monitor.storage.store import Store


def all_troubles(store: Store) -> dict[str, Trouble]:
    """Return the latest occurrence of each trouble, cleared or not, by key."""
    rows = store.query("SELECT key, record FROM troubles")
    return {row["key"]: Trouble.model_validate_json(row["record"]) for row in rows}


def save_trouble(store: Store, trouble: Trouble) -> None:
    insert(store, "troubles", [{"key": trouble.key, "record": trouble.model_dump_json()}], replace=True)
