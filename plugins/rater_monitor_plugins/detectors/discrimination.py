"""The rater has become worse, or better, at telling good work from poor."""

from math import inf
from typing import Literal

from pydantic import PositiveFloat

from monitor.api import Alert, Detector, DetectorSettings, Evidence, Finding, Wording
from rater_monitor_plugins.detectors.words import about_check_papers, grounds


class DropSettings(DetectorSettings):
    share: PositiveFloat = 0.17


class GainSettings(DetectorSettings):
    level: Literal["watch"] = "watch"
    share: PositiveFloat = 0.05


def discrimination_drop(evidence: Evidence, settings: DropSettings) -> Alert | None:
    if not (change := evidence.find_change(evidence.disagreement, direction=1)):
        return None
    domains = evidence.domains_affected(change)
    message = (
        f"{evidence.name} has been less able to tell good work from poor: their scores have strayed from other "
        f"reads by an extra {change.amount.removeprefix('about ')} or so {grounds(evidence, change)}"
        f"{about_check_papers(evidence, change)}{_before_and_after(evidence, change, domains)}"
    )
    advice = "Ask about fatigue, pace and distractions, retrain on anchor papers, and rescore the listed responses."
    return Alert(message, advice, change, domains=tuple(filter(None, domains)))


def discrimination_gain(evidence: Evidence, settings: GainSettings) -> Alert | None:
    if not (change := evidence.find_change(evidence.disagreement, direction=-1)):
        return None
    domains = evidence.domains_affected(change)
    message = (
        f"{evidence.name} has become better at telling good work from poor, shedding {change.amount} of error "
        f"{grounds(evidence, change)}{_before_and_after(evidence, change, domains)}"
    )
    advice = "Nothing needs putting right. The rater may be a candidate for team lead."
    return Alert(message, advice, change, domains=tuple(filter(None, domains)), good_news=True)


def _before_and_after(evidence: Evidence, change: Finding, domains: tuple[str, ...]) -> str:
    if not (around := evidence.discrimination_around(change, domains)):
        return ""
    before, after = around
    where = f" in {', '.join(domains)}" if any(domains) else ""
    return (
        f" Discrimination (d){where} went from {before.mean:.1f} ({before.lower:.1f} to {before.upper:.1f}) "
        f"to {after.mean:.1f} ({after.lower:.1f} to {after.upper:.1f})."
    )


DROP = Wording(
    "Has become less accurate",
    "Your scores have been matching other reads of the same responses less well than before.",
    measure="discrimination",
)
GAIN = Wording("Has become more accurate")
DETECTORS = [
    (Detector(discrimination_drop, "a loss of discrimination", patience=inf, wording=DROP), DropSettings),
    (Detector(discrimination_gain, "a gain in discrimination", patience=inf, wording=GAIN), GainSettings),
]
