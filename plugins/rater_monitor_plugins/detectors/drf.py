"""Differential rater functioning: the rater treats one group of writers unlike the others."""

from math import inf
from typing import Literal

from pydantic import PositiveFloat

from monitor.api import Alert, Detector, DetectorSettings, Evidence, Finding, Wording, posterior_interval
from rater_monitor_plugins.detectors.words import grounds, lower_or_higher, name_group, nearer_or_farther

ADVICE = (
    "Have a senior rater rescore the listed responses blind before you draw conclusions, "
    "then go through the examples with the rater."
)


class DrfSettings(DetectorSettings):
    share: PositiveFloat = 0.26
    rule: Literal["sequential", "paper"] = "sequential"
    """The paper's rule is for comparison only: repeated at each refit, it accuses many sound raters."""


class DrfCentralitySettings(DrfSettings):
    share: PositiveFloat = 0.18


def drf_severity(evidence: Evidence, settings: DrfSettings) -> Alert | None:
    if settings.rule == "paper":
        return _interval_excludes_zero(evidence, "drf_severity", "severity")
    gap = evidence.find_gap(evidence.severity)
    return _alert(evidence, gap, lower_or_higher(gap)) if gap else None


def drf_centrality(evidence: Evidence, settings: DrfCentralitySettings) -> Alert | None:
    if settings.rule == "paper":
        return _interval_excludes_zero(evidence, "drf_centrality", "log centrality")
    gap = evidence.find_gap(evidence.centrality)
    return _alert(evidence, gap, nearer_or_farther(gap)) if gap else None


def _alert(evidence: Evidence, gap: Finding, direction: str) -> Alert:
    message = (
        f"{evidence.name} has scored {name_group(gap)} {gap.amount} {direction} "
        f"than {evidence.other_groups(gap)} {grounds(evidence, gap)}"
    )
    return Alert(message, ADVICE, gap, about_fairness=True)


def _interval_excludes_zero(evidence: Evidence, parameter: str, words: str) -> Alert | None:
    reference, *focal = evidence.model_groups or ("",)
    for group, draws in zip(focal, evidence.draws[parameter].T, strict=False):
        gap = posterior_interval(draws)
        if gap.lower * gap.upper > 0 and (evidence.reads.groups == group).sum() >= 10:
            message = (
                f"{evidence.name}'s {words} for group {group} differs from that for group {reference} by "
                f"{gap.mean:.2f} logits ({gap.lower:.2f} to {gap.upper:.2f}). This rule has no false-alarm budget."
            )
            return Alert(message, ADVICE, level="act", about_fairness=True)
    return None


SEVERITY = Wording(
    ("Harsher on {group}", "More lenient with {group}"),
    (
        "You have scored writers in {group} about {points} lower than other writers whose work is as good.",
        "You have scored writers in {group} about {points} higher than other writers whose work is as good.",
    ),
    measure="severity",
)
CENTRALITY = Wording(
    ("More central for {group}", "More extreme for {group}"),
    (
        "For writers in {group}, you have kept nearer the middle of the scale than for other writers.",
        "For writers in {group}, you have gone farther toward the ends of the scale than for other writers.",
    ),
    measure="centrality",
)
DETECTORS = [
    (Detector(drf_severity, "severity towards one group", ["groups"], patience=inf, wording=SEVERITY), DrfSettings),
    (
        Detector(
            drf_centrality,
            "centrality towards one group",
            ["groups", "three_categories"],
            patience=inf,
            wording=CENTRALITY,
        ),
        DrfCentralitySettings,
    ),
]
