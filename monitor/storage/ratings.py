"""Reads the ratings as they stand, and their history."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial
from itertools import zip_longest
from typing import Any

import duckdb
import numpy as np

from monitor._util.sql import known_map, literal
from monitor._util.threads import in_thread
from monitor.ratings.rows import Rows
from monitor.storage import arrivals
from monitor.storage.store import Store
from monitor.storage.versions import merge_versions

AS_STORED = (
    *("pool", "response_id", "rater_id", "read_id", "domain", "candidate_id", "team", "rated_at"),
    *("read_type", "read_reason", "is_criterion", "is_automated", "is_independent"),
)
"""The fields of `Rows` that are columns of the store just as they are."""
MAPS = {"groups": ("VARCHAR", "''"), "predictors": ("DOUBLE", "'nan'::DOUBLE")}
"""For each field that is a map, the type of its values and what stands for an absent one."""
ROWS_A_PART = 500_000


def add_rows(store: Store, rows: Rows) -> None:
    """Store ratings that are already in memory, as one batch. Each replaces any earlier one, as in a ledger."""
    arrays = {name: getattr(rows, name) for name in (*AS_STORED, "score", "seconds", "condition_code")}
    maps = []
    for field, (kind, absent) in MAPS.items():
        columns = {name: f"{field}_{index}" for index, name in enumerate(getattr(rows, field))}
        arrays |= {column: getattr(rows, field)[name] for name, column in columns.items()}
        values = {name: f"nullif({column}::{kind}, {absent})" for name, column in columns.items()}
        maps.append(f"{known_map(values, kind)} AS {field}")
    given = f"(SELECT *, {', '.join(maps)}, false AS is_void, NULL AS origin FROM arrays)"
    arrays["rank"] = np.arange(len(rows))
    with store.transaction() as cursor:
        cursor.register("arrays", {name: np.ascontiguousarray(array) for name, array in arrays.items()})
        merge_versions(store, given, arrivals.begin(store, "rows", datetime.now(UTC), len(rows), 0))
        cursor.unregister("arrays")


def changes(store: Store, after: int) -> tuple[Rows, int]:
    """Return every rating that has changed since change number `after`, as it now stands, and the new number."""
    latest = arrivals.latest(store)
    return fetch_rows(_changed(store, after, latest)), latest


def changes_in_parts(store: Store, after: int, latest: int) -> Iterator[Rows]:
    """Yield the same ratings up to change number `latest`, without holding all in memory at once.

    The parts are in arrival order. Within one, each pool's rows are together, which halves the time to take them in.
    """

    def fetch(part: int) -> Rows:
        within = f"arrival >= {part * ROWS_A_PART} AND arrival < {(part + 1) * ROWS_A_PART}"
        return fetch_rows(_changed(store, after, latest).filter(within), "pool, arrival", _with_shared_texts)

    numbers = _changed(store, after, latest).project(f"arrival // {ROWS_A_PART} AS part").distinct().order("part")
    parts, coming = [part for (part,) in numbers.fetchall()], None
    for part, following in zip_longest(parts, parts[1:]):
        rows = coming.result() if coming else fetch(part)
        coming = in_thread(partial(fetch, following)) if following else None  # while the caller deals with these
        yield rows


def resolutions(store: Store) -> Rows:
    return fetch_rows(store.cursor().sql("FROM rating_states WHERE read_type = 'resolution'"))


def candidates(store: Store, pool: str) -> dict[str, str]:
    """Return the writer of each of a pool's responses that names one."""
    found = store.cursor().execute(
        """SELECT response_id, arg_max(candidate_id, arrival) FROM rating_versions
        WHERE pool = ? AND candidate_id != '' AND is_current GROUP BY response_id""",
        [pool],
    )
    return dict(found.fetchall())


def _changed(store: Store, after: int, latest: int) -> duckdb.DuckDBPyRelation:
    changed = f"change > {after:d} AND change <= {latest:d}" if latest > after else "false"
    return store.cursor().sql(f"FROM rating_states WHERE {changed}")


def _with_shared_texts(relation: duckdb.DuckDBPyRelation) -> dict[str, Any]:
    """Do as `fetchnumpy` does, with one object for each distinct text. Long columns are then far quicker to use."""
    columns, table = {}, relation.to_arrow_table()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == "string":
            coded = column.combine_chunks().dictionary_encode()
            columns[name] = np.array(coded.dictionary.to_pylist(), object)[np.from_dlpack(coded.indices).astype(int)]
        else:  # PyArrow's own conversion would import pandas
            columns[name] = np.from_dlpack(column.combine_chunks()).copy()
    return columns


