"""Narrows a pool's reads to what a model can use."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from monitor._util.arrays import Bools, Ints
from monitor.ratings.reads import Grouping, Reads
from monitor.ratings.scales import Scale


def trimmed(reads: Reads) -> Reads:
    """Return the reads without the domains, reads, responses, raters and groups that have no score."""
    scored = reads.category >= 0
    kept, domains = scored.any(axis=1), scored.sum(axis=0) > 0
    response, responses = _renumbered(reads.response[kept], reads.response_ids)
    rater, raters = _renumbered(reads.rater[kept], reads.rater_ids)
    group, groups = _renumbered(reads.response_group[responses], reads.groups)
    attributes = {}
    for name, attribute in reads.attributes.items():
        its_group, its_groups = _renumbered(attribute.response_group[responses], attribute.groups)
        if its_groups.any():
            attributes[name] = Grouping(tuple(compress(attribute.groups, its_groups)), its_group)
    return Reads(
        pool=reads.pool,
        response=response,
        rater=rater,
        category=reads.category[kept][:, domains],
        is_criterion=reads.is_criterion[kept],
        response_group=group,
        response_ids=tuple(compress(reads.response_ids, responses)),
        rater_ids=tuple(compress(reads.rater_ids, raters)),
        domains=tuple(compress(reads.domains, domains)),
        groups=tuple(compress(reads.groups, groups)),
        scales=tuple(compress(reads.scales, domains)),
        automated=reads.automated,
        attributes=attributes,
    )


def _renumbered(numbers: Ints, labels: Sequence[str]) -> tuple[Ints, Bools]:
    used = np.bincount(numbers[numbers >= 0], minlength=len(labels)) > 0
    return np.append(used.cumsum() - 1, -1)[numbers], used


def category_counts(reads: Reads, domain: int) -> Ints:
    category = reads.category[:, domain]
    return np.bincount(category[category >= 0], minlength=len(reads.scales[domain]))


def merge_rare(reads: Reads, share: float) -> tuple[Reads, list[str]]:
    """Merge each category that has less than `share` of the scores into its neighbour towards the median score.

    Domains on the same scale are merged alike. Also returns a note of each merge.
    """
    category, scales, notes = reads.category.copy(), list(reads.scales), []
    for scale in dict.fromkeys(reads.scales):
        domains = [domain for domain, its in enumerate(reads.scales) if its == scale]
        counts = np.sum([category_counts(reads, domain) for domain in domains], axis=0)
        total, kept, into = counts.sum(), list(range(len(scale))), np.arange(len(scale))
        median = np.searchsorted(counts.cumsum(), total / 2)
        for rare in sorted(kept, key=lambda category: -abs(category - median)):
            if rare != median and counts[rare] < share * total and len(kept) > 2:
                neighbour = kept[kept.index(rare) + (1 if rare < median else -1)]
                counts[neighbour] += counts[rare]
                into[into == rare] = neighbour
                kept.remove(rare)
        notes += [
            f"The rare score {scale.points[old]:g} is counted as {scale.points[new]:g}."
            for old, new in enumerate(into)
            if old != new
        ]
        category[:, domains] = np.append(np.searchsorted(kept, into), -1)[category[:, domains]]
        for domain in domains:
            scales[domain] = Scale(tuple(scale.points[point] for point in kept))
    return replace(reads, category=category, scales=tuple(scales)), notes
