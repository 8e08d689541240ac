"""The four facets models of Jin and Eckes (2022), set up for a pool's reads."""

from functools import partial

import numpy as np

from monitor.api.models import Floats, ModelError, Position, Reads, Target, linked_sets
from rater_monitor_plugins.models.constraints import Anchor, human_raters, step_basis
from rater_monitor_plugins.models.facets import FacetsDesign, facets_design, spread_at
from rater_monitor_plugins.models.facets_posterior import (
    Structure,
    log_jacobian,
    log_likelihood,
    log_prior,
    mean_position,
    natural,
)
from rater_monitor_plugins.models.facets_results import FacetsResults
from rater_monitor_plugins.models.grid import score_variances
from rater_monitor_plugins.models.options import FacetsOptions, RaterEffect
from rater_monitor_plugins.models.shear import MOST_VARIANCE, Shear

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
    if not reads.has_groups:
        raise ModelError(
            "ddrfm compares groups of writers, and needs a `group` or `group_NAME` column with two or more values. "
            "Without groups, use the centrality model."
        )
    if len(reads.groups) * len(reads.rater_ids) > MOST_RATER_CELLS:
        raise ModelError(
            f"{len(reads.rater_ids):,} raters in each of {len(reads.groups):,} groups are too many for ddrfm, which "
            f"takes {MOST_RATER_CELLS:,} such pairs. Combine groups, or fit fewer attributes at once with --attribute."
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
    membership, is_human = _membership(reads), human_raters(reads)
    if np.linalg.matrix_rank(np.column_stack([np.ones(len(membership)), membership])) <= membership.shape[1]:
        warnings.append(
            "Some groups of different attributes hold the same writers, so their effects cannot be told apart. "
            "Fit one attribute at a time with --attribute."
        )
    focal = np.vstack([membership, design.data.group_share @ membership])[design.data.group]
    counts = {"centrality": scores[:, None], "drf_centrality": np.zeros((len(scores), focal.shape[1]))}
    np.add.at(counts["drf_centrality"], design.data.rater, focal * design.data.counts.sum(axis=(1, 2))[:, None])
    structure = Structure(
        anchors={effect: Anchor.of(scores, _known(reads, options, effect, anchored), is_human) for effect in effects},
        membership=membership,
        step_basis=step_basis(categories),
        prior=np.array([options.prior_variance, *options.precision_prior]),
        score_shares={effect: counts[effect] / scores.sum() for effect in effects if effect in counts},
    )
    within = score_variances(reads).within
    if "centrality" in effects and within <= MOST_VARIANCE:
        focal = focal if "drf_centrality" in effects else focal[:, :0]
        cells = np.column_stack([1.0 * ~focal.any(axis=1), focal])
        shear = Shear.of(design.data, cells, len(reads.rater_ids), within, options.prior_variance)
        structure = structure._replace(shear=shear)
    start, scale = _start_and_scale(reads, design, structure, shared, steps_by_rater)
    unused = sum((1 - anchor.free).sum() * start[name].shape[1] for name, anchor in structure.anchors.items())
    unused += (categories.max() - categories).sum()

    def target(design: FacetsDesign) -> Target:
        results = FacetsResults(reads, design, structure, options.anchor == "median", shared)
        return Target(
            log_likelihood=log_likelihood,
            log_prior=log_prior,
            log_jacobian=log_jacobian if structure.score_shares else None,
            reports_modes=False,
            data=(structure, design.data),
            start=start,
            scale=scale,
            by_rater=(*effects, "rater_steps") if steps_by_rater else tuple(effects),
            single_precision=True,
            free_parameters=int(sum(values.size for values in start.values()) - unused),
            warnings=warnings,
            results=results.quantities,
            mean_position=partial(mean_position, structure),
            predict=results.predict,
            reweighted=lambda weights: (structure, design.weighted(weights)),
            describe_responses=results.abilities,
            curves=results.curves,
            refine=partial(refine, design),
        )

    def refine(design: FacetsDesign, mode: Position) -> Target | None:
        near = natural(mode, structure)
        suits = design.grid.suits(spread_at(near, categories, design.data.group_share, len(design.scores)))
        return None if suits else target(facets_design(reads, near=near))

    return target(design)


def _membership(reads: Reads) -> Floats:
    """Return `Structure.membership`. Its columns are each attribute's focal groups in turn."""
    an_example = np.zeros(max(len(reads.groups), 1) + 1, np.int64)
    an_example[reads.response_group] = np.arange(len(reads.response_group))
    columns = [np.zeros((len(an_example) - 1, 0))]
    for attribute in reads.attributes.values():
        sizes = np.bincount(attribute.response_group + 1)[1:]
        rows = np.vstack([np.eye(len(sizes)), sizes / sizes.sum()])
        columns.append(rows[attribute.response_group[an_example[:-1]], 1:])
    return np.hstack(columns)


def _known(reads: Reads, options: FacetsOptions, effect: RaterEffect, anchored: list[RaterEffect]) -> dict[int, float]:
    trusted = [] if options.anchor in ("sum", "median") else [options.anchor]
    for rater in (*trusted, *options.fixed):
        if rater not in reads.rater_ids:
            raise ModelError(f"There are no scores by a rater called {rater!r}, who is to be fixed or the anchor.")
        if rater in reads.automated:
            raise ModelError(f"{rater} is an automated scorer, so it cannot be the standard. Fix or anchor a person.")
    known = {rater: 0.0 for rater in trusted if effect in anchored}
    known |= {rater: values[effect] for rater, values in options.fixed.items() if effect in values}
    return {reads.rater_ids.index(rater): value for rater, value in known.items()}


def _start_and_scale(
    reads: Reads, design: FacetsDesign, structure: Structure, shared: bool, steps_by_rater: bool
) -> tuple[Position, Position]:
    """Return a start for the search for the mode, and a rough posterior SD for each parameter.

    With steps s logits apart, a score has a variance of about 1 / s, so the scores' variance within responses gives s.
    That variance is also one score's information about a location, and SD = (information + 1 / prior variance)^−½.
    """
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
    by_rater, by_focal_group = by_group.sum(axis=1, keepdims=True), by_group[:, :-1] @ structure.membership
    focal_responses = len(design.scores) * data.group_share @ structure.membership
    responses = np.append(len(design.scores) * data.group_share @ ~structure.membership.any(axis=1), focal_responses)
    ability_sd = logits_per_category * np.sqrt(between)
    start_and_sd = {
        "difficulty": (
            logits_per_category * (middle - counts @ category / counts.sum(axis=1)),
            sd(within * counts.sum(1) / 2),
        ),
        "ability_mean": (np.zeros(len(focal_responses)), sd(focal_responses / ability_sd**2)),
        "log_ability_sd": (np.full(len(responses), np.log(ability_sd)), sd(responses + 1)),
    }
    if steps_by_rater:
        start_and_sd["rater_steps"] = np.tile(contrasts[0], (raters, 1)), sd(by_rater / len(category))
    else:
        start_and_sd["steps"] = contrasts[:1] if shared else contrasts, sd(by_rater.sum() / counts.size)
    for effect, anchor in structure.anchors.items():
        information = anchor.free * (by_focal_group if effect.startswith("drf_") else by_rater)
        leverage = 1 + steps.var() / 4 if effect.endswith("centrality") else 1
        start_and_sd[effect] = np.zeros(information.shape), sd(leverage * information)
    start, scale = ({name: pair[which] for name, pair in start_and_sd.items()} for which in (0, 1))
    return start, scale
