"""Every field of a ratings file reaches the models, whether it is read into memory or through the store."""

import duckdb
import numpy as np
import pytest

from monitor.commands.intake import retry_rejected
from monitor.intake.polling import PollResult
from monitor.settings import Settings
from monitor.storage import ratings, rejected
from monitor.storage.store import MIGRATIONS, Store
from tests.support.intake import HEADER, IntakeSite, as_csv, columns, read

FULL = f"""{HEADER},group,Group Gender,predictor_mc,seconds,is_automated,candidate_id,read_type,read_reason,team
1,a,3,A,F,"0,5",61,,c1,first,,T1
1,b,2,A,F,0.5,0:01:30,no,c1,Blind Second,Random,T2
2,engine,2.71828,,M,,,yes,c2,,,
2,a,illegible,B,,-1,4.5,,c2,validity,,T2
"""
FIELDS = ("score", "condition_code", "seconds", "is_automated", "candidate_id", "read_type", "read_reason", "team")


def assert_full(rows):
    assert columns(rows, *FIELDS) == [
        (3, "", 61, False, "c1", "first", "", "T1"),
        (2, "", 90, False, "c1", "second", "random", "T2"),
        (2.71828, "", None, True, "c2", "", "", ""),
        (None, "illegible", 4.5, False, "c2", "check", "", "T2"),
    ]
    assert {name: list(each) for name, each in rows.groups.items()} == {
        "gender": ["F", "F", "M", ""],
        "group": ["A", "A", "", "B"],
    }
    np.testing.assert_equal(rows.predictors, {"mc": [0.5, 0.5, np.nan, -1]})


def test_every_field_is_read_and_stored(tmp_path):
    assert_full(rows := read(tmp_path, FULL, scale={"lowest": 1, "highest": 4}).rows)
    (site := IntakeSite(tmp_path)).ingest(FULL)
    assert_full(ratings.changes(site.store, 0)[0])
    with Store(None) as store:
        ratings.add_rows(store, rows)
        assert_full(ratings.changes(store, 0)[0])


def test_a_correction_keeps_its_details_and_its_first_batch(tmp_path):
    (site := IntakeSite(tmp_path)).ingest(FULL)
    assert site.ingest(f"{HEADER},group_age\n1,b,4,old\n3,a,1,\n").effect == (1, 1, 0)
    assert site.ingest(FULL).effect == (0, 0, 0)
    corrected = site.table("rater_id, score, batch, seconds, read_type, groups, predictors")[-2]
    assert corrected == ("b", 4, 1, 90, "second", {"age": "old", "gender": "F", "group": "A"}, {"mc": 0.5})


def test_other_headers_are_mapped_and_a_detail_that_cannot_be_read_costs_no_score(tmp_path):
    mapping = {"group_gender": "Sex", "predictor_mc": "MC", "team": "group_id"}
    text = f"{HEADER},Sex,MC,group_id,seconds\n1,e,2.4,F,high,T,-3\n"
    found = read(tmp_path, text, columns=mapping, automated={"raters": "e"}, scale={"lowest": 1, "highest": 4})
    assert columns(found.rows, "score", "is_automated", "team", "seconds") == [(2.4, True, "T", None)]
    assert list(found.rows.groups) == ["gender"]
    assert ["'high'" in found.warnings[0], "'-3'" in found.warnings[1]] == [True, True]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["1,200", "45.5", "(2.5)", "1,234.5-"], [1200, 45.5, -2.5, -1234.5]),
        (["1.200", "45,5", "1 200,25", "1,125"], [1200, 45.5, 1200.25, 1.125]),
        (["1,200", "45", "1.200"], [np.nan, 45, 1.2]),
    ],
)
def test_the_decimal_mark_of_a_column_is_told_by_its_other_numbers(tmp_path, texts, numbers):
    found = read(tmp_path, f"{HEADER},predictor_x\n" + as_csv([n, "a", 3, text] for n, text in enumerate(texts)))
    np.testing.assert_equal(found.rows.predictors["x"], numbers)
    assert len(found.warnings) == np.isnan(numbers).any()


