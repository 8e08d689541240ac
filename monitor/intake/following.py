"""Keeps the store in step with tables that are given whole at each poll."""

import time
from collections.abc import Callable, Collection
from datetime import datetime
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from monitor.context import Context
from monitor.intake import column_changes
from monitor.intake.alarms import report_new_types
from monitor.intake.column_changes import Column, ColumnChangeError, Columns
from monitor.intake.database import End, FileState, Lineage, end_of, is_stored, lineage_of, state_of
from monitor.intake.formats import typed_table
from monitor.intake.remote import check_batch
from monitor.intake.snapshots import Snapshot, reading_digest
from monitor.intake.taking import Differences, Taken, take, take_differences
from monitor.intake.vocabulary import plain
from monitor.intake.workspace import RawTable, UnreachableError, Workspace
from monitor.records.batches import Batch, DatabaseTable, RemoteTable
from monitor.storage import following
from monitor.storage.versions import Origins

COARSEST_CLOCK_NS = 2_100_000_000
"""A file that changed this recently may change again without its time showing it."""


class TableRecord(BaseModel):
    """What a table was like when it was last read."""

    lineage: Lineage = Lineage()
    columns: dict[str, Column] = {}
    """Those in use."""
    mapping: str = ""
    """The settings that named them."""


class FollowedTable:
    def __init__(self, context: Context, feed: str) -> None:
        self._context, self._feed = context, feed
        self._known: Origins | None = None
        self._end: End | None = None
        self._unchanged_at: FileState | None = None
        """The state of the file in which the table is known to be as it was last read."""
        self._harmful_types: dict[str, str] = {}
        """Changes of type that were found to alter ratings, so that they are not tried again at each poll."""

    def update(self, batch: Batch, other_feeds: Collection[str], on_write: Callable[[], None], now: datetime) -> Taken:
        """Take in the differences between the table and the store, and call `on_write` in the same transaction."""
        path, started = file_of(batch), time.time_ns()
        try:
            state = state_of(path) if path else None
            lineage = lineage_of(path) if path else Lineage()
        except OSError as error:
            raise UnreachableError(f"{path} cannot be read: {error.strerror}.") from None
        if state and state == self._unchanged_at:
            return Taken()
        taken = self._compare(batch, lineage, other_feeds, on_write, now)
        is_at_rest = state and started - state.changed_ns > COARSEST_CLOCK_NS
        if is_at_rest and (not isinstance(batch.rows, DatabaseTable) or is_stored(batch.rows)):
            self._unchanged_at = state
        return taken

    def _compare(
        self, batch: Batch, lineage: Lineage, other_feeds: Collection[str], on_write: Callable[[], None], now: datetime
    ) -> Taken:
        context, store = self._context, self._context.store
        if self._known is None:
            self._known = following.known_origins(store, self._feed)
        earlier = TableRecord.model_validate_json(following.load_record(store, self._feed) or "{}")
        look = _Look(context, batch, self._known, earlier, self._harmful_types, self._end)
        with check_batch(batch, context.settings, store, look.survey_and_narrow) as checked, store.transaction():
            if batch.holds == "groups":  # which are only added or changed, so every row is always taken
                taken = take(store, checked, now)
            else:
                is_replaced = (path := file_of(batch)) is not None and not lineage_of(path).continues(earlier.lineage)
                differences = Differences(self._feed, look.vanished, is_replaced, not len(self._known), other_feeds)
                taken = take_differences(context, checked, differences, now)
            if look.retyped and (taken.effect.changed or taken.effect.removed or taken.lost):
                self._harmful_types = look.retyped
                raise ColumnChangeError(batch.name, look.retyped)
            if look.retyped:
                report_new_types(context, column_changes.describe_changes(batch.name, look.retyped), now)
            if (record := look.record(lineage)) != earlier:
                following.save_record(store, self._feed, record.model_dump_json())
            on_write()
        self._known, self._end = (np.empty(0, np.uint64), None) if batch.holds == "groups" else (look.origins, look.end)
        return taken


class _Look(Snapshot):
    """A snapshot that also compares the columns in use with those of the last one."""

    def __init__(
        self,
        context: Context,
        batch: Batch,
        known: Origins,
        earlier: TableRecord,
        harmful_types: dict[str, str],
        end: End | None,
    ) -> None:
        super().__init__(known, reading_digest(settings := context.settings))
        self._batch, self._earlier, self._harmful_types = batch, earlier, harmful_types
        mappings = settings.columns, settings.groups.columns, settings.expert.columns
        self._mapping = " ".join(mapping.model_dump_json(exclude_defaults=True) for mapping in mappings)
        excused = set(map(plain, settings.intake.changed_columns))
        self._watched = {name: column for name, column in earlier.columns.items() if plain(name) not in excused}
        self._columns: Columns | None = None
        self.retyped: dict[str, str] = {}
        self.end = end

    def survey_and_narrow(self, space: Workspace, table: RawTable, columns: list[int]) -> RawTable:
        rows = self._batch.rows
        types = list(rows.types.values()) if isinstance(rows, RemoteTable) else table.types
        self._columns = column_changes.survey(space, table, columns, types)
        if self._columns is not None:
            lost = column_changes.emptied(self._watched, self._columns)
            if self._mapping == self._earlier.mapping:
                lost |= column_changes.gone(self._watched, table.header)
            self.retyped = column_changes.retyped(self._watched, self._columns)
            if lost or (self.retyped and self.retyped == self._harmful_types):
                raise ColumnChangeError(self._batch.name, lost or self.retyped)
        if isinstance(rows, DatabaseTable):
            earlier, (self.end, added) = self.end, end_of(space, rows, columns, self.end)
            if earlier and added:
                return self.narrow(space, table, columns, typed_table(space, added, earlier.rows))
        return self.narrow(space, table, columns)

    def record(self, lineage: Lineage) -> TableRecord:
        if self._columns is None:
            return self._earlier.model_copy(update={"lineage": lineage})
        return TableRecord(lineage=lineage, columns=self._columns, mapping=self._mapping)


def file_of(batch: Batch) -> Path | None:
    rows = batch.rows.path if isinstance(batch.rows, DatabaseTable) else batch.rows
    return rows if isinstance(rows, Path) else None
