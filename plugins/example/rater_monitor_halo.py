"""Halo: a rater lets one overall impression decide the score in every domain."""

import numpy as np
from pydantic import PositiveFloat

from monitor.api import Alert, DetectorSettings, Evidence, Register, Signal, hookimpl


class HaloSettings(DetectorSettings):
    tolerance: PositiveFloat = 0.25  # score points by which a sound rater's range may be narrower


def halo(evidence: Evidence, settings: HaloSettings) -> Alert | None:
    reads = evidence.reads
    # The range of a read's domain scores, against another reader's of the same response; NaN if a score is missing.
    narrowing = Signal(np.ptp(reads.partner_scores, axis=1) - np.ptp(reads.scores, axis=1))
    if not (found := evidence.find_offset(narrowing, floor=settings.tolerance, sides=1)):
        return None
    message = (
        f"{evidence.rater_id} gives nearly the same score in every domain: the range of their scores for a response "
        f"is {found.amount} narrower than other readers' {found.interval}, over {found.responses} responses."
    )
    return Alert(message, "Go through responses that are strong in one domain and weak in another.", found)


@hookimpl
def register_detectors(register: Register) -> None:
    register("halo", halo, HaloSettings)