def test_a_rejected_row_keeps_every_field(tmp_path):
    (site := IntakeSite(tmp_path)).ingest(f"{HEADER},group_gender,seconds\n1,a,OT,F,9\n")
    assert rejected.rows(site.store)[0]["group_gender"] == "F"
    retry_rejected(site.context, {"scale": {"condition_codes": ["OT"]}})
    assert site.table("groups, seconds") == [({"gender": "F"}, 9)]


def test_a_list_of_groups_may_hold_several_attributes(tmp_path):
    (site := IntakeSite(tmp_path)).ingest(f"{HEADER},group_age\n1,a,3,old\n")
    assert site.ingest("response_id,group_age,group_gender\n1,young,F\n", holds="groups").effect.changed == 1
    site.ingest("response_id,group\n1,A\n", holds="groups")
    assert site.table("groups") == [({"age": "old", "gender": "F", "group": "A"},)]


def test_references_and_cut_scores_are_particular_or_general():
    settings = Settings.model_validate(
        {"groups": {"reference": {"Gender": "M"}}, "scale": {"cut_score": 3, "pools": {"a": {"cut_score": 0}}}}
    )
    assert [settings.groups.reference_of(name) for name in ("gender", "age")] == ["M", None]
    assert [settings.scale.cut_for(pool) for pool in "ab"] == [0, 3]


@pytest.mark.parametrize("is_followed", [True, False])
def test_rows_that_were_stored_in_format_1_are_completed_and_not_corrected(tmp_path, is_followed):
    feed = "'source ratings', 1 + range" if is_followed else "NULL, NULL"
    with duckdb.connect(tmp_path / "old.duckdb") as old:
        for script in sorted((MIGRATIONS / "1").glob("*.sql")):
            old.execute(script.read_text())
        old.execute(
            f"""CREATE TABLE store_format AS SELECT 1 AS version;
            INSERT INTO batches VALUES (1, 'old', '2026-03-01', 3, 0);
            INSERT INTO rating_versions SELECT '', range, 'a', '', '', 3, '', 'A', '', NULL, false, true, false,
                range, range, 1, 1, true, false, {feed} FROM range(3)"""
        )
    site = IntakeSite(tmp_path, source={"kind": "duckdb", "path": "platform.duckdb"})
    site.write(
        """CREATE TABLE ratings AS SELECT range AS response_id, 'a' AS rater_id, 3 AS score, 'A' AS "group",
        'F' AS group_gender, 'second' AS read_type FROM range(3)"""
    )
    with Store(tmp_path / "old.duckdb") as site.store:
        site.restart()
        assert len(site.news()) == 3
        assert site.poll() == PollResult() if is_followed else site.ingest(site.platform).effect == (0, 0, 0)
        assert site.news() == []
        assert site.table("read_type, groups, batch") == [("second", {"gender": "F", "group": "A"}, 1)] * 3
        assert len(ratings.history(site.store, "0")) == 1


@pytest.mark.parametrize(("score", "seconds"), [("2.5", "1,044"), ("2,5", "1.044")])
def test_a_column_that_does_not_show_its_decimal_mark_follows_the_scores(tmp_path, score, seconds):
    found = read(tmp_path, f"{HEADER},seconds\n" + as_csv([[1, "a", score, seconds], [2, "a", 3, 95]]))
    assert (found.rows.seconds.tolist(), found.warnings) == ([1044, 95], [])


def test_a_total_under_the_experts_scores_is_rejected_but_a_rater_called_sd_is_not(tmp_path):
    site = IntakeSite(tmp_path, columns={"domains": ["Ideas", "Style"]})
    assert site.ingest("response_id,rater_id,Ideas,Style\n1,SD,2,3\n").accepted == 2
    assert IntakeSite(tmp_path).ingest("response_id,score\n1,2\nTotal,2\n", holds="expert").rejected == 1
