"""What becomes of a concern: its alert, any hold, and the audit trail. Times are UTC."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from monitor.records.concerns import Concern, ConcernKey, Probation, published_pools
from monitor.records.results import Interval, Level, Record

State = Literal["open", "acknowledged", "silenced", "dismissed", "resolved", "withdrawn"]
ACTIVE_STATES = ("open", "acknowledged", "silenced")
HoldState = Literal["held", "waiting", "trial", "released"]
MONITOR = "monitor"
"""Who is named for a step that no person took."""


class StoredAlert(Record):
    """A concern, with what people have heard of it and done about it."""

    id: str
    episode: int
    """Counts the alerts that the same key has raised, from 1."""
    concern: Concern
    """As last reported, except that its level never falls."""
    as_raised: tuple[dict[str, Any], ...]
    """The concern as it was published on reaching each level, with `ratings_seen` and `raised_at`."""
    raised_at: datetime
    """When it reached its present level."""
    state: State = "open"
    changed_at: datetime
    changed_by: str = MONITOR
    """Who put it in this state. For an acknowledged or silenced alert, that is who has it."""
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
    def key(self) -> ConcernKey:
        return self.concern.key

    @property
    def level(self) -> Level:
        return self.concern.level

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE_STATES

    @property
    def needs_answer(self) -> bool:
        return self.level == "act" and self.state == "open"


class Hold(Record):
    """A rater's hold in one pool. It is `waiting` while over the hourly cap, and in `trial` it is only reported."""

    id: str
    pool: str
    rater_id: str
    team: str | None
    is_automated: bool = False
    state: HoldState
    grounds: dict[str, str]
    """The detector of each alert that it rests on, by the alert's id."""
    requested_at: datetime
    placed_at: datetime | None = None
    channel: str | None = None
    """The channel that was told of the hold, and so must be told of the release."""

    def published(self) -> dict[str, Any]:
        detectors = list(dict.fromkeys(self.grounds.values()))
        grounds = {"detector": detectors[0], "detectors": detectors, "alert_ids": list(self.grounds)}
        return self.model_dump(mode="json", exclude={"grounds", "channel"}) | {"pool": self.pool or None} | grounds


class Retraining(Record):
    id: str
    probation: Probation
    pools: tuple[str, ...]
    """The probation's pools or, if it is for all, those in which the person had scored when it began."""
    who: str
    note: str = ""
    outcome: Literal["too_early", "recovered", "not_recovered", "superseded"] | None = None
    message: str = ""

    @property
    def pending(self) -> bool:
        return self.outcome in (None, "too_early")

    def published(self) -> dict[str, Any]:
        rest = self.model_dump(mode="json", exclude={"id", "probation"})
        return self.probation.model_dump(mode="json") | rest | published_pools(self.pools)


class AuditEvent(Record):
    at: datetime
    action: str
    who: str
    why: str
    pools: tuple[str, ...]
    rater_id: str | None
    team: str | None
    detector: str | None
    alert_id: str | None
    fit_id: str
    version: str
    settings_digest: str
    settings: str
    """The settings that bear on alerts and differ from the defaults, as JSON without secrets."""

    def published(self) -> dict[str, Any]:
        return self.model_dump(mode="json") | published_pools(self.pools)


class Alarm(Record):
    """One of the monitor's own alarms."""

    key: str
    message: str
    since: datetime
    is_active: bool = Field(default=True, alias="standing")
    told: bool = False
    told_at: datetime | None = None
    """When this occurrence or an earlier one was announced."""
    told_channels: tuple[str, ...] = ()
    silent_channel: str | None = None
    """The channel that the alarm is about, which cannot carry the news."""
