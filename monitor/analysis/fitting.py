"""Fits a model to each pool of a file."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any, Unpack

import numpy as np

from monitor.analysis.checks import agreement, category_use, residual_checks
from monitor.analysis.convergence import LEAST_ESS, MOST_RHAT, diagnose, overall, sample
from monitor.analysis.flags import add_flags
from monitor.analysis.pools import Ratings, load, prepared, refuse_unknown_groups
from monitor.analysis.request import Options, Request, checked, find_model, refuse_unknown_options, split_options
from monitor.analysis.results import Fit, MeanSquares, ParameterEstimate, Part
from monitor.analysis.summaries import add_modes, estimates
from monitor.errors import ModelError
from monitor.inference.posterior import ModelPosterior
from monitor.inference.target import Quantity, ResponseResult, ScoreCurve, Target
from monitor.ratings.reads import Reads

Progress = Callable[[int, int], None]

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
    refuse_unknown_options(own, [find_model(loaded.plugins, model or "ddrfm")])
    return fit_pools(loaded, model, request, own, progress)


def fit_pools(
    ratings: Ratings, model: str | None, request: Request, own: dict[str, Any], progress: Progress | None
) -> Fit:
    jobs, warnings = _plan(ratings, model, request, own)

    outcomes = _run_all(jobs, request, progress)
    parts = [outcome.part for outcome in outcomes]
    pools = {job.reads.pool: job.reads for job in jobs}.values() if request.checks else ()
    return Fit(
        model=", ".join(dict.fromkeys(part.model for part in parts)),
        estimates=[estimate for outcome in outcomes for estimate in outcome.estimates],
        diagnostics=overall([part.diagnostics for part in parts]),
        parts=parts,
        warnings=[*warnings, *(warning for part in parts for warning in _warnings(part))],
        mean_squares=[row for outcome in outcomes for row in outcome.mean_squares],
        category_use=[row for reads in pools for row in category_use(reads)],
        agreement=agreement(ratings) if request.checks else [],
        responses=[row for outcome in outcomes for row in outcome.responses],
        curves=[row for outcome in outcomes for row in outcome.curves],
        quantities=[(outcome.part, outcome.quantities) for outcome in outcomes],
    )


def _plan(
    ratings: Ratings, model: str | None, request: Request, own: dict[str, Any]
) -> tuple[list[_PlannedFit], list[str]]:
    """A pool that cannot be fitted is a warning, unless none can."""
    refuse_unknown_groups(ratings, request)
    option_type = find_model(ratings.plugins, model or "ddrfm").settings
    jobs, warnings, failures = [], list(ratings.warnings), []
    for pool in ratings.pools:
        options = checked(option_type, {"cut_score": ratings.settings.scale.cut_for(pool.pool)} | own)
        try:
            reads, notes = prepared(pool, request)
            name = model or ("ddrfm" if reads.has_groups else "centrality")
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


def _run_all(jobs: list[_PlannedFit], request: Request, progress: Progress | None) -> list[_Outcome]:
    """Run two fits at a time, so that one samples while the other is in Python."""
    shares, has_ended = [0.0] * len(jobs), Event()

    def report(number: int, share: float) -> None:
        if has_ended.is_set():  # by another fit's error, or by Ctrl-C
            raise CancelledError
        shares[number] = min(share, 1)
        if progress:
            progress(int(100 * sum(shares)), 100 * len(jobs))

    def run(number: int) -> _Outcome:
        outcome = _run(jobs[number], request, partial(report, number))
        report(number, 1)
        return outcome

    if len(jobs) == 1:
        return [run(0)]
    with ThreadPoolExecutor(2, "fit") as threads:
        try:
            return list(threads.map(run, range(len(jobs))))
        finally:
            has_ended.set()


def _run(job: _PlannedFit, request: Request, progress: Callable[[float], None]) -> _Outcome:
    reads, pool = job.reads, job.reads.pool or None
    # A pool's draws do not depend on what else is in the file.
    seed = np.random.SeedSequence(request.seed, spawn_key=tuple(f"{reads.pool}\n{job.target.domain}".encode()))
    posterior = ModelPosterior(job.target, seed)
    summaries, target = sample(posterior, request.draws, len(reads.response_ids), progress), posterior.target
    add_flags(posterior, summaries, request.flag_rule, len(reads.response_ids))
    if target.log_jacobian and target.reports_modes:
        add_modes(posterior, summaries)
    responses = target.responses or len(reads.response_ids)
    p_value, mean_squares = residual_checks(posterior, reads) if request.checks else (None, [])
    part = Part(
        model=job.model,
        pool=pool,
        domain=target.domain or None,
        reference_group=", ".join(attribute.groups[0] for attribute in reads.attributes.values()) or None,
        responses=responses,
        outcomes=target.outcomes,
        gradients_per_draw=posterior.steps,
        diagnostics=diagnose(posterior, summaries, responses),
        predictive_p_value=p_value,
    )
    rows = [row for quantity, columns in summaries for row in estimates(quantity, columns, pool)]
    outcome = _Outcome(part, [quantity for quantity, _ in summaries], rows, mean_squares)
    if request.responses and target.describe_responses:
        flags = {(its.name, its.attribute): columns["flagged"] for its, columns in summaries if "flagged" in columns}
        described = target.describe_responses(posterior.positions(RESPONSE_DRAWS), flags)
        outcome = replace(outcome, responses=list(described))
    if request.curves and target.curves:
        outcome = replace(outcome, curves=list(target.curves(posterior.positions())))
    return outcome


def _warnings(part: Part) -> Iterator[str]:
    found = part.diagnostics
    if not found.converged:
        yield _about(
            part.pool,
            part.domain,
            f"The fit failed its checks, so do not rely on it. Its smallest ESS is {found.min_ess:.0f} in the bulk and "
            f"{found.min_tail_ess:.0f} in the tails ({LEAST_ESS} is needed), its largest R-hat is {found.max_rhat:.3f} "
            f"({MOST_RHAT} is allowed), and {found.divergences} of {found.draws} draws diverged. The usual cause is "
            "too few draws, or too few scores for some rater, group or category. Try more draws, a simpler model, or "
            "merging rare categories.",
        )
    if part.predictive_p_value is not None and not 0.025 <= part.predictive_p_value <= 0.975:
        message = f"The posterior predictive p-value is {part.predictive_p_value:.3f}, so the model fits badly."
        yield _about(part.pool, part.domain, message)


def _about(pool: str | None, domain: str | None, message: str) -> str:
    place = ", ".join(f"{kind} {name}" for kind, name in (("pool", pool), ("domain", domain)) if name)
    return f"{place[0].upper()}{place[1:]}: {message}" if place else message
