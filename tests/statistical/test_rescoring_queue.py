"""The window's rescoring queue, and the part of it that belongs to one alert."""

from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from monitor.commands import rescoring
from monitor.commands.alerts import alerts, rescore
from monitor.commands.holds import retrained
from monitor.commands.rescoring import rescoring_queue
from monitor.context import InMemory
from monitor.errors import MonitorError
from monitor.ratings.rows import Rows
from monitor.service.judging import Judging
from monitor.simulation.designs import AttributeDesign, PoolDesign
from monitor.simulation.windows import Fault
from monitor.storage.ratings import add_rows
from tests.support.monitoring import Monitor, small_window
from tests.support.results import empty_context

CUT = {"cut_score": 3}
MOSTLY_SINGLE = {"double": 0.2, "checked": 0.0, "domains": 2}


def queue_of(folder, *rows, first=None, **settings):
    context = empty_context(folder, **settings)
    add_rows(context.store, Rows.joined(rows))
    return rescoring_queue(context, first)


def by_response(queue, column):
    return {row["response_id"]: row[column] for row in queue["rows"]}


def read(response_id, rater_id, score, **fields):
    return Rows.of(
        response_id=[response_id] * 2, rater_id=rater_id, domain=["ideas", "organization"], score=score, **fields
    )


def resolution(response_id, score):
    return read(response_id, "LEAD", score, read_type="resolution", read_id="resolution", is_independent=False)


