"""How a rater works, apart from the scores that they give: condition codes, and pace."""

from math import inf
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from monitor.api import Alert, Detector, DetectorSettings, Evidence, Wording

ALWAYS_FAST = np.log(2.5)
"""The log of how many times as fast as everyone else."""


class CodeRateSettings(DetectorSettings):
    share: PositiveFloat = 0.015


class PaceSettings(DetectorSettings):
    level: Literal["watch"] = "watch"
    """Speed is no fault by itself."""


def code_rate(evidence: Evidence, settings: CodeRateSettings) -> Alert | None:
    codes = evidence.reads.codes
    if not (found := evidence.find_excess(codes)):
        return None
    counted = found.affected & codes.informative
    own = (codes.values[counted] > 0).mean()
    overturned = (codes.on_compared().values[counted] > 0).sum()
    message = (
        f"{evidence.name} has given a condition code in place of a score to {own:.0%} of {found.responses:,} responses "
        f"{found.when}, against {own - codes.mean(counted):.1%} for all raters. "
        f"Another rater gave a score to {overturned:,} of the coded ones."
    )
    return Alert(
        message, "Have the coded responses read again, and go through the rules for codes with the rater.", found
    )


def pace(evidence: Evidence, settings: PaceSettings) -> Alert | None:
    speed = evidence.reads.speed
    if speed.mean(speed.informative) > ALWAYS_FAST:
        found, than = evidence.find_offset(speed, floor=ALWAYS_FAST, sides=1), "other raters"
    else:
        found, than = evidence.find_change(speed, direction=1), "before, allowing for the room's pace,"
    if not found:
        return None
    ratio, lower, upper = np.exp([found.size.mean, found.size.lower, found.size.upper])
    message = (
        f"{evidence.name} has read about {ratio:.1f} times as fast as {than} ({lower:.1f} to {upper:.1f}) "
        f"{found.when}, "
        f"over {found.responses:,} responses."
    )
    return Alert(message, "Speed is no fault by itself. Look at the rater's agreement over the same time.", found)


CODE_RATE = Wording(
    "Gives too many condition codes",
    "You give a condition code in place of a score more often than other raters do.",
    unit="more in 100",
    size_is="share",
)
PACE = Wording("Has speeded up", unit="times as fast", size_is="log_ratio")
DETECTORS = [
    (Detector(code_rate, "overuse of condition codes", ["codes"], wording=CODE_RATE), CodeRateSettings),
    (Detector(pace, "a quickening pace", ["seconds"], patience=inf, wording=PACE), PaceSettings),
]
