"""Every layout and format of the same ratings gives the same store."""

import json
import tomllib
from datetime import datetime, timedelta

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from monitor.errors import IntakeError
from monitor.intake import read_ratings
from monitor.intake.starter import starter_settings
from monitor.settings import Settings
from tests.support.intake import IntakeSite, as_csv, columns, read

DOMAINS = ("ideas", "word choice")
RATERS = ("07", "7", "1e1", "José, Jr.", 'O\'Neil "K"')
STORED = 'response_id, rater_id, domain, score, "group", rated_at'

scores = st.sampled_from([-1.0, 0.0, 1.5, 2.0, 10.0, None])
reads = st.dictionaries(st.sampled_from(RATERS), st.tuples(scores.filter(bool), scores), min_size=1, max_size=3)
ids = st.sampled_from(["007", "7", "7.0", "Ñandú", "a;b", "x y", "=1+1", "NA", "£5"])
windows = st.dictionaries(ids, st.tuples(st.sampled_from("AB"), reads), min_size=1, max_size=5)


def responses(window):
    for index, (response, (group, its_reads)) in enumerate(window.items()):
        yield {"Essay": response, "Group": group, "Rated At": datetime(2026, 3, 2) + timedelta(hours=index)}, its_reads


def by_score(window):
    rows = [
        about | {"Rater ID": rater, "Domain": domain, "Score": score}
        for about, its_reads in responses(window)
        for rater, its_scores in its_reads.items()
        for domain, score in zip(DOMAINS, its_scores, strict=True)
    ]
    return rows, {}


def by_read(window):
    rows = [
        about | {"Marker": rater} | dict(zip(DOMAINS, its_scores, strict=True))
        for about, its_reads in responses(window)
        for rater, its_scores in its_reads.items()
    ]
    return rows, {"rater_id": "marker", "domains": list(DOMAINS)}


def by_rater(window):
    rows = [
        about | {"Domain": domain} | {rater: its_reads.get(rater, (None, None))[index] for rater in RATERS}
        for about, its_reads in responses(window)
        for index, domain in enumerate(DOMAINS)
    ]
    return rows, {"raters": list(RATERS)}


def numbered(window):
    rows = []
    for about, its_reads in responses(window):
        padded = [*its_reads.items(), *[(None, (None, None))] * 2][:3]
        for number, (rater, its_scores) in enumerate(padded, 1):
            about |= {f"Rater_{number}": rater}
            about |= {f"{domain}_{number}": score for domain, score in zip(DOMAINS, its_scores, strict=True)}
        rows.append(about)
    return rows, {"rater_id": "Rater_{n}", "domains": [f"{domain}_{{n}}" for domain in DOMAINS]}


def cells(rows):
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def text_file(separator, encoding, newline="\n", title=(), comma=False):
    def save(rows, path):
        table = [
            [str(c).replace(".", ",") if comma and isinstance(c, float) else c for c in row] for row in cells(rows)
        ]
        path.write_text(as_csv([*title, *table], separator), encoding=encoding, newline=newline)

    return save


def workbook(rows, path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    sheet = book.create_sheet("Scores")
    for row in [["March window"], [], *cells(rows)]:
        sheet.append(row)
    for cell in sheet["A"]:
        cell.data_type = "s"
    book.save(path)


def database(rows, path):
    with duckdb.connect(path) as db:
        db.from_arrow(pa.Table.from_pylist(rows)).create("scores")


FORMATS = {
    "csv": text_file(",", "utf-8"),
    "European": text_file(";", "cp1252", "\r\n", title=[["Scores, March"], []], comma=True),
    "Unicode text": text_file("\t", "utf-16", "\r\n"),
    "old Mac": text_file("|", "utf-8-sig", "\r"),
    "xlsx": workbook,
    "parquet": lambda rows, path: pyarrow.parquet.write_table(pa.Table.from_pylist(rows), path),
    "jsonl": lambda rows, path: path.write_text("".join(json.dumps(row, default=str) + "\n" for row in rows)),
    "duckdb": database,
}


@pytest.mark.parametrize("save", FORMATS.values(), ids=FORMATS)
@pytest.mark.parametrize("layout", [by_score, by_read, by_rater, numbered])
@settings(max_examples=3, phases=[Phase.generate])
@given(window=windows)
def test_every_layout_and_format_gives_the_same_store(tmp_path_factory, layout, save, window):
    window = {"first": ("A", {"07": (1.5, None), "José, Jr.": (0.0, -1.0)})} | window
    folder = tmp_path_factory.mktemp("layout")
    rows, mapping = layout(window)
    save(rows, folder / "export [1]")
    site = IntakeSite(folder, columns={"response_id": "essay", **mapping})

    assert site.ingest(folder / "export [1]").rejected == 0
    assert site.table(STORED) == sorted(
        (row["Essay"], row["Rater ID"], row["Domain"], row["Score"], row["Group"], row["Rated At"])
        for row in by_score(window)[0]
        if row["Score"] is not None
    )


def test_a_data_frame_is_read_like_a_file():
    frame = pd.DataFrame(
        {
            "Response ID": [1.0, 2.0, 3.0],
            "rater_id": pd.Categorical(["07", "7", "7"]),
            "score": [3.5, None, 2],
            "rated_at": pd.to_datetime(["2026-03-02 08:00", None, "2026-03-02 07:00"]).tz_localize("Asia/Tokyo"),
        }
    )
    assert columns(read_ratings(frame, Settings()).rows, "response_id", "rater_id", "score", "rated_at") == [
        ("3", "7", 2.0, datetime(2026, 3, 1, 22)),
        ("1", "07", 3.5, datetime(2026, 3, 1, 23)),
    ]


def test_a_wide_file_as_found_matches_its_long_form(shared):
    wide = read_ratings(shared / "data/as_found/style_ratings.csv", Settings())
    long = read_ratings(shared / "data/long/wind_writing.csv", Settings()).rows
    expected = columns(long[long.domain == "style"], "response_id", "rater_id", "score")
    assert set(columns(wide.rows, "response_id", "rater_id", "score")) == {(e, f"rater_{r}", s) for e, r, s in expected}
    assert wide.ignored_columns == ["language"]
    assert "a column per rater" in wide.warnings[0]


@pytest.mark.parametrize(("name", "scores"), [("braun data.csv", 384), ("ptam4wide.csv", 399)])
def test_other_files_as_found_need_no_settings(shared, name, scores):
    assert len(read_ratings(shared / "data/as_found" / name, Settings()).rows) == scores


def test_unnamed_row_names_are_the_responses(tmp_path):
    rows = read(tmp_path, '"","rater_1","rater_2"\n"e1",3,4\n').rows
    assert columns(rows, "response_id", "rater_id", "score") == [("e1", "rater_1", 3), ("e1", "rater_2", 4)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Pupil,Reader,Trait,Rating,Grade\n1,a,x,3,8\n", [("a", "x", 3)]),
        ("ID,R1,R1 Ideas,R2,R2 Ideas\n1,a,3,b,4\n", [("a", "Ideas", 3), ("b", "Ideas", 4)]),
        ("ID,Rater1_ID,Rater1_Score,Rater2_ID,Rater2_Score,Final\n1,a,3,b,4,4\n", [("a", "", 3), ("b", "", 4)]),
        ("Essay,Sex,north,south,Expert,Mean\n1,2,3,4,2,3\n", [("north", "", 3), ("south", "", 4), ("EXPERT", "", 2)]),
    ],
)
def test_starter_settings_read_the_file_that_they_came_from(tmp_path, text, expected):
    (tmp_path / "export.csv").write_text(text)
    sections = tomllib.loads(starter_settings(tmp_path / "export.csv", Settings()).text)
    assert columns(read(tmp_path, text, **sections).rows, "rater_id", "domain", "score") == expected


