"""The steps that people take on an alert or a rater, from a form or as JSON."""

import inspect
from typing import Any

from flask import g

from monitor.commands import Operation, alerts, holds
from monitor.errors import MonitorError
from monitor.web import content

ALERT_STEPS: dict[str, Operation] = {
    step.__name__: step for step in (alerts.acknowledge, alerts.silence, alerts.dismiss, alerts.reopen)
}
RATER_STEPS: dict[str, Operation] = {step.__name__: step for step in (holds.retrained, holds.release)}
ALERT_STEP = f"<any({', '.join(ALERT_STEPS)}):step>"
RATER_STEP = f"<any({', '.join(RATER_STEPS)}):step>"


def on_alert(step: str, alert_id: str, fields: dict[str, str]) -> dict[str, Any]:
    content.alert_detail(g.context.store, alert_id)
    return _take(ALERT_STEPS[step], fields | {"alert_id": alert_id})


def on_rater(step: str, pool: str, rater_id: str, fields: dict[str, str]) -> dict[str, Any]:
    return _take(RATER_STEPS[step], fields | {"pool": pool, "rater_id": rater_id})


def _take(step: Operation, fields: dict[str, str]) -> dict[str, Any]:
    """Someone who has signed in cannot put another name in the audit trail."""
    fields = fields | {"who": g.user or fields.get("who", "").strip() or "dashboard"}
    try:
        inspect.signature(step).bind(g.context, **fields)
    except TypeError as error:
        raise MonitorError(f"{step.__name__}: {error}.") from None
    return step(g.context, **fields)
