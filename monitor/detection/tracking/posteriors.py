"""Refits a pool's raters on both models, and keeps their latest draws."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np

from monitor._util.arrays import Floats, Ints
from monitor.detection.evidence.calibration import dispersion
from monitor.detection.evidence.findings import Z_95
from monitor.detection.evidence.rater import CriterionGaps, posterior_interval
from monitor.detection.tracking.pool import Pool
from monitor.live_fit.pool_fit import FACETS, SIGNAL
from monitor.live_fit.refit import MOST_READS, Posterior, RaterProblem
from monitor.ratings.comparisons import Comparisons

NORMAL_DRAWS = 200
DISPERSION_PRIOR_READS = 20
DISPERSION_RANGE = 0.25, 4.0


@dataclass(frozen=True)
class Refit:
    draws: Mapping[str, Floats]
    """By parameter. The facets parameters are measured from the standard."""
    min_ess: float
    problem: str | None


class Posteriors:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._latest: dict[int, Mapping[str, Floats]] = {}
        self._previous: dict[int, Mapping[str, Floats]] = {}
        self._criterion_gaps: Floats | None = None

    def refit(self, rater: int) -> Refit | None:
        """Refit a rater and bring their residuals up to date. With no read to fit them on, return None."""
        pool, roster, state = self._pool, self._pool.roster, self._pool.raters[rater]
        state.fitted_reads = len(pool.own_reads[rater])
        current = pool.current(rater).reads[-MOST_READS:]
        comparisons = self._compare(current)
        if not len(comparisons):
            state.problem = state.discrimination = state.criterion_gap = None
            return None
        posteriors = self._sample(rater, comparisons)
        problems = [f"{name} had {posterior.problem}" for name, posterior in posteriors.items() if posterior.problem]
        state.refits, state.problem = state.refits + 1, " and ".join(problems) or None
        for name, posterior in posteriors.items():
            if posterior.problem is None:
                roster.positions[name][rater] = posterior.mode
        state.pool_fit = roster.model.number
        state.positions = {name: positions[rater].tolist() for name, positions in roster.positions.items()}
        roster.settle(comparisons.own.read)
        # A first refit can move a rater far from the prior, and so their partners' residuals too.
        pool.refresh(pool.references.beside(pool.ledger, current) if state.refits == 1 else current)
        self._update_dispersion(rater, current)

        if rater in self._latest:
            self._previous[rater] = self._latest[rater]
        self._latest[rater] = draws = self._named(rater, comparisons, posteriors)
        if SIGNAL in posteriors:
            state.discrimination = posterior_interval(draws["discrimination"])
        return Refit(draws, min(posterior.min_ess for posterior in posteriors.values()), state.problem)

    def draws(self, rater: int) -> Mapping[str, Floats]:
        """Draws are not stored, so after a restart they are made again when first asked for."""
        if rater not in self._latest:
            current = self._pool.current(rater).reads[-MOST_READS:]
            comparisons = self._compare(current)
            comparisons = comparisons if len(comparisons) else self._pool.compare(current)
            self._latest[rater] = self._named(rater, comparisons, self._sample(rater, comparisons))
        return self._latest[rater]

    def previous_draws(self, rater: int) -> Mapping[str, Floats] | None:
        return self._previous.get(rater)

    def forget_draws(self) -> None:
        """Call when the domains, groups or scales change."""
        self._latest.clear()
        self._previous.clear()

    def discrimination(self, rater: int, reads: Ints) -> Floats:
        """Return draws of d from some of a rater's reads alone, under the normal approximation."""
        return self._discrimination(rater, self._problem(SIGNAL, rater, self._compare(reads[-MOST_READS:])))

    def criterion_gaps(self, rater: int) -> CriterionGaps | None:
        state = self._pool.raters[rater]
        if state.criterion_gap is None or state.discrimination is None:
            return None
        if self._criterion_gaps is None:
            self._criterion_gaps = np.array([other.criterion_gap for other in self._pool.raters], float)
        others = np.delete(self._criterion_gaps, rater)
        error = (state.discrimination.upper - state.discrimination.lower) / (2 * Z_95)
        return CriterionGaps(state.criterion_gap, error, state.checked, others[~np.isnan(others)])

    def groups(self) -> tuple[str, ...]:
        return self._pool.roster.model.groups

    def _compare(self, reads: Ints) -> Comparisons:
        pool = self._pool
        if pool.roster.model.uses_single_reads:
            return pool.compare(reads[(pool.ledger.categories(reads, pool.roster.model.scales) >= 0).any(axis=1)])
        return pool.compare(reads[pool.residuals["partner_read"][reads] >= 0])

    def _problem(self, name: str, rater: int, comparisons: Comparisons) -> RaterProblem:
        roster = self._pool.roster
        own = roster.own_reads(name, rater, comparisons)
        return RaterProblem(self._pool.trackers[name], roster.model.fits[name], own)

    def _seed(self, rater: int) -> int:
        pool = self._pool
        return zlib.crc32(f"{pool.ledger.raters.labels[rater]}/{pool.raters[rater].refits}".encode())

    def _sample(self, rater: int, comparisons: Comparisons) -> dict[str, Posterior]:
        """The criterion model does not model the expert."""
        names = (FACETS,) if comparisons.own.is_criterion.all() else (FACETS, SIGNAL)
        return {name: self._problem(name, rater, comparisons).sample(self._seed(rater)) for name in names}

    def _discrimination(self, rater: int, problem: RaterProblem) -> Floats:
        positions = problem.normal_draws(NORMAL_DRAWS, self._seed(rater))
        return self._pool.roster.parameters(SIGNAL, positions)["discrimination"]

    def _named(self, rater: int, comparisons: Comparisons, posteriors: dict[str, Posterior]) -> Mapping[str, Floats]:
        roster, state, others = self._pool.roster, self._pool.raters[rater], comparisons.others
        standard = roster.standard(rater)
        named = roster.parameters(FACETS, posteriors[FACETS].draws)
        draws: dict[str, Floats] = {name: values - standard[name] for name, values in named.items()}
        if SIGNAL in posteriors:
            draws |= roster.parameters(SIGNAL, posteriors[SIGNAL].draws)
        state.checked, state.criterion_gap, self._criterion_gaps = int(others.is_criterion.sum()), None, None
        if SIGNAL in posteriors and state.checked and not others.is_criterion.all():
            peers = replace(others, category=np.where(others.is_criterion[:, None], -1, others.category))
            free = self._discrimination(rater, self._problem(SIGNAL, rater, replace(comparisons, others=peers)))
            restricted = roster.parameters(SIGNAL, posteriors[SIGNAL].mode)["discrimination"]
            draws["discrimination_without_criterion"] = free
            state.criterion_gap = float(free.mean() - restricted.mean())
        for values in draws.values():
            values.flags.writeable = False
        return MappingProxyType(draws)

    def _update_dispersion(self, rater: int, reads: Ints) -> None:
        """Put down to the rater what their disagreement has beyond the pool's, so that steadier partners weigh more."""
        pool = self._pool
        table = pool.residuals.take(reads)
        table = table[table["severity_weight"] > 0]
        if len(table):
            excess = (dispersion(table["severity"], table["severity_weight"]) / pool.calibration.severity - 1) / table[
                "own_share"
            ].mean()
            value = float(np.clip(1 + excess * len(table) / (len(table) + DISPERSION_PRIOR_READS), *DISPERSION_RANGE))
            pool.raters[rater].dispersion = pool.roster.values.dispersion[rater] = value