def fetch_rows(
    states: duckdb.DuckDBPyRelation,
    order: str = "arrival",
    fetch: Callable[[duckdb.DuckDBPyRelation], dict[str, Any]] = duckdb.DuckDBPyRelation.fetchnumpy,
) -> Rows:
    """Return a relation with the columns of `rating_states`."""
    keys = ", ".join(f"list_sort(list_distinct(flatten(list(DISTINCT map_keys({field})))))" for field in MAPS)
    names = dict(zip(MAPS, (found or [] for found in states.aggregate(keys).fetchall()[0]), strict=True))
    selected = [
        *(
            f"{name}::UTINYINT AS {name}" if name.startswith("is_") else name
            for name in AS_STORED
            if name != "rated_at"
        ),
        f"coalesce(epoch_us(rated_at), {np.datetime64('NaT').astype(np.int64)}) AS rated_at",
        "arrival, first_batch AS batch, coalesce(seconds, 'nan'::DOUBLE) AS seconds",
        "coalesce(if(is_void OR is_withdrawn, NULL, score), 'nan'::DOUBLE) AS score",
        "if(is_void OR is_withdrawn, '', condition_code) AS condition_code",
        *(
            f"coalesce({field}[{literal(name)}], {absent}) AS {field}_{index}"
            for field, (_, absent) in MAPS.items()
            for index, name in enumerate(names[field])
        ),
    ]
    columns = fetch(states.project(", ".join(selected)).order(order))
    for field in MAPS:
        columns[field] = {name: columns.pop(f"{field}_{index}") for index, name in enumerate(names[field])}
    return Rows.of(**columns)


def count(store: Store) -> int:
    sql = "SELECT count(*) AS n FROM rating_versions WHERE is_current AND NOT (is_void OR is_withdrawn)"
    return int(store.query(sql)[0]["n"])


def latest_arrival(store: Store) -> int:
    """Return the highest arrival number, or -1 in an empty store."""
    return int(store.query("SELECT coalesce(max(arrival), -1) AS n FROM rating_versions")[0]["n"])


def always_has(store: Store, field: str) -> bool:
    """Return whether there are ratings, and every one names its pool or domain."""
    return bool(store.query(f"SELECT min({field}) != '' AS named FROM rating_versions WHERE is_current")[0]["named"])


def timed_reads(store: Store, responses: list[str], prefix: str) -> list[tuple[Any, ...]]:
    """Return the times that these responses' ratings have had, where the read id is empty or has this prefix."""
    found = store.cursor().execute(
        """SELECT DISTINCT pool, response_id, rater_id, domain, read_id, rated_at FROM rating_versions
        WHERE response_id IN (SELECT unnest(?)) AND (read_id = '' OR prefix(read_id, ?))
            AND rated_at NOT NULL AND NOT is_withdrawn""",
        [responses, prefix],
    )
    return found.fetchall()


def any_listed(store: Store) -> bool:
    """Return whether a list of groups gives a group to any response that has been scored."""
    listed = "FROM response_groups WHERE list_max(map_values(groups)) != ''"
    return bool(store.query(f"SELECT 1 FROM rating_versions SEMI JOIN ({listed}) USING (response_id) LIMIT 1"))


def every_version(store: Store) -> Rows:
    """Return the ratings and their corrections, in the order in which they were taken in."""
    return fetch_rows(
        store.cursor().sql("SELECT * REPLACE (number AS arrival, batch AS first_batch) FROM grouped_versions")
    )


def history(store: Store, response_id: str) -> list[dict[str, Any]]:
    """Return every score that a response has had."""
    return store.query(
        """SELECT pool, rater_id, read_id, domain, score, condition_code, strftime(rated_at, $iso) AS rated_at,
            CASE WHEN NOT is_current THEN 'replaced' WHEN is_withdrawn THEN 'deleted' WHEN is_void THEN 'void'
                ELSE 'current' END AS state,
            batches.name AS taken_from, strftime(taken_at, $iso) AS taken_at
        FROM rating_versions JOIN batches ON batch = batches.number
        WHERE response_id = $response ORDER BY arrival, is_current, rating_versions.number""",
        {"response": response_id, "iso": "%Y-%m-%dT%H:%M:%SZ"},
    )
