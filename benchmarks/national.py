"""Builds a large programme's platform and store in minutes, as they would stand had the service been running.

One set of four pools, with raters of its own, is simulated and judged. The rest are copies under other names. Every
score of every copy goes through the real intake, and the service has to treat each copy as different.
"""

from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.worlds import PREDICTED, resized
from monitor.context import Context
from monitor.cycle import Cycle
from monitor.intake.polling import Poller
from monitor.loading.settings import load_settings
from monitor.simulation.designs import PoolDesign
from monitor.simulation.tables import as_table
from monitor.simulation.windows import simulate
from monitor.storage import arrivals, fits, ratings
from monitor.storage.store import Store

POOLS_A_SET = 4
NAMES = ("pool", "response_id", "rater_id", "team")
CONCLUSIONS = {"pools": None, "raters": None, "rater_refits": None, "subjects": None}
CONCLUSIONS |= {"alerts": "id", "rescore_lists": "alert_id", "audit": "alert_id"}
"""The tables that monitoring writes, each with its column of alerts' ids."""


def prefix(number: int) -> str:
    return f"G{number + 1}-"


class National:
    def __init__(self, scores: int, raters: int, pools: int, seed: int) -> None:
        self.sets = max(1, pools // POOLS_A_SET)
        design = replace(PREDICTED, pools=tuple(PoolDesign(f"P{n + 1}") for n in range(pools // self.sets)))
        window = simulate(resized(design, raters // self.sets, scores / self.sets), seed)
        rows, faults = window.rows, window.faults
        self.one_set = as_table(rows)
        """In time order, and without a prefix to its names."""
        faulty = np.isin(rows.team, [each.team for each in faults if each.team]) | rows.is_criterion
        self.sound = sorted(set(rows.rater_id[~faulty]) - {each.rater_id for each in faults})

    def copies(self, rows: pa.Table, numbers: list[int] | None = None) -> pa.RecordBatchReader:
        """Return some of `one_set` under the names of these sets, or of all, in time order."""
        prefixes = [prefix(number) for number in numbers or range(self.sets)]
        names = ", ".join(f"prefix || nullif({name}, '') AS {name}" for name in NAMES)
        query = f"SELECT * EXCLUDE (prefix) REPLACE ({names}) FROM (SELECT *, unnest({prefixes}) AS prefix FROM rows)"
        return duckdb.connect().sql(query).to_arrow_reader()


def take_in(config) -> None:
    settings, plugins = load_settings(config)
    with Store(settings.store.path) as store:
        result = Poller(Context(settings, plugins, store)).poll(datetime.now(UTC))
    if result.problem or result.rejected:
        raise RuntimeError(result)


def judge(config, sets: int) -> None:
    """Judge the first set's scores, take its messages as sent, and copy what was concluded to the other sets."""
    (settings, plugins), now = load_settings(config), datetime.now(UTC)
    with Store(settings.store.path) as store:
        cursor, first = store.cursor(), prefix(0)
        with Cycle(Context(settings, plugins, store)) as cycle:
            rows = ratings.fetch_rows(cursor.sql(f"FROM rating_states WHERE prefix(pool, '{first}')"))
            cycle.step(rows, now, ratings.count(store))
            cycle.save(now)
        cursor.execute("DELETE FROM deliveries")
        for table, alert_id in CONCLUSIONS.items():
            columns = []
            for name, kind, *_ in cursor.execute(f"DESCRIBE {table}").fetchall():
                renamed = f"replace({name}, '{first}', prefix)"
                if alert_id:
                    renamed = f"replace({renamed}, {alert_id}, 'a' || md5({alert_id} || prefix)[:11])"
                columns.append(renamed if kind == "VARCHAR" else name)
            cursor.execute(
                f"INSERT INTO {table} SELECT {', '.join(columns)} FROM {table}, unnest(?::VARCHAR[]) AS sets(prefix)",
                [[prefix(number) for number in range(1, sets)]],
            )
        fits.save_position(store, fits.Position(arrivals.latest(store), ratings.latest_arrival(store)))
