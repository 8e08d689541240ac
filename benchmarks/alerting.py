"""Times the recording, listing and delivery of alerts, each beside a plain way of doing the same.

Run as `python -m benchmarks.alerting`.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import httpx

from monitor.delivery.dispatcher import Dispatcher
from monitor.storage.store import Store
from tests.support.alerting import Office, concern
from tests.support.receivers import HttpReceiver

MESSAGES = 50
WORDS = "R0412 has scored group B about 0.4 points lower than group A (0.2 to 0.6) since about Tuesday 14:00. " * 2


def timed(work, repeats=5):
    """Return the median wall and CPU times in milliseconds."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    return [1000 * statistics.median(column) for column in zip(*times, strict=True)]


def show(what, ours, peer_name, peer):
    print(f"{what:52} {ours[0]:8.1f} ms ({ours[1]:7.1f} CPU) {ours[0] / peer[0]:6.2f} x {peer_name}", flush=True)


def time_recording(folder):
    office = Office(folder, Store(folder / "monitor.duckdb"))
    office.store.query("CREATE TABLE plain AS SELECT 0 AS n")

    def commit_one_row():
        with office.store.transaction() as cursor:
            cursor.execute("INSERT INTO plain VALUES (?)", [1])

    commit, refits = timed(commit_one_row, 25), count()
    for size in (3, 500):

        def report(size=size):
            responses = next(refits)
            levels = ("act" if rater % 10 == 0 else "watch" for rater in range(size))
            office.report(
                *(concern(f"R{n}", level=level, message=WORDS, responses=responses) for n, level in enumerate(levels))
            )

        show(f"record {size} lasting concerns", timed(report, 25), "committing one row", commit)
    office.store.close()

    (folder / "monitor.toml").touch()

    def command(*arguments):
        return timed(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True, cwd=folder))

    opening = command("-c", "import duckdb; duckdb.connect('monitor.duckdb').execute('FROM alerts').fetchall()")
    for output in ("json", "table"):
        listing = command("-m", "monitor", "alerts", "--config", "monitor.toml", "--format", output)
        show(f"`alerts` with 500 alerts, as {output}, whole process", listing, "a script that reads the table", opening)


def time_delivery(folder):
    with HttpReceiver() as receiver:
        office = Office(folder, channels={"platform": {"kind": "webhook", "url": receiver.url, "secret": "secret"}})
        for rater in range(MESSAGES):
            office.report(concern(f"R{rater}", message=WORDS))
        ours = timed(lambda: Dispatcher(office.context).flush(office.now), 1)
        assert len(receiver.accepted) == MESSAGES
        body = receiver.accepted[0].body
        peer = timed(lambda: [httpx.post(receiver.url, content=body) for _ in range(MESSAGES)], 1)
        show(f"deliver and record {MESSAGES} webhook messages", ours, "httpx.post in a loop", peer)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        time_recording(Path(scratch))
        time_delivery(Path(scratch))


if __name__ == "__main__":
    main()
