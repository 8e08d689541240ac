"""Files in a drop folder are taken when they are finished, and no correction in them is lost."""

import shutil
import sys
import time
from datetime import timedelta

import pytest

from monitor.intake.polling import PollResult
from monitor.storage import ratings, rejected
from tests.support.intake import HEADER, NOW, IntakeSite

TIMED = f"{HEADER},rated_at"


def put(drop, name, *lines, header=HEADER):
    (drop.folder / "in" / name).write_text("\n".join([header, *lines, ""]))
    return drop.poll()


@pytest.fixture
def drop(tmp_path):
    (tmp_path / "in" / "groups").mkdir(parents=True)
    return IntakeSite(tmp_path, source={"kind": "folder", "path": "in", "settle_seconds": 0})


def test_dropped_files_are_taken_once_and_again_when_they_grow(drop):
    for name in ("a.csv", ".hidden.csv", "b.csv.part", "~$a.xlsx"):
        (drop.folder / "in" / name).write_text(f"{HEADER}\n{name},a,3\n")
    (drop.folder / "in/groups/g.csv").write_text("response_id,group\na.csv,F\n")
    drop.poll()
    drop.restart()
    assert (drop.poll(), drop.table('response_id, "group"')) == (PollResult(), [("a.csv", "F")])
    (drop.folder / "in/a.csv").write_text(f"{HEADER}\na.csv,a,3\n2,a,1\n")
    assert drop.poll().taken == 1


def test_a_half_written_file_waits(drop):
    path = drop.folder / "in" / "a.csv"
    with path.open("w") as file:
        file.write(f"{HEADER}\n1,a,3\n")
        file.flush()
        if sys.platform == "linux":
            assert drop.poll() == PollResult()
        file.write("2,a,1")
    assert drop.poll() == PollResult()
    with path.open("a") as file:
        file.write("0\n")
    drop.poll()
    assert drop.table() == [("1", "a", 3), ("2", "a", 10)]


def test_a_file_is_taken_only_once_it_has_been_left_alone(drop, monkeypatch):
    drop.restart(source={"kind": "folder", "path": "in", "settle_seconds": 600, "unfinished_seconds": 1200})
    drop.poll()
    (drop.folder / "in/a.csv").write_text(f"{HEADER}\n1,a,3\n")
    (drop.folder / "in/b.csv").write_text(f"{HEADER}\n2,a,3")
    start = time.time()
    for later, taken in ((0, 0), (700, 1), (1300, 1)):
        monkeypatch.setattr(time, "time", lambda later=later: start + later)
        assert drop.poll().taken == taken


def test_a_file_that_cannot_be_used_is_an_alarm_and_holds_up_no_other(drop):
    (drop.folder / "in/a.csv").write_text("who,what\n1,2\n")
    (drop.folder / "in/b.csv").write_text(f"{HEADER}\n2,a,3\n")
    assert (drop.poll(), drop.poll()) == (PollResult(taken=1), PollResult())
    assert "a.csv: there is no column" in drop.alarms["refused files"]
    (drop.folder / "in/a.csv").write_text(f"{HEADER}\n1,a,3\n")
    assert (drop.poll().taken, drop.alarms) == (1, {})


@pytest.mark.parametrize("in_one_file", [False, True])
@pytest.mark.parametrize(
    ("zone", "first", "second"),
    [
        (None, "2136-03-01 10:00", "2026-03-01 11:00"),
        ("America/Chicago", "2025-11-02 01:40", "2025-11-02 01:10"),
        ("Australia/Sydney", "2025-04-06 02:55", "2025-04-06 02:00"),
        (None, "2025-10-26 02:40", "2025-10-26 02:10"),
    ],
)
def test_a_correction_is_taken_when_its_earlier_time_proves_nothing(drop, zone, first, second, in_one_file):
    drop.restart(intake={"time_zone": zone})
    lines = f"1,a,2,{first}", f"1,a,4,{second}"
    for number, part in enumerate([lines] if in_one_file else zip(lines)):
        put(drop, f"{number}.csv", *part, header=TIMED)
    assert (drop.table(), drop.alarms) == ([("1", "a", 4)], {})


def test_a_row_that_is_dated_before_the_score_that_stands_is_an_alarm_for_a_day(drop):
    put(drop, "a.csv", "1,a,2,2026-03-01 01:40", header=TIMED)
    put(drop, "b.csv", "1,a,4,2026-03-01 01:10", header=TIMED)
    assert drop.table() == [("1", "a", 2)]
    assert "b.csv: 1 score" in drop.alarms["ignored corrections"]
    drop.poll(NOW + timedelta(days=2))
    assert drop.alarms == {}