def assert_is_calibrated(chance, is_wrong, lift):
    head = slice(len(chance) // 10)
    assert (np.diff(chance) <= 0).all()
    assert chance.mean() == pytest.approx(is_wrong.mean(), abs=0.025)
    assert chance[head].mean() == pytest.approx(is_wrong[head].mean(), abs=0.08)
    assert is_wrong[head].mean() > lift * is_wrong.mean()


@pytest.fixture(scope="module")
def sound():
    return small_window(**MOSTLY_SINGLE).rows


def test_chances_are_true_and_a_group_is_ahead_only_where_a_rater_is_biased(tmp_path):
    faults = Fault("severity_drift", 0.8, onset=0.3), Fault("drf_severity", 1.0, onset=0)
    window = small_window(*faults, per_rater=500, **MOSTLY_SINGLE)
    with Monitor(tmp_path, scale=CUT) as monitor:
        monitor.feed(window.rows, batch=10**6)
        queue = rescoring_queue(monitor.context, first=200)
    rows, summary = queue["rows"], queue["summary"]
    is_wrong = np.array([(window.flawless[row["response_id"]] >= 3) != (row["result"] == "pass") for row in rows])
    assert_is_calibrated(np.array([row["chance"] for row in rows]), is_wrong, lift=3)
    assert summary["expected_corrected"] == pytest.approx(is_wrong[:200].sum(), rel=0.2)
    assert f"first 200 in the queue should correct about {summary['expected_corrected']:.0f}" in summary["message"]
    assert sum(each["rereads"] for each in queue["groups"]) == 200

    group = dict(zip(window.rows.response_id, window.rows.groups["group"], strict=True))
    failed = [group[row["response_id"]] for row in rows[:200] if (row["not_by"], row["result"]) == (["R0002"], "fail")]
    assert failed.count("B") > 10 > failed.count("A")


def test_a_weaker_group_has_the_same_chance_for_the_same_score(tmp_path):
    attributes = (AttributeDesign("group", {"A": 0.5, "B": 0.5}, {"A": 0.5, "B": -0.5}),)
    twins = [read(group, "R0001", [3, 3], groups={"group": group}) for group in "AB"]
    queue = queue_of(tmp_path, small_window(attributes=attributes, **MOSTLY_SINGLE).rows, *twins, scale=CUT)
    chance = by_response(queue, "chance")
    assert chance["A"] == chance["B"] > 0.05


@pytest.mark.parametrize(
    ("other", "rule", "score"),
    [
        ({}, {}, 3),
        ({"read_reason": "requested"}, {}, 2),
        ({"read_reason": "requested"}, {"count_requested": True}, 3),
        ({"is_automated": True}, {}, 2),
        ({"is_automated": True}, {"count_automated": True}, 3),
        ({"is_criterion": True}, {}, 2),
    ],
)
def test_a_read_is_evidence_whether_or_not_it_enters_the_final_score(tmp_path, sound, other, rule, score):
    reads = read("alone", "R0001", [2, 2]), read("both", "R0001", [2, 2]), read("both", "R0002", [4, 4], **other)
    queue = queue_of(tmp_path, sound, *reads, scale=CUT, rescoring=rule)
    chance = by_response(queue, "chance")
    assert by_response(queue, "score")["both"] == score
    assert by_response(queue, "not_by")["both"] == ["R0001", "R0002"]
    assert chance["both"] > chance["alone"] + 0.1


def test_rescores_leave_the_queue_and_are_counted(tmp_path, sound):
    scores = {"raised": (2, 3), "lowered": (3, 2), "kept": (2, 1)}
    reads = [read(name, "R0001", [given] * 2) for name, (given, _) in scores.items()]
    before = by_response(queue_of(tmp_path, sound, *reads, scale=CUT), "chance")
    resolutions = [resolution(name, [new] * 2) for name, (_, new) in scores.items()]
    queue = queue_of(tmp_path, sound, *reads, *resolutions, scale=CUT)
    summary = queue["summary"]
    assert before.keys() - by_response(queue, "chance").keys() == scores.keys()
    assert (summary["rescored"], summary["corrected"], summary["corrected_fails"]) == (3, 2, 1)
    assert summary["expected_of_rescored"] == pytest.approx(sum(before[name] for name in scores), abs=0.06)


def test_each_pool_has_its_own_cut_and_one_without_is_said_to_be_left_out(tmp_path):
    rows = small_window(pools=tuple(map(PoolDesign, "abc")), **MOSTLY_SINGLE).rows
    queue = queue_of(tmp_path, rows, scale={"pools": {"a": {"cut_score": 2.5}, "b": {"cut_score": 4}}})
    passes = [row for row in queue["rows"] if row["result"] == "pass"]
    assert {pool: min(row["score"] for row in passes if row["pool"] == pool) for pool in "ab"} == {"a": 2.5, "b": 4}
    assert {row["pool"] for row in queue["rows"]} == {"a", "b"}
    assert "no cut score within the scale of c" in queue["notes"][0]
    with pytest.raises(MonitorError, match="needs the lowest passing score"):
        queue_of(tmp_path, rows)


def test_a_cut_on_a_candidates_total(tmp_path):
    window = small_window(pools=tuple(map(PoolDesign, "ab")), candidates=True, per_rater=900, **MOSTLY_SINGLE)
    queue = queue_of(tmp_path, window.rows, rescoring={"total_cut_score": 6, "responses_per_candidate": 2})
    rows = queue["rows"]
    pairs = list(zip(rows[::2], rows[1::2], strict=True))
    assert all(a["candidate_id"] == b["candidate_id"] and a["total"] == a["score"] + b["score"] for a, b in pairs)
    flawless = np.array([sum(window.flawless[row["response_id"]] for row in pair) for pair in pairs])
    is_wrong = (flawless >= 6) != np.array([row["result"] == "pass" for row in rows[::2]])
    assert_is_calibrated(np.array([row["chance"] for row in rows[::2]]), is_wrong, lift=2.5)
    assert "does not have exactly 2 scored responses" in queue["notes"][0]


def test_an_alerts_list_is_its_part_of_the_queue_even_after_the_alert_has_closed(tmp_path):
    fault = Fault("severity_drift", 0.9, onset=0.2, end=0.6)
    rows = small_window(fault, per_rater=300, checked=0.0, common_checks=0.1, seeded=True, domains=2).rows
    end = int(fault.end * len(rows)) // 2 * 2
    with Monitor(tmp_path, scale=CUT) as monitor:
        monitor.feed(rows[:end], batch=10**6)
        retrained(monitor.context, "R0001", "lead")
        monitor.feed(rows[end:], batch=600)
        assert monitor.states() == [("R0001", "severity_drift", "resolved")]
        alert_id = next(each["id"] for each in alerts(monitor.context)["alerts"] if each["level"] == "act")
        listed = by_response(rescore(monitor.context, alert_id), "chance")
        assert listed.items() <= by_response(rescoring_queue(monitor.context), "chance").items()
        assert list(listed.values()) == sorted(listed.values(), reverse=True)
        before_retraining = rows[:end]
        assert len(listed) > 80
        assert listed.keys() <= set(before_retraining.response_id[before_retraining.read_type != "check"])

        monitor.feed(resolution(top := next(iter(listed)), [3, 3]))
        without_cut = replace(monitor.context, settings=empty_context(tmp_path).settings)
        assert by_response(rescore(without_cut, alert_id), "chance").keys() == listed.keys() - {top}


def test_an_engines_list_has_the_queues_chances_only_where_its_score_counts(tmp_path):
    fault = Fault("severity_drift", 0.8, onset=0.4, automated=True)
    rows = small_window(fault, engine_error=1.0, **MOSTLY_SINGLE).rows
    with Monitor(tmp_path, scale=CUT) as monitor:
        monitor.feed(rows, batch=10**6)
        alert_id = alerts(monitor.context, rater_id="ENGINE")["alerts"][-1]["id"]
        as_evidence = rescore(monitor.context, alert_id)
        counting = empty_context(tmp_path, scale=CUT, rescoring={"count_automated": True}).settings
        counted = rescore(context := replace(monitor.context, settings=counting), alert_id)
        assert by_response(counted, "chance").items() <= by_response(rescoring_queue(context), "chance").items()
    assert counted["notes"] == []
    assert f"no part in a pass or fail for the last {counted['responses']} responses" in as_evidence["notes"][0]


def test_without_second_reads_the_chances_are_said_to_be_rough(tmp_path, sound):
    assert queue_of(tmp_path, sound, scale=CUT)["notes"] == []
    assert "chances are rough" in queue_of(tmp_path, sound[sound.read_type == "first"], scale=CUT)["notes"][0]


def test_the_service_makes_the_queue_from_its_memory_even_when_the_store_is_ahead(tmp_path, sound, monkeypatch):
    context = empty_context(tmp_path, scale=CUT)
    add_rows(context.store, sound)
    with closing(Judging(once=True)) as judging:
        judging.catch_up(context, datetime.now(UTC))
        from_store = rescoring_queue(replace(context, in_memory=InMemory()))
        add_rows(context.store, resolution("not yet judged", 3))
        monkeypatch.setattr(rescoring, "stored_programme", None)
        from_memory = rescoring_queue(context)
    assert by_response(from_memory, "chance") == pytest.approx(by_response(from_store, "chance"), abs=0.01)
    readers = {each: list(dict.fromkeys(sound.rater_id[sound.response_id == each])) for each in set(sound.response_id)}
    assert by_response(from_memory, "not_by") == readers
