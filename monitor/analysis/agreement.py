"""Statistics that need no model: category use, and agreement with the expert and with partners."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from monitor._util.arrays import Bools, Floats, Ints
from monitor.analysis.results import Agreement, CategoryUse
from monitor.ratings.reads import Reads


def category_use(reads: Reads) -> Iterator[CategoryUse]:
    for name, scale, category in zip(reads.domains, reads.scales, reads.category.T, strict=True):
        counts = _tally(reads.rater, category, category >= 0, (len(reads.rater_ids), len(scale)))
        for rater, its in zip(reads.rater_ids, counts.tolist(), strict=True):
            if any(its):
                yield CategoryUse(
                    pool=reads.pool or None, rater_id=rater, domain=name or None, points=scale.points, counts=tuple(its)
                )


def agreement(reads: Reads) -> Iterator[Agreement]:
    """Every pair of a rater's score and someone else's, on the same response and domain, counts once."""
    against: Literal["expert", "partners"]
    for against in "expert", "partners":
        others = reads.is_criterion == (against == "expert")
        tables = {name: _confusions(reads, domain, others) for domain, name in enumerate(reads.domains)}
        if len(tables) > 1 and len(set(reads.scales)) == 1:
            tables = {"": np.sum(list(tables.values()), axis=0)} | tables
        for name, by_rater in tables.items():
            for rater, table in zip(reads.rater_ids, by_rater, strict=True):
                if table.any():
                    yield _from_table(table, reads.pool, rater, name, against)


def _tally(unit: Ints, category: Ints, chosen: Bools, shape: tuple[int, int]) -> Ints:
    return np.bincount((unit * shape[1] + category)[chosen], minlength=shape[0] * shape[1]).reshape(shape)


def _confusions(reads: Reads, domain: int, others: Bools) -> Ints:
    """Return raters × own category × the other's category."""
    category, size = reads.category[:, domain], len(reads.scales[domain])
    own, others = (category >= 0) & ~reads.is_criterion, (category >= 0) & others
    visit = np.unique(reads.response * len(reads.rater_ids) + reads.rater, return_inverse=True)[1]
    on_response = _tally(reads.response, category, others, (len(reads.response_ids), size))[reads.response[own]]
    by_oneself = _tally(visit, category, others, (len(reads), size))[visit[own]]
    tables = np.zeros((len(reads.rater_ids), size, size), np.int64)
    np.add.at(tables, (reads.rater[own], category[own]), on_response - by_oneself)
    return tables


def _from_table(table: Ints, pool: str, rater: str, domain: str, against: Literal["expert", "partners"]) -> Agreement:
    shares: Floats = table / table.sum()
    category = np.arange(len(table))
    apart, margins = np.abs(category[:, None] - category), np.stack([shares.sum(axis=1), shares.sum(axis=0)])
    by_chance = margins[0] @ apart**2 @ margins[1]
    means = margins @ category
    sd = np.sqrt((margins * (category - means[:, None]) ** 2).sum() / 2)
    return Agreement(
        pool=pool or None,
        rater_id=rater,
        domain=domain or None,
        against=against,
        pairs=int(table.sum()),
        exact=float(shares.trace()),
        adjacent=float(shares[apart <= 1].sum()),
        kappa=float(1 - (shares * apart**2).sum() / by_chance) if by_chance else None,
        standardised_mean_difference=float((means[0] - means[1]) / sd) if sd > 1e-9 else None,
    )