def test_numbered_reads_need_no_settings_and_a_third_can_be_a_resolution(tmp_path):
    text = "Student,Rater_1,Score_1,Rater_2,Score_2,Rater_3,Score_3\n1,a,2,b,4,c,3\n2,b,1,,,NA,NA\n"
    rows = read(tmp_path, text, read_types={"resolution": 3}).rows
    assert columns(rows, "rater_id", "score", "is_independent") == [
        ("a", 2, True), ("b", 4, True), ("c", 3, False), ("b", 1, True),
    ]  # fmt: skip


def test_an_expert_score_beside_the_raters_becomes_a_read_of_its_own(tmp_path):
    site = IntakeSite(tmp_path, columns={"criterion_score": "key"})
    site.ingest("response_id,rater_id,score,key\n1,a,2,3\n1,b,4,3\n2,a,1,\n")
    assert site.table("response_id, rater_id, score, is_criterion") == [
        ("1", "EXPERT", 3, True), ("1", "a", 2, False), ("1", "b", 4, False), ("2", "a", 1, False),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "mapping", "message"),
    [
        ("Essay,Marker,Mark\n1,a,3\n", {}, "--column response_id=Essay --column rater_id=Marker --column score=Mark"),
        ("response_id,rater_1,rater_2,s1,s2\n1,101,102,3,3\n", {}, "no column for rater_id"),
        ("School,Child,rater_1,rater_2\nA,1,3,3\n", {}, "no column for response_id"),
        ("response_id,rater_id,score\n1,a,3\n", {"group": "Sex"}, "no column called 'Sex'"),
        ("response_id,rater_id,Score,SCORE\n1,a,3,4\n", {}, "more than one column could be 'score'"),
        ("response_id,rater_id,Trait,score\n1,a,x,3\n1,a,y,4\n", {}, "--column domain=Trait"),
        (
            "id,Rater_1,Score_1,Rater_2\n1,a,3,b\n",
            {"response_id": "id", "rater_id": "Rater_{n}", "score": "Score_{n}"},
            "score in read 2",
        ),
    ],
)
def test_a_doubtful_header_is_refused_with_the_remedy(tmp_path, text, mapping, message):
    with pytest.raises(IntakeError, match=message):
        read(tmp_path, text, columns=mapping)


def test_an_id_in_merged_cells_belongs_to_each_of_their_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in (["response_id", "rater_id", "score"], [1, "a", 3], [None, "b", 4]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(tmp_path / "book.xlsx")
    assert read_ratings(tmp_path / "book.xlsx", Settings()).rows.response_id.tolist() == ["1", "1"]


def test_two_likely_sheets_are_asked_about(tmp_path):
    book = openpyxl.Workbook()
    for sheet, score in ((book.active, 3), (book.create_sheet("April"), 4)):
        sheet.append(["response_id", "rater_id", "score"])
        sheet.append([1, 7, score])
    book.save(tmp_path / "book.xlsx")
    content = (tmp_path / "book.xlsx").read_bytes()
    with pytest.raises(IntakeError, match=r"which sheet.*Sheet, April"):
        read(tmp_path, content)
    assert columns(read(tmp_path, content, intake={"sheet": "april"}).rows, "rater_id", "score") == [("7", 4)]
