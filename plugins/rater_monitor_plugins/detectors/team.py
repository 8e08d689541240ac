"""A team has changed together, which is no one member's fault."""

from dataclasses import replace
from math import inf

import numpy as np
from pydantic import PositiveFloat

from monitor.api import Alert, Detector, DetectorSettings, Evidence, Finding, Wording
from rater_monitor_plugins.detectors.words import grounds, lower_or_higher

LEAST_MEMBERS = 3
LEAST_Z = 3.0
"""The shift must be so many standard errors without any one member."""
LEAST_SHIFT = 0.75
"""The share of `min_points` that matters. A team's shift reaches several times the responses that one rater's does."""


class TeamDriftSettings(DetectorSettings):
    share: PositiveFloat = 0.3


def team_drift(evidence: Evidence, settings: TeamDriftSettings) -> Alert | None:
    severity = replace(evidence.severity, least=LEAST_SHIFT * evidence.detection.min_points)
    if not (change := evidence.find_change(severity)) or not _is_shared(evidence, change):
        return None
    name = evidence.name if evidence.name.casefold().startswith("team") else f"Team {evidence.name}"
    message = (
        f"{name} has scored {change.amount} {lower_or_higher(change)} than before, against other raters "
        f"{grounds(evidence, change)}"
    )
    advice = (
        "Look at the team's briefings and its leader's guidance, and recalibrate the team together. "
        "This shift is not held against its members."
    )
    return Alert(message, advice, change)


def _is_shared(evidence: Evidence, change: Finding) -> bool:
    """Most members must have moved, and the shift must not rest on the one who moved most."""
    rater_ids, sign = evidence.reads.rater_ids, np.sign(change.size.mean)
    assert change.baseline is not None
    moves = (
        change.series.contrast(change.affected & (rater_ids == each), change.baseline & (rater_ids == each))
        for each in set(rater_ids[change.affected])
    )
    known = np.array(sorted((sign * move.estimate, move.error**-2) for move in moves if np.isfinite(move.error)))
    if len(known) < LEAST_MEMBERS:
        return False
    rest = np.average(known[:-1, 0], weights=known[:-1, 1])
    scores = known[:, 0] * known[:, 1]
    without_clearest = (scores.sum() - scores) / np.sqrt(known[:, 1].sum() - known[:, 1])
    return bool(min(rest, np.median(known[:, 0])) > 0.6 * abs(change.size.mean) and without_clearest.min() > LEAST_Z)


WORDING = Wording(("The team has become harsher", "The team has become more lenient"))
DETECTORS = [
    (Detector(team_drift, "a team's drift", ["teams"], about="team", patience=inf, wording=WORDING), TeamDriftSettings)
]
