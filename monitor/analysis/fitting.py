"""Fits a model to each pool of a file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from monitor.analysis.agreement import agreement, category_use
from monitor.analysis.checks import residual_checks
from monitor.analysis.pools import Ratings, load, prepared
from monitor.analysis.request import Options, Request, checked, find_model, refuse_strays, split_options
from monitor.analysis.results import Diagnostics, Fit, MeanSquares, ParameterEstimate, Part
from monitor.analysis.summaries import summarise
from monitor.errors import ModelError
from monitor.inference.posterior import ModelPosterior
from monitor.inference.target import Quantity, ResponseResult, ScoreCurve, Target
from monitor.ratings.reads import Reads

Progress = Callable[[int, int], None]

DRAWS = 2000
WANTED_ESS = 1000
MOST_DRAWS = 8000
MOST_WORK = 80_000_000
"""Gradients × parameters. Drawing goes on for the sake of `WANTED_ESS` only within this and `MOST_DRAWS`."""
LEAST_ESS = 400
POOR_SHARE, HOPELESS_SHARE = 1 / 8, 1 / 30
"""Of ESS to draws. A fit starts again if it ends below the first, or is below the second on the way."""
MOST_RHAT = 1.05
MOST_DIVERGENT = 0.01
RESPONSE_DRAWS = 100


@dataclass(frozen=True)
class _PlannedFit:
    model: str
    reads: Reads
    target: Target


@dataclass(frozen=True)
class _Outcome:
    part: Part
    quantities: list[Quantity]
    estimates: list[ParameterEstimate]
    mean_squares: list[MeanSquares] = field(default_factory=list)
    responses: list[ResponseResult] = field(default_factory=list)
    curves: list[ScoreCurve] = field(default_factory=list)


def fit(
    ratings: Any,
    model: str | None = None,
    *,
    config: str | Path | None = None,
    progress: Progress | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit a model to a ratings file, a data frame, or what `load` returned. Each pool is fitted on its own.

    The model is `ddrfm` by default, or `centrality` in a pool without groups. `progress` is given the work done and
    the total. Raises a `MonitorError` that names the cause when the ratings or options cannot be used.
    """
    request, own = split_options(options)
    loaded = load(ratings, config)
    refuse_strays(own, [find_model(loaded.plugins, model or "ddrfm")])
    return fit_pools(loaded, model, request, own, progress)


def fit_pools(
    ratings: Ratings, model: str | None, request: Request, own: dict[str, Any], progress: Progress | None
) -> Fit:
    jobs, warnings = _plan(ratings, model, request, own)

    def report(number: int, share: float) -> None:
        if progress:
            progress(int(100 * (number + min(share, 1))), 100 * len(jobs))

    outcomes = [_run(job, request, partial(report, number)) for number, job in enumerate(jobs)]
    parts = [outcome.part for outcome in outcomes]
    pools = {job.reads.pool: job.reads for job in jobs}.values() if request.checks else ()
    return Fit(
        model=", ".join(dict.fromkeys(part.model for part in parts)),
        estimates=[estimate for outcome in outcomes for estimate in outcome.estimates],
        diagnostics=_overall([part.diagnostics for part in parts]),
        parts=parts,
        warnings=[*warnings, *(warning for part in parts for warning in _doubts(part))],
        mean_squares=[row for outcome in outcomes for row in outcome.mean_squares],
        category_use=[row for reads in pools for row in category_use(reads)],
        agreement=[row for reads in pools for row in agreement(reads)],
        responses=[row for outcome in outcomes for row in outcome.responses],
        curves=[row for outcome in outcomes for row in outcome.curves],
        quantities=[(outcome.part, outcome.quantities) for outcome in outcomes],
    )


def _plan(
    ratings: Ratings, model: str | None, request: Request, own: dict[str, Any]
) -> tuple[list[_PlannedFit], list[str]]:
    """A pool that cannot be fitted is a warning, unless none can."""
    groups = sorted({group for reads in ratings.pools for group in reads.groups})
    if request.reference not in (None, *groups):
        raise ModelError(
            f"There is no group called {request.reference!r}. The groups are: {', '.join(groups) or 'none'}."
        )
    own = {"cut_score": ratings.settings.scale.cut_score} | own
    options = checked(find_model(ratings.plugins, model or "ddrfm").settings, own)
    jobs, warnings, failures = [], list(ratings.warnings), []
    for pool in ratings.pools:
        try:
            reads, notes = prepared(pool, request)
            name = model or ("ddrfm" if len(reads.groups) > 1 else "centrality")
            built = find_model(ratings.plugins, name).implementation.build(reads, options)
        except ModelError as error:
            failures.append(_about(pool.pool, None, str(error)))
            continue
        for target in [built] if isinstance(built, Target) else built:
            jobs.append(_PlannedFit(name, reads, target))
            notes += target.warnings
        warnings += [_about(pool.pool, None, note) for note in notes]
    if not jobs:
        raise ModelError("\n".join(failures) or "There are no ratings to fit.")
    return jobs, [*warnings, *(f"{failure} This pool is left out." for failure in failures)]


