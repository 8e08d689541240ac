"""The rater has changed, for every group alike."""

from pydantic import PositiveFloat

from monitor.api import Alert, DetectorSettings, Evidence
from rater_monitor_plugins.detectors.words import grounds, lower_or_higher, nearer_or_farther, range_advice


class SeveritySettings(DetectorSettings):
    share: PositiveFloat = 0.35


class CentralitySettings(DetectorSettings):
    share: PositiveFloat = 0.02


def severity_drift(evidence: Evidence, settings: SeveritySettings) -> Alert | None:
    if not (change := evidence.find_change(evidence.severity)):
        return None
    message = f"{evidence.rater_id} has scored {change.amount} {lower_or_higher(change)} than before {grounds(change)}"
    advice = "Recalibrate the rater on anchor papers, go through the examples, and rescore the listed responses."
    return Alert(message, advice, change)


def centrality_drift(evidence: Evidence, settings: CentralitySettings) -> Alert | None:
    if not (change := evidence.find_change(evidence.centrality)):
        return None
    message = (
        f"{evidence.rater_id} has scored {change.amount} {nearer_or_farther(change)} than before {grounds(change)}"
    )
    return Alert(message, f"{range_advice(change)}, and rescore the listed responses.", change)
