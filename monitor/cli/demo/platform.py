"""A scoring platform as the monitor sees one: another process that now and then adds rows to a DuckDB file.

Run as a module, it writes the start of the demo's window, waits for a line on standard input, and writes the rest.
"""

import select
import sys
import time
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from monitor.simulation.designs import Design, Fault
from monitor.simulation.tables import as_table
from monitor.simulation.windows import Window, simulate

FAULTS = (
    Fault("drf_severity", 0.7, onset=0),
    Fault("severity_drift", 0.5, onset=0.35),
    Fault("drf_centrality", 0.5, onset=0),
    Fault("discrimination_drop", 0.8, onset=0.55),
)
HEAD_START = 0.2
BATCHES = 30
SECONDS_BETWEEN = 0.5


def demo_window(seed: int) -> Window:
    length = timedelta(days=10)
    start = datetime.now(UTC).replace(tzinfo=None, minute=0, second=0, microsecond=0) - length - timedelta(hours=6)
    return simulate(Design(raters=16, per_rater=400, faults=FAULTS, start=start, length=length), seed)


def append(path: Path, batch: pa.Table) -> None:
    """Commit a batch and close the file, waiting if a reader has it."""
    while True:
        try:
            with duckdb.connect(path) as connection:
                connection.register("batch", batch)
                connection.execute("CREATE TABLE IF NOT EXISTS ratings AS FROM batch LIMIT 0")
                connection.execute("INSERT INTO ratings FROM batch")
            return
        except duckdb.IOException as error:
            if "Could not set lock" not in str(error):
                raise
            time.sleep(0.01)


def main(path: Path, seed: int) -> None:
    table = as_table(demo_window(seed).rows)
    ends = np.linspace(HEAD_START * len(table), len(table), BATCHES + 1).astype(int).tolist()
    append(path, table[: ends[0]])
    print("ready", flush=True)
    if not sys.stdin.readline():
        return
    for start, end in pairwise(ends):
        append(path, table[start:end])
        if select.select([sys.stdin], [], [], SECONDS_BETWEEN)[0]:
            return  # standard input has closed, so the demo has gone


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
