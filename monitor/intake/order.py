"""Puts accepted rows in time order."""

import numpy as np

from monitor.intake.workspace import Workspace


def number_in_time_order(space: Workspace) -> None:
    """Make the view `ordered`: the accepted rows, each with its `rank` from 0.

    Rows with the same time keep their order, and a row with no time follows the one above it.
    """
    found = space.db.execute(
        "SELECT position, coalesce(epoch_us(rated_at), -9e18::BIGINT) AS time, rated_at NOT NULL AS is_timed FROM accepted"
    ).fetchnumpy()
    in_file = np.argsort(found["position"], kind="stable")
    last_timed = np.maximum.accumulate(np.where(found["is_timed"][in_file], np.arange(len(in_file)), 0))
    rank = np.empty_like(in_file)
    rank[in_file[np.argsort(found["time"][in_file][last_timed], kind="stable")]] = np.arange(len(in_file))
    space.db.register("ranks", {"rank": rank})
    space.db.execute("CREATE VIEW ordered AS FROM accepted POSITIONAL JOIN ranks")
