"""The rule for a response's final score: in each domain, the resolution if there is one, else the mean of the reads."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.detection.residuals.pool import PoolScores
from monitor.ratings.ledger import Ledger, Numbering
from monitor.ratings.rows import Rows
from monitor.settings.detection import RescoringSettings

ReadKey = tuple[str, str, str]
"""The pool, the response and the rater."""


class FinalScores(NamedTuple):
    """Responses × domains, with NaN where there is no score."""

    from_reads: Floats
    """What the score is, or was, without a resolution."""
    resolution: Floats
    counted_reads: Ints
    """The reads that make `from_reads`."""


def final_scores(
    scores: PoolScores, resolutions: Rows, requested: Iterable[ReadKey], rule: RescoringSettings
) -> FinalScores:
    """`resolutions` are the pool's own. Any that its ledger has yet to take in are passed over."""
    ledger, domains = scores.pool.ledger, len(scores.domains)
    size, count = len(ledger), len(ledger.responses)
    response, is_automated = ledger.response[:size], ledger.is_automated[:size]
    counts = ~ledger.is_criterion[:size] & ~ledger.is_check[:size]
    if not rule.count_requested:
        counts &= ~_is_among(ledger, requested)
    if not rule.count_automated:
        is_by_a_person = ~is_automated & counts & (ledger.is_scored[:size] | ledger.codes[:size].any(axis=1))
        counts &= ~(is_automated & np.isin(response, response[is_by_a_person]))
    reads = np.flatnonzero(counts & ~np.isnan(scores.mean[:size]))

    is_usable, totals, counted = ~np.isnan(scores.scores[reads]), *np.zeros((2, count, domains))
    np.add.at(totals, response[reads], np.where(is_usable, ledger.scores[reads, :domains], 0))
    np.add.at(counted, response[reads], is_usable)

    resolution = np.full((count, len(ledger.domains)), np.nan)
    is_known = np.array([each in ledger.responses.numbers for each in resolutions.response_id], bool)
    resolving = resolutions[is_known & np.isin(resolutions.domain, scores.domains) & ~np.isnan(resolutions.score)]
    resolving = resolving[np.argsort(resolving.rated_at, kind="stable")]  # the latest stands
    resolution[_numbers(ledger.responses, resolving.response_id), _numbers(ledger.domains, resolving.domain)] = (
        resolving.score
    )
    return FinalScores(totals / np.where(counted > 0, counted, np.nan), resolution[:, :domains], reads)


def _numbers(numbering: Numbering[str], labels: Iterable[str]) -> Ints:
    return np.fromiter(map(numbering.numbers.__getitem__, labels), np.int64)


def _is_among(ledger: Ledger, reads: Iterable[ReadKey]) -> Bools:
    responses, raters, size = ledger.responses.numbers, ledger.raters.numbers, len(ledger)
    keys = [
        responses[response] * len(raters) + raters[rater]
        for pool, response, rater in reads
        if pool == ledger.pool and response in responses and rater in raters
    ]
    return np.isin(ledger.response[:size] * len(raters) + ledger.rater[:size], keys)
