"""Which raters can be compared, and what else about a design its results should be read with."""

import unicodedata
from collections import Counter
from collections.abc import Iterator

import numpy as np

from monitor._util.arrays import Bools, Ints
from monitor._util.phrases import counted, listed
from monitor.ratings.reads import Reads
from monitor.ratings.scales import Scale


def linked_sets(reads: Reads) -> Ints:
    """Return each rater's set: those joined by a chain of shared responses.

    Set 0 has the most reads. A rater with no usable score is in set -1.
    """
    from scipy.sparse import coo_array, csgraph  # slow to import, and most commands never need it

    usable = (reads.category >= 0).any(axis=1)
    response, rater, raters = reads.response[usable], reads.rater[usable], len(reads.rater_ids)
    graph = coo_array((np.ones(len(rater)), (rater, raters + response)), (raters + len(reads.response_ids),) * 2)
    component = csgraph.connected_components(graph, directed=False)[1][:raters]
    by_size = np.argsort(-np.bincount(component[rater], minlength=raters), kind="stable")
    return np.where(np.bincount(rater, minlength=raters) > 0, np.argsort(by_size)[component], -1)


def design_warnings(reads: Reads) -> list[str]:
    """Return what was set aside in a pool, and who cannot be compared."""
    warnings = [*_about_scores(reads), *_about_labels(reads), *_about_raters(reads)]
    return [f"Pool {reads.pool}: {text}" for text in warnings] if reads.pool else warnings


def _about_scores(reads: Reads) -> Iterator[str]:
    if len(reads.strays):
        values, counts = np.unique(reads.strays, return_counts=True)
        named = (
            f"{values[index]:g} ({counted(counts[index], 'time')})" for index in np.argsort(-counts, kind="stable")
        )
        scales = " or ".join(dict.fromkeys(describe_scale(scale) for scale in reads.scales if scale))
        yield (
            f"Scores that are not on the scale{f' ({scales})' * bool(scales)} were set aside: {listed(named)}. "
            "If they are real scores, set [scale]; if they are codes, list them in scale.condition_codes."
        )
    if any(len(scale) == 1 for scale in reads.scales):
        yield "Every usable score is the same, so there is nothing to tell raters apart by."


def _about_labels(reads: Reads) -> Iterator[str]:
    if len(reads.in_two_groups):
        names = listed(reads.response_ids[response] for response in reads.in_two_groups)
        yield f"Responses that are listed in two groups count in neither: {names}."
    if "" in reads.domains and len(reads.domains) > 1:
        yield "Some scores name no domain, and were taken as a domain of their own."
    for noun, labels in (("groups", reads.groups), ("domains", reads.domains), ("raters", reads.rater_ids)):
        folded = {label: unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in labels}
        spellings = Counter(folded.values())
        if alike := sorted(label for label in labels if spellings[folded[label]] > 1):
            yield f"These {noun} are spelt almost alike, and were kept apart: {listed(map(repr, alike))}."


def _about_raters(reads: Reads) -> Iterator[str]:
    sets = linked_sets(reads)

    def names(chosen: Bools) -> str:
        return listed((reads.rater_ids[rater] for rater in np.flatnonzero(chosen).tolist()), 25)

    if (sets < 0).any():
        yield f"These raters have no usable scores: {names(sets < 0)}."
    if (sets >= 0).sum() == 1:
        yield f"There is only one rater, {names(sets >= 0)}, and so nobody to compare with."
    elif sets.max(initial=0) > 0 and np.bincount(sets[sets >= 0]).max() == 1:
        yield f"No response was scored twice, so these raters are not linked, and not compared: {names(sets >= 0)}."
    elif (sets > 0).any():
        yield (
            f"These raters share no responses with the rest, and are not compared with them: {names(sets > 0)}. "
            "Second reads or check papers that cross the gap would link them."
        )


def describe_scale(scale: Scale) -> str:
    if len(scale) < 2:
        return f"only {scale.points[0]:g}" if scale else "no scores"
    return f"{scale.points[0]:g} to {scale.points[-1]:g}" + f" in steps of {scale.step:.3g}" * (scale.step != 1)
