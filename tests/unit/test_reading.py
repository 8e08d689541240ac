"""What cells mean, and what becomes of bad ones."""

from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor._util.text import decode
from monitor.errors import IntakeError, SettingsError
from monitor.loading.settings import load_settings
from tests.support.intake import HEADER, columns, read

CLEAN = f"{HEADER}\n007,Zoë,3.5\n7,b,2\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r\n", 1).rstrip(),
        "sep=;\n" + CLEAN.replace(",", ";").replace("3.5", "3,5"),
        "Scores,,\nExported:,2 March,\n,,\n" + CLEAN + ",,\n\n",
        ' Response ID ,  "Rater-ID" , SCORE\n 007\xa0,  "Zoe\u0308" ,3½ \n\n7 ,\tb, +2.0\n',
        "response_id   rater_id  score\n007           Zoë       3.5\n7             b         2\n",
        CLEAN.replace("5\n", f"5\n{HEADER}\n"),
        f'{HEADER},essay\n007,Zoë,3.5,"One, ""two"";\n\nthree"\n7,b,2\n',
        CLEAN.replace("5\n", "5,,\n"),
        '[{"response_id": "007", "rater_id": "Zoë", "score": 3.5},\n'
        ' {"rater_id": "b", "response_id": 7, "score": "2"}]',
    ],
)
def test_an_untidy_file_reads_like_a_clean_one(tmp_path, text):
    reading = read(tmp_path, text)
    assert columns(reading.rows, "response_id", "rater_id", "score") == [("007", "Zoë", 3.5), ("7", "b", 2)]
    assert reading.warnings == []


@settings(max_examples=200)
@given(
    st.text("aZ 9,éüñçÅß€’—½", min_size=1, max_size=12).map(lambda name: f"{HEADER}\n1,M{name}n,3\n"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_is_never_taken_for_windows_text(text, encoding):
    assert decode(text.encode(encoding))[0] == text


def test_windows_text_is_noticed_however_late_it_shows():
    text = f"{HEADER}\n" + "1,a,3\n" * 2_000_000 + "2,Müller,3\n"
    assert decode(text.encode("cp1252"))[0] == text


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (",a,3", "no response id"),
        ("2,,3", "no rater id"),
        ("2,a,three", "'three' is not a number"),
        ("2,a,inf", "'inf' is not a number"),
        ("2,a,3,soon", "'soon' is not understood"),
        ("2,a,3,2026-02-30", "'2026-02-30' is not understood"),
        ("2,a,3,,perhaps", "should be true or false"),
        ("2,a,3,5,,x", "more cells than the header"),
        ('2,"a,3', "never closed"),
    ],
)
def test_a_bad_row_is_named_and_spoils_no_other(tmp_path, row, reason):
    reading = read(tmp_path, f'Title\n{HEADER},rated_at,is_criterion\n1,a,3\n\n{row}\n3,"a",4\n')
    assert reading.rows.response_id.tolist() == ["1", "3"]
    assert "row 5: " in reading.warnings[0]
    assert reason in reading.warnings[0]


def test_a_broken_json_line_is_rejected_alone(tmp_path):
    reading = read(tmp_path, '{"response_id": 1, "rater_id": "a", "score": 3}\n\n{"response_id": 2, "rat')
    assert len(reading.rows) == 1
    assert "row 3: the line is not valid JSON" in reading.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (f"{HEADER}\n", "has no ratings"),
        (f"{HEADER}\n1,a,Good\n", "scale.labels"),
        (bytes(range(256)) * 4, "is not CSV"),
        (b"PK\x03\x04 cut short", "not a workbook"),
        (b"PAR1 cut short", "cannot be read"),
        (CLEAN * 100, "the limit is 0.002 MB"),
    ],
)
def test_an_unusable_file_gets_a_message(tmp_path, content, message):
    with pytest.raises(IntakeError, match=message):
        read(tmp_path, content, intake={"max_file_mb": 0.002})


def times(folder, texts, **intake):
    lines = "".join(f'{index},a,3,"{text}"\n' for index, text in enumerate(texts))
    rows = read(folder, f"{HEADER},rated_at\n{lines}", intake=intake).rows
    return [time for _, time in sorted(columns(rows, "response_id", "rated_at"))]


def test_one_moment_in_many_spellings(tmp_path):
    spellings = [
        *("2026-03-14T15:30:00Z", "2026-03-14 17:30+02:00", "2026-03-14 10:30:00 -0500", " 2026/3/14 15:30 "),
        *("14.03.2026 15:30", "14/03/26 3:30 pm", "March 14, 2026 3:30:00\u202fPM", "Sat, 14 Mar 2026 15:30:00 GMT"),
        *("14-Mar-26 15:30", "2026-03-14 15:30:00,000", "1773502200", "1773502200000", "46095.6458333333"),
    ]
    for spelling in spellings[4:6]:
        assert times(tmp_path, [spelling]) == [datetime(2026, 3, 14, 15, 30)]
    assert times(tmp_path, spellings) == [datetime(2026, 3, 14, 15, 30)] * len(spellings)


def test_times_with_no_zone_are_in_the_configured_one(tmp_path):
    found = times(
        tmp_path, ["2026-01-15 12:00", "15 July 2026 12:00 AM", "2026-07-15T12:00Z"], time_zone="America/Chicago"
    )
    assert found == [datetime(2026, 1, 15, 18), datetime(2026, 7, 15, 5), datetime(2026, 7, 15, 12)]


