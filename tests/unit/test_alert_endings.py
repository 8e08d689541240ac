"""An alert ends when fresh reads show that the fault has gone, or when its evidence no longer stands."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.detection.programme import Subject
from monitor.simulation.designs import Fault
from tests.support.monitoring import small_window
from tests.support.reviewing import Review, small_programme

KINDS = ["severity_drift", "discrimination_drop", "drf_severity"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_that_ends_is_resolved_and_raises_nothing_else(kind):
    review = Review(small_window(Fault(kind, 1.0, 0.2, end=0.45), per_rater=400).rows, looks=10)
    assert review.acts == [("R0001", kind)]
    assert review.endings == [("R0001", kind, "resolved")]


@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_that_carries_on_stays(kind):
    review = Review(small_window(Fault(kind, 1.0, 0.2), per_rater=400).rows, looks=10)
    assert review.acts == [("R0001", kind)]
    assert review.endings == []


def test_a_rater_who_swings_the_other_way_still_has_an_alert():
    rows = small_window(Fault("severity_drift", 1.0, 0.2, end=0.5), per_rater=400).rows
    late = (rows.rater_id == "R0001") & (rows.arrival > len(rows) / 2)
    review = Review(replace(rows, score=np.where(late, (rows.score + 1).clip(max=5), rows.score)), looks=10)
    assert [case.detector for case in review.reviewer.histories[Subject("person", "R0001")].acting] == [
        "severity_drift"
    ]
    assert "higher than before" in review.latest("severity_drift").message


def test_better_single_reads_clear_nobody():
    rows = small_programme(Fault("severity_drift", 1.0, 0.2)).rows
    once = ~np.isin(rows.response_id, rows.response_id[rows.read_type != "first"])
    better = once & (rows.rater_id == "R0001") & (rows.arrival > len(rows) / 2)
    review = Review(replace(rows, score=np.where(better, (rows.score + 1).clip(max=6), rows.score)), looks=6)
    assert ("R0001", "severity_drift") in review.acts
    assert review.endings == []


def test_corrected_scores_withdraw_an_alert_and_raise_no_other():
    faulty, sound = small_window(Fault("severity_drift", 0.9)).rows, small_window().rows
    review = Review(faulty)
    corrections = sound[sound.score != faulty.score]
    review.feed(replace(corrections, arrival=len(faulty) + np.arange(len(corrections))), looks=1)
    assert review.acts == [("R0001", "severity_drift")]
    assert review.endings == [("R0001", "severity_drift", "withdrawn")]
