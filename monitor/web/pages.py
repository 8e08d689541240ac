"""The dashboard's pages and forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from math import ceil
from typing import Any
from urllib.parse import quote, unquote, urlencode

from flask import Blueprint, Response, g, redirect, request, url_for
from werkzeug import Response as Redirect

from monitor.commands.alerts import rescore
from monitor.errors import MonitorError
from monitor.web import actions, content, reports, templating

pages = Blueprint("pages", __name__)
ROWS_ON_A_PAGE = 50
SILENCES = {
    "2 hours": timedelta(hours=2),
    "1 day": timedelta(days=1),
    "3 days": timedelta(days=3),
    "1 week": timedelta(weeks=1),
}


@dataclass(frozen=True)
class Page:
    """The part of a long table that the request asks for."""

    rows: Sequence[Any]
    number: int
    last: int
    total: int


def render(template: str, **values: object) -> str:
    return templating.render(
        template,
        g.context.settings,
        request=request,
        url_for=url_for,
        link=_link,
        user=g.get("user"),
        remembered_name=unquote(request.cookies.get("who", "")),
        silences=SILENCES,
        **values,
    )


@pages.get("/")
def overview() -> str:
    search, sort = request.args.get("search", ""), request.args.get("sort", "standing")
    raters = content.all_raters(g.context.store)
    return render(
        "overview.html",
        **vars(content.overview(g.context)),
        standings={name: sum(rater.standing == name for rater in raters) for name in content.STANDINGS},
        page=_page(content.find_raters(raters, search, sort)),
        search=search,
        sort=sort,
    )


@pages.get("/alerts")
def alerts() -> str:
    return render("alerts.html", page=_page(content.all_alerts(g.context.store)))


@pages.get("/alerts/<alert_id>")
def alert(alert_id: str) -> str:
    return render("alert.html", **vars(content.alert_detail(g.context.store, alert_id)))


@pages.get("/alerts/<alert_id>/rescore.csv")
def rescore_list(alert_id: str) -> Response:
    found = content.alert_detail(g.context.store, alert_id).alert
    download = {"Content-Disposition": f"attachment; filename=rescore-{found.id}.csv"}
    return Response(rescore(g.context, found.id)["csv"].encode("utf-8-sig"), mimetype="text/csv", headers=download)


@pages.get("/rater")
def rater() -> str:
    detail = content.rater_detail(g.context, request.args.get("pool", ""), request.args.get("id", ""))
    return render("rater.html", **vars(detail))


@pages.get("/feedback")
def feedback() -> str:
    return reports.feedback_sheet(g.context, request.args.get("id", ""), request.args.get("pool", ""))


@pages.get("/pools")
def pools() -> str | Redirect:
    found = content.overview(g.context)
    if len(found.pools) == 1:
        return redirect(url_for("pages.pool", name=found.pools[0].pool or None))
    return render("pools.html", **vars(found))


@pages.get("/pool")
def pool() -> str:
    return render("pool.html", detail=content.pool_detail(g.context.store, request.args.get("name", "")))


@pages.post(f"/alerts/<alert_id>/{actions.ALERT_STEP}")
def alert_step(alert_id: str, step: str) -> Redirect:
    fields = request.form.to_dict()
    if step == "silence":
        if not (length := SILENCES.get(fields.pop("length", ""))):
            raise MonitorError(f"Choose how long to silence the alert for: {', '.join(SILENCES)}.")
        fields["until"] = (datetime.now(UTC) + length).isoformat()
    changed = actions.on_alert(step, alert_id, fields)["alert"]
    if request.args.get("from") == "rater":
        return _done(url_for("pages.rater", id=changed["rater_id"], pool=changed["pool"] or None))
    return _done(url_for("pages.alert", alert_id=alert_id))


@pages.post(f"/rater/{actions.RATER_STEP}")
def rater_step(step: str) -> Redirect:
    rater_id, pool = request.args.get("id", ""), request.args.get("pool", "")
    actions.on_rater(step, pool, rater_id, request.form.to_dict())
    return _done(url_for("pages.rater", id=rater_id, pool=pool or None))


def _done(address: str) -> Redirect:
    """Go on to a page, and remember the name typed into the form."""
    response = redirect(address, 303)
    if name := request.form.get("who"):
        response.set_cookie("who", quote(name[:100]), max_age=timedelta(days=90), httponly=True, samesite="Lax")
    return response


def _page(rows: Sequence[Any]) -> Page:
    last = max(ceil(len(rows) / ROWS_ON_A_PAGE), 1)
    number = min(max(request.args.get("page", 1, type=int), 1), last)
    return Page(rows[(number - 1) * ROWS_ON_A_PAGE : number * ROWS_ON_A_PAGE], number, last, len(rows))


def _link(**changes: object) -> str:
    """Return this page's query string with some parts changed; None drops a part."""
    return "?" + urlencode({name: value for name, value in (request.args.to_dict() | changes).items() if value})
