"""Numbers, times and names as the pages and reports put them."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

from monitor._util.phrases import counted
from monitor.records.results import Interval

AGAINST = {
    "partners": "Other raters, on live work",
    "expert": "The expert, on check papers",
    "calibration": "The expert, in calibration",
    "automated": "The automated scorer",
    "back_read": "A leader's back read",
    "resolution": "The resolution",
}
THRESHOLDS = {
    "min_exact": ("exact", "at least {1:g}%"),
    "min_adjacent": ("adjacent", "at least {1:g}%"),
    "min_kappa": ("kappa", "at least {0:g}"),
    "max_standardised_mean_difference": ("standardised difference", "within ±{0:g}"),
    "max_resolution_rate": ("resolution rate", "at most {1:g}%"),
}
"""The figure that each threshold limits, and its words, in which {0} is the limit and {1} the same in per cent."""
SILENCES = {
    "2 hours": timedelta(hours=2),
    "1 day": timedelta(days=1),
    "3 days": timedelta(days=3),
    "1 week": timedelta(weeks=1),
}
HOLDS = {"held": "On hold", "waiting": "Hold waits for the hourly cap", "trial": "Would be on hold (trial mode)"}
REREADS = {"waiting": "Waiting", "answered": "Answered", "lapsed": "Lapsed"}
OUTCOMES = {
    None: "On probation",
    "too_early": "On probation, too early to say",
    "recovered": "Recovered",
    "not_recovered": "Not recovered",
    "superseded": "Retrained again",
}
EVENTS = {
    "raised_act": "Raised to act on",
    "raised_watch": "Raised to watch",
    "held": "Put on hold",
    "hold_deferred": "Hold waits for the cap",
    "hold_in_trial": "Would be put on hold",
    "too_early": "Too early to judge",
}
NONE = "–"


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def by_sign(choices: Sequence[str], size: Interval | None) -> str:
    return choices[-1 if size and size.mean < 0 else 0]


def group_name(attribute: str | None, group: str | None) -> str:
    return f"group {group}" if attribute in (None, "group") else f"group {group} ({attribute})"


def pools(names: Sequence[str]) -> str:
    return count(len(names), "pool") if len(names) > 3 else ", ".join(filter(None, names))


def points(size: float) -> str:
    rounded = f"{max(abs(size), 0.1):.1f}".removesuffix(".0")
    return "1 point" if rounded == "1" else f"{rounded} points"


def day(when: date, year: bool = False) -> str:
    return f"{when:%a} {when.day} {when:%b}" + (f" {when.year}" if year else "")


def moment(time: datetime | str, zone: tzinfo) -> str:
    """Every time on a page is in one zone, which is named."""
    utc = instant(time)
    if not is_dated(utc):
        return ""
    local = utc.astimezone(zone)
    return f"{day(local)} {local:%H:%M %Z}"


def number(value: float | None, signed: bool = False) -> str:
    if value is None:
        return NONE
    return f"{value:{'+' if signed and round(value, 2) else ''}z.2f}".replace("-", "−")


def requirements(thresholds: Iterable[tuple[str, Any]]) -> str:
    """Say what some thresholds ask for."""
    return ", ".join(
        " ".join(THRESHOLDS[name]).format(limit, 100 * limit)
        for name, limit in thresholds
        if name in THRESHOLDS and limit is not None
    )


def percent(share: float | None, places: int = 0) -> str:
    return NONE if share is None else f"{share:.{places}%}"


def whole(amount: float | None) -> str:
    return NONE if amount is None else f"{amount:,.0f}"


def count(amount: int, noun: str = "") -> str:
    return counted(amount, noun) if noun else f"{amount:,}"


def instant(time: datetime | str) -> datetime:
    """Operations give times as ISO 8601 text."""
    return datetime.fromisoformat(time) if isinstance(time, str) else time


def is_dated(time: datetime) -> bool:
    """A replay of ratings without times keeps its clock at zero. Older stores may hold steps with absurd dates."""
    return 1970 < time.year < 9000


def ago(time: datetime | str | None) -> str:
    if time is None:
        return "never"
    seconds = (datetime.now(UTC) - instant(time)).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length * 1.5:
            return f"{count(round(seconds / length), unit)} ago"
    return f"{count(max(round(seconds), 0), 'second')} ago"
