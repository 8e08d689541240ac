"""Agreement and distributions as the store counts them, and the daily report's thresholds."""

from datetime import date, timedelta

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from monitor.context import Context
from monitor.loading.settings import check_settings
from monitor.ratings.scales import Scale
from monitor.records.rereads import Reread
from monitor.reporting import daily
from monitor.reporting.daily import DailyReport
from monitor.storage.agreement import AgreementCounts, agreement
from monitor.storage.ratings import latest_arrival
from monitor.storage.rereads import save_rereads
from monitor.storage.scores import Selection
from monitor.storage.store import Store
from tests.support.scores import EVENING, add_reads, as_rows, read

ONE_TO_FIVE = {"lowest": 1, "highest": 5}


@pytest.fixture
def stored(tmp_path):
    def store(reads, **sections):
        context = Context(*check_settings({"scale": ONE_TO_FIVE} | sections, tmp_path), Store(None))
        add_reads(context.store, reads)
        return context

    return store


def pairs(scores, start=0, **fields):
    for response, (first, second) in enumerate(scores, start):
        yield read(response, "A", first, read_type="first", team="T1", **fields)
        yield read(response, "B", second, read_type="second", team="T2", **fields)


def counts(context, *keys, **selection):
    rows = agreement(context.store, context.settings.scale, Selection(**selection), *keys)
    return {(*(getattr(row, key) for key in keys), row.against): (row.scores, row.exact) for row in rows}


def test_agreement_matches_a_count_of_every_pair(stored):
    random, people = np.random.default_rng(0), {"R1", "R2", "R3", "R4"}
    scores = {
        (response, str(rater)): np.clip(truth + random.integers(-2, 3), 0, 4)
        for response, truth in enumerate(random.integers(0, 5, 200))
        for rater in random.choice([*sorted(people), "KEY"], random.integers(1, 6), replace=False)
    }
    reads = [read(*key, 1 + category / 2, read_type="first") for key, category in scores.items()]
    reads += [read("stray", "R1", 99), read("stray", "R2", 2)]
    context = stored(reads, scale={"lowest": 1, "highest": 3, "step": 0.5})

    table = agreement(context.store, context.settings.scale, Selection(), "rater_id")
    assert len(table) == 8
    for row in table:
        compared = []
        for (response, rater), own in scores.items():
            peers = {"KEY"} if row.against == "expert" else people - {rater}
            others = [scores[response, peer] for peer in peers if (response, peer) in scores]
            compared += [(own, other, 1 / len(others)) for other in others if rater == row.rater_id]
        own, other, weight = np.array(compared).T
        difference = np.average(own - other, weights=weight)
        variance = np.cov(own, other, aweights=weight, ddof=0).trace() / 2
        assert row.scores == pytest.approx(weight.sum())
        assert row.exact == pytest.approx(np.average(own == other, weights=weight))
        assert row.discrepant == pytest.approx(np.average(abs(own - other) > 1, weights=weight))
        assert row.kappa == pytest.approx(cohen_kappa_score(own, other, weights="quadratic", sample_weight=weight))
        assert row.mean_difference == pytest.approx(difference / 2)
        assert row.standardised_mean_difference == pytest.approx(difference / variance**0.5)

    in_memory = AgreementCounts.of_rows(as_rows(reads), {("", ""): Scale((1, 1.5, 2, 2.5, 3))}).by("rater_id")
    assert [row.kappa for row in in_memory] == pytest.approx([row.kappa for row in table])
    assert counts(context, rater_ids=["R2"])["partners",] == pytest.approx((table[3].scores, table[3].exact))


def test_each_kind_of_read_stands_apart(stored):
    reads = [*pairs([(3, 3), (2, 4)]), read(0, "ENGINE", 3.4), read(1, "ENGINE", 5.8)]
    reads += [read("seed", rater, 4, read_type="check") for rater in ("A", "B", "KEY")]
    reads += [read("set", rater, score, read_type="calibration") for rater, score in (("A", 1), ("KEY", 2))]
    reads += [read("set", "B", 2, read_type="practice")]
    reads += [read(0, "L", 3, read_type="back_read"), read(1, "L", 4, read_type="resolution")]
    assert counts(stored(reads)) == {
        ("partners",): (4, 0.5),
        ("expert",): (2, 1),
        ("calibration",): (1, 0),
        ("automated",): (4, 0.5),
        ("back_read",): (2, 1),
        ("resolution",): (2, 0.5),
    }


def test_a_read_asked_for_on_suspicion_changes_no_rate(stored):
    reads = [*pairs([(3, 3), (4, 4)]), read(2, "A", 1, read_type="first")]
    asked = [read(response, "C", 5, read_type="second", read_reason="requested") for response in (0, 2)]
    with_them, without = (DailyReport(stored(each), Selection()).lines() for each in (reads + asked, reads))
    assert with_them == without
    assert without[0].agreement["partners"].exact == 1


@pytest.mark.parametrize("read_reason", ["", "requested"])
def test_of_the_monitors_own_requests_only_the_random_ones_count(stored, read_reason):
    reads = [read(response, "A", 3, read_type="first") for response in (0, 1)]
    reads += [read(n, "B", score, read_type="second", read_reason=read_reason) for n, score in enumerate([3, 5])]
    context = stored(reads)
    answer = {"pool": "", "not_by": ["A"], "requested_at": EVENING, "state": "answered", "answered_by": "B"}
    requests = [Reread(response_id="0", **answer), Reread(response_id="1", about="person", name="A", **answer)]
    with context.store.transaction():
        save_rereads(context.store, requests)
    assert counts(context) == {("partners",): (2, 1)}


