"""Each detector names its own fault, and leaves sound raters alone where simpler rules would not."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.simulation.windows import Fault, Window
from tests.support.monitoring import acts, replayed, shifted, small_window


@pytest.mark.parametrize(
    ("fault", "detector", "words"),
    [
        (Fault("drf_severity", 0.8, onset=0), "drf_severity", "group B about"),
        (Fault("drf_severity", 1.5), "drf_severity", "lower than group A"),
        (Fault("drf_centrality", 0.7), "drf_centrality", "nearer the middle"),
        (Fault("severity_drift", -0.6), "severity_drift", "higher than before"),
        (Fault("centrality_drift", 0.6), "centrality_drift", "nearer the middle"),
        (Fault("discrimination_drop", 1.0), "discrimination_drop", "Discrimination (d) in"),
        (Fault("severity_drift", 0.7, onset=0), "severity", "lower than the typical rater"),
        (Fault("centrality_drift", 0.6, onset=0), "centrality", "nearer the middle"),
        (Fault("discrimination_drop", 0.9, onset=0), "low_discrimination", "extra error"),
    ],
)
def test_a_fault_raises_its_own_alert_and_no_other(fault, detector, words):
    window = small_window(fault)
    raised = replayed(window)
    assert acts(raised) == [("R0001", detector)]
    alert = next(alert for alert in raised if alert["level"] == "act")
    assert words in alert["message"]
    assert alert["ratings_seen"] > window.faults[0].onset_row
    assert len(alert["examples"]) == 3
    assert abs(alert["size"]["mean"]) == pytest.approx(abs(fault.points), rel=0.5)


@pytest.mark.parametrize(
    "design",
    [
        {"school_sd": 1.0, "double": 0.5},
        {"ability_trend": 2.0},
        {"common_checks": 0.2, "double": 0.1, "raters": 12},
        {"double": 0.0, "checked": 0.0, "school_sd": 1.0},
    ],
)
def test_how_responses_are_dealt_is_not_held_against_raters(design):
    assert acts(replayed(small_window(**design))) == []


def test_responses_that_are_harder_for_everyone_accuse_only_the_rater_who_does_worse_still():
    raised = replayed(small_window(Fault("discrimination_drop", 1.25, 0.7), raters=16, per_rater=200, late_error=1.7))
    assert acts(raised) == [("R0001", "discrimination_drop")]
    doubted = [alert for alert in raised if "harder to score" in alert["message"]]
    assert doubted
    assert {alert["level"] for alert in doubted} == {"watch"}


def test_a_rater_who_returns_or_joins_when_responses_are_harder_is_not_accused():
    rows = small_window(raters=16, per_rater=300, late_error=2.0).rows
    share = rows.arrival / len(rows)
    away = ((rows.rater_id == "R0001") & (share > 0.2)) | (rows.rater_id == "R0002")
    assert acts(replayed(Window(rows[~away | (share > 0.55)], ()))) == []


@pytest.mark.parametrize(("raters", "seed"), [(5, 0), (6, 1)])
def test_two_careless_raters_in_a_small_pool_do_not_excuse_each_other(raters, seed):
    window = small_window(*[Fault("discrimination_drop", 0.8, 0.4)] * 2, raters=raters, per_rater=400, seed=seed)
    raised = replayed(Window(window.rows[: int(0.6 * len(window.rows))], ()))
    assert sorted(acts(raised)) == [("R0001", "discrimination_drop"), ("R0002", "discrimination_drop")]


@pytest.mark.parametrize("raters", [2, 3])
def test_a_rater_with_few_or_no_peers_to_compare_is_still_caught(raters):
    window = small_window(Fault("discrimination_drop", 1.2), raters=raters, per_rater=300, checked=0.5)
    assert acts(replayed(window)) == [("R0001", "discrimination_drop")]


def test_cutting_the_end_off_leaves_earlier_alerts_unchanged():
    window = small_window(Fault("severity_drift", 0.8, 0.3), Fault("discrimination_drop", 1.0, 0.7))
    whole, cut = replayed(window), 3503
    earlier = [alert for alert in whole if alert["ratings_seen"] < cut]
    assert 0 < len(earlier) < len(whole)
    assert [alert for alert in replayed(Window(window.rows[:cut], ())) if alert["ratings_seen"] < cut] == earlier


def in_fixed_pairs(rows):
    """Keep a response's second read only if the two raters are R0001 and R0002, or neither is."""
    in_pair = np.isin(rows.rater_id, ["R0001", "R0002"])
    response = np.unique(rows.response_id, return_inverse=True)[1]
    mixed = np.bincount(response, in_pair) * np.bincount(response, ~in_pair & ~rows.is_criterion) > 0
    return rows[~mixed[response]]


