"""The rule for a response's final score: in each domain, the resolution if there is one, else the mean of the reads."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.detection.residuals.pool import PoolScores
from monitor.ratings.ledger import Ledger, Numbering
from monitor.ratings.rows import Rows
from monitor.records.rereads import Reread
from monitor.settings.detection import RescoringSettings


class FinalScores(NamedTuple):
    """Responses × domains, with NaN where there is no score."""

    from_reads: Floats
    """What the score is, or was, without a resolution."""
    resolution: Floats
    counted_reads: Ints
    """The reads that make `from_reads`."""


def final_scores(scores: PoolScores, rows: Rows, rereads: Iterable[Reread], rule: RescoringSettings) -> FinalScores:
    """`rows` are the pool's own."""
    ledger, domains = scores.pool.ledger, len(scores.domains)
    size, count = len(ledger), len(ledger.responses)
    response, is_automated = ledger.response[:size], ledger.is_automated[:size]
    counts = ~ledger.is_criterion[:size] & ~ledger.is_check[:size]
    if not rule.count_requested:
        counts &= ~_is_requested(ledger, rows, rereads)
    if not rule.count_automated:
        is_by_a_person = ~is_automated & counts & (ledger.is_scored[:size] | ledger.codes[:size].any(axis=1))
        counts &= ~(is_automated & np.isin(response, response[is_by_a_person]))
    reads = np.flatnonzero(counts & ~np.isnan(scores.mean[:size]))

    is_usable, totals, counted = ~np.isnan(scores.scores[reads]), *np.zeros((2, count, domains))
    np.add.at(totals, response[reads], np.where(is_usable, ledger.scores[reads, :domains], 0))
    np.add.at(counted, response[reads], is_usable)

    resolution = np.full((count, len(ledger.domains)), np.nan)
    resolving = rows[(rows.read_type == "resolution") & ~np.isnan(rows.score)]
    resolving = resolving[np.argsort(resolving.rated_at, kind="stable")]  # the latest stands
    resolution[numbers(ledger.responses, resolving.response_id), numbers(ledger.domains, resolving.domain)] = (
        resolving.score
    )
    return FinalScores(totals / np.where(counted > 0, counted, np.nan), resolution[:, :domains], reads)


def numbers(numbering: Numbering[str], labels: Iterable[str]) -> Ints:
    return np.fromiter(map(numbering.numbers.__getitem__, labels), np.int64)


def _is_requested(ledger: Ledger, rows: Rows, rereads: Iterable[Reread]) -> Bools:
    """Whether each read is one that the platform marks as requested, or that answered a request."""
    marked = rows.read_reason == "requested"
    pairs = [*zip(rows.response_id[marked], rows.rater_id[marked], strict=True)]
    pairs += [(each.response_id, each.answered_by) for each in rereads if each.pool == ledger.pool and each.answered_by]
    responses, raters = ledger.responses.numbers, ledger.raters.numbers
    keys = [responses[a] * len(raters) + raters[b] for a, b in pairs if a in responses and b in raters]
    is_requested = np.isin(ledger.response[: len(ledger)] * len(raters) + ledger.rater[: len(ledger)], keys)
    return np.asarray(is_requested & ~ledger.is_automated[: len(ledger)])
