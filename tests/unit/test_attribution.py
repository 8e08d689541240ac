"""Each fault is put down to its own cause and its own subject: a person, a team, an automated scorer or the pool."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from monitor.detection.evidence import Alert, Detector
from monitor.simulation.designs import Fault, PoolDesign
from tests.support.monitoring import small_window
from tests.support.reviewing import Review, small_programme


@pytest.mark.parametrize(
    "fault",
    [
        Fault("severity_drift", 0.7),
        Fault("centrality_drift", 0.5),
        Fault("discrimination_drop", 1.1),
        Fault("drf_severity", 1.0, onset=0, attribute="gender"),
        Fault("time_of_day", -0.8, onset=0),
        Fault("code_rate", 0.2),
    ],
    ids=lambda fault: fault.kind,
)
def test_a_fault_among_mostly_single_reads_has_one_explanation(fault):
    review = Review(small_programme(fault).rows, looks=3)
    assert review.acts == [("R0001", fault.kind)]
    assert review.latest(fault.kind).pools == ("letter", "report", "story")


def test_a_bias_names_its_attribute_and_group():
    review = Review(small_programme(Fault("drf_severity", 1.0, 0, attribute="region", group="north")).rows)
    key = review.latest("drf_severity").key
    assert (key.name, key.attribute, key.group) == ("R0001", "region", "north")


def test_two_faults_of_one_rater_are_both_found():
    rows = small_window(Fault("drf_severity", 0.8, onset=0), per_rater=300, categories=9).rows
    late = (rows.rater_id == "R0001") & (rows.arrival > len(rows) / 2)
    review = Review(replace(rows, score=np.where(late, (rows.score - 1).clip(min=1), rows.score)))
    assert review.acts == [("R0001", "drf_severity"), ("R0001", "severity_drift")]


def test_a_teams_drift_names_the_team_and_no_member():
    window = small_programme(Fault("team_drift", 0.45), raters=30)
    assert Review(window.rows, looks=4).acts == [(window.faults[0].team, "team_drift")]


def test_a_biased_automated_scorer_is_flagged_and_still_shows_up_a_person():
    faults = Fault("drf_severity", 0.6, 0.2, automated=True), Fault("severity_drift", 0.5, 0.6)
    window = small_programme(*faults, engine_error=1.1, double=0.0)
    review = Review(window.rows, looks=4)
    assert review.acts == sorted((each.rater_id, each.fault.kind) for each in window.faults)
    assert review.latest("drf_severity").is_automated


def test_an_automated_scorer_that_scores_at_random_harms_nobody():
    rows = small_programme(Fault("severity_drift", 0.7), engine_error=1.0).rows
    noise = np.random.default_rng(0).uniform(1, 6, len(rows))
    review = Review(replace(rows, score=np.where(rows.is_automated, noise, rows.score)), looks=2)
    assert [each for each in review.acts if each[0].startswith("R")] == [("R0001", "severity_drift")]


def test_a_bias_that_everyone_shares_is_the_pools():
    window = small_programme(Fault("pool_bias", 0.4, onset=0), pools=(PoolDesign("essay"),), checked=0.1)
    assert Review(window.rows).acts == [("essay", "pool_bias")]


def test_a_quicker_pace_alone_is_only_watched():
    review = Review(small_programme(Fault("pace", 0.6)).rows, looks=2)
    assert review.acts == []
    assert review.latest("pace").key.name == "R0001"


def test_care_over_check_papers_hides_nothing_and_is_pointed_out():
    review = Review(small_programme(Fault("discrimination_drop", 1.2, spares_checks=True), common_checks=0.15).rows)
    assert review.acts == [("R0001", "discrimination_drop")]
    assert "check papers do not show it" in review.latest("discrimination_drop").message


@pytest.mark.parametrize(
    "design",
    [
        {"weaker_papers": 4},
        {"dealing": "schools", "school_sd": 0.5},
        {"trigger": "extreme"},
        {"pools": (PoolDesign("long", (0, 100)),)},
    ],
    ids=lambda design: next(iter(design)),
)
def test_sound_raters_are_left_alone(design):
    assert Review(small_programme(**design).rows, looks=4).acts == []


def test_a_move_back_to_the_standard_is_good_news():
    review = Review(small_window(Fault("severity_drift", 0.5, onset=0, end=0.4), per_rater=300).rows)
    assert review.acts == []
    assert review.latest("severity_drift").good_news


def test_rows_without_times_come_after_the_dated_ones_that_arrived_before_them():
    rows = small_window(Fault("severity_drift", 0.8)).rows
    undated = replace(rows, rated_at=np.where(rows.arrival < len(rows) / 2, rows.rated_at, np.datetime64("NaT")))
    assert "lower than before" in Review(undated).latest("severity_drift").message


@pytest.mark.parametrize("in_order", [False, True])
def test_a_change_among_rows_without_times_is_judged_only_if_their_order_is_vouched_for(in_order):
    rows = small_window(Fault("severity_drift", 0.8)).rows
    undated = replace(rows, rated_at=np.full_like(rows.rated_at, np.datetime64("NaT")))
    assert (("R0001", "severity_drift") in Review(undated, detection={"in_order": in_order}).acts) == in_order


def test_a_fault_keeps_its_size_when_a_pool_with_another_scale_becomes_the_raters_busiest():
    pools = PoolDesign("long", (0, 100)), PoolDesign("short", (1, 6))
    rows = small_programme(Fault("severity_drift", 0.9, 0.2), pools=pools, per_rater=600, double=0.4).rows
    is_early, is_long = rows.arrival < 0.4 * len(rows), rows.pool == "long"
    review = Review(rows[(rows.rater_id != "R0001") | (is_early == is_long)], looks=6)
    assert review.acts == [("R0001", "severity_drift")]
    sizes = [each.size.mean for each in review.concerns if each.level == "act"]
    assert len(sizes) > 1
    assert all(9 < size < 25 for size in sizes)


def with_plugin(folder, source, rows):
    (folder / "mine.py").write_text(source)
    return Review(rows, plugins={"folder": str(folder)})


def test_a_bare_detector_judges_a_person_whose_pools_have_different_domains(tmp_path):
    pools = PoolDesign("one"), PoolDesign("two")
    rows = small_window(Fault("halo", 0.9, onset=0), pools=pools, per_rater=400).rows
    rows = replace(rows, domain=np.where(rows.pool == "two", rows.domain + " again", rows.domain))
    source = (Path(__file__).parents[2] / "plugins/example/rater_monitor_halo.py").read_text()
    assert ("R0001", "halo") in with_plugin(tmp_path, source, rows).acts


def test_a_plugins_broken_correction_stops_no_other_detector(tmp_path):
    source = """
