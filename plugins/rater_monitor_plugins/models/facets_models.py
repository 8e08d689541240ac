"""The four facets models of Jin and Eckes (2022), set up for a pool's reads."""

from functools import partial

import numpy as np

from monitor.api.models import Floats, ModelError, Position, Reads, Target, linked_sets
from rater_monitor_plugins.models.constraints import Anchor, step_basis
from rater_monitor_plugins.models.facets import FacetsDesign, facets_design, spread_at
from rater_monitor_plugins.models.facets_posterior import Structure, log_likelihood, log_prior, natural
from rater_monitor_plugins.models.facets_results import FacetsResults
from rater_monitor_plugins.models.grid import score_variances
from rater_monitor_plugins.models.options import FacetsOptions, RaterEffect

MOST_RATER_CELLS = 50_000
"""Raters × groups, for `ddrfm`."""


def rfm(reads: Reads, options: FacetsOptions) -> Target:
    """The Rasch facets model."""
    return facets_target(reads, options, ["severity"])


def rater_steps(reads: Reads, options: FacetsOptions) -> Target:
    """Each rater has their own steps, the same in every domain."""
    return facets_target(reads, options, ["severity"], steps_by_rater=True)


def centrality(reads: Reads, options: FacetsOptions) -> Target:
    """Each rater stretches the steps by their own factor (Jin and Wang, 2018)."""
    return facets_target(reads, options, ["severity", "centrality"])


def ddrfm(reads: Reads, options: FacetsOptions) -> Target:
    """The dual DRF facets model: a rater's severity and centrality may differ by group."""
    if len(reads.groups) < 2:
        raise ModelError(
            "ddrfm compares groups of writers, and needs a `group` column with two or more values. "
            "Without groups, use the centrality model."
        )
    if len(reads.groups) * len(reads.rater_ids) > MOST_RATER_CELLS:
        raise ModelError(
            f"{len(reads.rater_ids):,} raters in each of {len(reads.groups):,} groups are too many for ddrfm, which "
            f"takes {MOST_RATER_CELLS:,} such pairs. Combine groups, or check which column is `group`."
        )
    return facets_target(reads, options, ["severity", "centrality", "drf_severity", "drf_centrality"])


def facets_target(
    reads: Reads, options: FacetsOptions, effects: list[RaterEffect], steps_by_rater: bool = False
) -> Target:
    design = facets_design(reads)
    categories, warnings = design.data.categories, []
    if design.scores.max() < 2:
        raise ModelError(
            "Every response has just one score, so raters' error cannot be told from differences between responses. "
            "The facets models need second reads or several domains."
        )
    if linked_sets(reads).max() > 0:
        warnings.append(
            "Between raters who share no responses, the estimates assume that responses were dealt at random. "
            "If they were not, weaker responses will look like a severe rater."
        )
    shared = steps_by_rater or options.steps == "shared"
    if shared and len(set(categories)) > 1:
        raise ModelError("The domains have different numbers of categories, so they cannot share steps.")
    if categories.max() == 2 and (steps_by_rater or "centrality" in effects):
        effects, steps_by_rater = [effect for effect in effects if "centrality" not in effect], False
        warnings.append("A scale of two points has no middle, so centrality is not estimated.")

    scores = np.bincount(design.data.rater, design.data.counts.sum(axis=(1, 2)), len(reads.rater_ids))
    anchored = [effect for effect in effects if effect.startswith("drf_")] or effects
    structure = Structure(
        anchors={effect: Anchor.of(scores, _known(reads, options, effect, anchored)) for effect in effects},
        step_basis=step_basis(categories),
        prior=np.array([options.prior_variance, *options.precision_prior]),
    )
    start, scale = _start_and_scale(reads, design, structure, shared, steps_by_rater)
    unused = sum((1 - anchor.free).sum() * start[name].shape[1] for name, anchor in structure.anchors.items())
    unused += (categories.max() - categories).sum()

    def target(design: FacetsDesign) -> Target:
        results = FacetsResults(reads, design, structure, options.anchor == "median", shared)
        return Target(
            log_likelihood=log_likelihood,
            log_prior=log_prior,
            data=(structure, design.data),
            start=start,
            scale=scale,
            by_rater=(*effects, "rater_steps") if steps_by_rater else tuple(effects),
            free_parameters=int(sum(values.size for values in start.values()) - unused),
            warnings=warnings,
            results=results.quantities,
            predict=results.predict,
            describe_responses=results.abilities,
            curves=results.curves,
            refine=partial(refine, design),
        )

    def refine(design: FacetsDesign, mode: Position) -> Target | None:
        near = natural(mode, structure)
        suits = design.grid.suits(spread_at(near, categories, design.data.group_share, len(design.scores)))
        return None if suits else target(facets_design(reads, near=near))

    return target(design)


