"""What raters make of the responses, and how faults change that.

This is a graded response model with halo, which is none of the models that monitoring fits: a rater sees a response's
quality plus error, and rounds it to the scale. Sizes are points of a five-point scale, which other scales stretch.
"""

from dataclasses import dataclass

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.simulation.designs import Design, Fault
from monitor.simulation.responses import ABILITY_SD, Responses
from monitor.simulation.schedule import ReadSchedule

IMPRESSION_SD = 0.17
SCORE_SD = 0.35
SEVERITY_SD = 0.08
POOL_SEVERITY_SD = 0.03  # between the pools of one rater
EXPERT_ERROR = 0.5  # as a share of a rater's


@dataclass(frozen=True)
class Judgements:
    """One entry for each read."""

    seen: Floats
    """Reads × domains: the quality that the rater sees."""
    seconds: Floats
    coded: Bools

    def spoil(self, random: np.random.Generator, fault: Fault, active: Bools, categories: int) -> None:
        """Apply a fault to the active reads."""
        size, before = fault.points * 4 / (categories - 1), self.seen[active]
        match fault.kind:
            case "drf_centrality" | "centrality_drift":
                self.seen[active] = before * (1 - size / ABILITY_SD)
            case "discrimination_drop":  # the spread of scores stays; their link to quality weakens
                link = 1 - size**2 / (2 * ABILITY_SD**2)
                guess = random.normal(0, ABILITY_SD, (len(before), 1))
                self.seen[active] = link * before + np.sqrt(max(1 - link**2, 0)) * guess
            case "halo":
                self.seen[active] = before + fault.points * (before.mean(axis=1, keepdims=True) - before)
            case "code_rate":
                self.coded[active] |= random.random(len(before)) < fault.points
            case "pace":
                self.seconds[active] *= 1 - fault.points
            case _:
                self.seen[active] = before - size


def read(
    random: np.random.Generator, design: Design, schedule: ReadSchedule, responses: Responses, pool: Ints
) -> Judgements:
    """Return what sound raters make of their reads, each of which is in the given pool."""
    raters, rater, quality = design.raters, schedule.rater, responses.quality[schedule.response]
    severity = np.append(random.normal(0, SEVERITY_SD, raters), [0, 0])[rater]
    stretch = np.append(random.lognormal(0, 0.06, raters), [1, 1])[rater]
    error = np.append(random.lognormal(0, 0.1, raters), [EXPERT_ERROR, design.engine_error])[rater]
    noise = random.normal(0, IMPRESSION_SD, (len(rater), 1)) + random.normal(0, SCORE_SD, quality.shape)
    noise *= np.where(schedule.time < 0.5, 1, design.late_error)[:, None]
    if len(design.pools) > 1:
        severity += random.normal(0, POOL_SEVERITY_SD, (raters + 2, len(design.pools)))[rater, pool] * (rater < raters)

    seconds = np.full(len(rater), np.nan)
    if design.seconds:  # everyone speeds up with practice, and better responses are longer
        own_pace = np.append(random.lognormal(0, 0.2, raters), [np.nan, np.nan])[rater]
        seconds = design.seconds * own_pace * random.lognormal(0.15 * quality.mean(axis=1) - 0.2 * schedule.time, 0.4)
    seen = stretch[:, None] * quality - severity[:, None] + error[:, None] * noise
    return Judgements(seen, seconds, responses.deserves_code[schedule.response])
