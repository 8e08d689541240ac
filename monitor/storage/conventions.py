"""Remembers what earlier rows have settled: how each label is spelt, and the order of day and month."""

from collections import defaultdict

from monitor.storage.inserting import insert
from monitor.storage.store import Store

Conventions = defaultdict[str, set[str]]
"""The spellings in use, by field. Under `date_order` are the orders that dates have shown."""


def load(store: Store | None) -> Conventions:
    found: Conventions = defaultdict(set)
    for row in store.query("FROM conventions") if store else ():
        found[row["field"]].add(row["value"])
    return found


def save(store: Store, conventions: Conventions) -> None:
    known = load(store)
    new = [{"field": field, "value": value} for field, values in conventions.items() for value in values - known[field]]
    insert(store, "conventions", new)
