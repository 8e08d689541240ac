"""Differential rater functioning: the rater treats one group of writers unlike the others."""

from typing import Literal

from pydantic import PositiveFloat

from monitor.api import Alert, DetectorSettings, Evidence, Finding, posterior_interval
from rater_monitor_plugins.detectors.words import grounds, lower_or_higher, nearer_or_farther

ADVICE = (
    "Have a senior rater rescore the listed responses blind before you draw conclusions, "
    "then go through the examples with the rater."
)


class Settings(DetectorSettings):
    share: PositiveFloat = 0.25
    rule: Literal["sequential", "paper"] = "sequential"
    """The paper's rule is for comparison only: repeated at each refit, it accuses many sound raters."""


class CentralitySettings(Settings):
    share: PositiveFloat = 0.18


def drf_severity(evidence: Evidence, settings: Settings) -> Alert | None:
    if settings.rule == "paper":
        return _interval_excludes_zero(evidence, "drf_severity", "severity")
    gap = evidence.find_gap(evidence.severity)
    return _alert(evidence, gap, lower_or_higher(gap)) if gap else None


def drf_centrality(evidence: Evidence, settings: CentralitySettings) -> Alert | None:
    if settings.rule == "paper":
        return _interval_excludes_zero(evidence, "drf_centrality", "log centrality")
    gap = evidence.find_gap(evidence.centrality)
    return _alert(evidence, gap, nearer_or_farther(gap)) if gap else None


def _alert(evidence: Evidence, gap: Finding, direction: str) -> Alert:
    message = (
        f"{evidence.rater_id} has scored group {gap.group} {gap.amount} {direction} "
        f"than {evidence.other_groups(gap.group)} {grounds(gap)}"
    )
    return Alert(message, ADVICE, gap, about_fairness=True)


def _interval_excludes_zero(evidence: Evidence, parameter: str, words: str) -> Alert | None:
    reference, *focal = evidence.model_groups or ("",)
    for group, draws in zip(focal, evidence.draws[parameter].T, strict=False):
        gap = posterior_interval(draws)
        if gap.lower * gap.upper > 0 and (evidence.reads.groups == group).sum() >= 10:
            message = (
                f"{evidence.rater_id}'s {words} for group {group} differs from that for group {reference} by "
                f"{gap.mean:.2f} logits ({gap.lower:.2f} to {gap.upper:.2f}). This rule has no false-alarm budget."
            )
            return Alert(message, ADVICE, level="act", about_fairness=True)
    return None
