"""What a signal detection model's draws say about raters and responses, in one domain."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
from jax import Array

from monitor.api.models import Bools, Flags, Floats, Position, Prediction, Quantity, Reads, ResponseResult, draw_from
from rater_monitor_plugins.models import signal
from rater_monitor_plugins.models.facets import Incidence
from rater_monitor_plugins.models.latent import chances_from, row_summer
from rater_monitor_plugins.models.signal import SignalData, SignalParameters
from rater_monitor_plugins.models.signal_posterior import SignalPrior, natural, optimum


@jax.jit
def _tables(fitted: SignalParameters, data: SignalData) -> tuple[Array, Array]:
    log_probs = signal.score_log_probs(fitted.discrimination, fitted.thresholds, data.categories, data.allowed.shape[2])
    return signal.log_joint_table(signal.class_log_shares(fitted.log_shares, data), log_probs, data), log_probs


@dataclass(frozen=True)
class SignalResults:
    reads: Reads
    """Of the one domain."""
    domain: int
    prior: SignalPrior
    data: SignalData
    incidence: Incidence
    modelled: Bools
    """For each read."""
    oriented: bool
    """Whether the criterion says which way the classes run."""

    def quantities(self, draws: Position) -> Iterator[Quantity]:
        reads, (discrimination, thresholds, log_shares) = self.reads, self._parameters(draws)
        categories, classes, scored = thresholds.shape[-1] + 1, log_shares.shape[-1], self._scores[:, None] > 0
        raters, domains, steps = reads.rater_ids, reads.domains, range(1, categories)
        yield Quantity("discrimination", discrimination, {"rater_id": raters, "domain": domains}, scored)
        by_step = Quantity(
            "threshold", thresholds, {"rater_id": raters, "domain": domains, "step": steps}, scored[..., None]
        )
        yield by_step
        relative = thresholds / (np.where(scored, discrimination, 1)[..., None] * (classes - 1))
        yield Quantity("relative_threshold", relative, by_step.axes, by_step.where, optimum=optimum(categories))
        yield Quantity("class_share", chances_from(log_shares), {"domain": domains, "latent_class": range(classes)})

    def predict(self, position: Position, rng: np.random.Generator) -> Prediction:
        reads, (table, log_probs) = self.reads, map(np.asarray, _tables(natural(position, self.prior), self._layout))
        its_class = draw_from(chances_from(self._summer @ table), rng)[reads.response[self.modelled]]
        rater, observed = reads.rater[self.modelled], reads.category[self.modelled, 0]
        return Prediction(rater, np.full(len(rater), self.domain), observed, np.exp(log_probs)[rater, 0, :, its_class])

    def class_probabilities(self, draws: Position, flags: Flags) -> Iterator[ResponseResult]:
        reads, fitted = self.reads, self._parameters(draws)
        tables = (np.asarray(_tables(SignalParameters(*one), self._layout)[0]) for one in zip(*fitted, strict=True))
        total = sum((chances_from(self._summer @ table) for table in tables), np.zeros(()))
        for response in np.unique(self.incidence.response):
            group = reads.response_group[response]
            yield ResponseResult(
                pool=reads.pool or None,
                response_id=reads.response_ids[response],
                group=reads.groups[group] if group >= 0 else None,
                domain=reads.domains[0] or None,
                class_probabilities=tuple((total[response] / len(fitted.log_shares)).tolist()),
            )

    def _parameters(self, draws: Position) -> SignalParameters:
        """Reversing the classes leaves every score's chances as they were, so make the pool's d positive."""
        discrimination, thresholds, log_shares = fitted = natural(draws, self.prior)
        if self.oriented:
            return fitted
        reverse = (discrimination[..., 0] @ self._scores < 0)[:, None, None]
        return SignalParameters(
            np.where(reverse, -discrimination, discrimination),
            thresholds - (reverse * discrimination * (log_shares.shape[-1] - 1))[..., None],
            np.where(reverse, log_shares[..., ::-1], log_shares),
        )

    @cached_property
    def _scores(self) -> Floats:
        return np.bincount(self.reads.rater, self.modelled, len(self.reads.rater_ids)).astype(float)

    @cached_property
    def _layout(self) -> SignalData:
        return self.data._replace(patterns=())

    @cached_property
    def _summer(self) -> Any:
        categories = len(self.reads.scales[0])
        rows = 2 + categories + len(self.reads.rater_ids) * categories
        return row_summer(*self.incidence, (len(self.reads.response_ids), rows))
