"""Gathers reads from several pools into one table, in the score points of one of them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.detection.residuals.calibration import Calibration, dither
from monitor.detection.residuals.pool import PoolScores
from monitor.detection.residuals.predictive import Residuals, mean_over_domains, unevenness

POWERS = {
    **dict.fromkeys(
        ["scores", "prior", "own_run", "others", "other_scores", "level", "partner_doubt", "dither", "points"], 1
    ),
    **dict.fromkeys(["prior_variance", "error", "usual_gaps"], 2),
    "precision": -2,
}
"""The power of score points that each column is in."""
BY_DOMAIN = {"scores": np.nan, "other_scores": np.nan, "usual_gaps": 0.0, "dither": 0.0}
"""The columns that end in an entry for each domain, and what stands for a domain that a pool lacks."""


@dataclass(frozen=True, eq=False)
class ReadTable(Residuals):
    pool: Ints
    """Which of the pools each read is in."""
    read: Ints
    """Its number there."""
    time: Ints
    arrival: Ints
    batch: Ints
    is_check: Bools
    points: Floats
    """How many of the table's score points one of that pool's is."""
    level: Floats
    slope: Floats
    """The rater's own."""
    partner_doubt: Floats
    """The standard error of the other reads' level."""
    flatness: Floats
    flatness_information: Floats
    """The score statistic for centrality that lies in how alike a read's domain scores are, and its information.

    A slope 1% flatter is taken to make a read's variance over its domains 1% smaller.
    """
    explained: Floats
    """The share of the variance of the pool's quality that is known before a response is read."""
    responsiveness: Floats
    usual_centrality: Floats
    usual_gaps: Floats
    dither: Floats
    variance_ratio: Floats
    """How many times the usual variance a fault that has been allowed for gives the read."""

    @classmethod
    def of(cls, number: int, scores: PoolScores, usual: Calibration, reads: Ints, found: Residuals) -> Self:
        ledger, raters = scores.pool.ledger, scores.model.raters
        flatness = (usual.usual_unevenness(scores, reads, found) - unevenness(found.scores)) * usual.unevenness_weight
        counted = ~np.isnan(flatness) & (found.weight > 0)
        return cls(
            **{name: getattr(found, name) for name in Residuals.__annotations__},
            pool=np.full(len(reads), number),
            read=reads,
            time=ledger.time[reads],
            arrival=ledger.arrival[reads],
            batch=ledger.batch[reads],
            is_check=ledger.is_check[reads],
            points=np.ones(len(reads)),
            level=raters.level[ledger.rater[reads]],
            slope=raters.slope[ledger.rater[reads]],
            partner_doubt=found.partner_share * np.sqrt(raters.level_variance[ledger.rater[found.partner_read]]),
            flatness=np.where(counted, flatness, 0),
            flatness_information=counted * usual.unevenness_weight * usual.mean_unevenness,
            explained=(1 - found.prior_variance / scores.model.quality_variance).clip(min=0),
            responsiveness=usual.responsiveness(scores, found),
            usual_centrality=usual.usual_centrality(scores, reads, found),
            usual_gaps=usual.usual_gaps(scores, found),
            dither=dither(scores, reads),
            variance_ratio=np.ones(len(reads)),
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Return the parts' reads in the order in which they were made."""
        order = np.lexsort([np.concatenate([getattr(part, name) for part in parts]) for name in ("arrival", "time")])
        return cls(
            **{
                name: np.concatenate([getattr(part, name) for part in parts])[order]
                for name in cls.__dataclass_fields__
            }
        )

    def __len__(self) -> int:
        return len(self.read)

    def __getitem__(self, which: Bools) -> Self:
        return type(self)(**{name: getattr(self, name)[which] for name in self.__dataclass_fields__})

    def mean_of(self, correction: Floats) -> Floats:
        """Return the mean of a correction over the domains that each read has."""
        if correction.shape[1] == 1:
            return correction[:, 0]
        return np.nan_to_num(mean_over_domains(np.where(np.isnan(self.scores), np.nan, correction)))

    def in_rubric(self, reads: Bools, columns: list[int]) -> Self:
        """Return the table with only these domains, and with no scores but those of these reads."""
        changes: dict[str, Any] = {}
        for name, absent in BY_DOMAIN.items():
            lead = (values := getattr(self, name)).shape[1] - self.scores.shape[1]
            changes[name] = np.where(reads[:, None], values[:, [*range(lead), *np.add(columns, lead)]], absent)
        return replace(self, **changes)

    def converted(self, factor: float, columns: list[int], domains: int) -> Self:
        """Return the table in other score points, with its domains as these `columns` of so many."""
        changes: dict[str, Any] = {
            name: getattr(self, name) * factor**power for name, power in POWERS.items() if factor != 1
        }
        for name, absent in BY_DOMAIN.items() if columns != list(range(domains)) else ():
            values = changes.get(name, getattr(self, name))
            lead = values.shape[1] - len(columns)
            changes[name] = np.full((len(self), lead + domains), absent)
            changes[name][:, [*range(lead), *(lead + column for column in columns)]] = values
        return replace(self, **changes) if changes else self
