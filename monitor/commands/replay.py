"""Plays ratings through the service's own cycle, as if they were arriving."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np

from monitor._util.arrays import Ints
from monitor.context import Context
from monitor.cycle import Cycle
from monitor.loading.plugins import Plugins
from monitor.ratings.rows import Rows
from monitor.records.rereads import Reread
from monitor.settings import Settings
from monitor.settings.detection import RereadSettings
from monitor.storage.ratings import add_rows
from monitor.storage.store import Store

READS_A_PASS, READS_A_PASS_IF_DIRECTED = 4, 2
"""A pass takes in so many reads for each person who is scoring in it. Each round of requests waits for a pass."""
LEAST_READS_A_PASS = 20
ANSWER_TIME = timedelta(minutes=30)
"""A hidden second read arrives this long after it is asked for, and never before its own time."""
UNDATED = datetime(1970, 1, 1, tzinfo=UTC)

Progress = Callable[[int, int], None]


@contextmanager
def replayed(
    settings: Settings,
    plugins: Plugins,
    rows: Rows,
    progress: Progress | None = None,
    second_reads: float | None = None,
    keep_ratings: bool = False,
) -> Iterator[Context]:
    """Replay the rows into a temporary store, and yield the context in which to ask what was found.

    With `keep_ratings`, the store also has the rows that the monitor saw.
    """
    with Store(None) as store:
        context = Context(settings, plugins, store)
        seen = replay(context, rows, progress, second_reads)
        if keep_ratings:
            # Whatever the file says, a second read that was hidden was made only because the monitor asked.
            reasons = np.full(len(rows), "", object) if second_reads else rows.read_reason
            add_rows(store, replace(rows, read_reason=reasons)[seen])
        yield context


def replay(context: Context, rows: Rows, progress: Progress | None = None, second_reads: float | None = None) -> Ints:
    """Record in the context's store what monitoring would have concluded. Nothing is queued for any channel.

    With `second_reads`, people's second reads stay hidden until the monitor asks for them, within that share.
    Return the rows that it saw, in the order in which it saw them.
    """
    given = context.settings.rereads.model_dump(exclude={"channel"}) if context.settings.rereads else {}
    rereads = RereadSettings(**given | {"share": second_reads}) if second_reads else None
    silent = context.settings.model_copy(update={"channels": {}, "routes": (), "retraining": None, "rereads": rereads})
    platform = _Platform(rows, hides_second_reads=second_reads is not None)
    now, seen, shown = UNDATED, 0, rows[platform.shown]
    arrived, each = [np.zeros(0, np.int64)], READS_A_PASS_IF_DIRECTED if rereads else READS_A_PASS
    with Cycle(replace(context, settings=silent)) as cycle:
        for start, end in passes(shown, each, context.settings.schedule.refit_every):
            time: datetime | None = shown.rated_at[end - 1].item()
            now = time.replace(tzinfo=UTC) if time else now
            arriving = np.concatenate([platform.shown[start:end], platform.answers(now)])
            batch, seen = replace(rows[arriving], arrival=np.arange(seen, seen + len(arriving))), seen + len(arriving)
            arrived.append(arriving)
            platform.ask(cycle.step(batch, now, ratings_seen=seen, is_last=end == len(shown)))
            if progress:
                progress(end, len(shown))
        cycle.save(now)
    return np.concatenate(arrived)


def passes(rows: Rows, reads_each: int, refit_every: int) -> Iterator[tuple[int, int]]:
    """Yield the rows that each pass takes. Where a pass ends depends only on the rows before it and the next one."""
    changed = (rows.rater_id[1:] != rows.rater_id[:-1]) | (rows.response_id[1:] != rows.response_id[:-1])
    read_ends = changed.nonzero()[0] + 1
    start, reads, raters = 0, 0, set()
    for end in read_ends[~rows.is_automated[read_ends - 1] | rows.is_automated.all()].tolist():
        reads += 1
        raters.add((rows.pool[end - 1], rows.rater_id[end - 1]))
        if reads >= max(reads_each * len(raters), min(LEAST_READS_A_PASS, refit_every)):
            yield start, end
            start, reads, raters = end, 0, set()
    if start < len(rows):
        yield start, len(rows)


class _Platform:
    """Stands in for a scoring platform that makes a second read only when it is asked to."""

    def __init__(self, rows: Rows, hides_second_reads: bool) -> None:
        self._rows = rows
        self._hidden: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        """The rows of each response's earliest second read. Any later one is never seen."""
        self._coming: list[tuple[datetime, int]] = []
        is_hidden, readers = np.zeros(len(rows), bool), defaultdict[tuple[str, str], list[str]](list)
        by_people = np.flatnonzero(~rows.is_criterion & ~rows.is_automated & (rows.read_type != "check"))
        for row in (
            by_people[np.argsort(rows.read_type[by_people] == "second", kind="stable")].tolist()
            if hides_second_reads
            else ()
        ):
            response, rater = (rows.pool[row], rows.response_id[row]), rows.rater_id[row]
            if rater not in (theirs := readers[response]):
                theirs.append(rater)
            is_hidden[row] = rater != theirs[0]
            if theirs[1:2] == [rater]:
                self._hidden[response].append(row)
        self.shown = np.flatnonzero(~is_hidden)

    def ask(self, rereads: list[Reread]) -> None:
        for request in rereads:
            for row in self._hidden.pop((request.pool, request.response_id), ()):
                own: datetime | None = self._rows.rated_at[row].item()
                due = max(request.requested_at + ANSWER_TIME, own.replace(tzinfo=UTC)) if own else request.requested_at
                heapq.heappush(self._coming, (due, row))

    def answers(self, now: datetime) -> Ints:
        """Return the rows of the reads that have been made by now."""
        rows = []
        while self._coming and self._coming[0][0] <= now:
            rows.append(heapq.heappop(self._coming)[1])
        return np.sort(np.array(rows, np.int64))
