"""Writing reports."""

from collections.abc import Sequence
from typing import Any

from monitor.commands import operation
from monitor.context import Context


@operation
def report(
    context: Context, origin: str, rater_id: str | None = None, pool: str | None = None, warnings: Sequence[str] = ()
) -> dict[str, Any]:
    """Give the window's report with its tables as CSV, or one rater's feedback sheet."""
    from monitor.web import reports  # a command that only asks the service need not wait for matplotlib

    if rater_id is not None:
        return {"html": reports.feedback_sheet(context, rater_id, pool), "tables": {}}
    html, tables = reports.window_report(context, origin, pool, warnings)
    return {"html": html, "tables": tables}
