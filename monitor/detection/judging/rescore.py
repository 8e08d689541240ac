"""Which responses a fault may have changed, and which show it best."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from monitor._util.arrays import Floats, Ints
from monitor.detection.evidence.findings import Finding
from monitor.detection.evidence.reads import RaterReads
from monitor.detection.evidence.signals import Disagreement
from monitor.detection.tracking.state import Case
from monitor.records.results import Example

EXAMPLES = 3
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def examples(reads: RaterReads, finding: Finding | None) -> tuple[Example, ...]:
    """Return the responses on which a fault shows most; with none, those farthest from their other reads."""
    usable = np.flatnonzero(reads.compared if finding is None else reads.compared & finding.affected)
    score, expected = np.nanmean(reads.scores[usable], axis=1), reads.table["others_score"][usable]
    telling = np.abs(score - expected)
    if finding is not None and not isinstance(finding.series, Disagreement):
        telling = np.sign(finding.size.mean) * np.nan_to_num(finding.series.tamed * finding.series.precision)[usable]
    return tuple(
        Example(
            response_id=reads.ledger.responses.labels[reads.ledger.response[reads.timeline.reads[usable[place]]]],
            group=reads.groups[usable[place]] or None,
            score=score[place],
            expected=expected[place],
        )
        for place in np.argsort(-telling - 1e-6 * np.abs(score - expected), kind="stable")[:EXAMPLES]
    )


def rescore_list(
    reads: RaterReads, case: Case, rater: tuple[float, float], cut_score: float | None
) -> list[dict[str, Any]]:
    """Return the responses scored under a fault, by the chance that it changed a score or, given a cut, the result.

    Each has the fields of a `Rescore`; there may be thousands, made afresh at every look, so none is validated here.
    `rater` is the fitted severity and log centrality. The score without the fault is the one that lies at the same
    quantile of the rater's distribution for that response, once the fault's shift is taken away.
    """
    if case.pattern is None or case.good_news:
        return []
    which = np.flatnonzero(reads.split(case.pattern)[0] & ~np.isnan(reads.scores).all(axis=1))
    curves, table = reads.curves, reads.table[which]
    category = reads.ledger.categories(reads.timeline.reads[which], curves.scales).T
    scored, location, centrality = category >= 0, table["ability"] - rater[0], np.array([rater[1]])
    with_fault = curves.probabilities(location, centrality)
    score, unit = np.nanmean(reads.scores[which], axis=1), curves.points_per_category

    chance, score_without = np.zeros(len(which)), np.zeros(len(which))
    for shift, weight in _shifts(reads, case, which):
        without = _coupled(category, with_fault, curves.probabilities(location + shift, centrality))
        mean, variance = curves.moments(without)
        moved = unit @ ((mean - category) * scored) / scored.sum(axis=0)
        score_without += weight * (score + moved)
        if cut_score is None:
            same = np.take_along_axis(without, category.clip(min=0)[None], axis=0)[0]
            chance += weight * (1 - np.where(scored, same, 1).prod(axis=0))
        else:
            spacing = unit.min() / scored.sum(axis=0)
            boundary = score + spacing * (np.ceil((cut_score - score) / spacing - 1e-9) - 0.5)
            spread = np.sqrt(unit**2 @ (variance * scored)) / scored.sum(axis=0) + 1e-9
            chance += weight * ndtr(np.where(score >= cut_score, -1, 1) * (score + moved - boundary) / spread)

    times, groups, none = reads.rated_at[which], reads.groups[which], np.array(None)
    columns = {
        "response_id": reads.response_ids[which],
        "rated_at": np.where(np.isnat(times), none, np.datetime_as_string(times, timezone="UTC")),
        "group": np.where(groups == "", none, groups),
        "score": score.round(3),
        "score_without_fault": score_without.round(2),
        "chance": chance.clip(0, 1).round(3),
    }
    order = np.argsort(-chance, kind="stable")
    rows = zip(*(column[order].tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _shifts(reads: RaterReads, case: Case, which: Ints) -> list[tuple[Floats, float]]:
    """Return how many logits higher each response would have seemed without the fault, as weighted possibilities."""
    table, logits = reads.table[which], case.points / reads.curves.points_per_severity
    if case.series in ("severity", "centrality"):
        return [(logits * (table["lean"] if case.series == "centrality" else np.ones(len(which))), 1.0)]
    # Added error: where there is another read, the fault owns its share of the gap to it.
    compared = table["severity_weight"] > 0
    owned = compared * (-np.expm1(-abs(case.effect)) if case.series == "disagreement" else 0.5)
    mean, spread = owned * table["severity"] / reads.curves.points_per_severity, abs(logits) * np.sqrt(1 - owned)
    return [
        (mean + node * spread, weight) for node, weight in zip(NODES, NODE_WEIGHTS / NODE_WEIGHTS.sum(), strict=True)
    ]


def _coupled(category: Ints, given: Floats, wanted: Floats) -> Floats:
    """Return the distribution of the category under `wanted` that shares its quantile with `category` under `given`."""
    mass, top = (np.take_along_axis(p, category.clip(min=0)[None], axis=0) for p in (given, given.cumsum(axis=0)))
    reached = ((wanted.cumsum(axis=0) - (top - mass)) / (mass + 1e-300)).clip(0, 1)
    reached[-1] = 1
    return np.asarray(np.diff(reached, axis=0, prepend=0))
