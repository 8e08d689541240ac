"""Decides which DRF effects are flagged.

The models take a read's domains as independent. They are not, because one impression colours them all (halo), so the
posterior is too narrow. The robust rule measures by how much, and assumes only that responses are independent:

1. The mode is found again with each response's weight moved up or down at random. An effect's variance over these
   modes is its sandwich variance (Kline and Santos, 2012), and φ is the ratio of that to its posterior variance.
2. With n responses behind an effect, φ is itself uncertain, and is too low when n is small. So it is moved towards the
   mean φ̄ of the same effect over all raters, and only if it is above that: φ̃ = max(1, φ̄, (n φ + ν φ̄) / (n + ν)).
3. The effect's mean over SD × √φ̃ is referred to Student's t with n degrees of freedom.
4. A rater's effects, for every group of every attribute, share one 5% chance of a false flag (Bonferroni).
"""

import numpy as np
from scipy.special import stdtr

from monitor._util.arrays import Floats, Ints
from monitor.analysis.request import FlagRule
from monitor.analysis.summaries import Columns
from monitor.inference.posterior import ModelPosterior
from monitor.inference.target import Quantity

LEVEL = 0.05
RESAMPLES = 200
POOL_WEIGHT = 20
"""ν: the pool's mean φ counts for as much as this many of a rater's own responses."""


def add_flags(
    posterior: ModelPosterior, summaries: list[tuple[Quantity, Columns]], rule: FlagRule, responses: int
) -> None:
    """Add the column `flagged` to the quantities that take one, and with the robust rule, its evidence."""
    for quantity, columns in summaries:
        if quantity.flagged_if_nonzero:
            columns["flagged"] = (columns["lower"] > 0) | (columns["upper"] < 0)
    if rule == "interval" or all(quantity.sample_size is None for quantity, _ in summaries):
        return
    tested = []
    resampled = posterior.target.results(posterior.resampled_modes(responses, RESAMPLES))
    for (quantity, columns), modes in zip(summaries, resampled, strict=True):
        if quantity.sample_size is not None:
            columns |= _robust_test(columns, modes.draws.var(axis=0), quantity.sample_size * (columns["sd"] > 0))
            tested.append(columns)
    tests_by_rater = np.sum([np.isfinite(columns["p_value"]).sum(axis=1, keepdims=True) for columns in tested], axis=0)
    for columns in tested:
        columns["flagged"] = columns["p_value"] * tests_by_rater < LEVEL


def _robust_test(columns: Columns, sandwich: Floats, sample_size: Ints) -> Columns:
    """An effect that is fixed, or that rests on no responses, is not tested."""
    sd = np.where(sample_size > 0, columns["sd"], np.nan)
    weighted = np.nan_to_num(sample_size * sandwich / sd**2)
    usual = weighted.sum() / max(sample_size.sum(), 1)
    inflation = np.maximum((weighted + POOL_WEIGHT * usual) / (sample_size + POOL_WEIGHT), max(1, usual))
    robust_sd = sd * np.sqrt(inflation)
    return {"robust_sd": robust_sd, "p_value": 2 * stdtr(sample_size, -np.abs(columns["mean"]) / robust_sd)}
