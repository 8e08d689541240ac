"""A second read that the monitor has asked for. Times are UTC."""

from datetime import datetime
from typing import Literal

from monitor.records.results import Record


class Reread(Record):
    pool: str
    response_id: str
    not_by: tuple[str, ...]
    """Those who have scored it already."""
    requested_at: datetime
    state: Literal["waiting", "answered", "lapsed"] = "waiting"
    answered_by: str | None = None
    about: Literal["person", "team"] | None = None
    name: str | None = None
    """Whose suspicion or probation it is to settle; None if it was drawn at random. The platform is never told."""
    about_fairness: bool = False
