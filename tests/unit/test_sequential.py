"""The sequential tests keep their budget under any number of looks, and find what is there."""

import numpy as np
import pytest

from monitor.detection.evidence import sequential
from monitor.detection.evidence.signals import NORMAL_SCORES, Disagreement, Signal

LEAST, HORIZON = 0.15, 200


def spread(values):
    return Disagreement(values[:, None], np.ones((len(values), 1)), np.zeros((len(values), 1)), NORMAL_SCORES[None])


SCANS = {
    "change": lambda values, group: sequential.scan_for_change(Signal(values), LEAST, HORIZON),
    "gap": lambda values, group: sequential.scan_for_gap(Signal(values), group, LEAST, HORIZON),
    "spread": lambda values, group: sequential.scan_for_spread(spread(values), 1, HORIZON),
    "offset": lambda values, group: sequential.scan_for_offset(Signal(values + 0.25), 0.25, 2, LEAST),
}


@pytest.mark.parametrize("name", SCANS)
def test_a_sound_rater_seldom_reaches_the_threshold_at_any_look(name):
    random, budget, raters = np.random.default_rng(0), 0.1, 200
    accused = 0
    for _ in range(raters):
        values, group = random.normal(0, 0.45, 200), random.integers(2, size=200)
        accused += any(SCANS[name](values[:n], group[:n]).log_evidence > -np.log(budget) for n in range(20, 200, 6))
    assert accused <= budget * raters


def test_a_noisier_minority_is_not_a_gap():
    random = np.random.default_rng(1)
    group = (random.random((300, 300)) < 0.15).astype(int)
    values = random.normal(0, 0.3 + 0.5 * group)
    assert np.mean([SCANS["gap"](*each).log_evidence > np.log(20) for each in zip(values, group, strict=True)]) < 0.05


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("change", lambda values, after, group: values + 0.6 * after),
        ("gap", lambda values, after, group: values + 0.9 * after * (group == 2)),
        ("spread", lambda values, after, group: values * (1 + 1.5 * after)),
    ],
)
def test_a_fault_is_found_near_its_onset(name, fault):
    random = np.random.default_rng(2)
    group = random.integers(3, size=200)
    scan = SCANS[name](fault(random.normal(0, 0.45, 200), np.arange(200) >= 120, group), group)
    assert scan.log_evidence > np.log(1000)
    assert abs(scan.onset - 120) <= 12
    assert name != "gap" or scan.group == 2


def test_a_change_is_not_a_standing_offset():
    values = np.random.default_rng(3).normal(0, 0.3, 400)
    assert sequential.scan_for_offset(Signal(values + 0.6), 0.25, 2, LEAST).log_evidence > 20
    assert sequential.has_held_throughout(Signal(values + 0.6), 0.25)
    assert not sequential.has_held_throughout(Signal(values + 1.2 * (np.arange(400) > 200)), 0.25)


def test_one_wild_read_is_not_a_change():
    values = np.random.default_rng(4).normal(0, 0.3, 200)
    values[-2] = 4
    assert SCANS["change"](values, None).log_evidence < 2


def test_errors_shared_with_one_partner_widen_only_the_contrasts_that_they_do_not_cancel_from():
    values, later = np.random.default_rng(5).normal(size=200), np.arange(200) >= 100
    one_partner, new_partner = (Signal(values, None, s, np.full(200, 0.3)) for s in (np.zeros(200, int), later * 1))
    assert one_partner.inflation(later, ~later) == 1
    assert new_partner.inflation(later, ~later) == pytest.approx(1 + 99 * 0.3**2)
