"""Follows a DuckDB file of over 1 GB while a writer holds it open, commits all the time and checkpoints often.

Run as `python -m benchmarks.live_database [--gigabytes G] [--ratings N] [--checkpoint-seconds S]`.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import structlog

from monitor.context import Context
from monitor.intake.polling import Poller
from monitor.loading.settings import check_settings
from monitor.storage.store import Store

ROWS_A_COMMIT = 10
ESSAY_BYTES = 2048
WRITER = f"""
import duckdb, select, sys, time
db, pause = duckdb.connect(sys.argv[1]), float(sys.argv[2])
rows, checkpoints, due = db.execute("SELECT count(*) FROM ratings").fetchone()[0], 0, 0
print(flush=True)
while not select.select([sys.stdin], [], [], 0.02)[0]:
    db.execute(f'''BEGIN;
        INSERT INTO ratings SELECT 'e' || range, 'r' || range % 400, 3 FROM range({{rows}}, {{rows + {ROWS_A_COMMIT}}});
        UPDATE ratings SET score = {{rows}} WHERE rowid = 0; COMMIT''')
    rows += {ROWS_A_COMMIT}
    if time.monotonic() > due:
        db.execute("CHECKPOINT")
        checkpoints, due = checkpoints + 1, time.monotonic() + pause
print(checkpoints)
"""
"""Each commit adds ratings, and sets the first score to the number of rows before it, so that a torn state shows."""


def create(path, gigabytes, ratings):
    with duckdb.connect(path) as db:
        db.execute(
            f"""SET force_compression = 'uncompressed';
            CREATE TABLE essays AS SELECT range AS id, repeat(md5(range::VARCHAR), {ESSAY_BYTES // 32}) AS essay
            FROM range({int(gigabytes * 1e9 / ESSAY_BYTES)});
            CHECKPOINT; RESET force_compression;
            CREATE TABLE ratings AS SELECT 'e' || range AS response_id, 'r' || range % 400 AS rater_id,
                if(range = 0, {ratings - ROWS_A_COMMIT}, hash(range) % 5 + 1)::INT AS score
            FROM range({ratings})"""
        )


def follow(folder, checkpoint_seconds, polls, poll_seconds):
    """Return each poll's result, the rows that the store then had, whether that was a commit, and the CPU seconds."""
    command = [sys.executable, "-c", WRITER, folder / "platform.duckdb", str(checkpoint_seconds)]
    source = {"kind": "duckdb", "path": "platform.duckdb", "table": "ratings"}
    found = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer, Store(None) as store:
        writer.stdout.readline()
        poller = Poller(Context(*check_settings({"source": source}, folder), store))
        for _ in range(polls):
            start = time.process_time()
            result = poller.poll(datetime.now(UTC))
            seconds = time.process_time() - start
            state = "SELECT count(*), max(score) FILTER (response_id = 'e0') FROM ratings"
            rows, marker = store.cursor().execute(state).fetchone()
            found.append((result, rows, marker == rows - ROWS_A_COMMIT, seconds))
            time.sleep(poll_seconds)
        checkpoints = int(writer.communicate()[0])
    return found, checkpoints


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=1.2)
    parser.add_argument("--ratings", type=int, default=1_000_000)
    parser.add_argument("--checkpoint-seconds", type=float, default=0.1)
    parser.add_argument("--polls", type=int, default=30)
    options = parser.parse_args()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with tempfile.TemporaryDirectory() as name:
        create(path := Path(name) / "platform.duckdb", options.gigabytes, options.ratings)
        found, checkpoints = follow(path.parent, options.checkpoint_seconds, options.polls, poll_seconds=1)
        print(f"{path.stat().st_size / 1e9:.2f} GB, {found[-1][1]:,} ratings, {checkpoints:,} checkpoints")
    read = [poll for poll in found if not poll[0].problem]
    print(f"{len(read)} of {len(found)} polls read the file; {sum(poll[2] for poll in read)} found a committed state")
    later = statistics.median(poll[3] for poll in read[1:])
    print(f"CPU seconds: {read[0][3]:.2f} for the first poll, and a median of {later:.2f} for the others")
    for problem in {poll[0].problem for poll in found} - {None}:
        print(problem)


if __name__ == "__main__":
    main()
