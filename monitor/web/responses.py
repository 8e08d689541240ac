"""Long lists of responses, as Arrow tables whose `scored_by` holds each one's raters."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def texts(values: Iterable[str]) -> pa.Array:
    return pa.array(values, pa.string())


def replaced(table: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table({name: columns.get(name, table[name]) for name in table.column_names})


def is_scored_by(table: pa.Table, rater_ids: pa.Array) -> pa.Array:
    return pc.greater(_among(table, rater_ids).value_lengths(), 0)


def only_of(table: pa.Table, rater_ids: pa.Array) -> pa.Table:
    """Return the rows that one of the raters scored, and leave everyone else out of `scored_by`."""
    return replaced(table, scored_by=_among(table, rater_ids)).filter(is_scored_by(table, rater_ids))


def _among(table: pa.Table, rater_ids: pa.Array) -> pa.Array:
    lists = table["scored_by"].combine_chunks()
    is_among = pc.is_in(lists.flatten(), rater_ids)
    counts = np.bincount(lists.value_parent_indices().filter(is_among), minlength=len(lists))
    return pa.ListArray.from_arrays(np.r_[0, counts.cumsum()], lists.flatten().filter(is_among))