def test_a_gap_between_two_raters_who_only_meet_each_other_blames_neither_until_the_expert_settles_it():
    rows = in_fixed_pairs(small_window(Fault("severity_drift", 0.9), raters=4, per_rater=400, checked=0.3).rows)
    without_expert = replayed(Window(rows[~rows.is_criterion], ()))
    assert acts(without_expert) == []
    assert "usual partner" in " ".join(alert["message"] for alert in without_expert)
    assert acts(replayed(Window(rows, ()))) == [("R0001", "severity_drift")]


def test_a_shift_of_everyone_against_the_expert_is_pool_drift():
    rows = small_window(double=0.0, checked=0.6).rows
    rows = shifted(rows, rows.is_criterion & (rows.arrival > len(rows) / 2), 1)
    assert acts(replayed(Window(rows, ()))) == [(None, "pool_drift")]


def test_a_wrong_key_is_suspect_and_not_held_against_its_readers():
    rows = small_window(raters=12, per_rater=100, common_checks=0.2, double=0.0, checked=0.0).rows
    keys = rows.response_id[rows.is_criterion & (rows.score <= 3) & (rows.arrival > len(rows) / 2)]
    raised = replayed(Window(shifted(rows, rows.is_criterion & (rows.response_id == keys[0]), 2), ()))
    assert acts(raised) == [(None, "suspect_check_paper")]
    assert keys[0] in next(alert["message"] for alert in raised if alert["level"] == "act")


def test_a_rater_who_improves_is_good_news():
    raised = replayed(small_window(Fault("discrimination_drop", 0.6, 0, end=0.3), per_rater=250))
    gains = [alert for alert in raised if alert["detector"] == "discrimination_gain"]
    assert [(alert["rater_id"], alert["level"]) for alert in gains] == [("R0001", "watch")]


def test_a_pair_who_agree_with_each_other_but_not_the_expert_are_watched():
    rows = in_fixed_pairs(small_window(raters=8, per_rater=500, checked=1.0).rows)
    response = np.unique(rows.response_id, return_inverse=True)[1]
    shared_error = np.random.default_rng(0).choice([-2, 0, 2], response.max() + 1)[response]
    raised = replayed(Window(shifted(rows, np.isin(rows.rater_id, ["R0001", "R0002"]), shared_error), ()))
    found = {(alert["rater_id"], alert["level"]) for alert in raised if alert["detector"] == "criterion_discrepancy"}
    assert found == {("R0001", "watch"), ("R0002", "watch")}


def test_a_category_first_used_midway_counts_as_evidence():
    window = small_window(Fault("severity_drift", -1.0))
    rows = window.rows
    late = (rows.rater_id == "R0001") & (rows.arrival > window.faults[0].onset_row)
    raised = replayed(Window(replace(rows, score=np.where(late, rows.score, rows.score.clip(max=4))), ()))
    assert ("R0001", "severity_drift") in acts(raised)


def test_the_smallest_effect_and_the_papers_rule_are_settings():
    window = small_window(Fault("drf_severity", 0.8, onset=0))
    assert acts(replayed(window, detection={"min_points": 2, "standing_points": 2})) == []
    by_paper = replayed(window, detectors={"drf_severity": {"rule": "paper"}})
    assert any("logits" in alert["message"] and alert["rater_id"] == "R0001" for alert in by_paper)
