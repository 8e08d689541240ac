"""The cycle over a store: restarts, corrections, recovery, and what goes wrong."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from monitor.commands.alerts import alerts, dismiss
from monitor.commands.holds import holds, retrained
from monitor.live_fit import refit
from monitor.ratings.rows import Rows
from monitor.simulation.windows import Fault
from monitor.storage import ratings, results
from monitor.storage.alerts import find_alerts, rescore_list
from tests.support.monitoring import Monitor, shifted, small_window

DRIFT = Fault("severity_drift", 0.9, onset=0.25)
OPEN = [("R0001", "severity_drift", "open")]


def test_a_backlog_is_one_refit_a_rater_and_all_of_it_is_evidence(tmp_path):
    with Monitor(tmp_path) as monitor:
        monitor.feed(small_window(DRIFT).rows, batch=10**6)
        assert monitor.states() == OPEN
        assert monitor.status()["refits"] | {"median_ess": None} == {"rater": 9, "pool": 1, "median_ess": None}
        trend = results.trend(monitor.store, "", "R0001")
        assert trend[-1].severity.mean - trend[0].severity.mean > 0.5


def test_a_restart_carries_on_without_refitting_or_repeating(tmp_path):
    rows = small_window(DRIFT).rows
    with Monitor(tmp_path) as monitor:
        monitor.feed(rows[:4000])
        before = monitor.status()
    with Monitor(tmp_path) as monitor:
        monitor.catch_up()
        assert monitor.status() == before
        monitor.feed(rows[4000:])
        assert monitor.states() == OPEN
        assert monitor.status()["refits"]["pool"] == before["refits"]["pool"]
        assert monitor.status()["refits"]["rater"] > before["refits"]["rater"]
        assert all(results.rater_fits(monitor.store, "", f"R000{n}") for n in range(1, 9))


@pytest.mark.parametrize("restart", [False, True])
def test_an_alert_that_rested_on_corrected_scores_is_withdrawn(tmp_path, restart):
    faulty, sound = small_window(DRIFT).rows, small_window().rows
    with Monitor(tmp_path) as monitor:
        monitor.feed(faulty, batch=2000)
        assert monitor.states() == OPEN
        if not restart:
            monitor.feed(sound[sound.score != faulty.score], batch=10**6)
    with Monitor(tmp_path) as monitor:
        if restart:
            ratings.add_rows(monitor.store, sound[sound.score != faulty.score])
    with Monitor(tmp_path) as monitor:
        monitor.catch_up()
        assert monitor.states() == [("R0001", "severity_drift", "withdrawn")]
        assert abs(monitor.rater("R0001")["severity"]["mean"]) < 0.25


def test_only_fresh_reads_resolve_an_alert(tmp_path):
    rows = small_window(replace(DRIFT, onset=0.15, end=0.45), per_rater=300).rows
    went_home = (rows.rater_id == "R0001") & (rows.arrival > 0.45 * len(rows))
    with Monitor(tmp_path) as monitor:
        monitor.feed(rows[~went_home], batch=1000)
        assert monitor.states() == OPEN
        monitor.feed(rows[went_home], batch=100)
        assert monitor.states() == [("R0001", "severity_drift", "resolved")]
        assert monitor.rater("R0001")["standing"] == "no problem found"


@pytest.mark.parametrize("kind", ["severity_drift", "discrimination_drop", "drf_severity"])
@pytest.mark.parametrize("mended", [True, False])
def test_probation_passes_only_a_rater_who_changed(tmp_path, kind, mended):
    rows = small_window(Fault(kind, 0.9, 0.25, end=0.5 if mended else np.inf), per_rater=240).rows
    with Monitor(tmp_path) as monitor:
        monitor.feed(rows[: len(rows) // 2], batch=2000)
        retrained(monitor.context, "R0001", "lead")
        monitor.catch_up()
        assert len(holds(monitor.context)["probations"]) == 1
        monitor.feed(rows[len(rows) // 2 :])
        assert holds(monitor.context)["probations"] == []
        assert monitor.states() == [("R0001", kind, "resolved" if mended else "open")]


@pytest.mark.parametrize("mended", [True, False])
def test_probation_allows_for_responses_that_have_become_harder(tmp_path, mended):
    fault = Fault("discrimination_drop", 1.2, 0.2, end=0.5 if mended else np.inf)
    rows = small_window(fault, raters=12, per_rater=300, late_error=1.7).rows
    with Monitor(tmp_path) as monitor:
        monitor.feed(rows[: len(rows) // 2], batch=2000)
        retrained(monitor.context, "R0001", "lead")
        monitor.feed(rows[len(rows) // 2 :], batch=800)
        assert monitor.states() == [("R0001", "discrimination_drop", "resolved" if mended else "open")]


def test_the_rescore_list_starts_with_the_responses_that_the_fault_changed(tmp_path):
    faulty, sound = small_window(replace(DRIFT, points=0.4), per_rater=250).rows, small_window(per_rater=250).rows
    with Monitor(tmp_path) as monitor:
        monitor.feed(faulty, batch=10**6)
        listed = drift_list(monitor.store)
    own = sound[sound.rater_id == "R0001"]
    fair = np.array([own.score[own.response_id == each.response_id].mean() for each in listed])
    given, chance = np.array([(each.score, each.chance) for each in listed]).T
    changed = given != fair
    assert len(listed) == pytest.approx(0.75 * len(own) / 4, rel=0.1)
    assert (np.diff(chance) <= 0).all()
    assert chance.mean() == pytest.approx(changed.mean(), abs=0.12)
    assert changed[: len(listed) // 2].mean() > changed[len(listed) // 2 :].mean() + 0.1


def test_a_fit_that_fails_its_diagnostics_silences_no_detector_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(refit, "ATTEMPTS", ((1, 0.01),))  # the chains barely move
    with Monitor(tmp_path) as monitor:
        monitor.feed(small_window(DRIFT).rows, batch=2000)
        assert monitor.states() == OPEN
        assert monitor.rater("R0002")["standing"] == "fit failed"
        assert "failed its diagnostics" in monitor.status()["health"]["troubles"][0]["message"]


def test_status_tells_no_problem_from_no_evidence_and_says_what_cannot_be_judged(tmp_path):
    rows = small_window(checked=0.0, group_shares=(1.0,)).rows
    newcomer = (rows.rater_id == "R0008") & (rows.arrival < 0.9 * len(rows))
    with Monitor(tmp_path) as monitor:
        monitor.feed(rows[~newcomer], batch=2000)
        assert monitor.rater("R0001")["standing"] == "no problem found"
        assert monitor.rater("R0008")["standing"] == "not enough evidence yet"
        notes = " ".join(monitor.status()["pools"][0]["notes"])
    assert "severity towards one group" in notes
    assert "no expert scores" in notes


@pytest.mark.parametrize(("elsewhere", "pools"), [(DRIFT, ["grade 4", "grade 8"]), (None, ["grade 4"])])
def test_one_alert_covers_a_persons_pools_unless_the_fault_is_confined(tmp_path, elsewhere, pools):
    windows = {"grade 4": small_window(DRIFT), "grade 8": small_window(*filter(None, [elsewhere]), seed=1)}
    rows = Rows.joined(
        [replace(each.rows, pool=np.full(len(each.rows), name, object)) for name, each in windows.items()]
    )
    with Monitor(tmp_path) as monitor:
        monitor.feed(rows[np.argsort(rows.rated_at, kind="stable")], batch=3000)
        assert monitor.states() == OPEN
        assert alerts(monitor.context)["alerts"][-1]["current"]["pools"] == pools
        assert [rater["pool"] for rater in monitor.status()["raters"] if rater["standing"] == "alert"] == pools


def test_a_restart_remembers_raters_who_joined_after_the_pool_was_fitted(tmp_path):
    rows = small_window(per_rater=100).rows
    joined = len(rows) * 6 // 10 // 4 * 4
    late = (rows.arrival >= joined) & np.isin(rows.rater_id, ["R0007", "R0008"])
    rows = shifted(replace(rows, rater_id=np.where(late, rows.rater_id + " new", rows.rater_id)), late, -1)
    for start, end in itertools.pairwise([0, *range(joined, len(rows) + 100, 100)]):
        with Monitor(tmp_path) as monitor:
            monitor.feed(rows[start:end], batch=10**6)
            flagged = {rater for rater, _, _ in monitor.states()}
    assert flagged == {"R0007 new", "R0008 new"}


def test_the_rescore_list_has_a_flagged_raters_very_last_responses(tmp_path):
    rows = small_window(DRIFT).rows
    last = rows.arrival[rows.rater_id == "R0001"][-8:]
    with Monitor(tmp_path) as monitor:
        monitor.feed(rows[~np.isin(rows.arrival, last)], batch=10**6)
        monitor.feed(rows[last])
        listed = {each.response_id for each in drift_list(monitor.store)}
    assert set(rows.response_id[last]) <= listed


def test_switching_a_detector_off_withdraws_its_alerts_and_a_dismissed_one_leaves_the_status(tmp_path):
    with Monitor(tmp_path) as monitor:
        monitor.feed(small_window(DRIFT, Fault("drf_severity", 1.0, 0)).rows, batch=10**6)
        unfair = next(alert for alert in alerts(monitor.context)["alerts"] if alert["detector"] == "drf_severity")
        dismiss(monitor.context, unfair["id"], "lead", "Checked by hand")
        assert monitor.rater("R0002")["standing"] == "dismissed"
    with Monitor(tmp_path, detectors={"severity_drift": {"enabled": False}}) as monitor:
        monitor.catch_up()
        assert ("R0001", "severity_drift", "withdrawn") in monitor.states()


def test_a_plugin_that_returns_a_malformed_alert_stops_no_other(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "odd.py").write_text(
        "from monitor.api import Alert, hookimpl\n"
        "@hookimpl\n"
        "def register_detectors(register):\n"
        "    register('odd', lambda evidence, settings: Alert('Odd.', None, level='act'))\n"
    )
    with Monitor(tmp_path, plugins={"folder": "plugins"}) as monitor:
        monitor.feed(small_window(DRIFT).rows, batch=10**6)
        assert monitor.states() == OPEN
        assert [trouble["key"] for trouble in monitor.status()["health"]["troubles"]] == ["detector:odd"]
    with Monitor(tmp_path) as monitor:
        monitor.catch_up()
        assert monitor.status()["health"]["troubles"] == []


def test_a_harsh_rater_who_mends_is_resolved_and_not_said_to_drift(tmp_path):
    with Monitor(tmp_path) as monitor:
        monitor.feed(small_window(Fault("severity_drift", 0.7, onset=0, end=0.5), per_rater=240).rows)
        assert monitor.states() == [("R0001", "severity", "resolved")]


def drift_list(store):
    alerts = [alert for alert in find_alerts(store, rater_id="R0001") if alert.key.detector == "severity_drift"]
    return rescore_list(store, alerts[-1].id)
