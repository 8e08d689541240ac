"""Finds what has changed in a table that is followed.

Row numbers and times are no guide, since rows arrive late, change and vanish. So each row is known by its origin:
a hash of the cells that matter, and of how many rows above it are the same.
"""

import hashlib
import json
from typing import Any

import numpy as np

from monitor._util.arrays import Bools
from monitor._util.sql import literal
from monitor.intake.workspace import RawTable, Workspace
from monitor.records.batches import SourceLockedError
from monitor.settings.intake import IntakeSections
from monitor.storage.versions import Origins

IMMATERIAL: dict[str, Any] = {
    "intake": {
        *("max_file_mb", "max_rows", "surge_rows", "surge_share"),
        *("follow_deletions", "max_deleted_share", "changed_columns"),
    },
    "scale": {"cut_score": True, "pools": {"__all__": {"cut_score"}}},
    "groups": {"reference", "file"},
    "expert": {"file"},
}
"""The settings for intake that have no bearing on what a row means."""


def reading_digest(settings: IntakeSections) -> str:
    """Return a digest of the settings that bear on what a row means. When it changes, every row is read again."""
    sections = {name: getattr(settings, name) for name in IntakeSections.model_fields}
    given = {
        name: section.model_dump(mode="json", exclude=IMMATERIAL.get(name), exclude_defaults=True)
        for name, section in sections.items()
    }
    if pools := {pool: keys for pool, keys in given["scale"].pop("pools", {}).items() if keys}:  # not just a cut score
        given["scale"]["pools"] = pools
    meaningful = {name: keys for name, keys in given.items() if keys}
    return hashlib.sha256(json.dumps(meaningful, sort_keys=True).encode()).hexdigest()[:16]


class Snapshot:
    """One look at a table, compared with the sorted origins that were `known` before."""

    def __init__(self, known: Origins, reading: str) -> None:
        self._known, self._reading = known, reading
        self.origins = known
        self.vanished = known[:0]

    def narrow(self, space: Workspace, table: RawTable, columns: list[int], added: RawTable | None = None) -> RawTable:
        """Return the rows that are new. If the table has only grown, `added` spares a look at the rest of it."""
        salt = hashlib.sha256(repr((self._reading, [table.header[i] for i in columns])).encode()).hexdigest()[:16]
        cells = "flaw" + "".join(f", c{index}" for index in columns)
        hashed = f"(SELECT row, {cells}, hash({literal(salt)}, {cells}) AS digest FROM {(added or table).relation})"
        digests = np.sort(
            np.asarray(space.db.execute(f"SELECT digest FROM {hashed}").fetchnumpy()["digest"], np.uint64)
        )
        if added and _among(digests, self._known).any():  # a repeated row's origin depends on those above it
            return self.narrow(space, table, columns)
        repeats = np.zeros(len(digests), np.uint64)
        if (digests[1:] == digests[:-1]).any():
            repeats = (np.arange(len(digests)) - np.searchsorted(digests, digests)).astype(np.uint64)
        origins = digests ^ repeats
        is_new = ~_among(origins, self._known)
        self.origins = np.sort(np.append(self._known, origins) if added else origins, kind="stable")
        if not added and len(origins) - is_new.sum() < len(self._known):
            self.vanished = self._known[~_among(self._known, self.origins)]

        space.db.register("new_rows", {"digest": digests[is_new], "origin": origins[is_new]})
        wanted = "true" if is_new.all() else "digest IN (SELECT digest FROM new_rows)" if is_new.any() else "false"
        if repeats[is_new].any():
            origin = "xor(digest, (row_number() OVER (PARTITION BY digest ORDER BY row) - 1)::UBIGINT)"
            wanted += " QUALIFY origin IN (SELECT origin FROM new_rows)"
        else:
            origin = "digest"
        space.db.execute(f"CREATE TABLE fresh AS SELECT row, {cells}, {origin} AS origin FROM {hashed} WHERE {wanted}")
        if space.one("SELECT count(*) FROM fresh") != is_new.sum():  # a view may read files that are being written
            raise SourceLockedError(f"{space.name} changed while it was being read.")
        return RawTable(table.header, "fresh", table.types)


def _among(values: Origins, ordered: Origins) -> Bools:
    if not len(ordered):
        return np.zeros(len(values), bool)
    found: Bools = ordered[np.searchsorted(ordered, values).clip(max=len(ordered) - 1)] == values
    return found
