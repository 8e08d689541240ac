"""Writing reports. A command that only asks the service for one need not wait for the plotting library to load."""

from collections.abc import Sequence
from typing import Any

from monitor.commands import operation
from monitor.context import Context


@operation
def report(
    context: Context,
    origin: str,
    rater_id: str | None = None,
    pool: str | None = None,
    warnings: Sequence[str] = (),
    day: str | None = None,
) -> dict[str, Any]:
    """Give the technical report, a `day`'s report or one rater's feedback sheet, with any tables as CSV."""
    from monitor.web import content, reports
    from monitor.web.access import Access

    access = Access(context)
    if rater_id is not None:
        return {"html": reports.feedback_sheet(access, rater_id, pool), "tables": {}}
    if day is None:
        html, tables = reports.window_report(access, origin, pool, warnings)
    else:
        html, tables = reports.daily_report(access, content.Whose(pool), content.chosen_day(day, content.days(access)))
    return {"html": html, "tables": {table.title: table.as_csv() for table in tables}}


@operation
def scorecard(context: Context) -> dict[str, Any]:
    """Give the scorecard, as a table's `title`, `columns` and `rows`."""
    from monitor.web import content, tables
    from monitor.web.access import Access

    return tables.of_scorecard(content.scorecard(Access(context))).model_dump(mode="json")
