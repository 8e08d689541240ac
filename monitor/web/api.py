"""The JSON API: what the pages show, and the steps that they offer."""

from dataclasses import is_dataclass
from typing import Any

import pyarrow as pa
from flask import Blueprint, Response, g, request
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from monitor.errors import MonitorError
from monitor.records.alerts import AuditEvent, Retraining, StoredAlert
from monitor.records.scorecards import ScorecardEntry
from monitor.reporting import daily as daily_report
from monitor.reporting.people import Person
from monitor.storage.scores import one_or_all
from monitor.web import content, filters, steps

api = Blueprint("api", __name__, url_prefix="/api/v1")
FIELDS = TypeAdapter(dict[str, str | None])
OF_ALERT = "id", "state", "raised_at", "changed_at", "changed_by", "note", "silenced_until", "ended"
OF_PERSON = (
    "rater_id", "team", "is_automated", "responses", "compared", "severity", "centrality",
    "discrimination", "gaps",
)  # fmt: skip


@api.get("/overview")
def overview() -> Response:
    return _json(content.overview(g.access))


@api.get("/people")
def people() -> Response:
    return _json({"people": filters.find_people(g.access.people(), request.args)})


@api.get("/raters")
def raters() -> Response:
    listed = (rater for person in g.access.people() for rater in person.by_pool.values())
    return _json({"raters": filters.find_raters(listed, request.args)})


@api.get("/rater")
def rater() -> Response:
    detail = content.person_detail(g.access, request.args.get("id", ""), request.args.get("pool"))
    hold = next((hold for hold in detail.holds if hold.pool == detail.rater.pool), None)
    return _json(
        {name: value for name, value in vars(detail).items() if name != "work"} | vars(detail.work) | {"hold": hold}
    )


@api.get("/teams")
def teams() -> Response:
    return _json({"teams": content.team_summaries(g.access)})


@api.get("/team")
def team() -> Response:
    detail = content.team_detail(g.access, request.args.get("name", ""), request.args.get("pool"))
    return _json({name: value for name, value in vars(detail).items() if name != "work"} | vars(detail.work))


@api.get("/pool")
def pool() -> Response:
    detail = content.pool_detail(g.access, request.args.get("name", ""))
    by_day = content.daily_agreement(g.access, detail.pool)
    return _json(vars(detail) | {"daily_agreement": by_day})


@api.get("/daily")
def daily() -> Response:
    day = content.chosen_day(request.args.get("day"), content.days(g.access))
    table = daily_report.table(content.daily_lines(g.access, content.Whose.asked_for(request.args), one_or_all(day)))
    return _json({"lines": [dict(zip(table.columns, row, strict=True)) for row in table.rows]})


@api.get("/second-reads")
def second_reads() -> Response:
    found = filters.find_rereads(g.access, request.args)
    return _json({"reasons": content.reasons(found), "second_reads": found})


@api.get("/rescoring")
def rescoring() -> Response:
    return _json(content.finished_queue(g.access, g.queues, request.args))


@api.get("/scorecard")
def scorecard() -> Response:
    return _json({"scorecard": content.scorecard(g.access)})


@api.get("/alerts")
def alerts() -> Response:
    return _json({"alerts": filters.find_alerts(g.access.alerts, request.args)})


@api.get("/alerts/<alert_id>")
def alert(alert_id: str) -> Response:
    return _json(content.alert_detail(g.access, alert_id))


@api.post(f"/alerts/<alert_id>/{steps.ALERT_STEP}")
def alert_step(alert_id: str, step: str) -> Response:
    steps.on_alert(step, alert_id, _fields())
    return alert(alert_id)


@api.post(f"/rater/{steps.RATER_STEP}")
def rater_step(step: str) -> Response:
    steps.on_rater(step, _fields())
    return rater()


def _fields() -> dict[str, str]:
    try:
        fields = FIELDS.validate_json(request.get_data() or b"{}")
    except ValidationError:
        raise MonitorError('Send a JSON object whose values are text, such as {"note": "Spoke to them."}.') from None
    return {name: value for name, value in fields.items() if value is not None}


def _json(data: object) -> Response:
    return Response(to_json(_published(data), inf_nan_mode="null"), mimetype="application/json")


def _published(value: Any) -> Any:
    """Give records the fields that the manual promises."""
    match value:
        case StoredAlert():
            state = {name: getattr(value, name) for name in OF_ALERT}
            return value.concern.published() | _pools(value.concern.pools) | state | {"standing": value.is_active}
        case AuditEvent():
            return value.published() | _pools(value.pools)
        case Retraining():
            return vars(value) | {"probation": vars(value.probation) | _pools(value.pools)}
        case Person():
            figures = {name: getattr(value, name) for name in OF_PERSON}
            return figures | {"standing": value.status, "pools": list(value.by_pool.values())}
        case ScorecardEntry():
            return vars(value) | {"outcome": value.outcome}
        case pa.Table():
            return value.to_pylist()
        case list():
            return [_published(each) for each in value]
        case dict():
            return {name: _published(each) for name, each in value.items()}
    return _published(vars(value)) if is_dataclass(value) else value


def _pools(pools: tuple[str, ...]) -> dict[str, Any]:
    """Here, unlike in the commands, ratings without pools are in the pool ""."""
    return {"pool": pools[0] if len(pools) == 1 else None, "pools": pools}
