"""Documents that can be handed on: the technical report, the daily report, and a rater's feedback sheet."""

from collections.abc import Sequence
from datetime import date, datetime
from importlib.metadata import version

from monitor.errors import MonitorError
from monitor.records.messages import Table
from monitor.reporting import daily
from monitor.reporting.people import natural_order
from monitor.storage.agreement import AgreementCounts
from monitor.storage.scores import Scores, Selection, one_or_all
from monitor.web import content, feedback, tables, templating
from monitor.web.access import Access
from monitor.web.content import Whose


def window_report(
    access: Access, origin: str, pool: str | None = None, warnings: Sequence[str] = ()
) -> tuple[str, list[Table]]:
    """Return the report's HTML and its tables. `origin` says where the ratings came from."""
    access.require_director("write the technical report")
    store, settings = access.context.store, access.context.settings
    names = list(access.pools) if pool is None else [pool]
    if not names:
        raise MonitorError("There are no results to report yet. Take ratings in, then use `rater-monitor run --once`.")
    pools = [content.pool_detail(access, name) for name in names]
    alerts = [alert for alert in access.alerts if set(alert.concern.pools) & set(names)]
    selection = Selection(zone=settings.detection.time_zone, pools=one_or_all(pool))
    counts = AgreementCounts(Scores.stored(store, settings.scale, selection))
    by_rater = sorted(counts.by("pool", "rater_id"), key=lambda row: (row.pool, natural_order(row.rater_id or "")))
    html = _render(
        "report.html",
        access,
        origin=origin,
        warnings=[*warnings, *(alarm["message"] for alarm in access.health()["troubles"])],
        pools=pools,
        alerts=alerts,
        by_day=content.daily_lines(access, Whose(pool), None, unit="pool"),
        by_rater=content.daily_lines(access, Whose(pool), None, by_day=False, unit="rater"),
        retrainings=[each for each in access.retrainings if set(each.pools) & set(names)],
    )
    lines = content.daily_lines(access, Whose(pool), None)
    by_day = daily.table(lines).model_copy(update={"title": "daily_report"})
    return html, [*tables.of_report(pools, alerts, by_rater, counts.by("pool", "day")), by_day]


def daily_report(access: Access, whose: Whose, day: date | None) -> tuple[str, list[Table]]:
    """Return one day's report or, without a day, the whole window's. Nothing in it is about groups or alerts."""
    lines = content.daily_lines(access, whose, one_or_all(day), by_day=day is not None)
    html = _render("daily_report.html", access, day=day, lines=lines)
    return html, [daily.table(lines).model_copy(update={"title": "daily_report"})]


def feedback_sheet(access: Access, rater_id: str, pool: str | None = None) -> str:
    """Return one page for the rater, about all their pools or just one."""
    return _render("feedback.html", access, sheet=feedback.sheet(access, rater_id, pool))


def _render(template: str, access: Access, **values: object) -> str:
    settings = access.context.settings
    today = datetime.now(settings.detection.time_zone).date()
    values |= {"today": today, "version": version("rater-monitor"), "alert_wording": access.alert_wording}
    return templating.render(template, settings, **values)
