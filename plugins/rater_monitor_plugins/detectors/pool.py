"""Faults of the whole pool or of the check papers, which are no one rater's."""

from collections.abc import Iterator

import numpy as np
from pydantic import PositiveFloat

from monitor.api import Alert, DetectorSettings, PoolDetector, PoolEvidence, Wording
from rater_monitor_plugins.detectors.words import lower_or_higher, name_group

LEAST_READERS, LEAST_OTHER_PAPERS = 10, 4
STANDS_OUT, LEAST_GAP = 3.5, 0.6
"""A suspect key is so many robust SDs from the other check papers', and so many steps of the scale."""
SD_PER_MAD = 1.4826


class PoolSettings(DetectorSettings):
    share: PositiveFloat = 0.005


class KeySettings(DetectorSettings):
    share: PositiveFloat = 1e-9


def pool_drift(evidence: PoolEvidence, settings: PoolSettings) -> Iterator[Alert]:
    if change := evidence.find_change(evidence.severity):
        message = (
            f"The whole pool has scored {change.amount} {lower_or_higher(change)} against the expert than before "
            f"{change.interval} {change.when}, over {change.responses:,} reads of expert-scored responses."
        )
        advice = (
            "Check the newer expert scores first; if they are right, recalibrate the whole pool. "
            "This shift is not held against single raters."
        )
        yield Alert(message, advice, change)


def pool_bias(evidence: PoolEvidence, settings: PoolSettings) -> Iterator[Alert]:
    if gap := evidence.find_gap(evidence.severity):
        message = (
            f"Against the expert, the whole pool has scored {name_group(gap)} {gap.amount} {lower_or_higher(gap)} than "
            f"{evidence.other_groups(gap)} {gap.interval} {gap.when}, over {gap.responses:,} reads of "
            f"expert-scored responses."
        )
        advice = (
            "Either the pool or the expert treats this group differently. Have a second expert score some of its "
            "responses, then review the rubric and the training. This gap is not held against single raters."
        )
        yield Alert(message, advice, gap, about_fairness=True)


def suspect_check_paper(evidence: PoolEvidence, settings: KeySettings) -> Iterator[Alert]:
    """A suspect stands out from all check papers, and from those read at about the same time."""
    reads = evidence.reads
    differences = np.ma.masked_invalid(reads.partner_scores - reads.scores).mean(axis=1)
    usable = ~np.ma.getmaskarray(differences)
    responses, paper, readers = np.unique(reads.response_ids[usable], return_inverse=True, return_counts=True)
    papers = np.flatnonzero(readers >= LEAST_READERS / 2)
    if len(papers) <= LEAST_OTHER_PAPERS:
        return
    papers = papers[np.argsort(np.bincount(paper, np.arange(len(paper)))[papers] / readers[papers])]
    gaps = np.bincount(paper, differences.compressed())[papers] / readers[papers]
    usual = float(np.median(gaps))
    spread = SD_PER_MAD * np.median(np.abs(gaps - usual)) * (1 + 3 / len(papers))
    limit = max(STANDS_OUT * spread, LEAST_GAP * evidence.unit)
    for place in np.flatnonzero((np.abs(gaps - usual) > limit) & (readers[papers] >= LEAST_READERS)):
        nearest = np.argsort(np.abs(np.arange(len(papers)) - place), kind="stable")[1 : LEAST_OTHER_PAPERS + 1]
        if np.sum(np.abs(gaps[nearest] - gaps[place]) < limit / 2) < LEAST_OTHER_PAPERS / 2:
            response_id, gap = responses[papers[place]], gaps[place]
            message = (
                f"The key of check paper {response_id} may be wrong. Its {readers[papers[place]]} readers scored it "
                f"{abs(gap):.1f} points {'lower' if gap > 0 else 'higher'} than the key; "
                f"on other check papers the usual gap is {abs(usual):.1f}."
            )
            advice = "Have the expert look at it again, then correct or retire the key. It is not held against raters."
            yield Alert(message, advice, level="act", subject=response_id, wrong_key=True)


DRIFT = Wording(("Raters have become harsher", "Raters have become more lenient"))
BIAS = Wording(("Raters are harsher on {group}", "Raters are more lenient with {group}"))
KEY = Wording("A check paper's key may be wrong")
DETECTORS = [
    (PoolDetector(pool_drift, "a drift of the whole pool", ["criterion"], wording=DRIFT), PoolSettings),
    (PoolDetector(pool_bias, "a bias that the whole pool shares", ["criterion", "groups"], wording=BIAS), PoolSettings),
    (PoolDetector(suspect_check_paper, "the keys of check papers", ["criterion"], wording=KEY), KeySettings),
]
