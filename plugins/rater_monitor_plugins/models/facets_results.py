"""What a facets model's draws say about raters and responses."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import jax
import numpy as np

from monitor.api.models import (
    Floats,
    Ints,
    Position,
    Prediction,
    Quantity,
    Reads,
    ResponseResult,
    ScoreCurve,
    draw_from,
    score_probabilities,
)
from rater_monitor_plugins.models import facets
from rater_monitor_plugins.models.facets import Facets, FacetsDesign
from rater_monitor_plugins.models.facets_posterior import Structure, natural
from rater_monitor_plugins.models.latent import chances_from, row_summer

CURVE_POINTS = 61

_log_joint_table = jax.jit(facets.log_joint_table)


@dataclass(frozen=True)
class FacetsResults:
    reads: Reads
    design: FacetsDesign
    structure: Structure
    from_median: bool
    shared_steps: bool

    def quantities(self, draws: Position) -> Iterator[Quantity]:
        reads, fitted = self.reads, self._parameters(draws)
        for name, effect in ("severity", fitted.severity), ("centrality", fitted.centrality):
            if name in draws:
                yield Quantity(name, effect[..., 0], {"rater_id": reads.rater_ids})
        for name in "drf_severity", "drf_centrality":
            if name in draws:
                gaps = self.structure.anchors[name].effects(draws[name])
                gaps -= np.median(gaps, axis=1, keepdims=True) if self.from_median else 0
                yield Quantity(name, gaps, {"rater_id": reads.rater_ids, "focal_group": reads.groups[1:]}, True, True)

        categories, steps = self.design.data.categories, range(1, fitted.steps.shape[-1] + 1)
        if "rater_steps" in draws:
            own = fitted.steps[:, :, 0]
            yield Quantity("centrality", own.std(axis=-1, ddof=1), {"rater_id": reads.rater_ids})
            yield Quantity("step", own, {"rater_id": reads.rater_ids, "step": steps})
        elif self.shared_steps:
            yield Quantity("step", fitted.steps[:, 0], {"step": steps}, bool(categories[0] > 2))
        else:
            exists = (np.array(steps) < categories[:, None]) & (categories[:, None] > 2)
            yield Quantity("step", fitted.steps, {"domain": reads.domains, "step": steps}, exists)
        yield Quantity("difficulty", fitted.difficulty, {"domain": reads.domains})
        yield Quantity("ability_mean", fitted.ability_mean[:, 1:], {"focal_group": reads.groups[1:]})
        yield Quantity("ability_sd", fitted.ability_sd, {"group": reads.groups or ("",)})

    def predict(self, position: Position, rng: np.random.Generator) -> Prediction:
        reads, fitted = self.reads, natural(position, self.structure)
        ability = np.zeros(len(reads.response_ids))
        for responses, points, chances in self._ability_posteriors(fitted):
            ability[responses] = points[draw_from(chances, rng)]
        read, domain = np.nonzero(reads.category >= 0)
        chances = self._score_chances(
            fitted, ability[reads.response], reads.rater, reads.response_group[reads.response]
        )
        return Prediction(reads.rater[read], domain, reads.category[read, domain], chances[read, domain])

    def abilities(self, draws: Position) -> Iterator[ResponseResult]:
        reads, fitted = self.reads, self._parameters(draws)
        moments = np.zeros((len(reads.response_ids), 3))
        for one in map(Facets._make, zip(*fitted, strict=True)):
            steps = one.steps if one.steps.ndim == 2 else one.steps.mean(axis=0)
            for responses, points, chances in self._ability_posteriors(one):
                fair = self._mean_score(
                    score_probabilities(points, np.zeros(1), one.difficulty, steps, self.design.data.categories).T
                )
                moments[responses] += chances @ np.column_stack([points, points**2, fair]) / len(fitted.difficulty)
        read, domain = np.nonzero(reads.category >= 0)
        observed = np.bincount(reads.response[read], self._points[domain, reads.category[read, domain]])
        columns = reads.response_ids, reads.response_group, moments.tolist(), (observed / self.design.scores).tolist()
        for response, group, (mean, square, fair_score), score in zip(*columns, strict=True):
            yield ResponseResult(
                pool=reads.pool or None,
                response_id=response,
                group=reads.groups[group] if group >= 0 else None,
                ability=mean,
                ability_sd=max(square - mean**2, 0) ** 0.5,
                observed_score=score,
                fair_score=fair_score,
            )

    def curves(self, draws: Position) -> Iterator[ScoreCurve]:
        """At the posterior means, over four SDs of ability on either side of the mean."""
        reads, share = self.reads, self.design.data.group_share
        fitted = Facets(*(values.mean(axis=0) for values in self._parameters(draws)))
        ability = share @ fitted.ability_mean + share @ fitted.ability_sd * np.linspace(-4, 4, CURVE_POINTS)
        groups = reads.groups if "drf_severity" in draws else (None,)
        rater, group = np.indices((len(reads.rater_ids), len(groups), CURVE_POINTS)).reshape(3, -1)[:2]
        scores = self._mean_score(self._score_chances(fitted, np.resize(ability, len(rater)), rater, group))
        scores = scores.reshape(-1, len(groups), CURVE_POINTS)
        areas = np.trapezoid(np.abs(scores - scores[:, :1]), ability)
        for (rater_id, label), its_scores, area in zip(
            product(reads.rater_ids, groups), scores.reshape(-1, CURVE_POINTS).tolist(), areas.flat, strict=True
        ):
            gap = None if label == groups[0] else float(area)
            yield ScoreCurve(reads.pool or None, rater_id, label, tuple(ability.tolist()), tuple(its_scores), gap)

    def _parameters(self, draws: Position) -> Facets:
        """Moving the origin to each draw's median rater leaves every score's chances as they were."""
        fitted = natural(draws, self.structure)
        if not self.from_median:
            return fitted
        severity = np.median(fitted.severity[..., :1], axis=1)
        gap = np.median(fitted.severity - fitted.severity[..., :1], axis=1)
        centrality = np.median(fitted.centrality[..., :1], axis=1, keepdims=True)
        return fitted._replace(
            difficulty=fitted.difficulty + severity,
            steps=fitted.steps * np.exp(centrality) if "centrality" in draws else fitted.steps,
            severity=fitted.severity - (severity + gap)[:, None],
            centrality=fitted.centrality - centrality,
            ability_mean=fitted.ability_mean - gap,
        )

    def _score_chances(self, fitted: Facets, ability: Floats, rater: Ints, group: Ints) -> Floats:
        share = self.design.data.group_share
        severity, centrality = (
            np.column_stack([effect, effect @ share])[rater, group] for effect in (fitted.severity, fitted.centrality)
        )
        steps, categories = facets.steps_of(fitted, rater), self.design.data.categories
        chances: Floats = score_probabilities(ability - severity, centrality, fitted.difficulty, steps, categories).T
        return chances

    def _mean_score(self, chances: Floats) -> Floats:
        mean: Floats = (chances * self._points).sum(axis=-1).mean(axis=-1)
        return mean

    def _ability_posteriors(self, fitted: Facets) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield sets of responses, each with its abilities and their chances."""
        table, points, _ = map(np.asarray, _log_joint_table(fitted, self.design.data))
        joint = self._summer @ table
        for responses, refine in self._refinements:
            yield responses, points @ refine, chances_from(joint[responses] @ refine)

    @cached_property
    def _summer(self) -> Any:
        data = self.design.data
        return row_summer(*self.design.incidence, (len(self.design.scores), 1 + len(data.rater) + len(data.sum_group)))

    @cached_property
    def _refinements(self) -> list[tuple[Ints, Floats]]:
        grid, scores = self.design.grid, self.design.scores
        level = np.ceil(np.log2(scores) / 2)
        sets = [np.flatnonzero(level == its) for its in np.unique(level)]
        matrices = [grid.refine(scores[responses].max()) for responses in sets]
        return [(its, np.eye(len(grid.points)) if m is None else m) for its, m in zip(sets, matrices, strict=True)]

    @cached_property
    def _points(self) -> Floats:
        """Domains × categories: each category's score."""
        most = self.design.data.counts.shape[2]
        return np.array([np.pad(scale.points, (0, most - len(scale))) for scale in self.reads.scales])
