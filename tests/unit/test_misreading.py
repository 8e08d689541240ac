"""Files that could be misread without a word are read rightly, or refused with the cause."""

import tomllib
from datetime import datetime

import openpyxl
import pytest

from monitor.errors import IntakeError
from monitor.intake import read_ratings
from monitor.intake.starter import starter_settings
from monitor.settings import Settings
from tests.support.intake import HEADER, IntakeSite, as_csv, columns, read

WHO = ("response_id", "rater_id", "score")


@pytest.mark.parametrize("separator", ["\t", ";"])
@pytest.mark.parametrize("place", [0, 2, 3])
def test_a_stray_quotation_mark_in_a_comment_swallows_no_rows(tmp_path, separator, place):
    comments = ["comment", "a fair try", '"Stop he said', "a fair try", 'and left"', '"Yes" she said', "weak ending"]
    rows = [HEADER.split(","), *([f"e{n}", "ann", str(n)] for n in range(1, 7))]
    lines = [separator.join([*row[:place], text, *row[place:]]) for row, text in zip(rows, comments, strict=True)]
    reading = read(tmp_path, "\n".join(lines))
    assert (columns(reading.rows, *WHO), reading.warnings) == ([(f"e{n}", "ann", n) for n in range(1, 7)], [])


def test_a_stray_quotation_mark_in_an_id_spoils_only_its_own_row(tmp_path):
    reading = read(tmp_path, f'{HEADER}\n1,"a,3\n2,b,4\n3,c",2\n4,d,1\n')
    assert columns(reading.rows, *WHO) == [("2", "b", 4), ("3", 'c"', 2), ("4", "d", 1)]
    assert "row 2: a quotation mark" in reading.warnings[0]


def test_an_essay_whose_lines_have_as_many_commas_as_a_row_stays_one_cell(tmp_path):
    rows = [
        ["response_id", "essay", "rater_id", "score"],
        [1, "One, two, three\nFour, five", "a", 3],
        [2, "x y", "a", 4],
    ]
    reading = read(tmp_path, as_csv(rows))
    assert (columns(reading.rows, *WHO), reading.rejected) == ([("1", "a", 3), ("2", "a", 4)], 0)


def test_an_end_of_the_scale_that_is_piled_up_like_a_code_is_named(tmp_path):
    scores = [0] * 30 + [1] * 3 + [2] * 20 + [3] * 30 + [4] * 10
    text = f"{HEADER}\n" + as_csv([n, "a", score] for n, score in enumerate(scores))
    assert "The score 0 is far commoner" in read(tmp_path, text).warnings[0]
    assert read(tmp_path, text, scale={"lowest": 0, "highest": 4}).warnings == []


