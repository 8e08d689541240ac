"""The steps that people take on an alert, a rater or a failed delivery, from a form or as JSON."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

from flask import Blueprint, g, redirect, request, url_for
from werkzeug import Response

from monitor._util.phrases import listed, quoted
from monitor.commands import Operation, alerts, deliveries, holds
from monitor.errors import MonitorError
from monitor.web.access import Access
from monitor.web.guards import next_page
from monitor.web.wording import SILENCES

forms = Blueprint("forms", __name__)


@dataclass(frozen=True)
class Step:
    operation: Operation
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


ALERT_STEPS = {
    "acknowledge": Step(alerts.acknowledge, optional=("note", "seen")),
    "silence": Step(alerts.silence, ("until",), ("note", "seen")),
    "dismiss": Step(alerts.dismiss, ("reason",), ("seen",)),
    "reopen": Step(alerts.reopen, optional=("note", "seen")),
}
RATER_STEPS = {"retrained": Step(holds.retrained, optional=("note", "at")), "release": Step(holds.release, ("reason",))}
ALERT_STEP = f"<any({', '.join(ALERT_STEPS)}):step>"
RATER_STEP = f"<any({', '.join(RATER_STEPS)}):step>"


def on_alert(step: str, alert_id: str, fields: dict[str, str]) -> None:
    g.access.check_step_on_alert(alert_id)
    _take(ALERT_STEPS[step], fields, alert_id=alert_id)


def on_rater(step: str, fields: dict[str, str]) -> None:
    """Take a step on the rater that the address names: in one pool if it names one, and otherwise in all."""
    rater_id = request.args.get("id", "")
    if (limits := g.access.check_step_on_rater(step, rater_id)) is not None:
        _take(RATER_STEPS[step], fields, rater_id=rater_id, pool=request.args.get("pool") or None, **limits)


def _take(step: Step, fields: dict[str, str], **target: Any) -> None:
    """Someone who has signed in cannot put another name in the audit trail."""
    named = fields.pop("who", "").strip()
    if unknown := set(fields) - {*step.required, *step.optional}:
        allowed = listed((*step.required, *step.optional, "who"))
        raise MonitorError(f"This step has no field {quoted(min(unknown))}. Its fields are: {allowed}.")
    if missing := [name for name in step.required if name not in fields]:
        raise MonitorError(f"This step needs the field {missing[0]!r}.")
    access: Access = g.access
    step.operation(access.context, who=g.user or named or "dashboard", **fields, **target)
    g.access = access.afresh()


@forms.post(f"/alerts/<alert_id>/{ALERT_STEP}")
def alert_step(alert_id: str, step: str) -> Response:
    fields = request.form.to_dict()
    if (length := SILENCES.get(fields.pop("length", ""))) and not fields.get("until"):
        fields["until"] = (datetime.now(UTC) + length).isoformat(timespec="minutes")
    on_alert(step, alert_id, fields)
    return _go_back(url_for("pages.alert", alert_id=alert_id))


@forms.post(f"/rater/{RATER_STEP}")
def rater_step(step: str) -> Response:
    on_rater(step, request.form.to_dict())
    return _go_back(url_for("pages.rater", id=request.args.get("id")))


@forms.post("/deliveries/retry")
def retry() -> Response:
    g.access.require_director("retry deliveries")
    deliveries.retry(g.access.context, channel=request.form.get("channel"))
    return redirect(url_for("pages.overview"), 303)


def _go_back(otherwise: str) -> Response:
    """Return to the page that the form was on, and remember the name typed into it."""
    response = redirect(next_page(otherwise), 303)
    if name := request.form.get("who"):
        response.set_cookie("who", quote(name[:100]), max_age=timedelta(days=90), httponly=True, samesite="Lax")
    return response