def test_day_and_month_are_settled_by_the_file_or_asked_about(tmp_path):
    assert times(tmp_path, ["03/02/2026", "13/02/2026"])[0] == datetime(2026, 2, 3)
    assert times(tmp_path, ["03/02/2026", "03/13/2026"])[0] == datetime(2026, 3, 2)
    assert times(tmp_path, ["03/02/2026"], date_order="mdy") == [datetime(2026, 3, 2)]
    for doubtful in (["03/02/2026", "04/02/2026"], ["03/02/2026", "13/02/2026", "02/13/2026"], ["26-03-02"]):
        with pytest.raises(IntakeError, match="date_order"):
            times(tmp_path, doubtful)


def test_rows_come_in_time_order_and_one_with_no_time_follows_the_row_above(tmp_path):
    rows = read(tmp_path, f"{HEADER},rated_at\n1,a,3,2026-03-03\n2,a,3,NA\n3,a,3,2026-03-02\n4,a,3,2026-03-02\n").rows
    assert columns(rows, "response_id", "arrival") == [("3", 0), ("4", 1), ("1", 2), ("2", 3)]


def test_condition_codes_are_counted_and_not_scored(tmp_path):
    text = f"{HEADER},condition_code\n1,a,Off-Topic\n2,a,-9\n3,a,9\n4,a,0,blank\n5,a,,ZZ\n6,a,2,none\n7,b,\n"
    reading = read(tmp_path, text, scale={"condition_codes": [-9]})
    assert columns(reading.rows, "score") == [(None,), (None,), (9,), (None,), (None,), (2,)]
    assert reading.condition_codes == {"-9": 1, "Off-Topic": 1, "ZZ": 1, "blank": 1}
    assert any("no usable scores: b" in warning for warning in reading.warnings)


def test_labels_and_scales_by_domain_and_pool(tmp_path):
    scale = {"lowest": 0, "highest": 4, "domains": {"voice": {"labels": ["Low", "Very high"]}}}
    scale["pools"] = {"G8": {"domains": {"ideas": {"lowest": 1, "highest": 6, "step": 0.5}}}}
    text = f"{HEADER},domain,pool\n1,a,VERY  HIGH,voice,G4\n1,a,5.5,ideas,G8\n1,a,5.5,ideas,G4\n2,a,1,voice,G4\n"
    reading = read(tmp_path, text, scale=scale)
    assert columns(reading.rows, "domain", "pool", "score") == [("voice", "G4", 2), ("ideas", "G8", 5.5)]
    assert "5.5 is not on the scale from 0 to 4" in reading.warnings[0]


def test_a_read_that_was_not_blind_is_no_evidence_and_no_correction(tmp_path):
    text = f"{HEADER},read_type\n1,a,3,First\n1,b,3,blind second\n1,a,4,BR\n1,c,4,Resolution\n1,d,4,mystery\n"
    reading = read(tmp_path, text, read_types={"back_read": ["BR"]})
    assert columns(reading.rows, "rater_id", "read_id", "is_independent") == [
        ("a", "", True), ("b", "", True), ("a", "back_read", False), ("c", "resolution", False),
    ]  # fmt: skip
    assert "'mystery' is unknown" in reading.warnings[0]


def test_groups_and_expert_scores_from_other_files(tmp_path):
    (tmp_path / "groups.csv").write_text("Essay;Sex\n1;F\n2;M\n2;F\n")
    (tmp_path / "expert.csv").write_text("Essay,Mark\n2,4\n")
    reading = read(
        tmp_path,
        "Essay,Marker,Mark\n1,a,3\n2,a,2\n2,lead,1\n",
        columns={"response_id": "Essay", "rater_id": "Marker", "score": "Mark"},
        groups={"file": "groups.csv", "columns": {"group": "Sex"}, "reference": "Female"},
        expert={"file": "expert.csv", "raters": "lead"},
    )
    assert columns(reading.rows, "response_id", "rater_id", "group", "is_criterion") == [
        ("1", "a", "F", False), ("2", "EXPERT", "", True), ("2", "a", "", False), ("2", "lead", "", True),
    ]  # fmt: skip
    assert "two groups count in neither: 2" in reading.warnings[0]
    assert "groups.reference names 'Female'" in reading.warnings[1]


@pytest.mark.parametrize(
    ("expert", "message"),
    [("response_id,score\n1,3\n", "need one too"), ("response_id,pool,score\n01,x,3\n", "ids match")],
)
def test_expert_scores_that_could_match_nothing_are_refused(tmp_path, expert, message):
    (tmp_path / "expert.csv").write_text(expert)
    with pytest.raises(IntakeError, match=message):
        read(tmp_path, f"{HEADER},pool\n1,a,3,x\n", expert={"file": "expert.csv"})


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_settings_as_windows_saves_them(tmp_path, encoding, newline):
    text = '[groups]\nreference = "Niño"\n[store]\npath = "data\\new\\ratings.duckdb"\n'
    (tmp_path / "c.toml").write_text(text, encoding=encoding, newline=newline)
    loaded, _ = load_settings(tmp_path / "c.toml")
    assert (loaded.groups.reference, loaded.store.path) == ("Niño", tmp_path / "data/new/ratings.duckdb")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[groups]\nreference = “A”\n", "line 2.*straight quotation marks"),
        ("[groups]\nreference = Female\n", "Put text in quotation marks"),
        ("[intake]\nfollow_deletions = False\n", "lower case"),
        ("[columns]\nrater = 'x'\n", "columns.rater: unknown key; did you mean rater"),
        ("[scale]\nlowest = 1\n", "scale: give both"),
        ("[scale]\nlowest = 0\nhighest = 1e12\n", "2 to 101 categories"),
        ("[intake]\ntime_zone = 'Mars'\n", "intake.time_zone"),
    ],
)
def test_faulty_settings_get_a_remedy(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_settings(tmp_path / "c.toml")
