"""The sequential tests keep their budget under any number of looks, and find and size what is there."""

from types import SimpleNamespace

import numpy as np
import pytest

from monitor.detection.sequential.bayes_factors import Onsets
from monitor.detection.sequential.patterns import ReadSets
from monitor.detection.sequential.series import NORMAL_SCORES, Disagreement, Events, Signal
from monitor.detection.sequential.tester import Terms
from monitor.detection.sequential.tester import Tester as Sequential
from monitor.ratings.timeline import Timeline
from monitor.settings.detection import DetectionSettings

DETECTION = DetectionSettings().for_unit(1.0)


def reads(count, group=None, pool=None, follows=None, budget=0.01, is_dealt_evenly=True, is_for_report=False):
    def sets_of(labels, name):
        return {} if labels is None else {name(each): labels == each for each in np.unique(labels)}

    order = np.arange(count)
    pools, groups = sets_of(pool, str) or {"": order >= 0}, sets_of(group, lambda each: ("group", str(each)))
    sets = ReadSets(Timeline(order, order), order > 0 if follows is None else follows, order < 0, pools, groups, 200)
    given = SimpleNamespace(
        sets=sets, rated_at=np.full(count, "NaT", "M8[us]"), compared=order >= 0, is_dealt_evenly=is_dealt_evenly
    )
    return Sequential(given, Terms(DETECTION, budget, is_for_report=is_for_report))


def spread(values):
    return Disagreement(values[:, None], np.ones((len(values), 1)), np.zeros((len(values), 1)), NORMAL_SCORES[None])


TESTS = {
    "change": lambda tester, values: tester.find_change(Signal(values)),
    "gap": lambda tester, values: tester.find_gap(Signal(values)),
    "spread": lambda tester, values: tester.find_change(spread(values), 1),
    "offset": lambda tester, values: tester.find_offset(Signal(values + 0.25)),
    "excess": lambda tester, values: tester.find_excess(Events((values > 0.74) - 0.05, least=0.01, expected=0.05)),
}


def log_evidence(name, values, group=None):
    TESTS[name](tester := reads(len(values), group, budget=1e-30), values)
    return tester.scan.log_evidence


@pytest.mark.parametrize("name", TESTS)
def test_a_sound_rater_seldom_reaches_the_threshold_at_any_look(name):
    random, budget, raters = np.random.default_rng(0), 0.1, 120
    accused = 0
    for _ in range(raters):
        values, group = random.normal(0, 0.45, 200), random.integers(2, size=200)
        accused += any(log_evidence(name, values[:n], group[:n]) > -np.log(budget) for n in range(20, 200, 10))
    assert accused <= budget * raters


def test_a_noisier_minority_is_not_a_gap():
    random = np.random.default_rng(1)
    group = (random.random((300, 300)) < 0.15).astype(int)
    values = random.normal(0, 0.3 + 0.5 * group)
    assert np.mean([log_evidence("gap", *each) > np.log(20) for each in zip(values, group, strict=True)]) < 0.05


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("change", lambda values, after, group: values + 0.6 * after),
        ("gap", lambda values, after, group: values + 0.9 * after * (group == 2)),
        ("spread", lambda values, after, group: values * (1 + 1.5 * after)),
        ("excess", lambda values, after, group: values + 0.7 * after),
    ],
)
def test_a_fault_is_found_near_its_onset(name, fault):
    random = np.random.default_rng(2)
    group = random.integers(3, size=200)
    found = TESTS[name](
        reads(200, group, budget=0.001), fault(random.normal(0, 0.45, 200), np.arange(200) >= 120, group)
    )
    assert found.level == "act"
    assert abs(found.pattern.onset.arrival - 120) <= 12
    assert name != "gap" or (found.attribute, found.group) == ("group", "2")


def test_sums_from_each_onset_match_the_obvious_ones():
    random = np.random.default_rng(0)
    terms, members, onsets = random.random((2, 500)), random.random((3, 500)) < 0.5, Onsets.of(np.ones(500, bool), 200)
    obvious = [[[(term * each)[start:].sum() for start in onsets.reads] for each in members] for term in terms]
    assert onsets.sums(terms, members) == pytest.approx(np.array(obvious))
    assert np.exp(onsets.log_prior).sum() < 1


