"""Times each page and download over HTTP, on a store that is filled directly with made-up ratings and results.

Run as `python -m benchmarks.dashboard [--raters 2000] [--pools 20] [--keep FOLDER]`. Each rater scores in three pools.
With `--keep`, a later run reuses the store.
"""

import argparse
import re
import statistics
import tempfile
import time
from pathlib import Path

import httpx

from monitor._util.logs import configure_logs
from monitor.service.dashboard import serve_dashboard
from monitor.storage import ratings
from monitor.storage.alerts import find_alerts
from tests.support.receivers import free_port
from tests.support.results import concern, empty_context, fill, raise_alerts

POOLS_A_RATER, TEAM_SIZE = 3, 10
# Ratings lie in the order of their times, and not pool by pool. A tenth of the first reads were asked to be reread.
AS_IN_A_WINDOW = """
CREATE OR REPLACE TEMP TABLE in_order AS FROM rating_versions ORDER BY rated_at;
DELETE FROM rating_versions;
INSERT INTO rating_versions FROM in_order;
DROP TABLE in_order;
INSERT INTO rereads SELECT DISTINCT pool, response_id, to_json([rater_id]), rated_at, 'lapsed', NULL,
    if(hash(rater_id) % 2 = 0, 'person', NULL) AS about, if(about IS NULL, NULL, rater_id), false
FROM ratings WHERE read_type = 'first' AND hash(response_id) % 10 = 0
"""


def fill_programme(context, raters, pools, per_rater):
    """Each pool has a run of raters that overlaps its neighbours'."""
    in_a_pool = min(raters * POOLS_A_RATER // pools, raters)
    for pool in range(pools):

        def rename(text, first=pool * raters // pools):
            return re.sub(r"^R(\d+)", lambda match: f"R{(int(match[1]) + first - 1) % raters + 1:04d}", text)

        fill(context, in_a_pool, per_rater, f"P{pool + 1}", rename, team_of=team_of)
        raise_alerts(context, concern(rename("R0001"), pool=f"P{pool + 1}"))
    with context.store.transaction() as cursor:
        cursor.execute(AS_IN_A_WINDOW)


def team_of(rater_id):
    return f"Team {(int(rater_id[1:]) - 1) // TEAM_SIZE + 1}"


def timed(work, repeats=3):
    """Return the median wall and CPU times."""
    wall, cpu = [], []
    for _ in range(repeats):
        started = time.perf_counter(), time.process_time()
        work()
        wall.append(time.perf_counter() - started[0])
        cpu.append(time.process_time() - started[1])
    return statistics.median(wall), statistics.median(cpu)


def measure(folder, arguments):
    context = empty_context(folder, in_memory=False, web={"port": free_port()})
    with context.store as store, httpx.Client(base_url=context.settings.web.address, trust_env=False) as client:
        if not ratings.count(store):
            fill_programme(context, arguments.raters, arguments.pools, arguments.per_rater)
        serve_dashboard(lambda: context)
        paths = {
            "first page": "/",
            "raters, searched and sorted": "/?search=R0&sort=-gap",
            "alerts": "/alerts",
            "an alert": f"/alerts/{find_alerts(store)[0].id}",
            "a person": "/rater?id=R0001",
            "teams": "/teams",
            "a team": "/team?name=Team 1",
            "a pool": "/pool?name=P1",
            "a feedback sheet": "/feedback?id=R0001",
            "the daily report, by pool": "/daily",
            "the daily report of one pool, by rater": "/daily?by=rater&pool=P1",
            "the daily report, by rater": "/daily?by=rater",
            "the daily report, by day": "/daily?by=day",
            "the daily report, for the whole window": "/daily?day=all",
            "the daily report as CSV": "/daily.csv",
            "second reads": "/second-reads",
            "second reads, searched": "/second-reads?search=R000",
            "the scorecard": "/scorecard",
        }
        print(f"{ratings.count(store):,} ratings.\n\n| | median, s | CPU, s |\n| --- | --- | --- |")
        for name, path in paths.items():
            wall, cpu = timed(lambda path=path: client.get(path, timeout=300).raise_for_status(), arguments.repeats)
            print(f"| {name} | {wall:.2f} | {cpu:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--raters", type=int, default=2000)
    parser.add_argument("--pools", type=int, default=20)
    parser.add_argument("--per-rater", type=int, default=60, help="first reads in each of their pools")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    configure_logs()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        measure(folder, arguments)


if __name__ == "__main__":
    main()
