"""Decides which fault explains the evidence, and whose it is.

One fault trips several detectors: bias against half the writers also moves the rater's mean and adds disagreement.
And a gap between two raters is evidence against both.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce
from math import log

import numpy as np

from monitor.detection.residuals.reads import RaterReads
from monitor.detection.review.detectors import EnabledDetector, Examine, Look
from monitor.detection.sequential.findings import Finding
from monitor.detection.sequential.series import Allowance, Disagreement, allowance_for
from monitor.records.results import Level

LEAD = log(5)
"""How much better than the next an explanation must be."""
SENT_BONUS = log(100)
"""An alert that has been sent gives way only to a much better explanation."""
OVERWHELMING = log(1e6)
"""With this much evidence to spare, someone must be told even if the kind of fault is unclear."""
LEFTOVER = 0.6
"""A second fault must be this share of the first's size, or it may be only what the first's fit left over."""
SECOND_FAULT = log(20)
"""For the same reason, it needs this much more evidence than a first."""
MOST_FAULTS = 6
LEAST_PARTNER_SHARE = 0.15
OWN_FAULT_ODDS = log(50)
NEARLY_AS_WELL = "Another kind of fault would explain this nearly as well."


def weigh(
    examine: Examine, detectors: Sequence[EnabledDetector], reads: RaterReads, acting: Collection[object]
) -> list[Look]:
    """Run the detectors. Accept the best explanation, take its effect out of the reads, and run the rest again.

    `acting` holds the identities of the alerts that have been sent. A detector of gaps is run again after its own, so
    it can find a second. Each detector's last look comes after its others.
    """
    looks = examine(detectors, reads, 0.0)
    settled, undecided = [each for each in looks if not each.finding], [each for each in looks if each.finding]
    leftover, with_good_news = 0.0, reads
    after: Level | None = None

    def lead(one: Look, other: Look) -> float:
        return _lead(examine, reads, one, other) + SENT_BONUS * ((one.identity in acting) - (other.identity in acting))

    for _ in range(MOST_FAULTS):
        if not (rivals := _rivals(undecided)):
            break
        winner = reduce(lambda best, each: best if lead(best, each) >= 0 else each, rivals)
        others = (each for each in rivals if _cause(_finding(each)) != _cause(_finding(winner)))
        close = [
            each for each in others if lead(winner, each) < LEAD and not _stands_without(examine, reads, winner, each)
        ]
        clearest = max([winner, *close], key=lambda each: each.surplus)
        if is_clear := not close or clearest.surplus >= OVERWHELMING:
            winner = winner if winner.identity in acting else clearest
        best = _finding(winner)
        alike = [each for each in rivals if _cause(_finding(each)) == _cause(best)]
        settled += [each if is_clear or each.identity in acting else each.doubted(NEARLY_AS_WELL) for each in alike]
        after = "act" if "act" in (after, winner.level) else "watch"
        is_good_news = bool(winner.alert and winner.alert.good_news)
        waits = (best.level if is_good_news else winner.level) != "act" or not (is_clear or winner.identity in acting)

        before, reads = reads, without(reads, best)
        leftover = max(leftover, LEFTOVER * abs(best.size.mean) * (best.domain is None))
        if not is_good_news:  # taking an improvement out would make a standing fault
            with_good_news = reads if with_good_news is before else without(with_good_news, best)
        again = [each for each in undecided if each not in alike or best.attribute]
        is_offset = [_finding(each).pattern.shape == "offset" for each in again]
        looks = [
            replace(look, after=after)
            for offsets, its_reads in ((False, reads), (True, with_good_news))
            for look in examine(
                [each.detector for each, it in zip(again, is_offset, strict=True) if it == offsets], its_reads, leftover
            )
        ]
        known = {each.identity for each in settled if each.finding}
        looks = [each for each in looks if not each.finding or each.identity not in known]
        settled += [each for each in looks if not each.finding]
        undecided = [
            each.doubted("Another kind of fault may explain this.")
            if (waits or each.surplus < SECOND_FAULT) and each.identity not in acting
            else each
            for each in looks
            if each.finding
        ]
    return settled + undecided


def without(reads: RaterReads, finding: Finding) -> RaterReads:
    """Return the reads as they would be without a finding's fault."""
    if isinstance(finding.series, Disagreement):  # added error spreads scores more widely, which is no fault of its own
        series = reads.centrality, reads.centrality.on_compared()
        everything, compared = (each.contrast(finding.affected, finding.baseline).estimate for each in series)
        reads = reads.widened(finding.affected, (min(everything, 0), min(compared, 0)))
    return reads.allowing(_allowance(reads, finding))


