"""Ratings written out by hand, for tests of what is counted from them."""

from datetime import datetime

import numpy as np

from monitor.ratings.rows import ABSENT, Rows
from monitor.storage.ratings import add_rows

EVENING = datetime(2026, 3, 16, 22)
"""17:00 in Chicago, two hours before midnight in UTC."""


def read(response_id, rater_id, score, **fields):
    """A score that is text is a condition code. The raters KEY and ENGINE are the expert and an automated scorer."""
    given = {"condition_code": score} if isinstance(score, str) else {"score": score}
    kinds = {"is_criterion": rater_id == "KEY", "is_automated": rater_id == "ENGINE"}
    blind = fields.get("read_type") not in ("back_read", "resolution", "calibration", "practice")
    where = {"response_id": str(response_id), "rater_id": rater_id, "rated_at": np.datetime64(EVENING)}
    return where | given | kinds | {"is_independent": blind} | fields


def as_rows(reads):
    reads = list(reads)
    columns = {name: [each.get(name, ABSENT.get(name, "")) for each in reads] for name in set().union(*reads)}
    groups = {name.removeprefix("group_"): columns.pop(name) for name in list(columns) if name.startswith("group_")}
    return Rows.of(groups=groups, **columns)


def add_reads(store, reads):
    add_rows(store, as_rows(reads))
