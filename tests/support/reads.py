"""Small, awkward pools of reads."""

import numpy as np

from monitor.ratings.reads import Reads
from monitor.ratings.scales import Scale


def make_reads(response, rater, category, categories, response_group=None, is_criterion=None):
    response, rater = np.array(response), np.array(rater)
    group = np.full(response.max() + 1, -1) if response_group is None else np.array(response_group)
    return Reads(
        pool="",
        response=response,
        rater=rater,
        category=np.array(category).reshape(len(rater), -1),
        is_criterion=np.zeros(len(rater), bool) if is_criterion is None else np.array(is_criterion),
        response_group=group,
        response_ids=tuple(f"E{n}" for n in range(len(group))),
        rater_ids=tuple(f"R{n}" for n in range(rater.max() + 1)),
        domains=tuple(f"D{n}" for n in range(len(categories))),
        groups=tuple("ABCD"[: group.max() + 1]),
        scales=tuple(Scale(tuple(map(float, range(1, size + 1)))) for size in categories),
    )


def awkward_reads(rng, check_reads=300):
    """Unequal scales, missing scores, unknown groups, an expert (R5), and one response with very many reads."""
    response = np.concatenate([np.arange(40), rng.integers(40, size=50), np.full(check_reads, 40)])
    rater, categories = rng.integers(5, size=len(response)), (4, 2, 3)
    rater[:15] = 5
    category = rng.integers(categories, size=(len(response), 3))
    category[rng.random(category.shape) < 0.15] = -1
    category[20] = -1
    return make_reads(response, rater, category, categories, rng.integers(-1, 3, size=42), rater == 5)