from monitor.api import Alert, Signal, hookimpl

def mine(evidence, settings):
    found = evidence.find_change(Signal(evidence.severity.values, correction=lambda points: [points] * 3))
    return found and Alert("Changed.", finding=found)

@hookimpl
def register_detectors(register):
    register("mine", mine)
"""
    review = with_plugin(tmp_path, source, small_window(Fault("severity_drift", 0.8)).rows)
    assert review.acts == [("R0001", "severity_drift")]
    assert "ValueError" in review.reviewer.detectors.alarms["mine"]


def test_a_sampled_size_cannot_turn_a_watch_into_an_unconfirmed_act():
    def firm_only_when_sampled(evidence, _):
        found = evidence.find_change(evidence.severity)
        return found and Alert("", finding=replace(found, level="act" if len(found.draws) > 1 else "watch"))

    review = Review()
    review.reviewer.detectors.enabled["severity_drift"].declared = Detector(firm_only_when_sampled)
    review.feed(small_programme(Fault("severity_drift", 0.7), raters=8).rows)
    assert review.latest("severity_drift").level == "watch"


@pytest.mark.parametrize("end", [0.95, 0.97, 0.985])
def test_a_blatant_spell_that_is_already_over_is_still_an_act(end):
    review = Review(small_programme(Fault("severity_drift", 2.5, onset=end - 0.08, end=end), double=1.0, raters=8).rows)
    assert {name for name, _ in review.acts} == {"R0001"}


def test_good_news_does_not_hold_back_another_fault():
    rows = small_window(Fault("discrimination_drop", 1.3, 0, end=0.5), per_rater=600, categories=9).rows
    biased = (rows.rater_id == "R0001") & (rows.groups["group"] == "B") & (rows.arrival > 0.8 * len(rows))
    review = Review(replace(rows, score=(rows.score - biased).clip(min=1)))
    assert review.latest("discrimination_gain").good_news
    assert ("R0001", "drf_severity") in review.acts