def test_without_read_types_a_check_paper_is_known_by_its_key_and_its_many_readers(stored):
    seeded = [read("seed", rater, 4) for rater in ("A", "B", "C", "KEY")]
    live = [read(0, "A", 2), read(0, "B", 3), read(0, "KEY", 3)]
    assert counts(stored([*seeded, *live, read(1, "A", 3)])) == {("partners",): (2, 0), ("expert",): (5, 0.8)}
    assert counts(stored(seeded))["partners",] == (3, 1), "a study in which the expert scored everything"


def test_nobody_is_their_own_partner(stored):
    assert counts(stored([read(0, "A", 3), read(0, "A", 3, read_id="again"), read(0, "B", 4)])) == {
        ("partners",): (2, 0)
    }


def test_a_code_agrees_only_with_the_same_code(stored):
    context = stored(pairs([("blank", "blank"), ("blank", "off topic"), ("blank", 1), (2, 3)]))
    [line] = DailyReport(context, Selection()).lines(["pool"])
    row = line.agreement["partners"]
    assert (row.scores, row.exact, row.discrepant, row.mean_difference) == (8, 0.25, 0.5, 0)
    assert line.distribution.codes == {"blank": 4, "off topic": 1}
    assert line.distribution.scores == {1: 1, 2: 1, 3: 1, 4: 0, 5: 0}


def test_an_automated_scorer_is_compared_for_each_group(stored):
    reads = []
    for response, score in enumerate([2, 3, 4, 5] * 2):
        groups = {"group_language": "learner" if response < 4 else "fluent", "group_gender": "fm"[response % 2]}
        reads += [
            read(response, "A", score, **groups),
            read(response, "ENGINE", score - 0.6 * (response < 4), **groups),
        ]
    context = stored(reads)
    selection = Selection(rater_ids=["ENGINE"])
    rows = agreement(context.store, context.settings.scale, selection, "rater_id", "attribute", "group")
    differences = {row.group: row.mean_difference for row in rows}
    assert differences == pytest.approx({"f": -0.3, "m": -0.3, "fluent": 0, "learner": -0.6})
    assert rows[-1].standardised_mean_difference == pytest.approx(-0.6 / np.std([2, 3, 4, 5]))


def test_an_evening_is_one_day_in_the_time_zone_even_before_a_scale_is_known(stored):
    late = np.datetime64(EVENING + timedelta(hours=6, minutes=59))
    reads = [*pairs([(1, 2), (3, 3)]), *pairs([(4, 4), (2, 5)], start=2, rated_at=late)]
    for zone, days in (("America/Chicago", {16: 0.5}), ("UTC", {16: 0.5, 17: 0.5}), ("Asia/Kathmandu", {17: 0.5})):
        lines = DailyReport(stored(reads, scale={}, detection={"time_zone": zone}), Selection()).lines(["pool"])
        assert {line.day.day: line.agreement["partners"].exact for line in lines} == days


def test_lines_pass_or_fail_their_pools_thresholds(stored):
    scores = [(3, 3)] * 6 + [(3, 4)] * 3 + [(1, 4)]
    reads = [each for pool in ("long", "short") for each in pairs(scores, pool=pool)]
    reads += [read(9, "L", 3, read_type="resolution", pool="short"), read("once", "A", 2, pool="short", team="T1")]
    reads += [read("seed", rater, 4, read_type="check", pool="long", team="T1") for rater in ("A", "KEY")]
    thresholds = {
        "partners": {"min_exact": 0.6, "min_adjacent": 0.9},
        "expert": {"min_exact": 0.7},
        "max_resolution_rate": 0.05,
        "pools": {"short": {"partners": {"min_exact": 0.7}}},
    }
    lines = DailyReport(stored(reads, daily_report=thresholds), Selection()).lines()
    long, short = lines[:2]
    assert {name: outcome.result for name, outcome in long.outcomes.items()} == {
        "partners": "pass",
        "expert": "too few",
        "resolution_rate": "pass",
    }
    assert (short.failed, short.outcomes["partners"].missed) == (["partners", "resolution_rate"], ("min_exact",))
    assert (short.distribution.responses, short.distribution.resolution_rate) == (11, 0.1)
    assert "2 raters missed a threshold: A, B." in daily.summary(lines)

    table = daily.table(lines)
    rows = [dict(zip(table.columns, row, strict=True)) for row in table.rows]
    assert [row["unit"] for row in rows] == ["pool"] * 2 + ["team"] * 4 + ["rater"] * 4
    assert (rows[1]["partners_discrepant"], rows[1]["partners_result"], rows[1]["score_3"]) == (0.1, "fail", 15)


def test_a_digest_has_the_whole_of_each_day_that_has_had_ratings(stored):
    yesterday = np.datetime64(EVENING - timedelta(days=1))
    context = stored([*pairs([(1, 1)], rated_at=yesterday), *pairs([(2, 2)], start=1)])
    told = latest_arrival(context.store)
    assert daily.lines_since(context, told) == []
    add_reads(context.store, pairs([(2, 3)], start=2))
    [line] = (line for line in daily.lines_since(context, told) if line.unit == "pool")
    assert (line.day, line.agreement["partners"].exact) == (date(2026, 3, 16), 0.5)