def _run(job: _PlannedFit, request: Request, progress: Callable[[float], None]) -> _Outcome:
    reads, pool = job.reads, job.reads.pool or None
    # A pool's draws do not depend on what else is in the file.
    seed = np.random.SeedSequence(request.seed, spawn_key=tuple(f"{reads.pool}\n{job.target.domain}".encode()))
    posterior = ModelPosterior(job.target, seed)
    quantities, estimates = _sample(posterior, pool, request.draws, progress)
    target = posterior.target
    responses = target.responses or len(reads.response_ids)
    p_value, mean_squares = residual_checks(posterior, reads) if request.checks else (None, [])
    part = Part(
        model=job.model,
        pool=pool,
        domain=target.domain or None,
        reference_group=reads.groups[0] if reads.groups else None,
        responses=responses,
        outcomes=target.outcomes,
        gradients_per_draw=posterior.steps,
        diagnostics=_diagnose(posterior, estimates, responses),
        predictive_p_value=p_value,
    )
    outcome = _Outcome(part, quantities, estimates, mean_squares)
    if request.responses and target.describe_responses:
        outcome = replace(outcome, responses=list(target.describe_responses(posterior.positions(RESPONSE_DRAWS))))
    if request.curves and target.curves:
        outcome = replace(outcome, curves=list(target.curves(posterior.positions())))
    return outcome


def _sample(
    posterior: ModelPosterior, pool: str | None, draws: int | None, progress: Callable[[float], None]
) -> tuple[list[Quantity], list[ParameterEstimate]]:
    wanted = draws or DRAWS
    while True:
        posterior.sample(wanted, progress)
        quantities, estimates = summarise(posterior, pool)
        ess = min(estimate.ess for estimate in estimates)
        most = draws or min(MOST_DRAWS, MOST_WORK // (posterior.steps * len(posterior.mode)))
        is_last = posterior.count >= most
        least = min(LEAST_ESS, POOR_SHARE * posterior.count) if is_last else HOPELESS_SHARE * posterior.count
        if posterior.start_again_if_poor(crawling=ess < least):
            wanted = draws or DRAWS
            continue
        if is_last or ess >= WANTED_ESS:
            return quantities, estimates
        gain = 2 if ess < posterior.count / 3 and posterior.decorrelate() else 1
        more = posterior.count * (1.2 * WANTED_ESS / ess - 1) / gain
        wanted = posterior.count + int(np.ceil(min(more, most - posterior.count)))


def _diagnose(posterior: ModelPosterior, estimates: list[ParameterEstimate], responses: int) -> Diagnostics:
    min_ess = min(estimate.ess for estimate in estimates)
    max_rhat = max((estimate.rhat for estimate in estimates if estimate.rhat), default=1.0)
    geweke = [abs(estimate.geweke_z) > 1.96 for estimate in estimates if estimate.geweke_z is not None]
    log_likelihood, parameters = posterior.log_likelihood(posterior.mode), posterior.target.free_parameters
    parameters = len(posterior.mode) if parameters is None else parameters
    mean_deviance = -2 * posterior.mean_log_likelihood()
    effective = mean_deviance + 2 * posterior.log_likelihood(posterior.draws.mean(axis=(0, 1)))
    return Diagnostics(
        converged=posterior.converged
        and min_ess >= min(LEAST_ESS, posterior.count / 10)
        and max_rhat <= MOST_RHAT
        and posterior.divergences <= MOST_DIVERGENT * posterior.count,
        draws=posterior.count,
        min_ess=min_ess,
        max_rhat=max_rhat,
        divergences=posterior.divergences,
        geweke_share=sum(geweke) / max(len(geweke), 1),
        log_likelihood=log_likelihood,
        parameters=parameters,
        aic=2 * parameters - 2 * log_likelihood,
        bic=float(np.log(responses)) * parameters - 2 * log_likelihood,
        dic=mean_deviance + effective,
        effective_parameters=effective,
    )


def _overall(parts: list[Diagnostics]) -> Diagnostics:
    summed = "divergences", "log_likelihood", "parameters", "aic", "bic", "dic", "effective_parameters"
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in summed}
    return Diagnostics(
        converged=all(part.converged for part in parts),
        draws=min(part.draws for part in parts),
        min_ess=min(part.min_ess for part in parts),
        max_rhat=max(part.max_rhat for part in parts),
        geweke_share=float(np.average([part.geweke_share for part in parts], weights=[p.parameters for p in parts])),
        **sums,
    )


def _doubts(part: Part) -> Iterator[str]:
    found = part.diagnostics
    if not found.converged:
        yield _about(
            part.pool,
            part.domain,
            f"The fit failed its checks (smallest ESS {found.min_ess:.0f}, largest R-hat {found.max_rhat:.2f}, "
            f"{found.divergences} of {found.draws} draws divergent), so do not rely on it. The usual cause is too few "
            "scores for some rater, group or category: try more draws, a simpler model, or merging rare categories.",
        )
    if part.predictive_p_value is not None and not 0.025 <= part.predictive_p_value <= 0.975:
        message = f"The posterior predictive p-value is {part.predictive_p_value:.3f}, so the model fits badly."
        yield _about(part.pool, part.domain, message)


def _about(pool: str | None, domain: str | None, message: str) -> str:
    place = ", ".join(f"{kind} {name}" for kind, name in (("pool", pool), ("domain", domain)) if name)
    return f"{place[0].upper()}{place[1:]}: {message}" if place else message
