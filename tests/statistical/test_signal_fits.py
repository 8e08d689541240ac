"""The signal detection and accuracy models, on the design of Patterson, Wind and Engelhard."""

import numpy as np
import pandas as pd
import pytest

from monitor.analysis import compare, fit
from tests.support.worlds import signal_world

BLOCKS = [[1, 2], [3, 4]]
FRAME, DISCRIMINATION = signal_world(np.random.default_rng(0))


def by_rater(result, parameter):
    return sorted(result.select(parameter), key=lambda row: int(row.rater_id[1:]))


@pytest.mark.parametrize(
    ("world", "options"),
    [
        ({}, {"model": "lcsdt", "with_expert": True}),
        ({"right_block": True}, {"model": "criterion-lcsdt", "blocks": BLOCKS}),
    ],
)
def test_intervals_cover_d_where_the_model_is_true(world, options):
    rng, covered, errors = np.random.default_rng(1), [], []
    for _ in range(12):
        frame, truth = signal_world(rng, **world)
        for row, d in zip(by_rater(fit(frame, draws=400, **options), "discrimination"), truth[:-1], strict=False):
            covered.append(row.lower < d < row.upper)
            errors.append((row.mode - d) / row.standard_error)
    assert 0.88 < np.mean(covered) < 1
    assert np.std(errors) == pytest.approx(1, abs=0.2)


def test_results_with_the_expert_as_a_rater():
    result = fit(FRAME, "lcsdt", with_expert=True, checks=True, responses=True, draws=600)
    assert max(result.select("discrimination"), key=lambda row: row.mean).rater_id == "R10"
    relative = result.select("relative_threshold", rater_id="R10")
    assert [row.optimum for row in relative] == pytest.approx([1 / 6, 3 / 6, 5 / 6])
    assert [row.mean for row in relative] == pytest.approx(np.array([0.35, 1.5, 2.65]) / 3, abs=0.05)
    shares = [row.mean for row in result.select("class_share")]
    assert shares == pytest.approx([0.04, 0.46, 0.46, 0.04], abs=0.03)
    assert np.mean([row.class_probabilities for row in result.responses], axis=0) == pytest.approx(shares, abs=0.005)
    assert 0.025 < result.parts[0].predictive_p_value < 0.975
    assert result.diagnostics.parameters == 11 * 4 + 3


def test_a_cut_score_makes_blocks_the_default(tmp_path):
    (config := tmp_path / "monitor.toml").write_text("[scale]\ncut_score = 3\n")
    result = fit(FRAME, "criterion-lcsdt", config=config, responses=True, draws=200)
    assert result.estimates == fit(FRAME, "criterion-lcsdt", blocks=BLOCKS, draws=200).estimates
    assert not result.select("discrimination", rater_id="R10")
    passed = FRAME[FRAME.is_criterion].set_index("response_id").score >= 3
    assert {row.response_id: sum(row.class_probabilities[2:]) for row in result.responses} == pytest.approx(
        dict(passed * 1.0)
    )


def test_a_rater_who_scores_backwards_has_negative_d():
    frame = FRAME.assign(score=FRAME.score.where(FRAME.rater_id != "R4", 5 - FRAME.score))
    found = by_rater(fit(frame, "lcsdt", with_expert=True, draws=400), "discrimination")
    assert [row.rater_id for row in found if row.lower < 0] == ["R4"]


def test_compare_marks_raters_who_agree_with_each_other_but_not_the_expert():
    rng = np.random.default_rng(2)
    frame, _ = signal_world(rng, right_block=True)
    clique, _ = signal_world(rng, responses=500, raters=2)
    clique["response_id"] += " again"
    clique["rater_id"] = clique.rater_id.replace("R2", "R10")
    clique.loc[clique.is_criterion, "score"] = rng.permutation(clique.score[clique.is_criterion])
    result = compare(pd.concat([frame, clique]), "lcsdt", "criterion-lcsdt", blocks=BLOCKS, draws=1000)
    assert {row.rater_id for row in result.discrimination if row.flagged} == {"R0", "R1"}
    assert {row.second_rank for row in result.discrimination if row.flagged} == {9, 10}
    assert result.preferred == {}


def test_domains_may_differ_in_scale_and_raters_and_classes_can_be_set():
    passes = FRAME[FRAME.rater_id != "R3"].assign(domain="pass", score=lambda its: its.score // 3)
    result = fit(pd.concat([FRAME, passes]), "lcsdt", with_expert=True, classes=2, draws=400)
    assert [part.domain for part in result.parts] == ["D0", "pass"]
    assert [row.domain for row in result.select("discrimination", rater_id="R3")] == ["D0"]
    assert [len(result.select("threshold", rater_id="R0", domain=name)) for name in ("D0", "pass")] == [3, 1]
    assert len(result.select("class_share")) == 4
    assert np.isnan(result.to_arviz().posterior.discrimination.sel(rater_id="R3", domain="pass")).all()


def test_accuracy_follows_exact_agreement_with_the_expert():
    result = fit(FRAME, "accuracy", checks=True, draws=400)
    exact = {row.rater_id: row.exact for row in result.agreement if row.against == "expert"}
    found = result.select("accuracy")
    assert np.corrcoef([row.mean for row in found], [exact[row.rater_id] for row in found])[0, 1] > 0.95
    assert sum(row.mean for row in found) == pytest.approx(0, abs=1e-9)
    assert {row.rater_id for row in result.mean_squares} == {None, *exact}
