"""Times taking in a million ratings, from a file and from a platform's database, each beside DuckDB's own work.

Run as `python -m benchmarks.intake [--raters N]`. Each rater gives about 2,500 scores.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import structlog

from benchmarks.worlds import write_csv
from monitor.context import Context
from monitor.intake import read_ratings
from monitor.intake.polling import Poller
from monitor.loading.settings import check_settings
from monitor.ratings.ledger import Ledger
from monitor.ratings.scales import choose_scales
from monitor.settings import Settings
from monitor.simulation.designs import Design
from monitor.simulation.windows import simulate
from monitor.storage import ratings
from monitor.storage.store import Store

PEER_LOAD = """import duckdb, sys
with duckdb.connect(sys.argv[1]) as db:
    db.execute("CREATE TABLE ratings AS FROM read_csv(?)", sys.argv[2:])
"""
REPEATS = 3


def cpu():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(work, before=lambda: None):
    """Return the least wall and CPU seconds."""
    times = []
    for _ in range(REPEATS):
        before()
        start = time.perf_counter(), cpu()
        work()
        times.append((time.perf_counter() - start[0], cpu() - start[1]))
    return [min(column) for column in zip(*times, strict=True)]


def show(what, ours, peer=None, peer_name=""):
    ratios = f"{ours[0] / peer[0]:5.1f} x ({ours[1] / peer[1]:.1f} x CPU) {peer_name}" if peer else ""
    print(f"{what:58} {ours[0]:7.3f} s ({ours[1]:6.3f} CPU) {ratios}", flush=True)


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def head(file, rows):
    short = file.with_name(f"first-{rows}.csv")
    short.write_text("".join(file.read_text().splitlines(keepends=True)[: rows + 1]))
    return short


def time_loading(folder, file):
    (config := folder / "config.toml").touch()
    one_row = head(file, 1)

    def forget():
        for name in ("monitor.duckdb", "peer.duckdb"):
            (folder / name).unlink(missing_ok=True)

    def ingest(path):
        return lambda: python("-m", "monitor", "ingest", path, "--config", config)

    def net(command, path=file):
        whole, start_up = timed(command(path), forget), timed(command(one_row), forget)
        return [a - b for a, b in zip(whole, start_up, strict=True)], start_up

    peer, _ = net(lambda path: lambda: python("-c", PEER_LOAD, folder / "peer.duckdb", path))
    ours, start_up = net(ingest)
    show("DuckDB's reader, into a table in a file, less start-up", peer)
    show("ingest, less start-up", ours, peer, "DuckDB's reader")
    show("ingest of one row (start-up)", start_up)
    ingest(file)()
    show("ingest of the same file again, whole process", timed(ingest(file)), peer, "DuckDB's reader")
    dry_run = timed(lambda: python("-m", "monitor", "ingest", file, "--dry-run"))
    show("ingest --dry-run, whole process", dry_run, peer, "DuckDB's reader")


def time_reading(file):
    small = head(file, 10_000)
    peer = timed(lambda: duckdb.connect().read_csv(str(small)).fetchnumpy())
    show("read_ratings, 10,000 rows", timed(lambda: read_ratings(small, Settings())), peer, "DuckDB to arrays")
    ledger = Ledger("")
    ledger.absorb(read_ratings(file, Settings()).rows)
    scores, domains = ledger.scores[: len(ledger)], tuple(ledger.domains.labels)
    show("inferring the scales", timed(lambda: choose_scales(scores, "", domains, Settings().scale)))


def time_polling(folder, file):
    platform = folder / "platform.duckdb"
    settings, plugins = check_settings({"source": {"kind": "duckdb", "path": platform.name}}, folder)
    rounds = iter(range(1000))

    def write(sql):
        with duckdb.connect(platform) as db:
            db.execute(sql.format(n=next(rounds)))

    def fingerprint():
        with duckdb.connect(platform, read_only=True) as db:
            db.execute("SELECT sum(hash(ratings)) FROM ratings").fetchall()

    def poll(expected):
        result = poller.poll(datetime.now(UTC))
        assert (result.taken, result.problem) == (expected, None), result

    write(f"CREATE TABLE ratings AS FROM '{file}'")
    peer = timed(fingerprint)
    with Store(folder / "polled.duckdb") as store:
        context = Context(settings, plugins, store)
        (poller := Poller(context)).poll(datetime.now(UTC))
        changes = {
            "a poll after a write that changed no rating": ("CREATE TABLE other_{n} AS SELECT 1", 0),
            "a poll with 1,000 new rows (5 s at 200 a second)": (
                "INSERT INTO ratings SELECT * REPLACE (response_id || '-{n}' AS response_id) FROM ratings LIMIT 1000",
                1000,
            ),
            "a poll with 100 changed and 100 deleted rows": (
                "UPDATE ratings SET score = score % 5 + 1 WHERE rowid // 100 = {n}; "
                "DELETE FROM ratings WHERE rowid // 100 = 500 + {n}",
                200,
            ),
        }
        for what, (sql, taken) in changes.items():
            show(what, timed(lambda taken=taken: poll(taken), lambda sql=sql: write(sql)), peer, "hashing the table")
        time.sleep(3)
        poll(0)
        show("a poll of an untouched file", timed(lambda: poll(0)), peer, "hashing the table")
        first = timed(lambda: Poller(context).poll(datetime.now(UTC)))
        show("the first poll after a restart", first, peer, "hashing the table")
        latest = ratings.changes(store, 1)[1]
        show("handing the cycle 200 changed ratings", timed(lambda: ratings.changes(store, latest - 1)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--raters", type=int, default=400)
    raters = parser.parse_args().raters
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_csv(simulate(Design(raters=raters, per_rater=600), seed=61).rows, folder / "ratings.csv")
        time_loading(folder, folder / "ratings.csv")
        time_reading(folder / "ratings.csv")
        time_polling(folder, folder / "ratings.csv")


if __name__ == "__main__":
    main()
