"""Sets two models' fits to the same ratings side by side."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, Unpack

import numpy as np

from monitor._util.arrays import Floats
from monitor.analysis.fitting import Progress, fit_pools
from monitor.analysis.pools import load
from monitor.analysis.request import Options, checked, find_model, refuse_unknown_options, split_options
from monitor.analysis.results import Diagnostics, Fit, ParameterEstimate
from monitor.errors import ModelError
from monitor.inference.diagnostics import ranks
from monitor.inference.target import ScoreCurve

Row = TypeVar("Row")
Key = TypeVar("Key", bound=Hashable)

MARKED_FALL = -1.96


@dataclass(frozen=True, kw_only=True)
class RankChange:
    """How far a group's responses move in rank by ability, from the first model to the second. Positive is up."""

    pool: str | None
    group: str | None
    responses: int
    mean: float
    mean_absolute: float
    largest_rise: float
    largest_fall: float


@dataclass(frozen=True, kw_only=True)
class DiscriminationChange:
    """A rater's d under each model; with no domain, its mean over the domains. Rank 1 is the highest d."""

    pool: str | None
    rater_id: str
    domain: str | None
    first: float
    first_sd: float
    first_rank: float
    second: float
    second_sd: float
    second_rank: float
    z: float
    """The change, less the pool's median change, over the root of the two variances' sum."""
    flagged: bool


@dataclass(frozen=True, kw_only=True)
class Comparison:
    first: Fit
    second: Fit
    preferred: dict[str, str]
    """The model with the lower value of each criterion. Empty when the two do not model the same scores."""
    rank_changes: list[RankChange]
    discrimination: list[DiscriminationChange]
    curves: list[ScoreCurve]
    """From the model that tells groups apart, if one does; else from the second."""
    warnings: list[str]

    @property
    def criteria(self) -> list[tuple[str, Diagnostics]]:
        return [(fit.model, fit.diagnostics) for fit in (self.first, self.second)]

    def to_dict(self) -> dict[str, Any]:
        """Return what `compare --format json` prints, as dataclasses."""
        return vars(self) | {
            "first": self.first.to_dict() | {"curves": []},
            "second": self.second.to_dict() | {"curves": []},
        }


def compare(
    ratings: Any,
    first: str,
    second: str,
    *,
    config: str | Path | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Fit two models to the same ratings, and compare them. Each model takes those of the options that it knows."""
    request, own = split_options(options)
    loaded = load(ratings, config)
    models = [find_model(loaded.plugins, name) for name in (first, second)]
    refuse_unknown_options(own, models)
    checked(models[1].settings, own)
    if first == second:
        raise ModelError("Name two different models to compare.")
    request = request.model_copy(update={"responses": True, "curves": True})

    def half(number: int) -> Progress | None:
        return progress and (lambda done, total: progress(number * total + done, 2 * total))

    one, other = (fit_pools(loaded, name, request, own, half(number)) for number, name in enumerate((first, second)))
    warnings = [warning for warning in one.warnings if warning in other.warnings]
    warnings += [
        f"{fit.model}: {warning}" for fit in (one, other) for warning in fit.warnings if warning not in warnings
    ]
    preferred = {}
    if _modelled(one) == _modelled(other):
        for name in "dic", "aic", "bic":
            preferred[name] = first if getattr(one.diagnostics, name) <= getattr(other.diagnostics, name) else second
    else:
        warnings.append("The two likelihoods are of different data, so the information criteria cannot choose a model.")
    return Comparison(
        first=one,
        second=other,
        preferred=preferred,
        rank_changes=list(_rank_changes(one, other)),
        discrimination=list(_discrimination_changes(one, other)),
        curves=max(other.curves, one.curves, key=len),
        warnings=warnings,
    )


def _modelled(fit: Fit) -> set[tuple[object, ...]]:
    domains = {(estimate.pool, estimate.domain) for estimate in fit.estimates if estimate.domain}
    return {(part.pool, part.outcomes) for part in fit.parts} | domains


def _ranks(values: Iterable[float | None]) -> Floats:
    """Values that differ only by rounding error are tied."""
    return ranks(np.fromiter(values, float).round(9))


def _grouped(rows: Iterable[Row], key: Callable[[Row], Key]) -> dict[Key, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _rank_changes(first: Fit, second: Fit) -> Iterator[RankChange]:
    later = {(row.pool, row.response_id): row.ability for row in second.responses if row.ability is not None}
    shared = (row for row in first.responses if row.ability is not None and (row.pool, row.response_id) in later)
    for pool, rows in _grouped(shared, lambda row: row.pool).items():
        moves = _ranks(later[pool, row.response_id] for row in rows) - _ranks(row.ability for row in rows)
        by_group = _grouped(zip(rows, moves, strict=True), lambda pair: pair[0].group)
        for group in sorted(by_group, key=lambda group: group or ""):
            its = np.array([move for _, move in by_group[group]])
            yield RankChange(
                pool=pool,
                group=group,
                responses=len(its),
                mean=float(its.mean()),
                mean_absolute=float(np.abs(its).mean()),
                largest_rise=float(its.max(initial=0)),
                largest_fall=float((-its).max(initial=0)),
            )


def _discrimination_changes(first: Fit, second: Fit) -> Iterator[DiscriminationChange]:
    later = {(row.pool, row.rater_id, row.domain): row for row in second.select("discrimination")}
    pairs = [
        (row, later[key])
        for row in first.select("discrimination")
        if (key := (row.pool, row.rater_id, row.domain)) in later
    ]
    for pool, in_pool in _grouped(pairs, lambda pair: pair[0].pool).items():
        by_domain = _grouped(in_pool, lambda pair: pair[0].domain)
        for domain, its in (({None: in_pool} if len(by_domain) > 1 else {}) | by_domain).items():
            yield from _changes_over(its, pool, domain)


def _changes_over(
    pairs: list[tuple[ParameterEstimate, ParameterEstimate]], pool: str | None, domain: str | None
) -> Iterator[DiscriminationChange]:
    by_rater = _grouped(pairs, lambda pair: pair[0].rater_id or "")
    means = np.array([np.mean([[row.mean for row in pair] for pair in its], axis=0) for its in by_rater.values()])
    sds = np.array(
        [np.linalg.norm([[row.sd for row in pair] for pair in its], axis=0) / len(its) for its in by_rater.values()]
    )
    change = means[:, 1] - means[:, 0]
    z = (change - np.median(change)) / np.linalg.norm(sds, axis=1)
    places = np.column_stack([_ranks(-column) for column in means.T])
    for rater, mean, sd, place, its_z in zip(
        by_rater, means.tolist(), sds.tolist(), places.tolist(), z.tolist(), strict=True
    ):
        yield DiscriminationChange(
            pool=pool,
            rater_id=rater,
            domain=domain,
            first=mean[0],
            first_sd=sd[0],
            first_rank=place[0],
            second=mean[1],
            second_sd=sd[1],
            second_rank=place[1],
            z=its_z,
            flagged=its_z < MARKED_FALL,
        )
