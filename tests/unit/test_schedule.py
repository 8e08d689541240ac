"""Looks are rare while nothing happens, and come at once when something does."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from monitor.detection.evidence import Detector
from monitor.detection.review.detectors import EnabledDetector
from monitor.settings.detection import DetectorSettings
from monitor.simulation.designs import Fault
from tests.support.reviewing import Review, small_programme


def watched(rows, patience, looks):
    """Return how many reads each person had at each run of a detector with this patience."""
    review, seen, settings = Review(), [], DetectorSettings()
    counter = Detector(lambda evidence, _: seen.append((evidence.name, len(evidence.reads))), patience=patience)
    review.reviewer.detectors.enabled["counter"] = EnabledDetector("counter", counter, settings, settings, budget=1e-3)
    review.feed(rows, looks)
    return seen


def test_the_reads_that_looks_go_through_grow_in_step_with_the_window():
    rows = small_programme(raters=8, per_rater=2000).rows
    seen = watched(rows, np.inf, looks=100)
    assert sum(reads for _, reads in seen) < 8 * (8 * 2000)  # a look at every poll would go through 50 times them


def test_a_detector_with_no_patience_runs_again_and_again():
    seen = watched(small_programme(raters=6, per_rater=400, double=1.0).rows, 0, looks=80)
    reads = [count for name, count in seen if name == "R0001"]
    assert np.diff(reads).max() <= 30
    assert len(Counter(name for name, _ in seen)) == 6


@pytest.mark.parametrize(
    "fault",
    [
        Fault("severity_drift", 0.9, onset=0.9),
        Fault("centrality_drift", 0.7, onset=0.9),
        Fault("discrimination_drop", 1.2, onset=0.9),
        Fault("drf_severity", 1.4, onset=0.9, attribute="gender"),
        Fault("pace", 0.6, onset=0.9),
    ],
    ids=lambda fault: fault.kind,
)
def test_a_fault_late_in_a_long_window_does_not_wait_for_the_next_routine_look(fault):
    window = small_programme(fault, raters=8, per_rater=1000, double=0.5)
    onset = window.faults[0].onset_row
    review = Review(window.rows[:onset], looks=2)
    assert not review.acts
    review.feed(window.rows[onset:], looks=20)
    assert review.latest(fault.kind).key.name == "R0001"


def test_a_drift_that_begins_at_a_restart_is_not_taken_for_the_raters_level():
    window = small_programme(Fault("severity_drift", 0.6, onset=0.8), raters=8, per_rater=1200, double=0.3)
    onset = window.faults[0].onset_row
    review = Review().absorb(window.rows[:onset])
    review.absorb(window.rows[onset : onset + 2]).reviewer.schedule._new.clear()  # a restart has no news of old reads
    review.feed(window.rows[onset + 2 :], looks=30)
    assert review.acts == [("R0001", "severity_drift")]


def test_someone_who_has_stopped_scoring_gets_a_last_look():
    rows, start = small_programme(raters=6).rows, datetime(2027, 3, 1, tzinfo=UTC)
    review = Review(rows[:-200])
    review.feed(rows[-200:])
    schedule = review.reviewer.schedule
    for minutes, is_left in ((0, True), (30, True), (61, False)):
        schedule.hasten_idle(start + timedelta(minutes=minutes))
        review.reviewer.review([])
        assert bool(schedule.unseen) == is_left


def test_a_flagged_raters_very_latest_reads_can_be_allowed_for():
    rows = small_programme(Fault("severity_drift", 0.9), raters=8).rows
    review = Review(rows[:-100], looks=3)
    review.absorb(rows[-100:]).reviewer.allow_for_unseen()
    reads = review.reads("R0001")
    assert reads.table.arrival[-1] >= len(rows) - 100
    assert (reads.gather(lambda pool, each: pool.correction[each, 0])[-20:] > 0.5).all()


@pytest.mark.parametrize(
    ("given", "is_due"), [({"scale": {"cut_score": 3}}, False), ({"detection": {"min_points": 2}}, True)]
)
def test_a_reload_has_alerts_reviewed_only_if_it_bears_on_them(given, is_due):
    reviewer = Review(small_programme(Fault("severity_drift", 0.9), raters=8).rows).reviewer
    reviewer.reconfigure(Review(**given).reviewer.detectors)
    assert (("person", "R0001") in reviewer.schedule.due()) == is_due
