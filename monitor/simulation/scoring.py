"""Replays windows, and scores the alerts against what was planted."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import numpy as np

from monitor._util.arrays import Bools
from monitor.commands.alerts import alerts
from monitor.commands.replay import replayed
from monitor.context import Context
from monitor.loading.plugins import Plugins
from monitor.ratings.rows import Rows
from monitor.settings import Settings
from monitor.simulation.designs import Fault
from monitor.simulation.windows import Planted, Window
from monitor.storage.rereads import all_rereads

Raised = dict[str, Any]
"""An alert as `replay --format json` lists it."""
EVERYONE = ""


@dataclass(frozen=True)
class Catch:
    """How one planted fault fared. For a team or a pool, counts are those of its average member."""

    fault: Fault
    delay: float
    """The responses that the rater scored between the onset and the alert; infinite if there was none."""
    cost: float
    """The rater's first reads, on all pools, from the onset to the alert or else to the window's end."""
    first_alert_right: bool | None
    """Whether the first alert after the onset named this fault and no other; None if there was none."""
    size_covered: bool | None
    """Whether the alert's first interval held the true size; None without both."""


@dataclass(frozen=True)
class Score:
    sound_raters: int
    false_alarms: tuple[str, ...]
    """The detector that first accused each rater, team or pool that had no fault at the time."""
    catches: tuple[Catch, ...]

    @classmethod
    def total(cls, scores: Iterable["Score"]) -> Self:
        scores = list(scores)
        false_alarms = tuple(detector for score in scores for detector in score.false_alarms)
        catches = tuple(catch for score in scores for catch in score.catches)
        return cls(sum(score.sound_raters for score in scores), false_alarms, catches)

    def by_fault(self) -> dict[Fault, list[Catch]]:
        found = defaultdict(list)
        for catch in self.catches:
            found[catch.fault].append(catch)
        return dict(found)


def summarise(catches: Sequence[Catch]) -> dict[str, Any]:
    """Return counts, shares and averages over some faults. A figure that none of them gives is None."""

    def mean(values: Iterable[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return statistics.fmean(known) if known else None

    delay = statistics.median([catch.delay for catch in catches] or [math.inf])
    return {
        "planted": len(catches),
        "caught": mean(math.isfinite(catch.delay) for catch in catches),
        "median_delay": delay if math.isfinite(delay) else None,
        "mean_cost": mean(catch.cost for catch in catches),
        "first_alert_right": mean(catch.first_alert_right for catch in catches),
        "size_covered": mean(catch.size_covered for catch in catches),
    }


def replayed_alerts(window: Window, settings: Settings, plugins: Plugins) -> list[Raised]:
    with replayed(settings, plugins, window.rows) as context:
        return _raised(context)


def score_replay(window: Window, settings: Settings, plugins: Plugins, second_reads: float | None = None) -> Score:
    """With `second_reads`, only those that the monitor asks for are made, up to that share of the first reads."""
    with replayed(settings, plugins, window.rows, second_reads=second_reads) as context:
        if second_reads is not None:
            asked = {each.response_id for each in all_rereads(context.store)}
            window = window.rereading(np.array([response in asked for response in window.rows.response_id]))
        return score_alerts(window, _raised(context))


def _raised(context: Context) -> list[Raised]:
    return list(alerts(context, as_raised=True)["alerts"])


def score_alerts(window: Window, raised: list[Raised], detector: str | None = None) -> Score:
    """Score the `act` alerts. A fault is caught by an alert of its own kind and attribute, about whoever has it.

    Given a `detector`, that one catches any fault, and no other counts. An alert about a member of a drifting team
    names the wrong cause, but is not a false alarm.
    """
    rows = window.rows
    raised = [each | {"row": _row(rows, each)} for each in raised if detector in (None, each["detector"])]
    is_read = np.append(
        True, (rows.rater_id[1:] != rows.rater_id[:-1]) | (rows.response_id[1:] != rows.response_id[:-1])
    )
    is_human = ~rows.is_criterion & ~rows.is_automated
    onsets: dict[str, int] = {}
    catches = []
    for planted in window.faults:
        subject = _subject(planted.rater_id, planted.team)
        theirs = rows.rater_id == subject if planted.rater_id else rows.team == subject if planted.team else is_human
        concerned = {subject, *(rows.rater_id[theirs] if planted.team else ())}
        onsets |= {each: min(planted.onset_row, onsets.get(each, len(rows))) for each in concerned}
        about = [each for each in raised if _subject(each["rater_id"], each["team"]) in concerned]
        catches.append(_catch(rows, planted, theirs & is_read, about, detector))

    accused: dict[str, str] = {}
    for alert in raised:
        subject = _subject(alert["rater_id"], alert["team"])
        if alert["level"] == "act" and alert["row"] <= onsets.get(subject, len(rows)):
            accused.setdefault(subject, alert["detector"])
    return Score(len(set(rows.rater_id[is_human]) - onsets.keys()), tuple(accused.values()), tuple(catches))


def _subject(rater_id: str | None, team: str | None) -> str:
    return rater_id or team or EVERYONE


def _row(rows: Rows, alert: Raised) -> int:
    """Return how many rows had been scored by the time of the alert, including second reads still on their way."""
    raised_at = np.datetime64(datetime.fromisoformat(alert["raised_at"]).replace(tzinfo=None), "us")
    return max(int(alert["ratings_seen"]), int(np.searchsorted(rows.rated_at, raised_at)))


def _catch(rows: Rows, planted: Planted, reads: Bools, raised: list[Raised], detector: str | None) -> Catch:
    """`reads` marks one row of each read by those who have the fault, and `raised` has the alerts about them."""
    fault = planted.fault
    levels = ("watch", "act") if fault.kind == "pace" else ("act",)  # pace alone never goes past `watch`
    after = [alert for alert in raised if alert["row"] > planted.onset_row and alert["level"] in levels]
    right = [
        alert
        for alert in after
        if detector or (alert["detector"] == fault.kind and planted.attribute in (None, alert["attribute"]))
    ]
    since = slice(planted.onset_row, right[0]["row"] if right else None)
    people = len(set(rows.rater_id[reads])) or 1
    is_first = reads[since] & ~np.isin(rows.read_type[since], ["second", "check"])
    covered = None
    if right and planted.size and (size := right[0]["size"]):
        covered = size["lower"] <= math.copysign(planted.size, size["mean"]) <= size["upper"]
    return Catch(
        fault,
        delay=float(reads[since].sum() / people) if right else math.inf,
        cost=float(is_first.sum() / people),
        first_alert_right=all(each in right for each in after if each["row"] == after[0]["row"]) if after else None,
        size_covered=covered,
    )