def main_partner(reads: RaterReads, finding: Finding) -> str | None:
    """Return the person, or for a team the team, whose reads a finding most rests on, if they could be the cause."""
    table = reads.table
    is_key = reads.gather(lambda pool, each: pool.pool.ledger.is_criterion[each], table.partner_read)
    weight = finding.series.observations(None)[1] * finding.affected
    names, partner = np.unique(reads.partners if reads.about == "person" else reads.partner_teams, return_inverse=True)
    load = np.bincount(partner, weight * table.partner_share * ~is_key) * (names != "")
    return str(names[load.argmax()]) if load.max() > LEAST_PARTNER_SHARE * weight.sum() else None


def is_own_fault(finding: Finding, own: Look, partner: Look) -> bool:
    """Weigh a rater against their partner, on what each shows beside everyone else.

    It is the rater's fault if it shows there too, or if the partner is sound there.
    """
    mirrored = 1 if isinstance(finding.series, Disagreement) else -1
    return _support(finding, own, 1) - min(_support(finding, partner, mirrored, 2 / 3), 0) >= OWN_FAULT_ODDS


def _support(finding: Finding, look: Look, sign: int, share: float = 1.0) -> float:
    """Return the log likelihood ratio, in a look's reads, of a share of the finding's effect against none."""
    if look.evidence is None or look.tested is None:
        return 0.0
    seen = look.tested.part(finding.domain).on_compared().contrast(*look.evidence.sets.split(finding.pattern))
    return seen.support(sign * share * finding.contrast.estimate)


def _rivals(looks: list[Look]) -> list[Look]:
    """Return the findings that say what they do to scores: changes and gaps first, and then standing differences."""
    rivals = [each for each in looks if _finding(each).series.explains_scores]
    rivals = [each for each in rivals if _finding(each).pattern.shape != "offset"] or rivals
    plainer = {(_finding(each).series.name, _finding(each).pattern.shape) for each in rivals}
    return [
        each
        for each in rivals
        if (_finding(each).series.resembles or None, _finding(each).pattern.shape) not in plainer
    ]


def _lead(examine: Examine, reads: RaterReads, one: Look, other: Look) -> float:
    """Return the log odds of one explanation against another.

    Tests of a mean and of a spread treat outliers differently, so those are compared by what each leaves the other.
    """
    if isinstance(_finding(one).series, Disagreement) != isinstance(_finding(other).series, Disagreement):
        pairs = (one, other), (other, one)
        one, other = (
            examine([look.detector], reads.allowing(_allowance(reads, _finding(rival))), 0.0)[0]
            for look, rival in pairs
        )
    return float(np.nan_to_num(one.log_evidence - other.log_evidence))


def _stands_without(examine: Examine, reads: RaterReads, look: Look, rival: Look) -> bool:
    """Two faults may be about as evident as each other, and both be there."""
    leftover = LEFTOVER * abs(_finding(rival).size.mean)
    return examine([look.detector], without(reads, _finding(rival)), leftover)[0].level == "act"


def _allowance(reads: RaterReads, finding: Finding) -> Allowance:
    series, effect = finding.series if finding.domain is None else reads.disagreement, float(finding.draws.mean())
    return allowance_for(series, finding.domain, effect, finding.affected, finding.baseline).over(len(reads.domains))


def _finding(look: Look) -> Finding:
    assert look.finding is not None
    return look.finding


def _cause(finding: Finding) -> tuple[object, ...]:
    """Two detectors that find the same pattern in the same signal do not compete."""
    return finding.series.name or id(finding.series), finding.pattern.shape, finding.attribute, finding.group
