"""What becomes of a concern: its alert, any hold, and the audit trail. Times are UTC."""

import json
from datetime import datetime
from typing import Any, Literal

from monitor.records.results import Concern, Interval, Level, Probation, Record, Verdict

State = Literal["open", "acknowledged", "silenced", "dismissed", "resolved", "withdrawn"]
HoldState = Literal["held", "waiting", "trial", "released"]
Rater = tuple[str, str]
"""A pool and a rater's id."""


def concern_key(about: Concern | Verdict) -> str:
    return json.dumps([about.pool, about.rater_id, about.detector, about.subject])


def published(record: Record, **options: Any) -> dict[str, Any]:
    """Return a record as JSON for others to read, in which ratings without pools have a null `pool`."""
    dumped = record.model_dump(mode="json", **options)
    return dumped | {"pool": dumped["pool"] or None}


class Raising(Record):
    """An alert as it was when it reached a level. This never changes."""

    at: datetime
    ratings_seen: int
    concern: Concern


class StoredAlert(Record):
    id: str
    episode: int
    """Counts the alerts that the same concern has raised, from 1."""
    raisings: tuple[Raising, ...]
    concern: Concern
    """As last reported."""
    state: State = "open"
    changed_at: datetime
    note: str = ""
    """Why it is in this state."""
    silenced_until: datetime | None = None
    ended: bool = False
    """A verdict has ended the concern. If the concern returns, it raises a new alert."""
    known_size: Interval | None
    """The size that people last heard of or dismissed, against which a worsening is judged."""
    told_at: datetime | None = None
    told_channels: tuple[str, ...] = ()

    @property
    def level(self) -> Level:
        return self.raisings[-1].concern.level

    @property
    def standing(self) -> bool:
        return self.state in ("open", "acknowledged", "silenced")


class Hold(Record):
    """A rater whom the retraining rule has caught. `waiting` is over the hourly cap, and `trial` only reported."""

    id: str
    pool: str
    rater_id: str
    team: str | None
    state: HoldState
    grounds: dict[str, str]
    """The detector of each alert that it rests on, by the alert's id."""
    requested_at: datetime
    placed_at: datetime | None = None
    channel: str | None = None
    """The channel that was told of the hold, and so must be told of the release."""


class Retraining(Record):
    probation: Probation
    who: str
    note: str = ""
    outcome: Literal["too_early", "recovered", "not_recovered", "superseded"] | None = None
    message: str = ""

    @property
    def pending(self) -> bool:
        return self.outcome in (None, "too_early")


class AuditEvent(Record):
    at: datetime
    action: str
    who: str
    why: str
    pool: str
    rater_id: str | None
    detector: str | None
    alert_id: str | None
    fit_id: str
    version: str
    settings_digest: str
    settings: str
    """The settings that bear on alerts and differ from the defaults, as JSON without secrets."""


class Alarm(Record):
    """One of the monitor's own alarms."""

    key: str
    message: str
    since: datetime
    standing: bool = True
    told: bool = False
    told_at: datetime | None = None
    """When this occurrence or an earlier one was announced."""
    told_channels: tuple[str, ...] = ()
    silent_channel: str | None = None
    """The channel that the trouble is with, which cannot carry the news."""
