"""Notes who did what and why, with the settings and version in force."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

from pydantic_core import to_json

from monitor.context import Context
from monitor.records.alerts import AuditEvent, StoredAlert
from monitor.storage.alerts import add_to_audit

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
        key, concern = alert.key, alert.concern
        about = {"rater_id": key.rater_id, "team": concern.team, "detector": key.detector, "alert_id": alert.id}
        self._note(action=action, why=why, pools=concern.pools, fit_id=fit_id or concern.fit_id, **about)

    def note_rater(self, rater_id: str, pools: Sequence[str], action: str, why: str, fit_id: str = "") -> None:
        about = {"rater_id": rater_id, "team": None, "detector": None, "alert_id": None}
        self._note(action=action, why=why, pools=pools, fit_id=fit_id, **about)

    def save(self) -> None:
        add_to_audit(self._context.store, self._events)

    @cached_property
    def _settings(self) -> str:
        """Secret fields in the sections that remain come out as asterisks."""
        given = self._context.settings.model_dump(exclude=UNRECORDED, exclude_unset=True, serialize_as_any=True)
        return to_json({section: keys for section, keys in given.items() if keys}, fallback=str).decode()

    def _note(self, **fields: Any) -> None:
        digest = hashlib.sha256(self._settings.encode()).hexdigest()[:12]
        in_force = {"version": _version(), "settings_digest": digest, "settings": self._settings}
        self._events.append(AuditEvent(at=self._now, who=self._who, **in_force, **fields))
