"""Finds what has changed in a table that is followed.

Row numbers and times are no guide, since rows arrive late, change and vanish. So each row is known by its origin:
a hash of the cells that matter, and of how many rows above it are the same.
"""

import hashlib

import numpy as np

from monitor._util.arrays import Bools
from monitor._util.sql import literal
from monitor.intake.workspace import Table, Workspace
from monitor.settings.intake import IntakeSections
from monitor.storage.versions import Origins

MEANINGFUL = {
    "columns": True,
    "read_types": True,
    "scale": {"lowest", "highest", "step", "labels", "domains", "pools", "condition_codes"},
    "expert": {"raters", "columns"},
    "automated": True,
    "intake": {"time_zone", "date_order", "missing"},
}
"""The settings that bear on what a row means. When one changes, every row is read again."""


class Snapshot:
    """One look at a table, compared with the sorted origins that were `known` before."""

    def __init__(self, known: Origins, settings: IntakeSections) -> None:
        self._known = known
        self._settings = settings.model_dump_json(include=MEANINGFUL, exclude_defaults=True)  # type: ignore[arg-type]
        self.origins = known
        self.vanished = known[:0]

    def narrow(self, space: Workspace, table: Table, columns: list[int]) -> Table:
        """Return the rows that are new."""
        salt = hashlib.sha256(repr((self._settings, [table.header[i] for i in columns])).encode()).hexdigest()[:16]
        cells = "flaw" + "".join(f", c{index}" for index in columns)
        hashed = f"(SELECT row, {cells}, hash({literal(salt)}, {cells}) AS digest FROM {table.relation})"
        digests = np.sort(
            np.asarray(space.db.execute(f"SELECT digest FROM {hashed}").fetchnumpy()["digest"], np.uint64)
        )
        repeats = np.zeros(len(digests), np.uint64)
        if (digests[1:] == digests[:-1]).any():
            repeats = (np.arange(len(digests)) - np.searchsorted(digests, digests)).astype(np.uint64)
        origins = digests ^ repeats
        is_new = ~_among(origins, self._known)
        self.origins = np.sort(origins, kind="stable")
        if len(origins) - is_new.sum() < len(self._known):
            self.vanished = self._known[~_among(self._known, self.origins)]

        space.db.register("new_rows", {"digest": digests[is_new], "origin": origins[is_new]})
        wanted = "true" if is_new.all() else "digest IN (SELECT digest FROM new_rows)" if is_new.any() else "false"
        if repeats[is_new].any():
            origin = "xor(digest, (row_number() OVER (PARTITION BY digest ORDER BY row) - 1)::UBIGINT)"
            wanted += " QUALIFY origin IN (SELECT origin FROM new_rows)"
        else:
            origin = "digest"
        space.db.execute(f"CREATE TABLE fresh AS SELECT row, {cells}, {origin} AS origin FROM {hashed} WHERE {wanted}")
        return Table(table.header, "fresh", table.types)


def _among(values: Origins, ordered: Origins) -> Bools:
    if not len(ordered):
        return np.zeros(len(values), bool)
    found: Bools = ordered[np.searchsorted(ordered, values).clip(max=len(ordered) - 1)] == values
    return found
