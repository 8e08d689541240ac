"""The simulator plants what it says, and the scorer counts what it should."""

import math
import zlib
from dataclasses import replace

import numpy as np
import pytest

from monitor.simulation.scoring import score_alerts
from monitor.simulation.tables import as_table
from monitor.testing import PROGRAMME, Design, Fault, PoolDesign, simulate

SMALL = replace(PROGRAMME, raters=12, per_rater=300, team_size=4, engine_error=1.0, predictor=0.7, checked=0.05)


def with_faults(*faults, **changes):
    return simulate(replace(SMALL, faults=faults, **changes))


def first_reads(window):
    rows = window.rows
    return rows[(rows.read_type == "first") & (rows.domain == "ideas") & np.isfinite(rows.score)]


def test_a_seed_gives_the_scores_that_it_gave_in_release_0_1_1():
    faults = Fault("drf_severity"), Fault("discrimination_drop")
    design = Design(raters=6, per_rater=50, double=0.5, common_checks=0.1, school_sd=0.3, faults=faults)
    assert zlib.crc32(simulate(design, 3).rows.score.astype(np.uint8).tobytes()) == 2712329955


@pytest.mark.parametrize(
    ("fault", "affected"),
    [
        (Fault("severity_drift", 1, 0, pool="story"), lambda r: (r.rater_id == "R0001") & (r.pool == "story")),
        (Fault("team_drift", 1, 0), lambda r: r.team == "T3"),
        (Fault("severity_drift", 1, 0, automated=True), lambda r: r.is_automated),
        (
            Fault("time_of_day", 1, 0),
            lambda r: (r.rater_id == "R0001") & (r.rated_at.astype("M8[h]").view(int) % 24 >= 12),
        ),
        (
            Fault("severity_drift", 1, 0, spares_checks=True),
            lambda r: (r.rater_id == "R0001") & (r.read_type != "check"),
        ),
        (
            Fault("pool_bias", 1, 0, attribute="region", group="north"),
            lambda r: (r.groups["region"] == "north") & ~r.is_criterion & ~r.is_automated,
        ),
    ],
)
def test_a_fault_changes_its_own_reads_by_its_size_and_no_others(fault, affected):
    window = with_faults(fault)
    fall, which = with_faults().rows.score - window.rows.score, affected(window.rows)
    assert not np.nan_to_num(fall[~which]).any()
    assert 0.8 < window.faults[0].size <= 1
    assert np.nanmean(fall[which]) == pytest.approx(window.faults[0].size, abs=0.08)


def test_codes_and_pace():
    sound, rows = with_faults().rows, with_faults(Fault("code_rate", 0.3, 0), Fault("pace", 0.5, 0)).rows
    coded, quick = rows.condition_code != "", rows.rater_id == "R0002"
    assert (coded == np.isnan(rows.score)).all()
    assert coded[rows.rater_id == "R0001"].mean() == pytest.approx(0.3, abs=0.08)
    assert coded[rows.rater_id != "R0001"].mean() == pytest.approx(0.01, abs=0.006)
    assert rows.seconds[quick] == pytest.approx(sound.seconds[quick] / 2, abs=1)


def test_each_pool_has_its_scale_and_only_the_engine_leaves_scores_unrounded():
    window = with_faults(Fault("severity_drift"), pools=(PoolDesign("short", (0, 3)), PoolDesign("long", (0, 100))))
    rows = window.rows[np.isfinite(window.rows.score)]
    assert [rows.score[rows.pool == pool].max() for pool in ("short", "long")] == [3, 100]
    assert set(rows.rater_id[rows.score % 1 > 0]) == {"ENGINE"}
    assert set(first_reads(window).pool[first_reads(window).rater_id == "R0001"]) == {"short", "long"}
    assert window.faults[0].size is None


def test_what_is_known_of_writers_predicts_their_flawless_scores():
    window = with_faults(candidates=True)
    reads = first_reads(window)
    flawless = np.array([window.flawless[response] for response in reads.response_id])
    learner = reads.groups["language"] == "learner"
    assert np.corrcoef(flawless, reads.predictors["objective"])[0, 1] == pytest.approx(0.66, abs=0.05)
    assert np.corrcoef(flawless, reads.score)[0, 1] > 0.8
    assert flawless[learner].mean() < flawless[~learner].mean() - 0.3
    assert len(set(zip(reads.candidate_id, reads.pool, strict=True))) == len(reads) > 2 * len(set(reads.candidate_id))
    assert len(set(zip(reads.candidate_id, learner, strict=True))) == len(set(reads.candidate_id))


