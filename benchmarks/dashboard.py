"""Times each page and report over HTTP, on a store that the real cycle has filled.

Run as `python -m benchmarks.dashboard [--raters 2000] [--keep FOLDER]`. With `--keep`, a later run reuses the store.
"""

import argparse
import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import httpx

from monitor._util.logs import configure_logs
from monitor.context import Context
from monitor.loading.settings import check_settings
from monitor.service.dashboard import serve_dashboard
from monitor.simulation.windows import Design, Fault, simulate
from monitor.storage import ratings
from monitor.storage.alerts import find_alerts
from monitor.storage.store import Store
from monitor.web.report_command import report
from tests.support.receivers import free_port

PLAIN_AGREEMENT = """SELECT a.rater_id, avg((a.score = b.score)::INTEGER) FROM ratings AS a JOIN ratings AS b
    USING (response_id, domain) WHERE a.rater_id != b.rater_id GROUP BY ALL"""


def fill(context, raters):
    from monitor.cycle import Cycle

    faults = (Fault("drf_severity", 1.0, onset=0), Fault("severity_drift", 1.0)) * max(raters // 40, 1)
    ratings.add_rows(context.store, simulate(Design(raters=raters, per_rater=120, faults=faults)).rows)
    with Cycle(context) as cycle:
        cycle.catch_up(datetime.now(UTC))


def timed(work, repeats=5):
    """Return the first wall time, and the median wall and CPU times."""
    wall, cpu = [], []
    for _ in range(repeats):
        started = time.perf_counter(), time.process_time()
        work()
        wall.append(time.perf_counter() - started[0])
        cpu.append(time.process_time() - started[1])
    return wall[0], statistics.median(wall), statistics.median(cpu)


def measure(folder, raters):
    settings, plugins = check_settings({"web": {"port": free_port()}}, folder)
    with Store(settings.store.path) as store, httpx.Client(base_url=settings.web.address, trust_env=False) as client:
        context = Context(settings, plugins, store)
        if not ratings.count(store):
            fill(context, raters)
        alerts = find_alerts(store)
        serve_dashboard(lambda: context)
        paths = {
            "first page": "/",
            "raters, searched and sorted": "/?search=R0&sort=-gap",
            "alerts": "/alerts",
            "an alert": f"/alerts/{alerts[0].id}",
            "a rater": "/rater?id=R0001",
            "a pool": "/pool",
            "a feedback sheet": "/feedback?id=R0001",
            "all raters as JSON": "/api/v1/raters",
            "a pool as JSON": "/api/v1/pool",
        }
        works = {
            name: lambda path=path: client.get(path, timeout=60).raise_for_status() for name, path in paths.items()
        }
        works["the full report, with its tables"] = lambda: report(context, "the benchmark")
        peer = timed(lambda: store.query(PLAIN_AGREEMENT))[1]
        print(f"{ratings.count(store):,} ratings and {len(alerts)} alerts. The plain query takes {peer:.3f} s.\n")
        print("| | first, s | median, s | CPU, s | ratio to the plain query |\n| --- | --- | --- | --- | --- |")
        for name, work in works.items():
            first, wall, cpu = timed(work)
            print(f"| {name} | {first:.2f} | {wall:.2f} | {cpu:.2f} | {wall / peer:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--raters", type=int, default=2000)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    configure_logs()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        measure(folder, arguments.raters)


if __name__ == "__main__":
    main()
