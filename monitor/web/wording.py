"""Numbers, times and names as the pages and reports put them."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from math import exp
from typing import Any

from monitor._util.phrases import counted
from monitor.records.alerts import StoredAlert
from monitor.records.results import Interval

HEADLINES = {
    "drf_severity": ("Harsher on one group", "More lenient with one group"),
    "drf_centrality": ("More central for one group", "More extreme for one group"),
    "severity_drift": ("Has become harsher", "Has become more lenient"),
    "centrality_drift": ("Has become more central", "Has become more extreme"),
    "severity": ("Harsh all along", "Lenient all along"),
    "centrality": ("Central all along", "Extreme all along"),
    "pool_drift": ("Raters have become harsher", "Raters have become more lenient"),
    "team_drift": ("The team has become harsher", "The team has become more lenient"),
    "code_rate": ("Gives too many condition codes",),
    "pace": ("Has speeded up", "Has slowed down"),
    "time_of_day": ("Harsher for part of the day", "More lenient for part of the day"),
    "pool_bias": ("Raters are harsher on one group", "Raters are more lenient with one group"),
    "discrimination_drop": ("Has become less accurate",),
    "discrimination_gain": ("Has become more accurate",),
    "low_discrimination": ("Less accurate all along",),
    "suspect_check_paper": ("A check paper's key may be wrong",),
    "criterion_discrepancy": ("Agrees with peers, but not with the expert",),
}
"""For a positive size, and then for a negative one if that reads differently."""
TOPICS = {
    "drf_severity": "severity for one group",
    "drf_centrality": "centrality for one group",
    "severity_drift": "a change in severity",
    "centrality_drift": "a change in centrality",
    "discrimination_drop": "a loss of accuracy",
    "low_discrimination": "low accuracy",
    "criterion_discrepancy": "disagreement with the expert",
    "code_rate": "condition codes",
    "time_of_day": "a change with the time of day",
}
"""What a detector's alert was about, where its name does not say so plainly."""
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
"""Each one's figure, and how to give its limit: as it is, or in per cent."""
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


def headline(alert: StoredAlert) -> str:
    key = alert.key
    chosen = by_sign(HEADLINES.get(key.detector, (words(key.detector),)), alert.concern.size)
    if key.group is not None:
        return chosen.replace("one group", group_name(key.attribute, key.group))
    return f"{chosen}: {key.subject}" if key.subject else chosen


def topics(detectors: Sequence[str]) -> str:
    return ", ".join(TOPICS.get(name, name.replace("_", " ")) for name in detectors)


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


def size(detector: str, size: Interval) -> tuple[str, str]:
    """Give an alert's size in its own unit, and the interval. The headline says which way it goes."""
    ends = size.mean, size.lower, size.upper
    if detector == "pace":
        unit, figures = "times as fast", [f"{exp(end):.1f}" for end in ends]
    elif detector == "code_rate":
        unit, figures = "more in 100", [f"{100 * end:.0f}" for end in ends]
    else:
        unit, figures = "points", list(map(number, ends if size.mean >= 0 else (-size.mean, -size.upper, -size.lower)))
    return f"{figures[0]} {unit}", f"({figures[1]} to {figures[2]})"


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
