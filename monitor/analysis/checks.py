"""Checks of a fitted model against its own scores."""

from collections.abc import Iterator

import numpy as np

from monitor.analysis.results import MeanSquares
from monitor.inference.mixture import draw_from
from monitor.inference.posterior import ModelPosterior
from monitor.ratings.reads import Reads

DRAWS = 200


def residual_checks(posterior: ModelPosterior, reads: Reads) -> tuple[float | None, list[MeanSquares]]:
    """Return the posterior predictive p-value of the chi-square discrepancy, and infit and outfit mean squares.

    Residuals are taken given a draw of everything, abilities or classes included, and averaged over draws.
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
