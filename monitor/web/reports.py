"""Reports that can be handed on: the window's technical report, and one rater's feedback sheet."""

from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version

from monitor.context import Context
from monitor.delivery.alarms import active_alarms
from monitor.errors import MonitorError
from monitor.storage import results
from monitor.storage.agreement import agreement
from monitor.storage.alerts import retrainings
from monitor.storage.scores import Selection
from monitor.web import content, tables, templating


def window_report(
    context: Context, origin: str, pool: str | None = None, warnings: Sequence[str] = ()
) -> tuple[str, dict[str, str]]:
    """Return the report's HTML, and its tables as CSV by name. `origin` says where the ratings came from."""
    store = context.store
    names = [summary.pool for summary in results.pools(store)] if pool is None else [pool]
    if not names:
        raise MonitorError("There are no results to report yet. Take ratings in, then use `rater-monitor run --once`.")
    pools = [content.pool_detail(store, name) for name in names]
    alerts = [alert for alert in content.all_alerts(store) if alert.pool in names]
    by_rater = sorted(
        agreement(store, context.settings.scale, Selection(pool=pool), "pool", "rater_id"),
        key=lambda row: (row.pool or "", content.natural_order(row.rater_id or "")),
    )
    html = _render(
        "report.html",
        context,
        origin=origin,
        warnings=warnings,
        troubles=active_alarms(store),
        pools=pools,
        alerts=alerts,
        agreement=by_rater,
        retrainings=retrainings(store, pool),
        version=version("rater-monitor"),
    )
    return html, tables.as_csv(pools, alerts, by_rater)


def feedback_sheet(context: Context, rater_id: str, pool: str | None = None) -> str:
    """Return a page for the rater in each of their pools, or in just one."""
    store = context.store
    pools = [pool] if pool is not None else [r.pool for r in results.raters(store) if r.rater_id == rater_id]
    if not pools:
        raise content.NotFoundError(
            f"There are no results for rater {rater_id!r}. `rater-monitor status` lists raters."
        )
    return _render("feedback.html", context, sheets=[content.rater_detail(context, each, rater_id) for each in pools])


def _render(template: str, context: Context, **values: object) -> str:
    now = datetime.now(context.settings.detection.time_zone)
    return templating.render(template, context.settings, today=f"{now.day} {now:%B %Y}", **values)
