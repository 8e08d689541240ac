"""The JSON API: what the pages show, and the steps that they offer."""

from flask import Blueprint, Response, g, request
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from monitor.errors import MonitorError
from monitor.web import actions, content

api = Blueprint("api", __name__, url_prefix="/api/v1")
FIELDS = TypeAdapter(dict[str, str | None])


@api.get("/overview")
def overview() -> Response:
    return _json(content.overview(g.context))


@api.get("/raters")
def raters() -> Response:
    listed = content.all_raters(g.context.store, request.args.get("pool"))
    wanted = {name: request.args[name] for name in ("search", "sort") if request.args.get(name)}
    return _json({"raters": content.find_raters(listed, **wanted)})


@api.get("/rater")
def rater() -> Response:
    return _json(content.rater_detail(g.context, request.args.get("pool", ""), request.args.get("id", "")))


@api.get("/pool")
def pool() -> Response:
    detail = content.pool_detail(g.context.store, request.args.get("name", ""))
    estimates = detail.estimates.to_pylist()
    return _json(vars(detail) | {"estimates": estimates, "daily_agreement": detail.daily_agreement.result()})


@api.get("/alerts")
def alerts() -> Response:
    return _json({"alerts": content.all_alerts(g.context.store)})


@api.get("/alerts/<alert_id>")
def alert(alert_id: str) -> Response:
    return _json(content.alert_detail(g.context.store, alert_id))


@api.post(f"/alerts/<alert_id>/{actions.ALERT_STEP}")
def alert_step(alert_id: str, step: str) -> Response:
    actions.on_alert(step, alert_id, _fields())
    return alert(alert_id)


@api.post(f"/rater/{actions.RATER_STEP}")
def rater_step(step: str) -> Response:
    actions.on_rater(step, request.args.get("pool", ""), request.args.get("id", ""), _fields())
    return rater()


def _fields() -> dict[str, str]:
    try:
        fields = FIELDS.validate_json(request.get_data() or b"{}")
    except ValidationError:
        raise MonitorError('Send a JSON object whose values are text, such as {"note": "Spoke to them."}.') from None
    return {name: value for name, value in fields.items() if value is not None}


def _json(data: object) -> Response:
    return Response(to_json(data, inf_nan_mode="null"), mimetype="application/json")
