"""Draws until a fit passes the checks of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), and reports on it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from monitor.analysis.results import Diagnostics
from monitor.analysis.summaries import Columns, summarise
from monitor.inference.posterior import MANY_DIVERGENT, ModelPosterior
from monitor.inference.target import Quantity

LEAST_ESS, MOST_RHAT = 400, 1.01
FIRST_DRAWS, MOST_DRAWS = 2000, 12_000
CHEAP_STEPS, CHEAP_RESPONSES = 2, 5000
"""Within both limits, the first draws take less time than starting the program, so twice as many are made."""
MORE_DRAWS = 1000
"""Draws are added in multiples of this, because the checks are compiled for each number of draws."""
MOST_VALUES = 40_000_000
"""Draws × parameters, which bounds the memory."""
MOST_GRADIENTS = 200_000
"""Draws × steps, which bounds the time that a hopeless fit takes."""
NEARLY_THERE = 1.4
"""With a smaller shortfall than this, more draws of the same kind are quicker than longer trajectories."""
POOR_SHARE, HOPELESS_SHARE = 1 / 8, 1 / 30
"""Ratios of ESS to draws. A fit starts again if it ends below the first, or is below the second on the way."""


class WorstChecks(NamedTuple):
    """Over all of a fit's estimates."""

    min_ess: float
    min_tail_ess: float
    max_rhat: float

    @classmethod
    def of(cls, summaries: list[tuple[Quantity, Columns]]) -> "WorstChecks":
        def every(name: str) -> Any:
            return np.concatenate([columns[name].ravel() for _, columns in summaries])

        bulk, tail, rhat = np.nanmin(every("ess")), np.nanmin(every("tail_ess")), np.nanmax(every("rhat"), initial=1)
        return cls(float(bulk), float(tail), float(rhat))

    @property
    def shortfall(self) -> float:
        """About how many times as many draws the checks need. Both 1 / ESS and R-hat − 1 fall as 1 / draws."""
        return max(LEAST_ESS / max(min(self.min_ess, self.min_tail_ess), 1), (self.max_rhat - 1) / (MOST_RHAT - 1))


def sample(
    posterior: ModelPosterior, draws: int | None, responses: int, progress: Callable[[float], None]
) -> list[tuple[Quantity, Columns]]:
    """Make `draws` draws, or by default as many as the checks need, and return their summaries."""
    posterior.sample(0)  # warms up
    is_cheap = posterior.steps <= CHEAP_STEPS and responses <= CHEAP_RESPONSES
    first, wanted = draws or FIRST_DRAWS, draws or FIRST_DRAWS * (2 if is_cheap else 1)
    while True:
        posterior.sample(wanted, progress)
        summaries, count = summarise(posterior), posterior.count
        most = draws or min(MOST_DRAWS, MOST_VALUES // len(posterior.mode), MOST_GRADIENTS // posterior.steps)
        worst, is_last = WorstChecks.of(summaries), count >= most
        least = min(LEAST_ESS, POOR_SHARE * count) if is_last else HOPELESS_SHARE * count
        if posterior.start_again_if_poor(mixes_slowly=worst.min_ess < least):
            wanted = first
        elif is_last or worst.shortfall <= 1:
            return summaries
        else:
            is_slow = min(worst.min_ess, worst.min_tail_ess) < POOR_SHARE * count and worst.shortfall > NEARLY_THERE
            gain = 2 if is_slow and posterior.decorrelate() else 1
            more = min(count * (worst.shortfall - 1) / gain, count, most - count)
            wanted = count + MORE_DRAWS * int(np.ceil(more / MORE_DRAWS))


def diagnose(posterior: ModelPosterior, summaries: list[tuple[Quantity, Columns]], responses: int) -> Diagnostics:
    """DIC is the mean deviance plus the effective parameters, which are that less the deviance at the mean draw."""
    worst = WorstChecks.of(summaries)
    geweke = np.concatenate([columns["geweke_z"].ravel() for _, columns in summaries])
    log_likelihood, parameters = posterior.log_likelihood(posterior.mode), posterior.target.free_parameters
    parameters = len(posterior.mode) if parameters is None else parameters
    mean_deviance = -2 * posterior.mean_log_likelihood()
    effective = mean_deviance + 2 * posterior.log_likelihood(posterior.mean_position())
    few_divergent = posterior.divergences <= MANY_DIVERGENT * posterior.count
    return Diagnostics(
        converged=posterior.converged and worst.shortfall <= 1 and few_divergent,
        draws=posterior.count,
        **worst._asdict(),
        divergences=posterior.divergences,
        geweke_share=float((np.abs(geweke) > 1.96).sum() / max(np.isfinite(geweke).sum(), 1)),
        log_likelihood=log_likelihood,
        parameters=parameters,
        aic=2 * parameters - 2 * log_likelihood,
        bic=float(np.log(responses)) * parameters - 2 * log_likelihood,
        dic=mean_deviance + effective,
        effective_parameters=effective,
    )


def overall(parts: list[Diagnostics]) -> Diagnostics:
    summed = "divergences", "log_likelihood", "parameters", "aic", "bic", "dic", "effective_parameters"
    sums: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in summed}
    return Diagnostics(
        converged=all(part.converged for part in parts),
        draws=min(part.draws for part in parts),
        min_ess=min(part.min_ess for part in parts),
        min_tail_ess=min(part.min_tail_ess for part in parts),
        max_rhat=max(part.max_rhat for part in parts),
        geweke_share=float(np.average([part.geweke_share for part in parts], weights=[p.parameters for p in parts])),
        **sums,
    )
