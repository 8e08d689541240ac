"""Puts accepted rows in time order."""

import numpy as np

from monitor.intake.workspace import Workspace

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
    last_timed = np.maximum.accumulate(np.where(time[in_file] != NO_TIME, counting, 0))
    rank = np.empty_like(in_file)
    rank[in_file[np.argsort(time[in_file][last_timed], kind="stable")]] = counting
    space.db.register("ranks", {"rank": rank})
    space.db.execute("CREATE VIEW ordered AS FROM accepted POSITIONAL JOIN ranks")
