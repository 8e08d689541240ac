"""Which responses a fault may have changed, and which show it best."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from monitor._util.arrays import Floats
from monitor.detection.evidence import Evidence
from monitor.detection.residuals.predictive import mean_over_domains
from monitor.detection.residuals.reads import RaterReads
from monitor.detection.review.cases import Case
from monitor.detection.sequential.findings import Finding
from monitor.detection.sequential.series import Signal
from monitor.records.results import Example

EXAMPLES = 3
SHARES = (np.arange(9) + 0.5) / 9


def examples(reads: RaterReads, finding: Finding | None) -> tuple[Example, ...]:
    """Return the responses on which a fault shows most; with none, those farthest from their other reads."""
    table = reads.table
    telling = np.abs(table.gap)
    if finding is not None and isinstance(finding.series, Signal):
        telling = np.sign(finding.size.mean) * finding.series.winsorised * finding.series.precision + 1e-6 * telling
    usable = np.flatnonzero(table.is_compared if finding is None else table.is_compared & finding.affected)
    best = usable[np.argsort(-telling[usable], kind="stable")[:EXAMPLES]]
    chosen, order = reads.only(np.isin(np.arange(len(reads)), best)), np.argsort(np.argsort(best))
    score, groups = (
        mean_over_domains(chosen.scores),
        chosen.groups_in(finding.attribute) if finding and finding.attribute else chosen.groups,
    )
    expected = score - (chosen.table.mean + chosen.table.level - chosen.table.others) / chosen.table.points
    return tuple(
        Example(
            pool=chosen.pools[n],
            response_id=chosen.response_ids[n],
            group=groups[n] or None,
            score=score[n],
            expected=expected[n],
        )
        for n in order
    )


def rescore_list(evidence: Evidence, case: Case) -> list[dict[str, Any]]:
    """Return the live responses scored under a fault, by the chance that it changed a score.

    Each has the fields of a `Rescore`. A score stands for an impression within half a step of it. Undoing
    the fault moves that impression, by each of the posterior's equally likely sizes in turn.
    """
    reads, table = evidence.reads, evidence.reads.table
    if case.pattern is None or case.good_news or evidence.tested is None:
        return []
    listed = evidence.sets.split(case.pattern)[0] & table.is_scored & ~table.is_check
    listed &= ~reads.gather(lambda pool, each: pool.is_settled(pool.pool.ledger.response[each]))
    listed &= table.arrival <= (np.inf if case.retrained is None else case.retrained)

    scales = [[scale for scale in each.model.scales if scale] for each in reads.pool_scores]
    limits = np.array(
        [
            [min(s.points[0] for s in each), max(s.points[-1] for s in each), min(s.step for s in each)]
            for each in scales
        ]
    )
    lowest, highest, step = limits[table.pool].T[:, :, None]
    scores, score = reads.scores, mean_over_domains(reads.scores)

    chances, without = [], []
    for correction in _corrections(evidence, case):
        shift = correction / table.points[:, None]
        impressions = _impressions(reads, shift, lowest, highest, step)
        changes = (scores + step * np.rint((impressions + shift - scores) / step)).clip(lowest, highest) - scores
        chances.append(1 - (np.abs(np.nan_to_num(changes)) < step / 2).mean(axis=0).prod(axis=1))
        without.append(score + mean_over_domains(changes.mean(axis=0)))

    chance, none = np.mean(chances, axis=0), np.array(None)
    groups = reads.groups_in(case.pattern.attribute) if case.pattern.attribute else np.full(len(reads), "")
    columns = {
        "pool": reads.pools,
        "response_id": reads.response_ids,
        "rated_at": np.where(np.isnat(reads.rated_at), none, np.datetime_as_string(reads.rated_at, timezone="UTC")),
        "group": np.where(groups == "", none, groups),
        "score": score.round(3),
        "score_without_fault": np.mean(without, axis=0).round(2),
        "chance": chance.round(3),
    }
    order = np.flatnonzero(listed)[np.argsort(-chance[listed], kind="stable")]
    return [
        dict(zip(columns, row, strict=True))
        for row in zip(*(each[order].tolist() for each in columns.values()), strict=True)
    ]


def _impressions(reads: RaterReads, shift: Floats, lowest: Floats, highest: Floats, step: Floats) -> Floats:
    """Return equally likely impressions behind each score. They lean towards what else is known of the response."""
    table, scores = reads.table, reads.scores
    expected = np.where(
        np.isnan(table.other_scores), table.quality[:, None], table.other_scores - shift * table.points[:, None]
    )
    centre, sd = (
        scores + (expected - table.scores) / table.points[:, None],
        (np.sqrt(2 * table.error) / table.points)[:, None],
    )
    centre = centre.clip(scores - 4 * sd, scores + 4 * sd)
    lower = np.where(scores <= lowest, 0, ndtr((scores - step / 2 - centre) / sd))
    upper = np.where(scores >= highest, 1, ndtr((scores + step / 2 - centre) / sd))
    return np.asarray(centre + sd * ndtri(lower + SHARES[:, None, None] * (upper - lower)))


def _corrections(evidence: Evidence, case: Case) -> list[Floats]:
    """Return equally likely corrections to the scores."""
    series, table = evidence.tested, evidence.reads.table
    if isinstance(series, Signal) and series.explains_scores:
        return [series.allowance(effect, np.ones(len(table), bool)).correction for effect in case.effects]
    # Added error, or a fault that does not say what it does: it owns its share of each read's residual.
    added = case.points**2 * (series is None or series.least is None)  # a size in other units says nothing of scores
    owned = added * table.weight / (added * table.weight + 1)
    mean, spread = -owned * (table.mean - table.expected), np.sqrt(added * (1 - owned))
    return [(mean + spread * deviate)[:, None] for deviate in ndtri(SHARES)]
