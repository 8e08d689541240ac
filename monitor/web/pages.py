"""The dashboard's pages."""

from collections import Counter
from dataclasses import replace
from datetime import date
from math import ceil

from flask import Blueprint, g, redirect, request, url_for
from flask.typing import ResponseReturnValue

from monitor.reporting.daily import Unit
from monitor.reporting.people import STATUSES
from monitor.reporting.scorecard import with_figures
from monitor.storage.scores import one_or_all
from monitor.web import content, filters, reports
from monitor.web.rendering import page_of, render
from monitor.web.rescoring import MOST_ROWS, number_asked_for

pages = Blueprint("pages", __name__)
DAILY_VIEWS: dict[str, Unit] = {"pool": "pool", "day": "pool", "team": "team", "rater": "rater"}
"""The unit of each view of the daily report. The view by day has all the days."""
ROWS_BY_DAY = 20


@pages.get("/")
def overview() -> str:
    everyone = g.access.people()
    people = [person for person in everyone if person.is_rater]
    statuses = Counter(person.status for person in people)
    return render(
        "overview.html",
        **vars(content.overview(g.access)),
        statuses={name: statuses[name] for name in STATUSES if statuses[name]},
        scorers=[person for person in everyone if person.is_automated],
        failed=g.access.failed_deliveries(),
        page=page_of(filters.find_people(people, request.args)),
    )


@pages.get("/alerts")
def alerts() -> str:
    return render("alerts.html", page=page_of(filters.find_alerts(g.access.alerts, request.args)))


@pages.get("/alerts/<alert_id>")
def alert(alert_id: str) -> str:
    return render("alert.html", **vars(content.alert_detail(g.access, alert_id)))


@pages.get("/rater")
def rater() -> str:
    detail = content.person_detail(g.access, request.args.get("id", ""), request.args.get("pool"))
    return render("rater.html", **vars(detail))


@pages.get("/feedback")
def feedback() -> str:
    return reports.feedback_sheet(g.access, request.args.get("id", ""), request.args.get("pool"))


@pages.get("/teams")
def teams() -> ResponseReturnValue:
    if len(g.access.teams) == 1:
        return redirect(url_for("pages.team", name=min(g.access.teams)))
    return render("teams.html", page=page_of(content.team_summaries(g.access)))


@pages.get("/team")
def team() -> str:
    detail = content.team_detail(g.access, request.args.get("name", ""), request.args.get("pool"))
    page = page_of(filters.find_people(detail.people, {"sort": request.args.get("sort", "")}))
    return render("team.html", **vars(detail), page=page)


@pages.get("/pools")
def pools() -> ResponseReturnValue:
    if len(g.access.pools) == 1:
        return redirect(url_for("pages.pool", name=min(g.access.pools) or None))
    raters = Counter(pool for person in g.access.people() if person.is_rater for pool in person.pools)
    return render("pools.html", **vars(content.overview(g.access)), raters=raters)


@pages.get("/pool")
def pool() -> str:
    return render("pool.html", detail=content.pool_detail(g.access, request.args.get("name", "")))


@pages.get("/second-reads")
def second_reads() -> str:
    found = filters.find_rereads(g.access, request.args)
    wanted = {name: request.args.get(name) or None for name in ("search", "state", "team", "pool")}
    has_any = len(found) or any(wanted.values())
    return render(
        "second_reads.html", page=page_of(found), reasons=content.reasons(found), wanted=wanted, has_any=has_any
    )


@pages.get("/rescoring")
def rescoring() -> ResponseReturnValue:
    first, has_cut_score = number_asked_for(request.args), g.settings.has_cut_score
    queue = g.access.rescoring_queue(g.queues, first, patience=0.5) if has_cut_score else None
    page = render("rescoring.html", queue=queue, page=queue and page_of(queue.rows), most=MOST_ROWS)
    return page, {"Refresh": "3"} if has_cut_score and not queue else {}


@pages.get("/daily")
def daily() -> str:
    days, whose = content.days(g.access), content.Whose.asked_for(request.args)
    view = request.args["by"] if request.args.get("by") in DAILY_VIEWS else "pool"
    day = None if view == "day" else content.chosen_day(request.args.get("day"), days)
    unit = DAILY_VIEWS[view] if DAILY_VIEWS[view] in whose.units else whose.units[0]
    if view == "day":  # only the page's own days are counted, and with many pools it has few
        rows_a_day = max(len(g.access.pools), 1) if whose == content.Whose() else 1
        page = page_of(days[::-1], ceil(ROWS_BY_DAY / rows_a_day))
        lines = content.daily_lines(g.access, whose, page.rows if page.last > 1 else None, unit=unit)
        page = replace(page, rows=sorted(lines, key=lambda line: line.day or date.min, reverse=True))
    else:
        lines = content.daily_lines(g.access, whose, one_or_all(day), by_day=False, unit=unit)
        page = page_of(sorted(lines, key=lambda line: unit != "pool" and not line.failed))
    return render("daily.html", whose=whose, days=days, day=day, view=view, views=DAILY_VIEWS, page=page, lines=lines)


@pages.get("/scorecard")
def scorecard() -> str:
    query = request.args.to_dict() | {"sort": request.args.get("sort") or "rater"}  # a `watch` must not rank anyone
    people = filters.find_people(g.access.people(), query)
    entries = g.access.scorecard(people)
    page = page_of([entry for entry in entries if request.args.get("outcome") in (None, "", entry.outcome)])
    page = replace(page, rows=list(with_figures(g.access.context, page.rows, people)))
    return render("scorecard.html", page=page, outcomes=Counter(entry.outcome for entry in entries))
