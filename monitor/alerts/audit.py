"""Notes who did what and why, with the settings and version in force."""

import hashlib
from datetime import datetime
from functools import cache, cached_property
from importlib.metadata import version

from pydantic_core import to_json

from monitor.context import Context
from monitor.records.alerts import AuditEvent, Rater, StoredAlert
from monitor.storage.alerts import add_to_audit

MONITOR = "monitor"
"""Who is named for a step that no person took."""
UNRECORDED = {"channels", "source", "store", "web", "health", "logs", "cluster", "plugins"}
"""Sections that hold addresses and credentials, and have no bearing on what is concluded."""


@cache
def _version() -> str:
    return version("rater-monitor")


class Audit:
    def __init__(self, context: Context, now: datetime, who: str) -> None:
        self._context, self._now, self._who = context, now, who
        self._events: list[AuditEvent] = []

    def note_alert(self, alert: StoredAlert, action: str, why: str, fit_id: str = "") -> None:
        concern = alert.concern
        self._note(action, why, concern.pool, concern.rater_id, concern.detector, alert.id, fit_id or concern.fit_id)

    def note_rater(self, rater: Rater, action: str, why: str, fit_id: str = "") -> None:
        self._note(action, why, *rater, None, None, fit_id)

    def save(self) -> None:
        add_to_audit(self._context.store, self._events)

    @cached_property
    def _settings(self) -> str:
        """Secret fields in the sections that remain come out as asterisks."""
        given = self._context.settings.model_dump(exclude=UNRECORDED, exclude_unset=True, serialize_as_any=True)
        return to_json({section: keys for section, keys in given.items() if keys}, fallback=str).decode()

    def _note(
        self,
        action: str,
        why: str,
        pool: str,
        rater_id: str | None,
        detector: str | None,
        alert_id: str | None,
        fit_id: str,
    ) -> None:
        self._events.append(
            AuditEvent(
                at=self._now,
                action=action,
                who=self._who,
                why=why,
                pool=pool,
                rater_id=rater_id,
                detector=detector,
                alert_id=alert_id,
                fit_id=fit_id,
                version=_version(),
                settings_digest=hashlib.sha256(self._settings.encode()).hexdigest()[:12],
                settings=self._settings,
            )
        )
