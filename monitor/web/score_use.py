"""Which scores a rater gives: beside the other raters, and beside the expert."""

from typing import Any

import numpy as np

from monitor._util.arrays import Floats
from monitor.ratings.scales import Scale
from monitor.records.results import PoolSummary, Record
from monitor.settings.intake import ScaleSettings
from monitor.storage import views
from monitor.storage.agreement import scores_against_expert
from monitor.storage.scores import Selection, stored_scales
from monitor.storage.store import Store


class ScoreUse(Record):
    """Counts of scores, summed over the domains that share a scale."""

    domains: tuple[str, ...]
    points: tuple[float, ...]
    labels: tuple[str, ...]
    """The name of each point: its label in the settings, or else its number."""
    own: tuple[int, ...]
    others: tuple[int, ...]
    confusion: tuple[tuple[int, ...], ...]
    """A row for each of the expert's scores, and a column for each of the rater's."""


def score_use(store: Store, pool: PoolSummary, rater_id: str, settings: ScaleSettings) -> list[ScoreUse]:
    counts = views.category_counts(store, pool.pool, rater_id)
    pairs = scores_against_expert(
        store, stored_scales(store, settings), Selection(pool=pool.pool, rater_ids=[rater_id])
    )
    uses = []
    for points in dict.fromkeys(pool.scales):
        domains = tuple(domain for domain, scale in zip(pool.domains, pool.scales, strict=True) if scale == points)
        its_counts, its_pairs = ([row for row in rows if row["domain"] in domains] for rows in (counts, pairs))
        own, others = (_tally(its_counts, Scale(points), whose, "score") for whose in ("own", "others"))
        if own.any():
            confusion = _tally(
                its_pairs, Scale(tuple(range(len(points)))), "times", "other_category", "category"
            ).round()
            rule = settings.rule(pool.pool, domains[0])
            labels = dict(zip(rule.points, rule.labels, strict=False))
            uses.append(
                ScoreUse(
                    domains=domains,
                    points=points,
                    labels=tuple(labels.get(point, f"{point:g}") for point in points),
                    own=own.tolist(),
                    others=others.tolist(),
                    confusion=confusion.tolist(),
                )
            )
    return uses


def _tally(rows: list[dict[str, Any]], scale: Scale, amount: str, *scores: str) -> Floats:
    """Sum `amount` into an array with an axis for each of the `scores`. A score off the scale is left out."""
    cells = np.array([scale.categories(np.array([row[score] for row in rows], float)) for score in scores], int)
    on_scale = (cells >= 0).all(axis=0)
    totals = np.zeros((len(scale),) * len(scores))
    np.add.at(totals, tuple(cells[:, on_scale]), np.array([row[amount] for row in rows], float)[on_scale])
    return totals
