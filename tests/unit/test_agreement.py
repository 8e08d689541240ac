"""Statistics that need no model, and the merging of categories."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, cohen_kappa_score

from monitor.analysis.agreement import agreement, category_use
from monitor.ratings.trimming import merge_rare
from tests.support.reads import awkward_reads, make_reads


def test_agreement_matches_scikit_learn():
    reads = awkward_reads(np.random.default_rng(0), check_reads=12)
    rows = list(agreement(reads))
    assert {row.against for row in rows} == {"expert", "partners"}
    for row in rows:
        domain, own = reads.domains.index(row.domain), reads.rater == reads.rater_ids.index(row.rater_id)
        category = reads.category[:, domain]
        others = ~own & (reads.is_criterion == (row.against == "expert"))
        paired = (reads.response[:, None] == reads.response) & np.outer(own & (category >= 0), others & (category >= 0))
        mine, theirs = category[np.argwhere(paired).T]
        assert row.pairs == len(mine)
        assert row.exact == pytest.approx(accuracy_score(mine, theirs))
        assert row.adjacent == pytest.approx(np.mean(abs(mine - theirs) <= 1))
        if sd := np.sqrt((mine.var() + theirs.var()) / 2):
            labels = range(len(reads.scales[domain]))
            assert row.kappa == pytest.approx(cohen_kappa_score(mine, theirs, labels=labels, weights="quadratic"))
            assert row.standardised_mean_difference == pytest.approx((mine.mean() - theirs.mean()) / sd)


def test_identical_constant_scores_have_no_kappa():
    [overall, *_] = agreement(make_reads([0, 0], [0, 1], [[1, 1], [1, 1]], (3, 3)))
    assert (overall.domain, overall.pairs, overall.exact) == (None, 2, 1)
    assert (overall.kappa, overall.standardised_mean_difference) == (None, None)


def test_rare_categories_merge_towards_the_middle():
    category = np.append(np.repeat(range(6), [1, 1, 50, 0, 47, 1]), -1)
    merged, notes = merge_rare(make_reads(range(101), [0] * 101, category, (6,)), 0.03)
    [use] = category_use(merged)
    assert (use.points, use.counts) == ((3, 5), (52, 48))
    assert merged.category[-1] == -1
    assert notes[-1] == "The rare score 6 is counted as 5."
