"""Keeps the rescoring queue ready for its page. A large one takes minutes, so it is worked out beside the requests."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

import pyarrow as pa

from monitor._util.phrases import quoted
from monitor._util.threads import in_thread
from monitor.context import Context
from monitor.errors import MonitorError
from monitor.storage import arrivals, fits

MOST_ROWS, MOST_KEPT = 100_000, 4
REST = 10
"""After a queue has taken t seconds, it is kept for this many times t, which leaves most of the CPU to monitoring."""


@dataclass(frozen=True)
class QueueHead:
    """The start of the queue, and what `rescoring_queue` says of it."""

    rows: pa.Table
    responses: int
    summary: dict[str, Any] | None
    groups: list[dict[str, Any]]
    notes: list[str]
    as_of: datetime


class Queues:
    """The latest queue for each number of rescores that has been asked about. One is worked out at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._job: Future[None] | None = None
        self._kept: dict[int | None, tuple[QueueHead, object, datetime]] = {}
        """Each with the state that it was worked out from, and the end of its rest."""

    def latest(self, context: Context, first: int | None, patience: float) -> QueueHead | None:
        """Start on a newer queue if one is due, and wait so many seconds for it. None means that none is ready yet."""
        state = arrivals.latest(context.store), fits.position(context.store), context.settings
        with self._lock:
            self._end_job()
            queue, its_state, rest_ends = self._kept.get(first, (None, None, None))
            if rest_ends and (its_state == state or datetime.now(UTC) < rest_ends):
                return queue
            job = self._job = self._job or in_thread(partial(self._work_out, context, first, state))
        wait([job], patience)
        with self._lock:
            self._end_job()
        return self._kept.get(first, [None])[0]

    def _end_job(self) -> None:
        """Forget a job that has finished, and raise its error if it failed."""
        if (job := self._job) and job.done():
            self._job = None
            job.result()

    def _work_out(self, context: Context, first: int | None, state: object) -> None:
        from monitor.commands.rescoring import rescoring_queue  # the models are slow to import

        started = datetime.now(UTC)
        found = rescoring_queue(context, first, first or MOST_ROWS)
        rows = found["rows"][: found["summary"]["rereads"]] if found["rows"] else []
        columns = {"place": range(1, len(rows) + 1)} | {name: [row[name] for row in rows] for name in found["columns"]}
        columns["scored_by"] = pa.array(columns.pop("not_by"), pa.list_(pa.string()))
        queue = QueueHead(
            pa.table(columns), found["responses"], found["summary"], found["groups"], found["notes"], started
        )
        others = [each for each in self._kept.items() if each[0] != first][1 - MOST_KEPT :]
        self._kept = dict(others) | {first: (queue, state, started + REST * (datetime.now(UTC) - started))}


def number_asked_for(query: Mapping[str, str]) -> int | None:
    text = query.get("first", "").strip()
    if text and not (text.isdecimal() and len(text) < 10 and 0 < int(text) <= MOST_ROWS):
        raise MonitorError(f"{quoted(text)} is not a number of rescores. Give a whole number from 1 to {MOST_ROWS:,}.")
    return int(text) if text else None