def _known(reads: Reads, options: FacetsOptions, effect: RaterEffect, anchored: list[RaterEffect]) -> dict[int, float]:
    trusted = [] if options.anchor in ("sum", "median") else [options.anchor]
    for rater in (*trusted, *options.fixed):
        if rater not in reads.rater_ids:
            raise ModelError(f"There are no scores by a rater called {rater!r}, who is to be fixed or the anchor.")
    known = {rater: 0.0 for rater in trusted if effect in anchored}
    known |= {rater: values[effect] for rater, values in options.fixed.items() if effect in values}
    return {reads.rater_ids.index(rater): value for rater, value in known.items()}


def _start_and_scale(
    reads: Reads, design: FacetsDesign, structure: Structure, shared: bool, steps_by_rater: bool
) -> tuple[Position, Position]:
    """Start where evenly spaced steps give the scores' own means and variances."""
    data, raters, groups = design.data, len(reads.rater_ids), len(design.data.group_share)
    within, between, _ = score_variances(reads)
    logits_per_category = min(1 / within, 20 / data.categories.max())
    counts = data.counts.sum(axis=0)
    category, middle = np.arange(counts.shape[1]), (data.categories - 1) / 2
    steps = logits_per_category * (category[:-1] + 0.5 - middle[:, None])
    contrasts = np.einsum("js,jsc->jc", steps, structure.step_basis)

    def sd(information: Floats) -> Floats:
        return (information + 1 / float(structure.prior[0])) ** -0.5

    by_group = np.zeros((raters, groups + 1))
    np.add.at(by_group, (data.rater, data.group), within * data.counts.sum(axis=(1, 2)) / 2)
    by_rater, responses = by_group.sum(axis=1, keepdims=True), data.group_share * len(design.scores)
    ability_sd = logits_per_category * np.sqrt(between)
    start_and_sd = {
        "difficulty": (
            logits_per_category * (middle - counts @ category / counts.sum(axis=1)),
            sd(within * counts.sum(1) / 2),
        ),
        "ability_mean": (np.zeros(groups - 1), sd(responses[1:] / ability_sd**2)),
        "log_ability_sd": (np.full(groups, np.log(ability_sd)), sd(responses + 1)),
    }
    if steps_by_rater:
        start_and_sd["rater_steps"] = np.tile(contrasts[0], (raters, 1)), sd(by_rater / len(category))
    else:
        start_and_sd["steps"] = contrasts[:1] if shared else contrasts, sd(by_rater.sum() / counts.size)
    for effect, anchor in structure.anchors.items():
        information = anchor.free * (by_group[:, 1:-1] if effect.startswith("drf_") else by_rater)
        leverage = 1 + steps.var() / 4 if effect.endswith("centrality") else 1
        start_and_sd[effect] = np.zeros(information.shape), sd(leverage * information)
    start, scale = ({name: pair[which] for name, pair in start_and_sd.items()} for which in (0, 1))
    return start, scale
