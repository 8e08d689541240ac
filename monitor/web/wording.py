"""Numbers, times and names as the pages and reports put them."""

from collections.abc import Iterator
from datetime import UTC, datetime

from monitor._util.phrases import counted
from monitor.records.concerns import Concern
from monitor.records.results import RaterSummary

HEADLINES = {
    "drf_severity": ("Harsher on one group", "More lenient with one group"),
    "drf_centrality": ("More central for one group", "More extreme for one group"),
    "severity_drift": ("Has become harsher", "Has become more lenient"),
    "centrality_drift": ("Has become more central", "Has become more extreme"),
    "severity": ("Harsh all along", "Lenient all along"),
    "centrality": ("Central all along", "Extreme all along"),
    "pool_drift": ("Raters have become harsher", "Raters have become more lenient"),
    "discrimination_drop": ("Has become less accurate",),
    "discrimination_gain": ("Has become more accurate",),
    "low_discrimination": ("Less accurate all along",),
    "suspect_check_paper": ("A check paper's key may be wrong",),
    "criterion_discrepancy": ("Agrees with peers, but not with the expert",),
}
"""For a positive size, and then for a negative one if that reads differently."""
HOLDS = {"held": "On hold", "waiting": "Hold waits for the hourly cap", "trial": "Would be on hold (trial mode)"}
OUTCOMES = {
    None: "On probation",
    "too_early": "On probation, too early to say",
    "recovered": "Recovered",
    "not_recovered": "Not recovered",
    "superseded": "Retrained again",
}
EVENTS = {"raised_act": "Raised to act on", "raised_watch": "Raised to watch", "held": "Put on hold"}
NONE = "–"


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def headline(concern: Concern) -> str:
    choices = HEADLINES.get(concern.key.detector, (words(concern.key.detector),))
    chosen = choices[-1 if concern.size and concern.size.mean < 0 else 0]
    return f"{chosen}: {concern.key.subject}" if concern.key.subject else chosen


def number(value: float | None, signed: bool = False) -> str:
    if value is None:
        return NONE
    return f"{value:{'+' if signed and round(value, 2) else ''}z.2f}".replace("-", "−")


def percent(share: float | None) -> str:
    return NONE if share is None else f"{share:.0%}"


def count(amount: int, noun: str = "") -> str:
    return counted(amount, noun) if noun else f"{amount:,}"


def feedback(rater: RaterSummary, least: float) -> Iterator[str]:
    """Tell a rater how they lean, where that is beyond doubt and at least `least` score points."""
    for interval, typical, above, below in (
        (
            rater.severity,
            "Overall, your scores are not clearly higher or lower than a typical rater's.",
            "Overall, you score about {:.1f} points lower than a typical rater.",
            "Overall, you score about {:.1f} points higher than a typical rater.",
        ),
        (
            rater.centrality,
            "Your use of the ends of the scale is not clearly different from a typical rater's.",
            "You keep nearer the middle of the scale than a typical rater, by about {:.1f} points.",
            "You go farther toward the ends of the scale than a typical rater, by about {:.1f} points.",
        ),
    ):
        if interval:
            is_clear = interval.lower * interval.upper > 0 and abs(interval.mean) >= least
            yield (above if interval.mean > 0 else below).format(abs(interval.mean)) if is_clear else typical


def instant(time: datetime | str) -> datetime:
    """Operations give times as ISO 8601 text."""
    return datetime.fromisoformat(time) if isinstance(time, str) else time


def is_dated(time: datetime) -> bool:
    """A replay of ratings without times keeps its clock at zero."""
    return bool(time.timestamp())


def ago(time: datetime | str | None) -> str:
    if time is None:
        return "never"
    seconds = (datetime.now(UTC) - instant(time)).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length * 1.5:
            return f"{count(round(seconds / length), unit)} ago"
    return f"{count(max(round(seconds), 0), 'second')} ago"
