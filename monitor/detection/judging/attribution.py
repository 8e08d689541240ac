"""Decides which fault explains the evidence, and whose it is.

One fault trips several detectors: bias against half the writers also moves the rater's mean and adds disagreement.
And a gap between two raters is evidence against both.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import reduce
from math import log

import numpy as np

from monitor.detection.evidence.findings import Finding
from monitor.detection.evidence.reads import RaterReads
from monitor.detection.evidence.signals import Disagreement
from monitor.detection.judging.panel import Detector, Trial
from monitor.detection.tracking.state import Case
from monitor.records.results import Level

Examine = Callable[[Detector, RaterReads, float], Trial]

LEAD = log(5)
"""How much better than the next an explanation must be."""
STANDING_BONUS = log(100)
"""An alert that has been sent gives way only to a much better explanation."""
LEFTOVER = 0.6
"""A second fault must be this share of the first's size, or it may be only what the first's fit left over."""
LOPSIDED = 0.5
LEAST_PARTNER_SHARE = 0.15
OWN_FAULT_ODDS = log(50)


def is_rival(trial: Trial) -> bool:
    """Whether a trial found a change or a gap in one of the signals that such faults all disturb."""
    alert = trial.alert
    if alert is None or alert.finding is None or alert.good_news:
        return False
    return alert.finding.pattern.shape != "offset" and bool(alert.finding.series.name)


def weigh(
    examine: Examine, detectors: Collection[Detector], reads: RaterReads, acting: Collection[str]
) -> dict[str, Trial]:
    """Run the detectors. Accept the best explanation, take its effect out of the reads, and run the rest again."""
    trials = {detector.name: examine(detector, reads, 0.0) for detector in detectors}
    undecided = {name for name, trial in trials.items() if trial.alert and trial.alert.finding}
    leftover = 0.0
    after: Level | None = None

    def lead(one: str, other: str) -> float:
        return _lead(examine, reads, trials[one], trials[other]) + STANDING_BONUS * (
            (one in acting) - (other in acting)
        )

    while rivals := [name for name in sorted(undecided) if is_rival(trials[name])]:
        if len(rivals) > 1 and _is_lopsided(reads):
            causes = {name: _cause(_finding(trials[name])) for name in rivals}
            twins = {("centrality", shape) for series, shape in causes.values() if series == "severity"}
            rivals = [name for name in rivals if causes[name] not in twins]
        winner = reduce(lambda best, name: best if lead(best, name) >= 0 else name, rivals)
        best = _finding(trials[winner])
        alike = [name for name in rivals if _cause(_finding(trials[name])) == _cause(best)]
        margin = min((lead(winner, name) for name in rivals if name not in alike), default=np.inf)
        for name in alike:
            if name not in acting and margin < LEAD:
                trials[name] = trials[name].doubted("Another kind of fault would explain this nearly as well.")
        undecided.difference_update(alike)
        after = "act" if "act" in (after, trials[winner].level()) else "watch"
        reads, leftover = _without(reads, best), max(leftover, LEFTOVER * abs(best.size.mean) * (best.domain is None))
        if isinstance(best.series, Disagreement):  # scores that follow quality less closely also flatten the curve
            flattening = reads.centrality.contrast(*reads.split(best.pattern)).estimate
            reads = reads.shifted("centrality", flattening * best.affected)
        for name in sorted(undecided):
            trial = replace(examine(trials[name].detector, reads, leftover), after=after)
            if _is_offset(trials[name]):  # whether a standing fault has ended is judged on the reads as they are
                trial = replace(trial, tested=trials[name].tested)
            waits = trials[winner].level() != "act" and name not in acting and is_rival(trial)
            trials[name] = trial.doubted("Another kind of fault may explain this.") if waits else trial
    return trials


def _lead(examine: Examine, reads: RaterReads, one: Trial, other: Trial) -> float:
    """Return the log odds of one explanation against another.

    Tests of a mean and of a spread tame outliers differently, so those are compared by what each leaves the other.
    """
    if isinstance(_finding(one).series, Disagreement) != isinstance(_finding(other).series, Disagreement):
        pairs = (one, other), (other, one)
        one, other = (examine(trial.detector, _without(reads, _finding(rival)), 0.0) for trial, rival in pairs)
    return float(np.nan_to_num(one.log_evidence - other.log_evidence))


def is_correction(trial: Trial, cases: Collection[Case]) -> bool:
    """Whether a trial found only that a rater with a standing fault has moved back towards the standard."""
    if not is_rival(trial) or (change := _finding(trial)).pattern.shape != "change":
        return False
    standing = (case for case in cases if case.pattern and case.pattern.shape == "offset")
    return any(
        case.series == change.series.name
        and case.points * change.size.mean < 0
        and abs(change.size.mean) < 2 * abs(case.points)
        for case in standing
    )


def main_partner(reads: RaterReads, finding: Finding) -> int | None:
    """Return the rater whose reads a finding most rests on, if they are enough of it to be the cause."""
    table = reads.table
    weight = table["severity_weight"] * finding.affected
    by_peer = weight * table["partner_share"] * ~reads.ledger.is_criterion[table["partner_read"]]
    load = np.bincount(reads.partners, by_peer)
    return int(load.argmax()) if load.max() > LEAST_PARTNER_SHARE * weight.sum() else None


def is_own_fault(finding: Finding, own: tuple[RaterReads, Trial], partner: tuple[RaterReads, Trial]) -> bool:
    """Weigh a rater against their partner, on what each shows beside everyone else.

    It is the rater's fault if it shows there too, or if the partner is sound there.
    """
    mirrored = 1 if isinstance(finding.series, Disagreement) else -1
    own_support, partner_support = _support(finding, *own, 1), _support(finding, *partner, mirrored)
    return own_support - min(partner_support, 0) >= OWN_FAULT_ODDS


def _support(finding: Finding, reads: RaterReads, trial: Trial, sign: int) -> float:
    """Return the log likelihood ratio, in these reads, of the finding's effect against none."""
    if trial.tested is None:
        return 0.0
    seen, size = trial.tested.part(finding.domain).contrast(*reads.split(finding.pattern)), finding.effect.estimate
    return (sign * seen.estimate * size - size**2 / 2) / seen.error**2


def _is_lopsided(reads: RaterReads) -> bool:
    """Whether responses lie so far to one end of the scale that more central and harsher, or more lenient, are alike.

    The fault is then called severity, which is what the scores show.
    """
    weight, lean = reads.table["severity_weight"], reads.table["lean"]
    return bool((weight @ lean) ** 2 > LOPSIDED * weight.sum() * (weight @ lean**2))


def _is_offset(trial: Trial) -> bool:
    return bool(trial.alert and trial.alert.finding and trial.alert.finding.pattern.shape == "offset")


def _finding(trial: Trial) -> Finding:
    assert trial.alert is not None and trial.alert.finding is not None  # noqa: PT018
    return trial.alert.finding


def _cause(finding: Finding) -> tuple[str, str]:
    return finding.series.name, finding.pattern.shape


def _without(reads: RaterReads, finding: Finding) -> RaterReads:
    if not isinstance(finding.series, Disagreement):
        return reads.shifted(finding.series.name, finding.effect.estimate * finding.affected)
    overall = reads.disagreement.contrast(*reads.split(finding.pattern))
    return reads.steadied(np.exp(overall.estimate * finding.affected)[:, None])
