"""Simulated rows as a scoring platform would hold them."""

import pyarrow as pa

from monitor.ratings.rows import Rows

ALWAYS = ("response_id", "rater_id", "domain", "score", "rated_at", "is_criterion")
IF_USED = ("pool", "team", "read_type", "read_reason", "condition_code", "candidate_id", "is_automated", "seconds")


def as_table(rows: Rows, every_column: bool = False) -> pa.Table:
    """Return a table with the standard names. Optional columns that hold nothing are left out, unless asked for."""
    columns = {name: getattr(rows, name) for name in (*ALWAYS, *IF_USED)}
    columns |= {name if name == "group" else f"group_{name}": groups for name, groups in rows.groups.items()}
    columns |= {f"predictor_{name}": values for name, values in rows.predictors.items()}
    return pa.table(
        {
            name: pa.array(values, from_pandas=True)
            for name, values in columns.items()
            if every_column or name not in IF_USED or values[values == values].any()  # NaN is not equal to itself
        }
    )
