"""Phrases that the detectors share."""

from monitor.api import Finding


def grounds(finding: Finding) -> str:
    """Such as "(0.2 to 0.6) since about Tuesday 3 March 14:00 UTC, over 86 double-scored responses."."""
    return f"{finding.interval} {finding.when}, over {finding.responses:,} double-scored responses."


def lower_or_higher(finding: Finding) -> str:
    return "lower" if finding.size.mean > 0 else "higher"


def nearer_or_farther(finding: Finding) -> str:
    return "nearer the middle of the scale" if finding.size.mean > 0 else "farther from the middle of the scale"


def range_advice(finding: Finding) -> str:
    if finding.size.mean > 0:
        return "Go through anchor papers for the top and bottom scores with the rater"
    return "Go through anchor papers for the middle scores with the rater"
