"""Reads a file's pools, and gets each ready for a model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from monitor._util.arrays import Bools
from monitor._util.phrases import counted, listed
from monitor.analysis.request import Request
from monitor.errors import ModelError
from monitor.inference.mixture import distinct_rows
from monitor.intake import read_ratings
from monitor.loading.plugins import Plugins
from monitor.loading.settings import load_settings
from monitor.ratings.automated import useless_scorers
from monitor.ratings.ledger import Ledger, by_pool
from monitor.ratings.linking import design_warnings
from monitor.ratings.reads import Grouping, Reads
from monitor.ratings.rows import Rows
from monitor.ratings.trimming import category_counts, merge_rare, trimmed
from monitor.settings import Settings


@dataclass(frozen=True)
class Ratings:
    """Ratings that have been read once, to be fitted any number of times."""

    rows: Rows
    pools: list[Reads]
    settings: Settings
    plugins: Plugins
    warnings: list[str]


def load(ratings: Any, config: str | Path | None = None) -> Ratings:
    """Read a file or a data frame, laid out as the settings file `config` says."""
    if isinstance(ratings, Ratings):
        return ratings
    return load_with(ratings, *load_settings(Path(config) if config else None))


def load_with(ratings: Any, settings: Settings, plugins: Plugins) -> Ratings:
    reading = read_ratings(Path(ratings) if isinstance(ratings, str) else ratings, settings)
    pools = [_pool_reads(pool, reading.rows[which], settings) for pool, which in by_pool(reading.rows)]
    about_pools = [warning for reads in pools for warning in design_warnings(reads)]
    return Ratings(reading.rows, pools, settings, plugins, [*reading.warnings, *about_pools])


def _pool_reads(pool: str, rows: Rows, settings: Settings) -> Reads:
    ledger = Ledger(pool)
    ledger.absorb(rows)
    by_attribute = {name: ledger.snapshot(settings, name) for name in ledger.attributes}
    return replace(
        next(iter(by_attribute.values())) if by_attribute else ledger.snapshot(settings),
        attributes={name: Grouping(reads.groups, reads.response_group) for name, reads in by_attribute.items()},
    )


def refuse_unknown_groups(ratings: Ratings, request: Request) -> None:
    """Refuse an attribute, or a reference group, that no pool has."""
    known = {(name, group) for reads in ratings.pools for name, its in reads.attributes.items() for group in its.groups}
    names = sorted({name for name, _ in known})
    references = request.reference if isinstance(request.reference, dict) else {"": request.reference}
    for name in (*request.attributes, *filter(None, references)):
        if name not in names:
            raise ModelError(f"There is no attribute called {name!r}. The attributes are: {listed(names) or 'none'}.")
    for name, reference in references.items():
        groups = sorted({group for its, group in known if name in (its, "")})
        if reference not in (None, *groups):
            raise ModelError(f"There is no group called {reference!r}. The groups are: {', '.join(groups) or 'none'}.")


def prepared(reads: Reads, request: Request) -> tuple[Reads, list[str]]:
    """Return the reads that a model can use, and what the user should know about them."""
    attributes = {
        name: _reference_first(attribute, request.reference_of(name))
        for name, attribute in reads.attributes.items()
        if name in (request.attributes or reads.attributes) and not request.ignore_groups
    }
    is_automated = np.array([rater in reads.automated for rater in reads.rater_ids])[reads.rater]
    reads = replace(reads, attributes=attributes, is_criterion=reads.is_criterion & ~is_automated)
    reads, warnings = _without_useless_scorers(reads, is_automated)
    if len(reads.response_ids) == 1:
        raise ModelError(
            f"There is only one response, scored by {counted(len(reads.rater_ids), 'rater')}. The models need many "
            "responses. Check that the right column is mapped as the response."
        )
    varies = np.array([np.count_nonzero(category_counts(reads, domain)) > 1 for domain in range(len(reads.domains))])
    if not varies.any():
        raise ModelError("There are no usable scores that differ from one another, so there is nothing to model.")
    usable = _with_combined_groups(trimmed(replace(reads, category=np.where(varies, reads.category, -1))))
    if not varies.all():
        flat = listed(domain for domain in reads.domains if domain not in usable.domains)
        warnings.append(f"These domains are left out, because their scores never vary: {flat}.")
    for name, attribute in usable.attributes.items():
        if (reference := request.reference_of(name)) in set(attributes[name].groups) - set(attribute.groups):
            warnings.append(f"The group {reference} has no scores, so {attribute.groups[0]} is the reference.")
    usable, merges = merge_rare(usable, request.merge_rare)
    return usable, [*warnings, *merges, *_unused_categories(usable)]


def _reference_first(attribute: Grouping, reference: str | None) -> Grouping:
    groups = tuple(sorted(attribute.groups, key=lambda group: group != reference))
    return Grouping(groups, np.array([*map(groups.index, attribute.groups), -1])[attribute.response_group])


def _with_combined_groups(reads: Reads) -> Reads:
    """Return the reads with one group for each combination of their attributes' groups that a response has."""
    attributes, response_group = reads.attributes.values(), np.full_like(reads.response_group, -1)
    if not attributes:
        return replace(reads, groups=(), response_group=response_group)
    labels = [(*attribute.groups, "unknown") for attribute in attributes]
    numbers = np.column_stack([attribute.response_group for attribute in attributes])
    known, unknown = (numbers >= 0).any(axis=1), [len(attribute.groups) for attribute in attributes]
    combinations, response_group[known] = distinct_rows(np.where(numbers < 0, unknown, numbers)[known])
    groups = (", ".join(its[number] for its, number in zip(labels, row, strict=True)) for row in combinations)
    return replace(reads, groups=tuple(groups), response_group=response_group)


def _without_useless_scorers(reads: Reads, is_automated: Bools) -> tuple[Reads, list[str]]:
    """The facets models take all readers as equally accurate, so one that scores at random would distort the rest."""
    scores = np.where(reads.category >= 0, reads.category, np.nan)
    if not (useless := useless_scorers(scores, reads.response, reads.rater, is_automated)):
        return reads, []
    warnings = [
        f"The automated scorer {reads.rater_ids[rater]} is left out, because its scores say little about the "
        f"responses: their correlation with people's scores is {correlation:.2f}."
        for rater, correlation in useless.items()
    ]
    is_left_out = np.isin(reads.rater, list(useless))[:, None]
    return replace(reads, category=np.where(is_left_out, -1, reads.category)), warnings


def _unused_categories(reads: Reads) -> list[str]:
    unused = [
        f"{point:g}" + (f" in {name}" if name else "")
        for domain, (name, scale) in enumerate(zip(reads.domains, reads.scales, strict=True))
        for point, count in zip(scale.points, category_counts(reads, domain), strict=True)
        if not count
    ]
    advice = "The steps or thresholds beside them rest on the prior; merging rare categories avoids that."
    return [f"Nobody gave these scores: {listed(unused)}. {advice}"] if unused else []
