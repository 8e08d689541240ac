"""The rater has been off the standard all along, by enough to matter. The standard is the pool's median rater."""

from math import inf

from pydantic import PositiveFloat

from monitor.api import Alert, Detector, DetectorSettings, Evidence, Wording
from rater_monitor_plugins.detectors.words import (
    about_check_papers,
    grounds,
    lower_or_higher,
    nearer_or_farther,
    range_advice,
)


class StandingSettings(DetectorSettings):
    share: PositiveFloat = 0.008


def severity(evidence: Evidence, settings: StandingSettings) -> Alert | None:
    if not (offset := evidence.find_offset(evidence.severity)):
        return None
    message = (
        f"{evidence.name} has scored {offset.amount} {lower_or_higher(offset)} than the typical rater "
        f"{grounds(evidence, offset)}"
    )
    return Alert(
        message, "Recalibrate the rater on anchor papers, and consider rescoring the listed responses.", offset
    )


def centrality(evidence: Evidence, settings: StandingSettings) -> Alert | None:
    if not (offset := evidence.find_offset(evidence.centrality)):
        return None
    message = (
        f"{evidence.name} has scored {offset.amount} {nearer_or_farther(offset)} than the typical rater "
        f"{grounds(evidence, offset)}"
    )
    return Alert(message, f"{range_advice(offset)}, and consider rescoring the listed responses.", offset)


def low_discrimination(evidence: Evidence, settings: StandingSettings) -> Alert | None:
    if not (offset := evidence.find_offset(evidence.disagreement, sides=1)):
        return None
    message = (
        f"{evidence.name} tells good work from poor less well than the typical rater: their scores have carried "
        f"{offset.amount} of extra error {grounds(evidence, offset)}{about_check_papers(evidence, offset)}"
    )
    advice = "Retrain the rater on the rubric, and consider rescoring the listed responses."
    return Alert(message, advice, offset, domains=tuple(filter(None, evidence.domains_affected(offset))))


SEVERITY = Wording(
    ("Harsh all along", "Lenient all along"),
    ("You score about {points} lower than other raters do.", "You score about {points} higher than other raters do."),
)
CENTRALITY = Wording(
    ("Central all along", "Extreme all along"),
    (
        "You give the highest and lowest scores less often than the work deserves.",
        "You give the highest and lowest scores more often than the work deserves.",
    ),
)
DISCRIMINATION = Wording(
    "Less accurate all along",
    "Your scores match other reads of the same responses less well than most raters' do.",
    measure="discrimination",
)
DETECTORS = [
    (Detector(severity, "standing severity", patience=inf, wording=SEVERITY), StandingSettings),
    (
        Detector(centrality, "standing centrality", ["three_categories"], patience=inf, wording=CENTRALITY),
        StandingSettings,
    ),
    (Detector(low_discrimination, "low discrimination", patience=inf, wording=DISCRIMINATION), StandingSettings),
]
