"""Writes any number of rows in one statement, since DuckDB's cost is by the statement."""

import json
from collections.abc import Mapping, Sequence

from pydantic_core import to_json

from monitor.storage.store import Store


def insert(store: Store, table: str, rows: Sequence[Mapping[str, object]], *, replace: bool = False) -> None:
    """Insert rows that all have the same keys, in order."""
    if rows:
        shape = json.dumps([dict.fromkeys(rows[0], "VARCHAR")])
        verb = "INSERT OR REPLACE" if replace else "INSERT"
        with store.transaction() as cursor:
            cursor.execute(
                f"{verb} INTO {table} BY NAME SELECT unnest(from_json(?, '{shape}'), recursive := true)",
                [to_json(rows).decode()],
            )
