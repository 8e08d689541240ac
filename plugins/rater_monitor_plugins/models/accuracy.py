"""Wind and Engelhard's (2013) rater accuracy model: a two-category facets model of matching the criterion.

log odds of a match = the rater's accuracy − the response's difficulty to score − the domain's
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monitor.api.models import ModelError, Position, Prediction, Quantity, Reads, Scale, Target, trimmed
from rater_monitor_plugins.models.facets_models import facets_target
from rater_monitor_plugins.models.options import FacetsOptions, FacetsPriors
from rater_monitor_plugins.models.signal import criterion_categories


def accuracy(reads: Reads, priors: FacetsPriors) -> Target:
    criterion = criterion_categories(reads)[reads.response]
    compared = (criterion >= 0) & (reads.category >= 0) & ~reads.is_criterion[:, None]
    if not compared.any():
        raise ModelError(
            "The accuracy model needs responses that both a rater and the expert scored. "
            "Mark the expert's scores in an `is_criterion` column."
        )
    if np.bincount(reads.response, compared.sum(axis=1)).max() < 2:
        raise ModelError(
            "Each response that the expert scored has just one other score, so the accuracy model cannot tell how hard "
            "responses are to score. For agreement with the expert, fit another model with its checks."
        )
    matches = trimmed(
        replace(
            reads,
            category=np.where(compared, reads.category == criterion, -1),
            scales=(Scale((0.0, 1.0)),) * len(reads.domains),
            response_group=np.full_like(reads.response_group, -1),
            attributes={},
        )
    )
    raters = np.array([reads.rater_ids.index(rater) for rater in matches.rater_ids])
    domains = np.flatnonzero(compared.any(axis=0))

    def restated(target: Target) -> Target:
        def results(draws: Position) -> Iterator[Quantity]:
            found = {quantity.name: quantity for quantity in target.results(draws)}
            yield replace(found["severity"], name="accuracy", draws=-found["severity"].draws)
            yield found["difficulty"]
            yield replace(found["ability_sd"], name="response_difficulty_sd")

        def predict(position: Position, rng: np.random.Generator) -> Prediction:
            assert target.predict
            found = target.predict(position, rng)
            return found._replace(rater=raters[found.rater], domain=domains[found.domain])

        def refine(mode: Position) -> Target | None:
            finer = target.refine and target.refine(mode)
            return restated(finer) if finer else None

        return replace(
            target,
            results=results,
            predict=predict,
            refine=refine,
            responses=len(matches.response_ids),
            outcomes="matches with the criterion",
            reweighted=None,
            describe_responses=None,
            curves=None,
        )

    return restated(facets_target(matches, FacetsOptions(**priors.model_dump()), ["severity"]))
