"""Phrases that the detectors share."""

from math import log

from monitor.api import Evidence, Finding


def grounds(evidence: Evidence, finding: Finding) -> str:
    """Such as "(0.2 to 0.6) since about Tuesday 3 March 14:00 UTC, over 86 double-scored responses."."""
    where = f" in {' and '.join(finding.pools)}" if finding.pools else ""
    responses = f"{finding.responses:,} responses, {finding.compared:,} of them double-scored"
    if finding.compared == finding.responses:
        responses = f"{finding.responses:,} double-scored responses"
    scale = f" Points are those of {evidence.pool}." if (evidence.reads.table.points != 1).any() else ""
    return f"{finding.interval}{where} {finding.when}, over {responses}.{scale}"


def about_check_papers(evidence: Evidence, finding: Finding) -> str:
    """Point out check papers since the onset that are three times as likely without the fault as with it."""
    checks = evidence.reads.is_check & evidence.sets.timeline.since(finding.pattern.onset)
    seen = finding.series.contrast(checks, None if finding.baseline is None else finding.baseline & ~checks)
    if checks.sum() < 3 or seen.support(finding.contrast.estimate) > -log(3):
        return ""
    return " Their check papers do not show it, so they may be taking more care over those."


def name_group(finding: Finding) -> str:
    """Such as "group B", or "group learner (language)"."""
    return f"group {finding.group}" + f" ({finding.attribute})" * (finding.attribute != "group")


def lower_or_higher(finding: Finding) -> str:
    return "lower" if finding.size.mean > 0 else "higher"


def nearer_or_farther(finding: Finding) -> str:
    return "nearer the middle of the scale" if finding.size.mean > 0 else "farther from the middle of the scale"


def range_advice(finding: Finding) -> str:
    if finding.size.mean > 0:
        return "Go through anchor papers for the top and bottom scores with the rater"
    return "Go through anchor papers for the middle scores with the rater"
