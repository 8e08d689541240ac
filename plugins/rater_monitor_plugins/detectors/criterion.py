"""Patterson, Wind and Engelhard's comparison: a rater who agrees with peers but not with the expert."""

from math import inf
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from monitor.api import Alert, Detector, DetectorSettings, Evidence, Wording

LEAST_CHECKED = 10
LEAST_OTHER_RATERS = 4
SD_PER_MAD = 1.4826


class DiscrepancySettings(DetectorSettings):
    level: Literal["watch", "act"] = "watch"
    """This is no sequential test, so as `act` it is outside the false-alarm budget."""
    share: PositiveFloat = 1e-9
    errors: PositiveFloat = 3
    """How many standard errors beyond the pool's usual fall in d a rater's must be."""


def criterion_discrepancy(evidence: Evidence, settings: DiscrepancySettings) -> Alert | None:
    gaps = evidence.criterion_gaps
    if gaps is None or gaps.checked < LEAST_CHECKED or len(gaps.pool) < LEAST_OTHER_RATERS:
        return None
    if gaps.own - gaps.pool.min() < settings.errors * gaps.error:
        return None
    usual = np.median(gaps.pool)
    error = np.hypot(gaps.error, SD_PER_MAD * np.median(np.abs(gaps.pool - usual)))
    if gaps.own - usual < settings.errors * error:
        return None
    message = (
        f"{evidence.name} agrees with other raters better than with the expert. Their discrimination (d) falls "
        f"by {gaps.own:.1f} ({gaps.own - 1.96 * error:.1f} to {gaps.own + 1.96 * error:.1f}) when the expert's scores "
        f"are used, against {usual:.1f} for the typical rater, over {gaps.checked:,} expert-scored responses."
    )
    advice = "Compare the rater and their usual partners with the expert: they may share a reading of the rubric."
    return Alert(message, advice, level="act")


WORDING = Wording(
    "Agrees with peers, but not with the expert",
    "Your scores agree with other raters', but less well with the expert's.",
    measure="discrimination",
)
DETECTORS = [
    (
        Detector(
            criterion_discrepancy,
            "agreeing with peers but not with the expert",
            ["criterion"],
            patience=inf,
            wording=WORDING,
        ),
        DiscrepancySettings,
    )
]
