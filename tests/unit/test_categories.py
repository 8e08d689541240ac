"""The use and the merging of categories."""

import numpy as np

from monitor.analysis.checks import category_use
from monitor.ratings.trimming import merge_rare
from tests.support.reads import make_reads


def test_rare_categories_merge_towards_the_middle():
    category = np.append(np.repeat(range(6), [1, 1, 50, 0, 47, 1]), -1)
    merged, notes = merge_rare(make_reads(range(101), [0] * 101, category, (6,)), 0.03)
    [use] = category_use(merged)
    assert (use.points, use.counts) == ((3, 5), (52, 48))
    assert merged.category[-1] == -1
    assert notes[-1] == "The rare score 6 is counted as 5."
