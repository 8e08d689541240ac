"""Puts accepted rows in time order."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from monitor.intake.workspace import Workspace
from monitor.storage.arrivals import utc
from monitor.storage.clock_changes import is_repeated
from monitor.storage.versions import KEY

NO_TIME = -(2**62)


def number_in_time_order(space: Workspace) -> None:
    """Make the view `ordered`: the accepted rows, each with its `rank` from 0.

    Rows with the same time keep their order, and a row with no time follows the one above it.
    """
    found = space.db.execute(f"SELECT position, coalesce(epoch_us(rated_at), {NO_TIME}) AS time FROM accepted")
    position, time = map(np.asarray, found.fetchnumpy().values())
    if len(position) and (np.diff(position) == 1).all() and (np.diff(time) >= 0).all():
        space.db.execute(f"CREATE VIEW ordered AS SELECT *, position - {position[0]} AS rank FROM accepted")
        return
    in_file, counting = np.argsort(position, kind="stable"), np.arange(len(position))
    time = time[in_file][np.maximum.accumulate(np.where(time[in_file] != NO_TIME, counting, 0))]
    for correction, original_time in _misplaced_corrections(space):
        time[np.searchsorted(position, correction, sorter=in_file)] = original_time
    rank = np.empty_like(in_file)
    rank[in_file[np.argsort(time, kind="stable")]] = counting
    space.db.register("ranks", {"rank": rank})
    space.db.execute("CREATE VIEW ordered AS FROM accepted POSITIONAL JOIN ranks")


def _misplaced_corrections(space: Workspace) -> Iterator[tuple[int, int]]:
    """Yield each row that would come before the score that it corrects, with the time that puts it after.

    That is when the score above it is dated in the future, or lies in an hour that the clocks showed twice.
    """
    found = space.all(
        f"""SELECT position, epoch_us(above), time_bucket(INTERVAL 15 MINUTE, above),
            above > $1 AND rated_at <= $1 AS is_misdated
        FROM (
            SELECT position, rated_at, max(rated_at) OVER (PARTITION BY hash({KEY}) ORDER BY position) AS above
            FROM accepted WHERE hash({KEY}) IN (SELECT hash({KEY}) FROM accepted GROUP BY 1 HAVING count(*) > 1))
        WHERE is_misdated OR (rated_at < above AND rated_at >= above - INTERVAL 1 HOUR)""",
        [utc(datetime.now(UTC) + timedelta(days=1))],
    )
    for position, time, quarter_hour, is_misdated in found:
        if is_misdated or is_repeated(quarter_hour):
            yield position, time
