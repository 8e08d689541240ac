"""The facets models recover what was planted, under every option."""

import arviz
import numpy as np
import pandas as pd
import pytest

from monitor.analysis import MonitorError, compare, fit, load
from tests.support.worlds import facets_world

FRAME, SEVERITY = facets_world(np.random.default_rng(0), responses=900, drf_severity=1.2)


@pytest.fixture(scope="module")
def ratings():
    return load(FRAME)


@pytest.fixture(scope="module")
def full(ratings):
    return fit(ratings, checks=True, responses=True, curves=True)


def means(result, parameter):
    return np.array([row.mean for row in sorted(result.select(parameter), key=lambda row: row.rater_id or "")])


def assert_sound(result):
    assert result.diagnostics.converged
    assert np.isfinite([[row.mean, row.sd, row.lower, row.upper, row.ess] for row in result.estimates]).all()


def test_the_default_fit_recovers_the_truth(full):
    assert_sound(full)
    assert (full.model, full.warnings) == ("ddrfm", [])
    assert full.diagnostics.min_ess >= 1000
    assert means(full, "severity") == pytest.approx(SEVERITY, abs=0.3)
    assert means(full, "drf_severity") == pytest.approx([1.0] + [-0.2] * 5, abs=0.4)
    assert means(full, "drf_severity").sum() == pytest.approx(0, abs=1e-9)
    assert full.select("drf_severity", rater_id="R0", group="B")[0].flagged
    assert [row.mean for row in full.select("step", domain="D1")] == pytest.approx([-1.5, 0, 1.5], abs=0.3)
    assert full.diagnostics.parameters == 4 * 5 + 3 + 3 * 2 + 3
    assert full.diagnostics.effective_parameters == pytest.approx(full.diagnostics.parameters, abs=1.5)


def test_too_few_draws_are_not_called_converged(ratings):
    result = fit(ratings, draws=400)
    assert not result.diagnostics.converged
    assert result.diagnostics.min_tail_ess < 400
    assert "in the tails (400 is needed)" in result.warnings[0]


def test_agreement_is_given_overall_and_for_each_domain(full):
    rows = {row.domain: row for row in full.agreement if row.rater_id == "R1"}
    pairs = FRAME[FRAME.rater_id == "R1"].merge(FRAME[FRAME.rater_id != "R1"], on=["response_id", "domain"])
    assert set(rows) == {None, "D0", "D1", "D2"}
    assert (rows[None].scores, rows[None].exact) == (len(pairs), pytest.approx((pairs.score_x == pairs.score_y).mean()))


def test_a_true_model_passes_its_checks(full):
    assert 0.025 < full.parts[0].predictive_p_value < 0.975
    assert [[row.infit, row.outfit] for row in full.mean_squares] == pytest.approx(np.ones((9, 2)), abs=0.15)
    assert sum(sum(row.counts) for row in full.category_use) == len(FRAME)


def test_a_careless_rater_misfits():
    careless = FRAME.score.where(FRAME.rater_id != "R3", np.random.default_rng(1).permutation(FRAME.score))
    result = fit(FRAME.assign(score=careless), "rfm", checks=True, draws=400)
    worst = max(result.mean_squares, key=lambda row: row.infit)
    assert worst.rater_id == "R3"
    assert min(worst.infit, worst.outfit) > 1.25


def test_fair_scores_undo_the_luck_of_the_draw(full):
    responses = pd.DataFrame(full.responses).set_index("response_id")
    luck = FRAME.assign(luck=-SEVERITY[FRAME.rater_id.str[1:].astype(int)]).groupby("response_id").luck.mean()
    adjustment = responses.fair_score - responses.groupby("observed_score").fair_score.transform("mean")
    assert adjustment.corr(luck) < -0.6
    assert responses.observed_score.to_dict() == pytest.approx(FRAME.groupby("response_id").score.mean().to_dict())
    variance = responses.ability.var() + (responses.ability_sd**2).mean()
    assert variance == pytest.approx(np.mean(means(full, "ability_sd") ** 2), rel=0.05)


def test_the_area_between_curves_is_the_shift_times_the_range_of_scores(ratings):
    known = {"drf_centrality": 0, "drf_severity": 0.5}
    [reference, focal] = [
        c for c in fit(ratings, fixed={"R0": known}, curves=True, draws=200).curves if c.rater_id == "R0"
    ]
    assert (reference.area, focal.area) == (None, pytest.approx(0.5 * 3, rel=0.02))
    assert np.all(np.less(focal.scores, reference.scores))


@pytest.mark.parametrize("anchor", ["median", "R3"])
def test_other_anchors_do_not_spread_one_raters_bias(ratings, anchor):
    result = fit(ratings, anchor=anchor)
    assert_sound(result)
    assert means(result, "drf_severity") == pytest.approx([1.2] + [0] * 5, abs=0.4)
    assert np.median(means(result, "drf_severity")) == pytest.approx(0, abs=0.1)


def test_without_drf_a_named_anchor_is_the_origin(ratings):
    assert [
        (row.mean, row.sd) for row in fit(ratings, "rfm", anchor="R2", draws=200).select("severity", rater_id="R2")
    ] == [(0, 0)]


def test_a_fixed_rater_sets_the_origin(ratings, full):
    result = fit(ratings, fixed={"R2": {"severity": 1}}, draws=400)
    assert [(row.mean, row.sd) for row in result.select("severity", rater_id="R2")] == [(1, 0)]
    assert means(result, "severity") == pytest.approx(
        means(full, "severity") - means(full, "severity")[2] + 1, abs=0.07
    )


def test_the_reference_group_flips_the_sign(ratings, full):
    result = fit(ratings, reference="B", draws=400)
    assert {row.group for row in result.select("drf_severity")} == {"A"}
    assert means(result, "drf_severity") == pytest.approx(-means(full, "drf_severity"), abs=0.05)


