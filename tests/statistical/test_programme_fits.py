"""`fit` on ratings as a programme has them: with halo, several attributes and automated scorers."""

import numpy as np
import pandas as pd
import pytest

from monitor.analysis import fit, load
from tests.support.worlds import as_frame, facets_scores, facets_world, random_pairs

STEPS = np.array([-1.5, 0, 1.5])


def drf(result):
    return pd.DataFrame([row for row in result.estimates if row.flagged is not None])


def test_halo_misleads_the_papers_rule_and_not_the_default():
    """Each read's six scores are copies of one, so a posterior SD is about 1 / √6 of what it should be."""
    frame, _ = facets_world(np.random.default_rng(0), responses=2000, raters=30, domains=1)
    ratings = load(pd.concat([frame.assign(domain=f"D{number}") for number in range(6)]))
    robust, paper = (drf(fit(ratings, flag_rule=rule, draws=400)) for rule in ("robust", "interval"))
    assert robust["mean"].equals(paper["mean"])
    assert paper.flagged.mean() > 0.25
    assert robust.groupby("rater_id").flagged.any().mean() <= 0.1
    assert (robust["mean"] / robust.robust_sd).std() == pytest.approx(1, abs=0.2)


@pytest.fixture(scope="module")
def attributes():
    """Learners are weaker, and mostly from the west. R0 is harsh to learners, and R1 lenient to the north."""
    rng, responses = np.random.default_rng(1), 2000
    response, rater = random_pairs(rng, responses, 8)
    learner = rng.random(responses) < 0.4
    region = np.where(rng.random(responses) < 0.7 * learner, "west", rng.choice(["east", "north", "west"], responses))
    bias = 1.2 * (rater == 0) * learner[response] - 1.2 * (rater == 1) * (region == "north")[response]
    scores = facets_scores(rng, rng.normal(-1.5 * learner, 1.5)[response], bias, 0 * bias, np.zeros(3), STEPS)
    language = np.where(learner, "learner", "fluent")
    region = np.where(np.arange(responses) % 20 == 0, "", region)
    frame = as_frame(response, rater, scores, group_language=language[response], group_region=region[response])
    twins = [
        frame.head(1).assign(
            response_id=f"{rater} {group}", rater_id=rater, score=3, group_language=group, group_region="east"
        )
        for rater in ("R0", "R5")
        for group in ("fluent", "learner")
    ]
    ratings = load(pd.concat([frame, *twins]))
    return ratings, fit(ratings, anchor="median", responses=True, curves=True)


def test_each_bias_is_put_down_to_its_own_attribute(attributes):
    _, result = attributes
    flagged = drf(result).query("flagged").set_index(["parameter", "rater_id", "attribute", "group"])["mean"]
    planted = {("drf_severity", "R0", "language", "learner"): 1.2, ("drf_severity", "R1", "region", "north"): -1.2}
    assert result.diagnostics.converged
    assert flagged.to_dict() == pytest.approx(planted, abs=0.35)
    assert [row.attribute for row in result.select("severity")] == [None] * 8
    gaps = {row.group: row.mean for row in result.select("ability_mean")}
    assert gaps == pytest.approx({"learner": -1.5, "north": 0, "west": 0}, abs=0.25)
    widest = max(result.curves, key=lambda curve: (curve.rater_id == "R0", curve.area or 0))
    assert (widest.attribute, widest.group) == ("language", "learner")
    draws = result.to_arviz().posterior.drf_severity.sel(rater_id="R1", attribute="region", focal_group="north")
    assert draws.mean() == pytest.approx(flagged["drf_severity", "R1", "region", "north"])


def test_alone_an_attribute_takes_the_blame_for_one_that_goes_with_it(attributes):
    result = fit(attributes[0], attributes=["region"], reference={"region": "west"}, anchor="median", draws=400)
    assert set(drf(result).attribute) == {"region"}
    assert result.select("drf_severity", rater_id="R0", group="east")[0].flagged


def test_a_writers_group_counts_only_through_a_raters_bias(attributes):
    rows = {row.response_id: row for row in attributes[1].responses}
    assert rows["R5 learner"].fair_score == pytest.approx(rows["R5 fluent"].fair_score)
    assert rows["R5 learner"].ability == pytest.approx(rows["R5 fluent"].ability)
    assert rows["R0 learner"].fair_score > rows["R0 fluent"].fair_score + 0.2


def with_engine(frame, score):
    engine = frame.groupby(["response_id", "domain", "group"], as_index=False).score.mean()
    engine = engine.assign(rater_id="ENGINE", is_automated=True, score=score)
    return pd.concat([frame.assign(is_automated=False), engine])


@pytest.mark.parametrize("anchor", ["sum", "median"])
def test_an_engines_bias_is_its_own(anchor):
    frame, severity = facets_world(np.random.default_rng(2), responses=900, raters=3)
    noise = np.random.default_rng(3).normal(0, 0.5, 2700)
    ratings = with_engine(frame, lambda its: (its.score + noise - 0.3 - 0.6 * (its.group == "B")).clip(1, 4))
    result = fit(ratings, anchor=anchor, draws=400)
    assert set(drf(result).query("flagged and parameter == 'drf_severity'").rater_id) == {"ENGINE"}
    people = sorted(row.mean for row in result.select("severity") if row.rater_id != "ENGINE")
    assert people == pytest.approx(severity, abs=0.15)


def test_a_useless_engine_is_reported_and_changes_nothing():
    frame, _ = facets_world(np.random.default_rng(2), responses=900, raters=3)
    result = fit(with_engine(frame, np.random.default_rng(4).integers(1, 5, 2700)), draws=400)
    assert result.estimates == fit(frame, draws=400).estimates
    assert "The automated scorer ENGINE is left out" in result.warnings[0]
