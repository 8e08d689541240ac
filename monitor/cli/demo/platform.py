"""A scoring platform as the monitor sees one: another process, which adds rows to a DuckDB file and takes webhooks.

Run as a module, it prints the address of its webhook. Then, for each line on standard input, it makes the second reads
that it has been asked for, scores up to the day that the line gives, and prints what it has done as a line of JSON.
"""

import json
import sys
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from monitor._util.threads import in_thread
from monitor.ratings.rows import Rows
from monitor.simulation.designs import PROGRAMME, Design, Fault
from monitor.simulation.tables import as_table
from monitor.simulation.windows import simulate

FAULTS = (
    Fault("drf_severity", 1.2, onset=0, attribute="gender", group="male"),
    Fault("severity_drift", -0.7, onset=0.3),
    Fault("centrality_drift", 0.6, onset=0.4),
    Fault("discrimination_drop", 1.1, onset=0.5, spares_checks=True),
    Fault("team_drift", 0.4, onset=0.6),
)
DEMO = replace(PROGRAMME, raters=20, per_rater=600, team_size=4, predictor=0.7, faults=FAULTS)


class Platform:
    """Reads everything twice on the first day, and after that only on request."""

    def __init__(self, path: Path, design: Design, seed: int) -> None:
        self._path, self._start = path, np.datetime64(design.start, "us")
        self._now, self._written = self._start, 0
        rows = simulate(design, seed, all_twice=True).rows
        on_request = (rows.read_type == "second") & (rows.rated_at >= self._start + np.timedelta64(1, "D"))
        self._routine, self._second_reads = rows[~on_request], rows[on_request]
        first = rows[rows.read_type == "first"]
        self._first_reader = dict(zip(first.response_id, first.rater_id, strict=True))
        self.requests: SimpleQueue[dict[str, Any]] = SimpleQueue()

    def score_until(self, day: float) -> dict[str, Any]:
        """Return the rows written in all, and how many second reads were made just now of each rater's work."""
        end = self._start + np.timedelta64(timedelta(days=day))
        routine, answers = self._routine, self._answers()
        batch = Rows.joined([answers, routine[(routine.rated_at >= self._now) & (routine.rated_at < end)]])
        append(self._path, as_table(batch, every_column=True))
        self._now, self._written = end, self._written + len(batch)
        return {"rows": self._written, "second_reads": Counter(map(self._first_reader.get, set(answers.response_id)))}

    def _answers(self) -> Rows:
        """Make the second reads that are waiting. One is left undone if its reader is among those who must not read."""
        items = [self.requests.get() for _ in range(self.requests.qsize())]
        barred, reads = {item["response_id"]: item["not_by"] for item in items}, self._second_reads
        pairs = zip(reads.response_id, reads.rater_id, strict=True)
        answers = reads[np.array([response in barred and rater not in barred[response] for response, rater in pairs])]
        count = len(answers)
        return replace(answers, rated_at=np.full(count, self._now), read_reason=np.full(count, "requested", object))


def append(path: Path, batch: pa.Table) -> None:
    with duckdb.connect(path) as connection:
        connection.register("batch", batch)
        connection.execute("CREATE TABLE IF NOT EXISTS ratings AS FROM batch LIMIT 0")
        connection.execute("INSERT INTO ratings BY NAME FROM batch")


def main(path: Path, seed: int) -> None:
    today = datetime.now(UTC).replace(tzinfo=None, hour=8, minute=0, second=0, microsecond=0)
    platform = Platform(path, replace(DEMO, start=today - DEMO.length - timedelta(days=1)), seed)

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            for item in body["items"] if body["event"] == "reread" else ():
                platform.requests.put(item)
            self.send_response_only(HTTPStatus.NO_CONTENT)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Webhook) as server:
        in_thread(server.serve_forever)
        print(f"http://127.0.0.1:{server.server_port}/", flush=True)
        for day in sys.stdin:
            print(json.dumps(platform.score_until(float(day))), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
