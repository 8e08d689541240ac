"""Plays ratings through the service's own cycle, as if they were arriving."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from monitor.context import Context
from monitor.cycle import Cycle
from monitor.loading.plugins import Plugins
from monitor.ratings.rows import Rows
from monitor.settings import Settings
from monitor.storage.store import Store

READS_A_PASS = 2
"""A pass takes in this many reads for each rater who is scoring in it: a poll every few minutes."""
LEAST_READS_A_PASS = 20
UNDATED = datetime(1970, 1, 1, tzinfo=UTC)


@contextmanager
def replayed(
    settings: Settings, plugins: Plugins, rows: Rows, progress: Callable[[int, int], None] | None = None
) -> Iterator[Context]:
    """Replay the rows into a temporary store, and yield the context in which to ask what was found."""
    with Store(None) as store:
        context = Context(settings, plugins, store)
        replay(context, rows, progress)
        yield context


def replay(context: Context, rows: Rows, progress: Callable[[int, int], None] | None = None) -> None:
    """Record in the context's store what monitoring would have concluded. Nothing is queued for any channel."""
    silent = context.settings.model_copy(update={"channels": {}, "routes": (), "retraining": None})
    now = UNDATED
    with Cycle(replace(context, settings=silent)) as cycle:
        for start, end in passes(rows, context.settings.schedule.refit_every):
            time: datetime | None = rows.rated_at[end - 1].item()
            now = time.replace(tzinfo=UTC) if time else now
            cycle.step(rows[start:end], now, ratings_seen=end)
            if progress:
                progress(end, len(rows))
        cycle.save(now)


def passes(rows: Rows, refit_every: int) -> Iterator[tuple[int, int]]:
    """Yield the rows that each pass takes. Where a pass ends depends only on the rows before it and the next one."""
    changed = (rows.rater_id[1:] != rows.rater_id[:-1]) | (rows.response_id[1:] != rows.response_id[:-1])
    read_ends = (changed.nonzero()[0] + 1).tolist()
    start, reads, raters = 0, 0, set()
    for end in read_ends:
        reads += 1
        raters.add((rows.pool[end - 1], rows.rater_id[end - 1]))
        if reads >= max(READS_A_PASS * len(raters), min(LEAST_READS_A_PASS, refit_every)):
            yield start, end
            start, reads, raters = end, 0, set()
    if start < len(rows):
        yield start, len(rows)
