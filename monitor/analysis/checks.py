"""What `--checks` adds: a fitted model against its own scores, and the statistics that need no model."""

from collections.abc import Iterator

import numpy as np

from monitor.analysis.pools import Ratings
from monitor.analysis.results import CategoryUse, MeanSquares
from monitor.inference.mixture import draw_from
from monitor.inference.posterior import ModelPosterior
from monitor.ratings.reads import Reads
from monitor.storage.agreement import Agreement, AgreementCounts

DRAWS = 200


def residual_checks(posterior: ModelPosterior, reads: Reads) -> tuple[float | None, list[MeanSquares]]:
    """Return the posterior predictive p-value of the chi-square discrepancy, and infit and outfit mean squares.

    For a score x with expectation E and variance V, the discrepancy is Σ (x − E)² / V and outfit is its mean. Infit is
    Σ (x − E)² / Σ V. E and V are taken given a draw of everything, abilities or classes included.
    """
    if not (predict := posterior.target.predict):
        return None, []
    draws = posterior.positions(DRAWS)
    exceeded, totals = [], np.zeros(())
    for values in zip(*draws.values(), strict=True):
        prediction = predict(dict(zip(draws, values, strict=True)), posterior.rng)
        category = np.arange(prediction.chances.shape[1])
        expected = prediction.chances @ category
        variance = (prediction.chances @ category**2 - expected**2).clip(min=1e-12)
        squares = (prediction.observed - expected) ** 2
        replicated = (draw_from(prediction.chances, posterior.rng) - expected) ** 2
        exceeded.append((replicated / variance).sum() >= (squares / variance).sum())
        totals = totals + np.stack([np.ones(len(squares)), squares, variance, squares / variance])

    def mean_squares(facet: str) -> Iterator[MeanSquares]:
        count, squares, variance, ratios = (np.bincount(getattr(prediction, facet), total) for total in totals)
        for level in np.flatnonzero(count).tolist():
            yield MeanSquares(
                pool=reads.pool or None,
                rater_id=reads.rater_ids[level] if facet == "rater" else None,
                domain=(posterior.target.domain if facet == "rater" else reads.domains[level]) or None,
                scores=round(count[level] / len(exceeded)),
                infit=float(squares[level] / variance[level]),
                outfit=float(ratios[level] / count[level]),
            )

    return float(np.mean(exceeded)), [*mean_squares("rater"), *mean_squares("domain")]


def category_use(reads: Reads) -> Iterator[CategoryUse]:
    for name, scale, category in zip(reads.domains, reads.scales, reads.category.T, strict=True):
        counts = np.zeros((len(reads.rater_ids), len(scale) + 1), np.int64)
        np.add.at(counts, (reads.rater, category), 1)
        for rater, its in zip(reads.rater_ids, counts[:, :-1].tolist(), strict=True):
            if any(its):
                yield CategoryUse(
                    pool=reads.pool or None, rater_id=rater, domain=name or None, points=scale.points, counts=tuple(its)
                )


def agreement(ratings: Ratings) -> list[Agreement]:
    """Return each rater's agreement over all domains and, where a pool has several, in each."""
    scales = {
        (reads.pool, name): scale
        for reads in ratings.pools
        for name, scale in zip(reads.domains, reads.scales, strict=True)
    }
    counts, several = (
        AgreementCounts.of_rows(ratings.rows, scales),
        {reads.pool for reads in ratings.pools if len(reads.domains) > 1},
    )
    rows = counts.by("pool", "rater_id") + [
        row for row in counts.by("pool", "rater_id", "domain") if row.pool in several
    ]
    return [row.model_copy(update={"pool": row.pool or None}) for row in rows]