def test_weaker_papers_go_to_sound_raters_and_leave_their_scoring_alone():
    even, window = (with_faults(Fault("halo"), weaker_papers=count) for count in (0, 2))
    reads = first_reads(window)
    weaker = np.array([window.flawless[each] < even.flawless[each] for each in reads.response_id])
    assert set(reads.rater_id[weaker]) == {"R0002", "R0003"}
    assert [planted.rater_id for planted in window.faults] == ["R0001"]


@pytest.mark.parametrize(
    ("trigger", "least", "most"), [("random", 0.8, 1.3), ("borderline", 0, 0.1), ("extreme", 2, 3)]
)
def test_second_reads_follow_their_trigger(trigger, least, most):
    full = simulate(replace(SMALL, faults=(Fault("halo"),)), all_twice=True)
    window = full.with_second_reads(0.1, trigger)
    rows = window.rows
    second, first = (rows[rows.read_type == kind] for kind in ("second", "first"))
    chosen = np.isin(first.response_id, list(set(second.response_id)))
    assert len(second) / len(first) == pytest.approx(0.1, abs=0.001)
    assert least <= np.nanmean(abs(first.score[chosen].reshape(-1, 2).mean(axis=1) - 3.5)) < most
    assert set(second.read_reason) == {"random" if trigger == "random" else "score"}
    onset, row = full.rows.rated_at[full.faults[0].onset_row], window.faults[0].onset_row
    assert rows.rated_at[row - 1] < onset <= rows.rated_at[row]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (Fault("team_drift"), "team_size"),
        (Fault("severity_drift", automated=True), "engine_error"),
        (Fault("severity_drift", pool="other"), "no pool"),
        (Fault("drf_severity", attribute="age"), "'age'"),
    ],
)
def test_a_fault_that_the_design_cannot_hold_is_refused(fault, words):
    with pytest.raises(ValueError, match=words):
        Design(faults=(fault,))


def test_a_table_has_only_the_columns_in_use():
    assert {"pool", "seconds", "group_gender", "predictor_objective"} <= set(as_table(with_faults().rows).column_names)
    assert not {"pool", "seconds", "team", "is_automated"} & set(as_table(simulate(Design(4, 10)).rows).column_names)


def alert(window, share, detector, rater_id=None, **fields):
    seen = int(share * len(window.rows))
    at = f"{window.rows.rated_at[seen - 1]}Z"
    usual = {"level": "act", "team": None, "attribute": None, "size": None}
    return usual | {"detector": detector, "rater_id": rater_id, "ratings_seen": seen, "raised_at": at} | fields


def reads_between(window, start, end, which, read_types=("first",)):
    rows = window.rows[start:end]
    return (which(rows) & np.isin(rows.read_type, read_types) & (rows.domain == "ideas")).sum()


def test_a_fault_is_caught_only_by_its_own_kind_and_attribute():
    window = with_faults(Fault("drf_severity", attribute="gender"), Fault("severity_drift"))
    size = {"mean": 0.5, "lower": 0.3, "upper": 0.7}
    raised = [
        alert(window, 0.2, "centrality_drift", "R0002"),
        alert(window, 0.55, "drf_severity", "R0001", attribute="gender", level="watch"),
        alert(window, 0.6, "drf_severity", "R0001", attribute="region"),
        right := alert(window, 0.7, "drf_severity", "R0001", attribute="gender", size=size),
        alert(window, 0.8, "severity", "R0005"),
        alert(window, 0.9, "halo", "R0005"),
    ]
    score, onset = score_alerts(window, raised), window.faults[0].onset_row
    caught, missed = score.catches
    assert (score.sound_raters, score.false_alarms) == (10, ("centrality_drift", "severity"))
    own = window, onset, right["ratings_seen"], lambda rows: rows.rater_id == "R0001"
    assert (caught.cost, caught.delay) == (reads_between(*own), reads_between(*own, ("first", "second", "check")))
    assert (caught.first_alert_right, caught.size_covered) == (False, True)
    assert (missed.delay, missed.first_alert_right) == (math.inf, None)
    assert missed.cost == reads_between(window, onset, None, lambda rows: rows.rater_id == "R0002")


def test_accusing_a_member_of_a_drifting_team_is_the_wrong_cause_and_another_team_a_false_alarm():
    window = with_faults(Fault("team_drift"))
    right = alert(window, 0.7, "team_drift", team="T3", size={"mean": 0.9, "lower": 0.7, "upper": 1.1})
    raised = [alert(window, 0.6, "severity_drift", "R0012", team="T3"), right, right | {"team": "T1"}]
    score = score_alerts(window, raised)
    assert (score.sound_raters, score.false_alarms) == (8, ("team_drift",))
    (catch,) = score.catches
    team_reads = reads_between(
        window, window.faults[0].onset_row, right["ratings_seen"], lambda rows: rows.team == "T3"
    )
    assert (catch.cost, catch.first_alert_right, catch.size_covered) == (team_reads / 4, False, False)