@pytest.mark.parametrize(
    "files",
    [
        [("a", "1,a,2", "2,a,1"), ("b", "1,a,4"), ("c", "1,a,2")],
        [("a", "1,a,2", "2,a,1", "3,a,1"), ("a", "1,a,4", "2,a,1", "3,a,1", ""), ("a", "1,a,2", "2,a,1", "3,a,1")],
        [("a", "1,a,2"), ("a", "1,a,2", "1,a,4"), ("a", "1,a,2", "1,a,4", "1,a,2")],
        [("a", "1,a,2"), ("a", "1,a,2", "1,a,4", "1,a,2")],
        [("a", "1,a,2", "2,a,1"), ("b", "1,a,4", "2,a,1", "3,a,1"), ("c", "1,a,2", "2,a,1", "3,a,1", "4,a,1")],
    ],
    ids=["separate files", "one file rewritten", "one file that grows", "twice between polls", "exports of everything"],
)
def test_a_score_can_go_back(drop, files):
    for name, *lines in files:
        put(drop, f"{name}.csv", *lines)
    assert [row["score"] for row in ratings.history(drop.store, "1")] == [2, 4, 2]
    assert (drop.table()[0], drop.alarms) == (("1", "a", 2), {})


@pytest.mark.parametrize(
    ("name", "more", "alarms"), [("copy.csv", [], ["ignored corrections"]), ("a.csv", ["4,a,1"], [])]
)
def test_an_old_file_that_is_dropped_again_or_grows_undoes_nothing(drop, name, more, alarms):
    put(drop, "a.csv", "1,a,2", "2,a,1", "3,a,1")
    put(drop, "b.csv", "1,a,4")
    put(drop, name, "1,a,2", "2,a,1", "3,a,1", *more)
    assert (drop.table()[0], list(drop.alarms)) == (("1", "a", 4), alarms)


@pytest.mark.parametrize("lines", [["1,a,2"], ["1,a,2", "2,a,1"]], ids=["renamed", "copied"])
def test_a_small_old_file_under_a_new_name_undoes_nothing(drop, lines):
    put(drop, "a.csv", *lines)
    put(drop, "b.csv", "1,a,4")
    (shutil.move if len(lines) == 1 else shutil.copy)(drop.folder / "in/a.csv", drop.folder / "in/c.csv")
    drop.poll()
    assert (drop.table()[0], list(drop.alarms)) == (("1", "a", 4), ["ignored corrections"])


def test_a_later_export_does_not_undo_a_correction_made_with_ingest(drop):
    put(drop, "a.csv", "1,a,2")
    drop.ingest(f"{HEADER}\n1,a,4\n")
    put(drop, "b.csv", "1,a,2", "2,a,1")
    assert (drop.table()[0], list(drop.alarms)) == (("1", "a", 4), ["ignored corrections"])


def test_files_are_read_again_when_the_columns_are_corrected_and_later_corrections_stand(drop):
    header = f"{HEADER},final,cohort"
    put(drop, "a.csv", "1,a,2,3,F", "2,a,2,3,M", "3,a,2,3,M", header=header)
    put(drop, "b.csv", "2,a,1,5,M", header=header)
    drop.ingest(f"{HEADER}\n3,a,4\n")
    drop.restart(columns={"score": "final", "group": "cohort"})
    assert (drop.poll(), drop.poll()) == (PollResult(taken=2), PollResult())
    assert drop.table('response_id, score, "group"')[:2] == [("1", 3, "F"), ("2", 5, "M")]
    assert drop.table()[2] == ("3", "a", 4)
    drop.restart(columns={"score": "final"})
    drop.poll()
    assert (drop.table('DISTINCT "group"'), drop.alarms) == ([("",)], {})


def test_a_score_that_went_back_stays_back_when_the_files_are_read_again(drop):
    for name, score in zip("abc", (2, 4, 2), strict=True):
        put(drop, f"{name}.csv", f"1,a,{score},F", header=f"{HEADER},cohort")
    for columns, group in (({"group": "cohort"}, "F"), ({}, "")):
        drop.restart(columns=columns)
        drop.poll()
        assert drop.table('score, "group"') == [(2, group)]


@pytest.mark.parametrize("columns", [{"domain": "part"}, {"rater_id": "part"}])
def test_reading_again_doubles_nothing(drop, columns):
    put(drop, "a.csv", "1,a,2,x", "2,a,3,y", header=f"{HEADER},part")
    drop.restart(intake={"time_zone": "Europe/Paris"})
    assert (drop.poll(), len(ratings.history(drop.store, "1"))) == (PollResult(), 1)
    drop.restart(columns=columns)
    drop.poll()
    assert drop.table(next(iter(columns))) == [("x",), ("y",)]


def test_reading_again_keeps_what_an_earlier_file_of_the_same_name_gave(drop):
    for line in ("1,a,2,F", "20,a,3,M"):
        put(drop, "today.csv", line, header=f"{HEADER},cohort")
    drop.restart(columns={"group": "cohort"})
    drop.poll()
    assert drop.table('response_id, "group"') == [("1", ""), ("20", "M")]


def test_settings_that_are_wrong_take_no_ratings_away(drop):
    put(drop, "a.csv", "1,a,2,good", header=f"{HEADER},note")
    for column in ("absent", "note", "score"):
        drop.restart(columns={"score": column})
        drop.poll()
        assert drop.table() == [("1", "a", 2)]
    assert (rejected.count(drop.store), drop.alarms) == (0, {})
