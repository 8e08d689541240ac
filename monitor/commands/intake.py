"""Takes in a file, and looks after the rows that were rejected."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from monitor.commands import operation
from monitor.context import Context
from monitor.intake.alarms import review_alarms
from monitor.intake.checking import check
from monitor.intake.taking import Taken, take
from monitor.records.batches import Holds
from monitor.settings.intake import IntakeSections
from monitor.storage import ratings, rejected


@operation
def ingest(
    context: Context, path: str, name: str, reading: dict[str, Any], holds: Holds = "ratings", overwrite: bool = False
) -> dict[str, Any]:
    """Take in a file as the caller's `reading` settings say."""
    with check(name, Path(path), IntakeSections.model_validate(reading), holds, store=context.store) as checked:
        taken = take(context.store, checked, datetime.now(UTC), overwrite)
    return _result(context, taken)


@operation
def rejected_rows(context: Context, limit: int | None = None) -> dict[str, Any]:
    return {"total": rejected.count(context.store), "rejected": rejected.rows(context.store, limit)}


@operation
def retry_rejected(context: Context, reading: dict[str, Any]) -> dict[str, Any]:
    """Check the rows that came from files again, under the caller's settings."""
    taken = Taken()
    if rows := [row for row in rejected.rows(context.store) if not row["is_followed"]]:
        with check("rejected rows", rows, IntakeSections.model_validate(reading), store=context.store) as checked:
            taken = take(context.store, checked, datetime.now(UTC))
    return _result(context, taken)


@operation
def discard_rejected(context: Context, ids: list[int] | None = None) -> dict[str, Any]:
    discarded = rejected.remove(context.store, ids)
    review_alarms(context, datetime.now(UTC))
    return {"discarded": discarded}


@operation
def score_history(context: Context, response_id: str) -> dict[str, Any]:
    return {"history": ratings.history(context.store, response_id)}


def _result(context: Context, taken: Taken) -> dict[str, Any]:
    review_alarms(context, datetime.now(UTC))
    counts = {"accepted": taken.accepted, "rejected": taken.rejected, **taken.effect._asdict()}
    return {**counts, "ratings": ratings.count(context.store), "warnings": taken.warnings}