def test_a_change_is_not_a_standing_offset():
    values = np.random.default_rng(3).normal(0, 0.3, 400)
    assert reads(400).find_offset(Signal(values + 0.6)).level == "act"
    assert reads(400).find_offset(Signal(values + 1.2 * (np.arange(400) > 200))) is None


def test_one_wild_read_is_not_a_change():
    values = np.random.default_rng(4).normal(0, 0.3, 200)
    values[-2] = 4
    assert log_evidence("change", values) < 2


def test_no_change_is_found_among_reads_in_no_known_order():
    order = np.arange(300)
    values = np.random.default_rng(5).normal(order >= 150, 0.4)
    assert reads(300, follows=order < 0).find_change(Signal(values)) is None
    assert reads(300, follows=order == 150).find_change(Signal(values)).level == "act"


def test_a_fault_is_confined_to_a_pool_only_if_the_others_are_clearly_sound():
    random, later = np.random.default_rng(6), np.arange(600) >= 300
    pool, values = random.integers(3, size=600), random.normal(0, 0.45, 600)
    assert reads(600, pool=pool).find_change(Signal(values + 0.6 * later * (pool == 1))).pools == ("1",)
    assert reads(600, pool=pool).find_change(Signal(values + 0.6 * later)).pools == ()


@pytest.mark.parametrize(("in_compared", "count", "level"), [(0.6, 400, "act"), (0.6, 8, "watch"), (0, 400, None)])
def test_single_reads_raise_suspicion_and_compared_reads_confirm_it(in_compared, count, level):
    random, later = np.random.default_rng(7), np.arange(400) >= 200
    compared = np.where(np.arange(400) % (400 // count) == 0, random.normal(in_compared * later, 0.5), np.nan)
    signal = Signal(random.normal(0.6 * later, 0.9), compared=Signal(compared))
    assert getattr(reads(400).find_change(signal), "level", None) == level
    assert getattr(reads(400, is_dealt_evenly=False).find_change(signal), "level", None) == (
        "act" if level == "act" else None
    )


def test_errors_shared_with_one_partner_widen_only_the_contrasts_that_they_do_not_cancel_from():
    values, later = np.random.default_rng(5).normal(size=200), np.arange(200) >= 100
    one, new = (Signal(values, sources=each, shared=np.full(200, 0.3)) for each in (np.zeros(200, int), later * 1))
    assert one.redundancy(later, ~later) == 1
    assert new.redundancy(later, ~later) == pytest.approx(1 + 99 * 0.3**2)


def test_the_sampled_size_covers_the_truth_at_the_first_alert():
    random, covered = np.random.default_rng(8), []
    for _ in range(60):
        values = random.normal(0.4 * (np.arange(400) >= 150), 0.55)
        looks = (
            n
            for n in range(160, 400, 4)
            if getattr(reads(n, budget=0.003).find_change(Signal(values[:n])), "level", "") == "act"
        )
        count = next(looks)
        found = reads(count, budget=0.003, is_for_report=True).find_change(Signal(values[:count]))
        assert len(found.draws) > 100
        covered.append(found.size.lower <= 0.4 <= found.size.upper)
    assert np.mean(covered) >= 0.9


def test_allowing_for_skew_finds_a_fall_in_squares_sooner_and_keeps_the_budget_for_a_rise():
    def evidence(values, is_skewed):
        (tester := reads(len(values), budget=1e-30)).find_change(Signal(values / 2, is_skewed=is_skewed))
        return tester.scan.log_evidence

    squares = np.random.default_rng(0).normal(size=(150, 240)) ** 2
    fallen = squares[:20] * np.where(np.arange(240) < 180, 1, 0.4)
    assert np.mean([evidence(each, True) - evidence(each, False) for each in fallen]) > 0.5
    accused = [any(evidence(each[:n], True) > np.log(10) for n in range(40, 240, 20)) for each in squares]
    assert np.mean(accused) <= 0.1
