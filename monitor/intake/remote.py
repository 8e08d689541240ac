"""Checks a source's batch, and fetches from a remote table only the columns that are in use."""

from contextlib import AbstractContextManager

import numpy as np

from monitor.errors import IntakeError
from monitor.intake.checking import Checked, check
from monitor.intake.entries import Narrow
from monitor.intake.snapshots import Snapshot
from monitor.intake.workspace import RawTable, Workspace
from monitor.records.batches import Batch, RemoteTable
from monitor.settings.intake import IntakeSections
from monitor.storage.store import Store


def check_batch(
    batch: Batch, settings: IntakeSections, store: Store | None, narrow: Narrow | None = None
) -> AbstractContextManager[Checked]:
    if not isinstance(remote := batch.rows, RemoteTable):
        return check(batch.name, batch.rows, settings, batch.holds, narrow, store)
    import pyarrow as pa

    if remote.length > (limit := settings.intake.max_rows):
        raise IntakeError(
            f"{batch.name} has more than {limit:,} rows. Choose one window's with a query, or raise intake.max_rows."
        )

    def fetch(space: Workspace, table: RawTable, columns: list[int]) -> RawTable:
        names = list(remote.types)
        space.db.register("fetched", remote.fetch([names[index] for index in columns]))
        cells = ", ".join(f"c{index}" for index in columns)
        relation = f"(SELECT row_number() OVER () AS row, NULL::VARCHAR AS flaw, * FROM fetched AS found({cells}))"
        choose = narrow or Snapshot(np.empty(0, np.uint64), "").narrow
        return choose(space, RawTable(table.header, relation, table.types), columns)

    header = pa.table({name: pa.array([], pa.string()) for name in remote.types})
    return check(batch.name, header, settings, batch.holds, fetch, store)
