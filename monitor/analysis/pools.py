"""Reads a file's pools, and gets each ready for a model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from monitor._util.phrases import listed
from monitor.analysis.request import Request
from monitor.errors import ModelError
from monitor.intake import read_ratings
from monitor.loading.plugins import Plugins
from monitor.loading.settings import load_settings
from monitor.ratings.ledger import gather_reads
from monitor.ratings.linking import design_warnings
from monitor.ratings.reads import Reads
from monitor.ratings.trimming import category_counts, merge_rare, trimmed
from monitor.settings import Settings


@dataclass(frozen=True)
class Ratings:
    """Ratings that have been read once, to be fitted any number of times."""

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
    pools = gather_reads(reading.rows, settings)
    about_pools = [warning for reads in pools for warning in design_warnings(reads)]
    return Ratings(pools, settings, plugins, [*reading.warnings, *about_pools])


def prepared(reads: Reads, request: Request) -> tuple[Reads, list[str]]:
    """Return the reads that a model can use, and what the user should know about them."""
    warnings = []
    if request.ignore_groups:
        reads = replace(reads, groups=(), response_group=np.full_like(reads.response_group, -1))
    if request.reference in reads.groups:
        groups = tuple(sorted(reads.groups, key=lambda group: (group != request.reference, group)))
        renumber = np.array([*map(groups.index, reads.groups), -1])
        reads = replace(reads, groups=groups, response_group=renumber[reads.response_group])
    varies = np.array([np.count_nonzero(category_counts(reads, domain)) > 1 for domain in range(len(reads.domains))])
    if not varies.any():
        raise ModelError("There are no usable scores that differ from one another, so there is nothing to model.")
    usable = trimmed(replace(reads, category=np.where(varies, reads.category, -1)))
    if not varies.all():
        flat = listed(domain for domain in reads.domains if domain not in usable.domains)
        warnings.append(f"These domains are left out, because their scores never vary: {flat}.")
    if usable.groups and request.reference not in (None, usable.groups[0]):
        warnings.append(f"The group {request.reference} has no scores, so {usable.groups[0]} is the reference.")
    usable, merges = merge_rare(usable, request.merge_rare)
    return usable, [*warnings, *merges, *_unused_categories(usable)]


def _unused_categories(reads: Reads) -> list[str]:
    unused = [
        f"{point:g}" + (f" in {name}" if name else "")
        for domain, (name, scale) in enumerate(zip(reads.domains, reads.scales, strict=True))
        for point, count in zip(scale.points, category_counts(reads, domain), strict=True)
        if not count
    ]
    advice = "The steps or thresholds beside them rest on the prior; merging rare categories avoids that."
    return [f"Nobody gave these scores: {listed(unused)}. {advice}"] if unused else []
