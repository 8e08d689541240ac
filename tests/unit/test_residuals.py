"""A sound rater's residuals are centred and have the stated variance, however the second reads were chosen."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.detection.residuals.predictive import Residuals
from monitor.detection.residuals.queue import others_before
from monitor.simulation.designs import Fault, PoolDesign
from tests.support.reviewing import Review, small_programme

READS, ERROR = 100_000, 0.2


def compared(*, is_first, is_paired=True, slope=1.0):
    """Return reads of responses whose quality has variance 1, each beside one other read."""
    quality, own, other = np.random.default_rng(0).normal(size=(3, READS))
    others, zeros = quality + other * ERROR**0.5, np.zeros(READS)
    return Residuals(
        scores=(slope * quality + own * ERROR**0.5)[:, None],
        prior=zeros,
        prior_variance=zeros + 1,
        own_run=zeros,
        is_first=np.full(READS, is_first),
        others=others * is_paired,
        precision=zeros + is_paired / ERROR,
        other_scores=others[:, None],
        partner_read=np.zeros(READS, int),
        partner_share=zeros + 1,
        error=zeros + ERROR,
    )


@pytest.mark.parametrize("is_paired", [False, True])
def test_a_reads_weight_is_the_precision_of_its_residual(is_paired):
    found = compared(is_first=True, is_paired=is_paired)
    assert np.mean((found.mean - found.expected) ** 2 * found.weight) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("is_first", [True, False])
def test_the_gap_is_centred_when_a_high_first_score_sets_off_the_second(is_first):
    found = compared(is_first=is_first)
    chosen = (found.mean if is_first else found.others) > 1
    assert abs((found.mean - found.others)[chosen].mean()) > 0.2
    assert found.gap[chosen].mean() == pytest.approx(0, abs=0.02)
    assert np.mean((found.gap**2 * found.gap_weight)[chosen]) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("is_paired", [False, True])
@pytest.mark.parametrize("slope", [1.0, 0.6])
def test_the_score_for_centrality_is_zero_only_at_the_true_slope(slope, is_paired):
    found = compared(is_first=True, is_paired=is_paired, slope=slope)
    steps = [np.divide(*np.sum(found.centrality(at), axis=1)) for at in (slope, slope + 0.1)]
    assert steps == pytest.approx([0, 0.1], abs=0.015)


def test_the_queues_level_leaves_out_the_raters_own_reads():
    random = np.random.default_rng(0)
    values, rater = random.normal(size=60), random.integers(3, size=60)
    values[::7] = np.nan
    (found,) = others_before(values, rater, (10,))
    for place, start in enumerate((np.arange(60) - 10).clip(min=0)):
        theirs = values[start:place][rater[start:place] != rater[place]]
        assert found[place] == pytest.approx(np.nansum(theirs) / (np.isfinite(theirs).sum() + 2))


@pytest.mark.parametrize(("design", "is_even"), [({}, True), ({"dealing": "schools", "school_sd": 0.5}, False)])
def test_the_dealing_is_found_from_the_ratings(design, is_even):
    pools = Review().absorb(small_programme(**design).rows).programme.pools.values()
    assert [pool.scores.model.is_dealt_evenly for pool in pools] == [is_even] * 3


def test_a_predictor_and_an_automated_scorer_each_sharpen_single_reads():
    designs = {}, {"predictor": 0.7}, {"engine_error": 1.1}
    tables = [Review().absorb(small_programme(double=0.1, **each).rows).reads("R0001").table for each in designs]
    plain, predicted, beside_an_engine = (np.median(table.weight[table.is_first]) for table in tables)
    assert 1.3 * plain < predicted < beside_an_engine


def test_a_drift_has_its_size_on_every_scale_in_the_busiest_pools_points():
    pools = PoolDesign("short", (1, 6)), PoolDesign("long", (0, 100))
    window = small_programme(Fault("severity_drift", 0.6), pools=pools, per_rater=800, double=0.5)
    reads = Review().absorb(window.rows).reads("R0001")
    after, unit = reads.table.arrival >= window.faults[0].onset_row, reads.pool_scores[0].model.unit
    for name in ("short", "long"):
        its = reads.pools == name
        assert reads.severity.contrast(its & after, its & ~after).estimate / unit == pytest.approx(0.6, abs=0.15)


def test_a_raters_single_reads_do_not_move_their_fitted_level():
    rows = small_programme().rows
    once = ~np.isin(rows.response_id, rows.response_id[rows.read_type != "first"]) & (rows.rater_id == "R0001")
    weaker = replace(rows, score=np.where(once, (rows.score - 1).clip(min=1), rows.score))
    before, after = (Review().absorb(each).reads("R0001").table.level.mean() for each in (rows, weaker))
    assert after == pytest.approx(before, abs=0.05)


def test_a_bias_has_its_size_when_only_extreme_scores_are_read_again():
    window = small_programme(Fault("drf_severity", 0.6, 0, attribute="gender"), per_rater=4000, trigger="extreme")
    reads = Review().absorb(window.rows).reads("R0001")
    one, other = (members for (of, _), members in reads.sets.groups.items() if of == "gender")
    assert abs(reads.severity.contrast(one, other).estimate) == pytest.approx(window.faults[0].size, rel=0.1)
