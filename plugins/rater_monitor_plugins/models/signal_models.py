"""The latent-class signal detection models of Patterson, Wind and Engelhard. Each domain is fitted on its own."""

from dataclasses import replace

import numpy as np

from monitor.api.models import Floats, ModelError, Position, Reads, Target
from rater_monitor_plugins.models.options import CriterionOptions, LcsdtOptions, SignalOptions
from rater_monitor_plugins.models.signal import Blocks, Restriction, Within, signal_data, signal_incidence
from rater_monitor_plugins.models.signal_posterior import (
    KNEE,
    SignalPrior,
    log_jacobian,
    log_likelihood,
    log_prior,
    optimum,
    perception,
)
from rater_monitor_plugins.models.signal_results import SignalResults

START_DISCRIMINATION = 3.0
TILTS = -1.2, 1.2
"""Where quality is really continuous, the classes can lie lower or higher along it, with a mode for each place. So the
search also starts with the top class's log share lowered or raised by this much, beside the bottom one's."""
MOST_BUNCHING, FEW_SCORES = 0.7, 5
"""Bunching only ripples the posterior of a threshold that few scores lie beside, so there it is hardly allowed for."""


def lcsdt(reads: Reads, options: LcsdtOptions) -> list[Target]:
    """The expert is left out, or is one more rater."""
    return _targets(reads, options, None, options.with_expert)


def criterion_lcsdt(reads: Reads, options: CriterionOptions) -> list[Target]:
    """The expert's score is not modelled, but limits the response's class."""
    if not reads.is_criterion.any():
        raise ModelError(
            "criterion-lcsdt needs the expert's scores. Mark them in an `is_criterion` column, or use lcsdt."
        )
    restriction: Restriction = Within(1 if options.within is None else options.within)
    if options.blocks:
        restriction = Blocks(options.blocks)
    elif options.within is None and options.cut_score is not None:
        restriction = Blocks.from_cut(options.cut_score, reads.scales)
    return _targets(reads, options, restriction, with_expert=False)


def _targets(reads: Reads, options: SignalOptions, restriction: Restriction, with_expert: bool) -> list[Target]:
    domains = [
        replace(reads, category=reads.category[:, [domain]], domains=(name,), scales=(reads.scales[domain],))
        for domain, name in enumerate(reads.domains)
    ]
    found = [_target(its, domain, options, restriction, with_expert) for domain, its in enumerate(domains)]
    targets = [target for target in found if target]
    if not targets:
        raise ModelError(
            "No response was scored twice in one domain, which the signal detection models need. "
            "The expert's scores count in criterion-lcsdt, and in lcsdt when the expert is included as a rater."
        )
    left_out = [name for name, target in zip(reads.domains, found, strict=True) if not target]
    notes = [f"No response was scored twice in the domain {name}, so it is left out." for name in left_out]
    return [replace(targets[0], warnings=[*notes, *targets[0].warnings]), *targets[1:]]


def _target(
    reads: Reads, domain: int, options: SignalOptions, restriction: Restriction, with_expert: bool
) -> Target | None:
    category, categories = reads.category[:, 0], len(reads.scales[0])
    modelled = (category >= 0) & (with_expert | ~reads.is_criterion)
    times_scored = np.bincount(
        reads.response[(category >= 0) if restriction else modelled], minlength=len(reads.response_ids)
    )
    if not (times_scored[reads.response[modelled]] > 1).any():
        return None
    # Padding gives every domain the same shapes, and so the same compiled code.
    data = signal_data(reads, restriction, classes=options.classes, with_expert=with_expert, padded=True)
    classes = data.allowed.shape[2]
    use = np.zeros((len(reads.rater_ids), 1, categories))
    np.add.at(use[:, 0], (reads.rater[modelled], category[modelled]), 1)
    scores, rarest = use.sum(axis=2), use.min(axis=2)
    prior = SignalPrior(
        pseudo_scores=options.bayes_constant * use / scores.clip(min=1)[..., None],
        has_scores=np.sign(scores),
        sd=np.array(options.prior_sd, float),
        bunching=MOST_BUNCHING * rarest / (rarest + FEW_SCORES),
    )
    start, scale = _start_and_scale(use, classes)
    incidence = signal_incidence(reads, restriction is not None, with_expert)
    results = SignalResults(reads, domain, prior, data, incidence, modelled, oriented=restriction is not None)
    outcomes = "all scores" if with_expert or not reads.is_criterion.any() else "raters' scores"
    outcomes += " and the criterion's limits" if restriction else ""
    return Target(
        log_likelihood=log_likelihood,
        log_prior=log_prior,
        log_jacobian=log_jacobian,
        data=(prior, data),
        start=start,
        other_starts=[
            start | {"share_logits": start["share_logits"] + np.linspace(0, tilt, classes)[1:]} for tilt in TILTS
        ],
        scale=scale,
        by_rater=("discrimination", "middle", "gaps"),
        single_precision=True,
        free_parameters=int(np.count_nonzero(scores) * categories + classes - 1),
        responses=int(np.count_nonzero(times_scored)),
        outcomes=outcomes,
        domain=reads.domains[0],
        results=results.quantities,
        predict=results.predict,
        describe_responses=results.class_probabilities,
    )


def _start_and_scale(use: Floats, classes: int) -> tuple[Position, Position]:
    """Start with every rater at the optimum, and the classes as common as the scores nearest them."""
    categories, scores = use.shape[2], use.sum(axis=2)
    discrimination = START_DISCRIMINATION * np.sign(scores) * max(1, (categories - 1) / (classes - 1) / 2)
    counts = np.interp(np.linspace(0, categories - 1, classes), np.arange(categories), use.sum(axis=(0, 1))) + 1
    mean, sd = perception(discrimination, np.log(counts[None]))
    standard = (discrimination[..., None] * (classes - 1) * optimum(categories) - mean) / sd
    start = {
        "discrimination": np.arcsinh(discrimination / KNEE),
        "middle": standard[..., (categories - 1) // 2],
        "gaps": np.log(np.expm1(np.diff(standard).clip(min=1e-3))),
        "share_logits": np.log(counts[None, 1:] / counts[0]),
    }
    scale = {
        "discrimination": (1 + scores / 10) ** -0.5,
        "middle": (1 + scores) ** -0.5,
        "gaps": (1 + use[..., 1:-1] / 5) ** -0.5,
        "share_logits": (1 + counts[None, 1:] / 5) ** -0.5,
    }
    return start, scale
