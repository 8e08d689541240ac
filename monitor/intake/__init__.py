"""Reads ratings as scoring platforms export them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from monitor.rows import Rows
from monitor.settings import Settings


@dataclass(frozen=True)
class Reading:
    rows: Rows
    warnings: list[str]


def read_ratings(data: Any, settings: Settings) -> Reading:
    with duckdb.connect() as db:
        raw = db.read_csv(str(data), all_varchar=True) if isinstance(data, str | Path) else db.from_df(data)
        names = ["pool", "response_id", "rater_id", "read_id", "domain", "group", "team", "rated_at", "is_criterion"]
        text = ", ".join(f"""coalesce("{n}"::VARCHAR, '') AS "{n}" """ if n in raw.columns else f"""'' AS "{n}" """ for n in names)
        columns = raw.project(f"{text}, score::DOUBLE AS score").project(
            "* REPLACE (try_cast(rated_at AS TIMESTAMP) AS rated_at, is_criterion = 'true' AS is_criterion)"
        ).fetchnumpy()
    columns["rated_at"] = np.ma.filled(columns["rated_at"], np.datetime64("NaT"))
    order = np.argsort(columns["rated_at"], kind="stable")
    columns = {name: column[order] for name, column in columns.items()}
    return Reading(Rows(**columns, is_independent=np.ones(len(order), bool), arrival=np.arange(len(order))), [])