SITTINGS = f"{HEADER},sitting,line\n" + as_csv([n % 6, "a", n % 5, n // 6, n] for n in range(12))


def test_a_column_that_tells_reads_apart_must_be_mapped_or_waved_off(tmp_path):
    with pytest.raises(IntakeError, match=r"column 'sitting'.*response_id=response_id\+sitting"):
        read(tmp_path, SITTINGS)
    rows = read(tmp_path, SITTINGS, columns={"response_id": ["response_id", "sitting"]}).rows
    assert rows.response_id[[0, 6]].tolist() == ["0/0", "0/1"]
    assert read(tmp_path, SITTINGS, columns={"read_id": ""}).corrected == 6
    assert read(tmp_path, SITTINGS.replace("sitting", "")).corrected == 6


def test_an_id_with_a_part_missing_is_rejected(tmp_path):
    reading = read(tmp_path, "a,b,rater_id,score\n1,x,r,3\n2,,r,3\n", columns={"response_id": "a+b"})
    assert (reading.rows.response_id.tolist(), reading.rejected) == (["1/x"], 1)


def test_each_time_that_a_check_paper_is_served_is_a_read(tmp_path):
    head, site = f"{HEADER},domain,read_type,rated_at\n", IntakeSite(tmp_path)
    first = "k,a,2,x,seed,2026-03-02 09:00:00\nk,a,2,y,seed,2026-03-02 09:00:05\n"
    second = "k,a,5,x,seed,2026-03-05 09:00:00\nk,a,5,y,seed,2026-03-05 09:00:07\n"
    assert read(tmp_path, head + second + first).rows.read_id.tolist() == ["", "", "check 2", "check 2"]
    effects = [site.ingest(head + rows).effect for rows in (first, second, first + second, "k,a,4,x,seed,\n")]
    assert effects == [(2, 0, 0), (2, 0, 0), (0, 0, 0), (0, 1, 0)]
    assert site.table("read_id, score") == [("", 2), ("", 2), ("check 2", 4), ("check 2", 5)]


def test_labels_that_differ_only_in_case_are_one_but_ids_are_exact(tmp_path):
    head, site = f"{HEADER},pool,domain,team,group\n", IntakeSite(tmp_path, groups={"reference": "Male"})
    site.ingest(head + "e,a,1,G8,Ideas,North,MALE\nE,a,2,G8,Ideas,North,Él\nE,A,3,g8,IDEAS,north,male\n")
    site.ingest(head + "f,a,4,g8,ideas,NORTH,\n")
    site.ingest("response_id,group\nf,éL\n", holds="groups")
    assert site.table("DISTINCT pool, domain, team") == [("G8", "Ideas", "North")]
    assert site.table('score, "group"') == [(1, "Male"), (2, "Él"), (3, "Male"), (4, "Él")]


def test_times_as_common_tools_write_them(tmp_path):
    spellings = [
        *("Sat Mar 14 08:30:00 PDT 2026", "Sat Mar 14 15:30:00 +0000 2026", "14/Mar/2026:11:30:00 -0400"),
        *("Sat Mar 14 2026 10:30:00 GMT-0500 (Central Daylight Time)", "2026-03-14T16:30+01:00[Europe/Paris]"),
        *("2026-03-14 08:30:00 -0700 PDT", "2026/03/14 9:00:00 PM GMT+5:30", "2026-03-14 16:30:00 BST"),
        *("2026-03-14 10:30:00 America/Chicago", "14-MAR-26 03.30.00.000000 PM", "14MAR2026:15:30:00"),
        *("20260314T153000Z", "Saturday, 14 March 2026, 3:30 PM", "Mar 14 2026  3:30PM", "Sat 14/03/2026 15.30"),
        *("2026-03-14 15:30:00 UTC", "2026-03-15 02:00 ACDT", "1773502200000000", "2026-03-14 15:30:00.0000000 +00:00"),
        *("2026-03-14 11:30 ET", "3/14/2026 8:30 AM Pacific Daylight Time", "2026-03-14 10:30 Central Standard Time"),
    ]
    text = f"{HEADER},rated_at\n" + as_csv([spelling, "a", 3, spelling] for spelling in spellings)
    found = dict(columns(read(tmp_path, text).rows, "response_id", "rated_at"))
    assert found == dict.fromkeys(spellings, datetime(2026, 3, 14, 15, 30))


def test_an_abbreviation_for_several_zones_is_the_configured_one_or_is_rejected(tmp_path):
    text = f"{HEADER},rated_at\n1,a,3,2026-03-14 21:00 IST\n2,a,3,\n"
    assert read(tmp_path, text).rejected == 1
    rows = read(tmp_path, text, intake={"time_zone": "Asia/Kolkata"}).rows
    assert columns(rows, "rated_at")[0] == (datetime(2026, 3, 14, 15, 30),)


def test_earlier_rows_settle_day_and_month_until_they_contradict_one_another(tmp_path):
    head, site = f"{HEADER},rated_at\n", IntakeSite(tmp_path)
    site.ingest(head + "1,a,3,31/03/2026\n")
    site.ingest(head + "2,a,3,01/04/2026\n")
    assert site.table("rated_at")[1] == (datetime(2026, 4, 1),)
    site.ingest(head + "3,a,3,04/13/2026\n")
    with pytest.raises(IntakeError, match="date_order"):
        site.ingest(head + "4,a,3,05/04/2026\n")


def workbook(folder, rows, **cells):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for place, value in cells.items():
        book.active[place] = value
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def test_a_formula_s_error_is_no_blank_and_no_id_or_group(tmp_path):
    rows = [[*WHO, "group"], [1, "a", 3, "#REF!"], [2, "a", "#REF!"], [3, "#VALUE!", 2]]
    reading = read_ratings(workbook(tmp_path, rows), Settings())
    assert (columns(reading.rows, *WHO), reading.rows.groups, reading.rejected) == ([("1", "a", 3)], {}, 2)
    assert "row 3: a formula gives the error #REF!" in reading.warnings[1]


def test_a_stray_cell_in_a_far_corner_is_named_and_a_nearer_one_does_no_harm(tmp_path):
    with pytest.raises(IntakeError, match=r"too many cells.*A1:BZ1048576"):
        read_ratings(workbook(tmp_path, [WHO, [1, "a", 3]], BZ1048576="x"), Settings())
    assert len(read_ratings(workbook(tmp_path, [WHO, [1, "a", 3]], BZ5000="x"), Settings()).rows) == 1


def test_columns_with_no_header_are_named_by_number(tmp_path):
    text = "ann,e1,3\nbob,e1,4\nann,e2,2\n"
    with pytest.raises(IntakeError, match="no header"):
        read(tmp_path, text)
    mapping = {"rater_id": 1, "response_id": 2, "score": 3}
    assert columns(read(tmp_path, text, columns=mapping).rows, *WHO)[0] == ("e1", "ann", 3)
    with pytest.raises(IntakeError, match="--header-rows 0"):
        read(tmp_path, "ann,first,3\n", columns=mapping | {"score": "03"})
    assert len(read(tmp_path, "ann,first,3\n", columns=mapping, intake={"header_rows": 0}).rows) == 1


def test_raters_with_numbers_for_names_are_still_a_header(tmp_path):
    mapping = {"response_id": "Name", "raters": ["*"]}
    assert read(tmp_path, "Name,1,2\nAnn,3,4\nBo,2,1\n", columns=mapping).rows.rater_id.tolist() == ["1", "2"] * 2


@pytest.mark.parametrize(
    ("text", "mapping", "expected"),
    [
        ("Judge,Essay 1,Essay 2\nann,3,4\n", {}, [("Essay 1", "ann", "", 3), ("Essay 2", "ann", "", 4)]),
        (
            ",,Ideas,,Voice,\nresponse_id,rater_id,Score,Note,Score,Note\n1,a,3,good,4,\n",
            {"domains": ["Score*"]},
            [("1", "a", "Ideas", 3), ("1", "a", "Voice", 4)],
        ),
        (
            "Essay,Ann,,Bo,\n,Ideas,Voice,Ideas,Voice\n1,3,4,,2\n",
            {"response_id": "Essay", "raters": ["Ann", "Bo"]},
            [("1", "Ann", "Ideas", 3), ("1", "Ann", "Voice", 4), ("1", "Bo", "Voice", 2)],
        ),
        (f'{HEADER}\n1,a,"[{{""stars"": [3]}}]"\n2,a,"[1, 2]"\n3,a,[]\n', {}, [("1", "a", "", 3)]),
    ],
)
def test_other_layouts(tmp_path, text, mapping, expected):
    assert columns(read(tmp_path, text, columns=mapping).rows, "response_id", "rater_id", "domain", "score") == expected


def test_an_unrounded_rater_is_named_until_marked_as_automated(tmp_path):
    text = "id,ann,bot\n" + as_csv([n, n % 5, n % 5 + 0.11 + n / 100] for n in range(12))
    mapping = {"response_id": "id", "raters": ["ann", "bot"]}
    with pytest.raises(IntakeError, match="--automated-rater bot"):
        read(tmp_path, text, columns=mapping)
    assert read(tmp_path, text, columns=mapping, automated={"raters": "bot"}).rows.is_automated.sum() == 12


SPECIFICATION = """Title = Essays, spring ; a comment
facets = 4
Inter-rater = 1
Missing = 9
Models =
?,?,?,?,R6
*
Labels=
1, Panel
1 = Ann
2 = Bo
*
2, Examinees
1-20
*
3, Tasks
1 = letter
*
4, Traits
1, Ideas
2, Voice
*
"""


@pytest.mark.parametrize(
    "data",
    [
        "Data=\n1,7,1,1-2,3,4\n2, 7, 1, 1-2, 9, 5 ; the first was missed\n",
        "Data =\r\n1\t7\t1\t1\t3\r\n1\t7\t1\t2\t4\r\n\r\n2 7 1 2 5\r\n",
        "Dvalues=\n3, 1\n4, 1-2\n*\nData=\n1,7,3,4\n2,7,.,5\n",
        "Entered = 2,1,3,4\nData=\n7,1,1,1-2a,3,4\n7,2,1,2,5\n",
    ],
)
def test_the_data_of_a_facets_specification(tmp_path, data):
    assert columns(read(tmp_path, SPECIFICATION + data).rows, "response_id", "rater_id", "domain", "score") == [
        ("7/letter", "Ann", "Ideas", 3), ("7/letter", "Ann", "Voice", 4), ("7/letter", "Bo", "Voice", 5),
    ]  # fmt: skip


def test_what_a_facets_specification_has_that_cannot_be_read_is_named(tmp_path):
    reading = read(tmp_path, SPECIFICATION + "Data=\n1,7,1,1,3\nR2,1,8,1,1,3\n1,9,1,1,7\n1,9,1\n")
    assert (len(reading.rows), reading.rejected) == (1, 3)
    with pytest.raises(IntakeError, match=r"keeps its data in essays\.xlsx"):
        read(tmp_path, SPECIFICATION + "Data = essays.xlsx\n")


def starter(folder, text):
    (folder / "export.csv").write_text(text)
    return starter_settings(folder / "export.csv", Settings())


def test_init_maps_every_attribute_and_knows_the_usual_read_types(tmp_path):
    lines = as_csv([n, "a", 3, "F", "x", "y", kind] for n, kind in enumerate(["R1", "R2", "RES", "Calibration"]))
    found = starter(tmp_path, "Essay,Marker,Mark,Student Gender,ELL Flag,group_age,Read Type\n" + lines)
    assert (list(found.reading.rows.groups), found.questions) == (["age", "ell_flag", "student_gender"], 0)
    assert found.reading.rows.read_type.tolist() == ["first", "second", "resolution", "calibration"]


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("Essay,Marker,Grade\n1,a,8\n", "'Grade' is the score"),
        ("Essay,Marker,,Quality\n1,a,late,3\n", "'Quality' is the score"),
        ("Marker,Child,Mark\na,Ann,3\n", "'Child' is the response_id"),
        ("Essay,Marker,Score,Ideas\n1,a,3,3\n", "could be scores: 'Ideas'"),
        ("Essay,Marker,Mark\n1,a,3\n1,a,4\n", "taken as a correction"),
        ("Essay,Marker,Mark,Scored At\n1,a,3,01/02/2026\n", "date_order"),
        ("ann,e1,3\nann,e2,4\n", "no header"),
        ("Essay,Marker,Mark,Region\n" + as_csv([n, "a", 3, "NS"[n % 2]] for n in range(10)), "group_NAME: 'Region'"),
        (SITTINGS, "differ in 'sitting'"),
    ],
)
def test_init_asks_about_what_it_had_to_guess(tmp_path, text, question):
    found = starter(tmp_path, text)
    assert found.questions
    assert question in found.text.replace("\n#   ", " ")
    tomllib.loads(found.text)
