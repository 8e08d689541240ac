"""What a facets model's draws say about raters and responses."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from monitor.api.models import (
    Flags,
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
from rater_monitor_plugins.models.constraints import human_raters
from rater_monitor_plugins.models.facets import Facets, FacetsData, FacetsDesign
from rater_monitor_plugins.models.facets_posterior import Structure, by_group, constrained, natural
from rater_monitor_plugins.models.latent import chances_from, row_summer

CURVE_POINTS = 61
DRF = {"drf_severity": "severity", "drf_centrality": "centrality"}

_log_joint_table = jax.jit(facets.log_joint_table)


@dataclass(frozen=True)
class FacetsResults:
    reads: Reads
    design: FacetsDesign
    structure: Structure
    from_median: bool
    shared_steps: bool

    def quantities(self, draws: Position) -> Iterator[Quantity]:
        reads, values = self.reads, self._values(draws)
        for name in "severity", "centrality":
            if name in draws:
                yield Quantity(name, values[name][..., 0], {"rater_id": reads.rater_ids})
        for name in (name for name in DRF if name in draws):
            gaps = values[name] - self._median(values[name]) if self.from_median else values[name]
            for attribute, columns in self._columns.items():
                yield Quantity(
                    name,
                    gaps[..., columns],
                    {"rater_id": reads.rater_ids, "focal_group": reads.attributes[attribute].groups[1:]},
                    flagged_if_nonzero=True,
                    attribute=attribute,
                    sample_size=self._smaller_side(attribute),
                )

        categories, steps = self.design.data.categories, range(1, values["steps"].shape[-1] + 1)
        if "rater_steps" in draws:
            own = values["steps"][:, :, 0]
            yield Quantity("centrality", own.std(axis=-1, ddof=1), {"rater_id": reads.rater_ids})
            yield Quantity("step", own, {"rater_id": reads.rater_ids, "step": steps})
        elif self.shared_steps:
            yield Quantity("step", values["steps"][:, 0], {"step": steps}, bool(categories[0] > 2))
        else:
            exists = (np.array(steps) < categories[:, None]) & (categories[:, None] > 2)
            yield Quantity("step", values["steps"], {"domain": reads.domains, "step": steps}, exists)
        yield Quantity("difficulty", values["difficulty"], {"domain": reads.domains})

        mean, sd = values["ability_mean"], np.exp(values["log_ability_sd"])
        for attribute, columns in self._columns.items():
            groups = reads.attributes[attribute].groups
            yield Quantity("ability_mean", mean[:, columns], {"focal_group": groups[1:]}, attribute=attribute)
            yield Quantity("ability_sd", sd[:, np.append(0, 1 + columns)], {"group": groups}, attribute=attribute)
        if not self._columns:
            yield Quantity("ability_sd", sd, {"group": ("",)})

    def predict(self, position: Position, rng: np.random.Generator) -> Prediction:
        reads, fitted = self.reads, natural(position, self.structure)
        ability = np.zeros(len(reads.response_ids))
        for responses, points, chances in self._ability_posteriors(fitted, self.design.data):
            ability[responses] = points[draw_from(chances, rng)]
        read, domain = np.nonzero(reads.category >= 0)
        group, share = reads.response_group[reads.response], self.design.data.group_share
        chances = self._score_chances(
            fitted, ability[reads.response], facets.for_reads(fitted, reads.rater, group, share)
        )
        return Prediction(reads.rater[read], domain, reads.category[read, domain], chances[read, domain])

    def abilities(self, draws: Position, flags: Flags) -> Iterator[ResponseResult]:
        """A writer's group counts only through DRF that was flagged. Everyone has the whole pool's prior on ability."""
        reads, data, values = self.reads, self.design.data, self._flagged_only(self._values(draws), flags)
        one_prior, count = data._replace(sum_group=np.full_like(data.sum_group, -1)), len(values["steps"])
        moments = np.zeros((len(reads.response_ids), 3))
        for draw in range(count):
            fitted = by_group({name: its[draw] for name, its in values.items()}, self.structure.membership)
            steps = fitted.steps if fitted.steps.ndim == 2 else fitted.steps[human_raters(reads)].mean(axis=0)
            for responses, points, chances in self._ability_posteriors(fitted, one_prior):
                fair = self._mean_score(self._score_chances(fitted, points, (0.0, np.zeros(1), steps)))
                moments[responses] += chances @ np.column_stack([points, points**2, fair]) / count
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
        """At the posterior means, over four SDs of ability on either side, with other attributes at their reference."""
        reads, share = self.reads, self.design.data.group_share
        values = {name: its.mean(axis=0) for name, its in self._values(draws).items()}
        fitted = by_group(values, self.structure.membership)
        ability = share @ fitted.ability_mean + share @ fitted.ability_sd * np.linspace(-4, 4, CURVE_POINTS)
        labels: list[tuple[str | None, str | None, int]] = [(None, None, 0)]
        if "drf_severity" in draws:
            labels = [
                (attribute, group, row)
                for attribute, columns in self._columns.items()
                for group, row in zip(reads.attributes[attribute].groups, [0, *1 + columns], strict=True)
            ]
        rows = 1 + len(values["ability_mean"])
        fitted, group = by_group(values, np.eye(rows)[:, 1:]), np.arange(rows).repeat(CURVE_POINTS)
        for rater, rater_id in enumerate(reads.rater_ids):
            effects = facets.for_reads(fitted, np.full(len(group), rater), group, np.zeros(rows))
            scores = self._mean_score(self._score_chances(fitted, np.tile(ability, rows), effects)).reshape(rows, -1)
            for attribute, label, row in labels:
                area = float(np.trapezoid(np.abs(scores[row] - scores[0]), ability)) if row else None
                curve = tuple(ability.tolist()), tuple(scores[row].tolist())
                yield ScoreCurve(reads.pool or None, rater_id, label, *curve, area, attribute)

    def _values(self, draws: Position) -> Position:
        """Return the constrained draws. Moving their origin to the median rater changes no score's chances."""
        values = constrained(draws, self.structure)
        if self.from_median:
            medians = {
                name: self._median(values[name]) for name in ("severity", "centrality", "drf_severity") if name in draws
            }
            values |= {name: values[name] - median for name, median in medians.items()}
            values["difficulty"] = values["difficulty"] + medians["severity"][:, 0]
            values["steps"] = values["steps"] * np.exp(medians.get("centrality", 0))
            if "drf_severity" in medians:
                values["ability_mean"] = values["ability_mean"] - medians["drf_severity"][:, 0]
        return values

    def _median(self, effects: Floats) -> Floats:
        median: Floats = np.median(effects[:, human_raters(self.reads)], axis=1, keepdims=True)
        return median

    def _flagged_only(self, values: Position, flags: Flags) -> Position:
        """Return the draws with every DRF effect that was not flagged spread evenly over all the writers."""
        values, focal_share = dict(values), self.design.data.group_share @ self.structure.membership
        for drf, effect in DRF.items():
            if drf in values:
                flagged = np.hstack([flags[drf, attribute] for attribute in self._columns])
                values[effect] = values[effect] + (values[drf] * ~flagged) @ focal_share[:, None]
                values[drf] = values[drf] * flagged
        return values

    def _smaller_side(self, attribute: str) -> Ints:
        """Return raters × focal groups: the rater's reads of that group or of the reference, whichever are fewer."""
        reads, grouping = self.reads, self.reads.attributes[attribute]
        counts = np.zeros((len(reads.rater_ids), len(grouping.groups) + 1), np.int64)
        np.add.at(counts, (reads.rater, grouping.response_group[reads.response]), 1)
        return np.minimum(counts[:, :1], counts[:, 1:-1])

    @cached_property
    def _columns(self) -> dict[str, Ints]:
        """Each attribute's places among the focal groups."""
        owner = np.array([name for name, attribute in self.reads.attributes.items() for _ in attribute.groups[1:]], str)
        return {name: np.flatnonzero(owner == name) for name in self.reads.attributes}

    def _score_chances(self, fitted: Facets, ability: Floats, effects: tuple[Any, Any, Any]) -> Floats:
        """Return reads × domains × categories, given the reads' severity, centrality and steps."""
        (severity, centrality, steps), categories = effects, self.design.data.categories
        chances: Floats = score_probabilities(ability - severity, centrality, fitted.difficulty, steps, categories).T
        return chances

    def _mean_score(self, chances: Floats) -> Floats:
        mean: Floats = (chances * self._points).sum(axis=-1).mean(axis=-1)
        return mean

    def _ability_posteriors(self, fitted: Facets, data: FacetsData) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield sets of responses, each with its abilities and their chances."""
        table, points, _ = map(np.asarray, _log_joint_table(fitted, data))
        joint = self._summer @ table
        for responses, refine in self._refinements:
            yield responses, points @ refine, chances_from(joint[responses] @ refine)

    @cached_property
    def _summer(self) -> Any:
        data = self.design.data
        return row_summer(*self.design.incidence, (len(self.design.scores), 1 + len(data.rater) + len(data.sum_group)))

    @cached_property
    def _refinements(self) -> list[tuple[Ints, Floats]]:
        """Sets of responses with about as many scores, each with the matrix that interpolates to its grid."""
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