def test_a_tight_prior_shrinks(ratings):
    assert np.abs(means(fit(ratings, prior_variance=1e-4, draws=200), "severity")).max() < 0.05


def test_the_seed_decides_the_result(ratings):
    first, again, other = (fit(ratings, seed=seed, draws=200).estimates for seed in (1, 1, 2))
    assert first == again != other


def test_rater_steps_finds_a_central_rater():
    frame, _ = facets_world(np.random.default_rng(2), responses=900, drf_centrality=1.0)
    result = fit(frame, "rater-steps", responses=True, checks=True, curves=True)
    assert_sound(result)
    central, *others = means(result, "centrality")
    assert central > 2 > max(others)
    assert len(result.select("step", rater_id="R0")) == 3


def test_compare_prefers_the_true_model_and_shows_who_moves(ratings):
    result = compare(ratings, "rfm", "ddrfm", anchor="R3", draws=400)
    assert result.preferred["dic"] == result.preferred["aic"] == "ddrfm"
    reference, focal = result.rank_changes
    assert focal.mean > 5
    assert reference.mean == pytest.approx(-focal.mean)
    assert max(result.curves, key=lambda curve: curve.area or 0).rater_id == "R0"


def test_arviz_agrees_with_the_summary(full):
    [row] = full.select("drf_severity", rater_id="R4")
    draws = full.to_arviz().posterior.drf_severity.sel(rater_id="R4", focal_group="B").to_numpy()
    assert (draws.mean(), arviz.ess(draws)) == pytest.approx((row.mean, row.ess), rel=0.01)


def test_pools_are_independent_and_a_hopeless_one_is_left_out():
    alone = FRAME.assign(pool="grade 4")
    pools = pd.concat([FRAME.assign(pool="grade 3", score=5 - FRAME.score), alone, FRAME.head(1).assign(pool="stray")])
    result = fit(pools, draws=200)
    assert [row for row in result.estimates if row.pool == "grade 4"] == fit(alone, draws=200).estimates
    assert result.diagnostics.parameters == 64
    assert any(warning.startswith("Pool stray") and "left out" in warning for warning in result.warnings)
    assert result.to_arviz().posterior.severity.dims == ("chain", "draw", "pool", "rater_id")


def test_an_awkward_file_gets_an_answer_and_warnings():
    frame = FRAME.assign(score=FRAME.score.replace(4, 5).where(FRAME.domain != "D0", FRAME.score.clip(2, 3)))
    frame.loc[frame.response_id.str.endswith("7"), "group"] = None
    apart = frame[frame.response_id.isin([f"E{n}" for n in range(40)])]
    apart = apart.assign(response_id="other " + apart.response_id, rater_id="X" + apart.rater_id)
    one = frame.iloc[[0]]
    extras = [one.assign(rater_id="once"), one.assign(rater_id="never", score=None), one.assign(domain="flat")]
    result = fit(pd.concat([frame, apart, *extras]), checks=True, responses=True)
    assert_sound(result)
    assert result.select("severity", rater_id="once")[0].sd > 1
    assert not result.select("severity", rater_id="never") + result.select("difficulty", domain="flat")
    for phrase in "never", "flat", "Nobody gave these scores: 4 in D1", "dealt at random":
        assert any(phrase in warning for warning in result.warnings), phrase
    assert {row.group for row in result.responses} == {"A", "B", None}


def test_one_rater():
    result = fit(FRAME[FRAME.rater_id == "R2"], "rfm", steps="shared")
    assert_sound(result)
    assert [(row.mean, row.sd) for row in result.select("severity")] == [(0, 0)]
    assert [row.mean for row in result.select("step", domain=None)] == pytest.approx([-1.5, 0, 1.5], abs=0.4)
    assert any("only one rater" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (FRAME.drop(columns="group"), {"model": "ddrfm"}, "needs a `group` or"),
        (FRAME, {"model": "accuracy"}, "is_criterion"),
        (FRAME, {"model": "criterion-lcsdt"}, "is_criterion"),
        (FRAME.drop_duplicates("response_id"), {}, "just one score"),
        (FRAME.drop_duplicates(["response_id", "domain"]), {"model": "lcsdt"}, "scored twice"),
        (FRAME.assign(score=3), {}, "nothing to model"),
        (FRAME, {"model": "mfrm"}, "no model called 'mfrm'. Choose from: rfm"),
        (FRAME, {"within": 2}, "no option within"),
        (FRAME, {"anchor": "R9"}, "rater called 'R9'"),
        (FRAME, {"anchor": "median", "fixed": {"R1": {"severity": 0}}}, "cannot be the anchor"),
        (FRAME, {"fixed": {"R1": {"harshness": 0}}}, "fixed.R1.harshness"),
        (FRAME, {"reference": "C"}, "The groups are: A, B"),
        (FRAME, {"reference": {"gender": "A"}}, "no attribute called 'gender'. The attributes are: group"),
        (FRAME, {"attributes": ["gender"]}, "no attribute called 'gender'"),
        (FRAME[FRAME.response_id == "E1"], {}, "only one response, scored by 2 raters"),
        (FRAME.assign(is_automated=FRAME.rater_id == "R1"), {"anchor": "R1"}, "R1 is an automated scorer"),
        (FRAME, {"draws": 3}, "draws"),
        (FRAME, {"model": "criterion-lcsdt", "within": 1, "blocks": [[1, 2], [3, 4]]}, "not both"),
    ],
)
def test_what_cannot_be_fitted_says_why(frame, options, message):
    with pytest.raises(MonitorError, match=message):
        fit(frame, **options)
