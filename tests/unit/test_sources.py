"""Sources are followed through everything that a platform may do to them."""

import shutil
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from monitor.intake import database, polling
from monitor.intake.polling import PollResult
from monitor.storage import ratings, rejected
from tests.support.intake import HEADER, NOW, Desk

SOURCE = {"kind": "duckdb", "path": "platform.duckdb", "table": "ratings"}
CREATE = "CREATE TABLE ratings (response_id VARCHAR, rater_id VARCHAR, score VARCHAR, note VARCHAR)"


def rows(start, end, score="3"):
    return f"INSERT INTO ratings SELECT range, 'a', '{score}', '' FROM range({start}, {end})"


def program(source, path):
    """Start a program that has said that it is ready, and ends when its input is closed."""
    process = subprocess.Popen([sys.executable, "-c", source, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path, source=SOURCE)
    desk.write(f"{CREATE}; {rows(0, 10)}")
    assert desk.poll() == PollResult(taken=10)
    desk.news()
    return desk


@pytest.mark.parametrize("largest_copy", [0, database.LARGEST_COPY], ids=["in place", "copied"])
def test_late_changed_and_deleted_rows(desk, monkeypatch, largest_copy):
    monkeypatch.setattr(database, "LARGEST_COPY", largest_copy)
    desk.write(
        f"{rows(10, 11)}; UPDATE ratings SET score = 4 WHERE response_id = '2';"
        "DELETE FROM ratings WHERE response_id = '5'"
    )
    assert desk.poll() == PollResult(taken=3)
    assert desk.news() == [("2", "a", 4), ("5", "a", None), ("10", "a", 3)]
    desk.write(f"UPDATE ratings SET score = 3, note = 'seen'; {rows(5, 6)}")
    desk.poll()
    assert desk.news("response_id", "score", "arrival") == [("2", 3, 2), ("5", 3, 5)]
    assert [row["score"] for row in ratings.history(desk.store, "2")] == [3, 4, 3]


def test_a_write_is_noticed_after_a_spell_of_quiet(desk, monkeypatch):
    monkeypatch.setattr(polling, "COARSEST_CLOCK_NS", 0)
    assert desk.poll() == desk.poll() == PollResult()
    desk.write("UPDATE ratings SET score = 4 WHERE response_id = '2'")
    assert desk.poll().taken == 1


statements = st.one_of(
    st.builds("INSERT INTO ratings VALUES ('{}', 'a', '{}', '')".format, st.integers(0, 2), st.sampled_from("12x")),
    st.builds("DELETE FROM ratings WHERE response_id = '{}'".format, st.integers(0, 2)),
    st.builds(
        "UPDATE ratings SET score = '{}' WHERE response_id = '{}'".format, st.sampled_from("12"), st.integers(0, 2)
    ),
    st.just("DELETE FROM ratings WHERE rowid = (SELECT max(rowid) FROM ratings)"),
)


@settings(max_examples=8, phases=[Phase.generate])
@given(st.lists(st.tuples(st.lists(statements, min_size=1, max_size=4), st.booleans()), min_size=3, max_size=5))
def test_the_store_always_says_what_the_table_says(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("mirror")
    desk, seen = Desk(folder, source=SOURCE, intake={"max_deleted_share": 1}), {}
    desk.write(f"{CREATE}; {rows(0, 2)}")
    for sql, restarts in steps:
        desk.write("; ".join(sql))
        if restarts:
            desk.restart()
        assert desk.poll().problem is None
        fresh = Desk(folder)
        fresh.ingest(desk.platform)
        seen |= dict(desk.news("response_id", "score"))
        assert desk.table() == fresh.table() == [(key, "a", score) for key, score in sorted(seen.items()) if score]
        assert rejected.count(desk.store) == rejected.count(fresh.store)


def test_a_missing_emptied_or_refilled_source_loses_and_doubles_nothing(desk):
    before = desk.table()
    desk.platform.unlink()
    assert "No such file" in desk.poll().problem
    desk.platform.write_bytes(b"not a database" * 1000)
    assert "cannot be read" in desk.poll().problem
    desk.platform.unlink()
    desk.write("SELECT 1")
    assert "no table called 'ratings'" in desk.poll().problem
    desk.write(CREATE)
    assert desk.poll() == PollResult()
    assert "10 scores vanished" in desk.troubles["vanished rows"]
    for start in (0, 5):
        desk.write(rows(start, start + 5))
        desk.poll()
    assert (desk.table(), desk.news(), len(ratings.history(desk.store, "3"))) == (before, [], 1)

    desk.write("DELETE FROM ratings WHERE response_id = '3'")
    desk.poll(NOW + timedelta(days=2))
    assert (desk.news(), desk.troubles) == ([("3", "a", None)], {})


def test_a_restored_backup_deletes_nothing_but_a_fresh_export_may(desk):
    backup, export = desk.folder / "backup", desk.folder / "export"
    shutil.copy(desk.platform, backup)
    desk.write(rows(10, 12))
    shutil.copy(desk.platform, export)
    desk.write("DELETE FROM ratings WHERE response_id = '0'", export)
    desk.poll()
    export.replace(desk.platform)
    desk.poll()
    assert (ratings.count(desk.store), desk.troubles) == (11, {})
    backup.replace(desk.platform)
    desk.restart()
    desk.poll()
    assert ratings.count(desk.store) == 12
    assert "2 scores vanished" in desk.troubles["vanished rows"]


@pytest.mark.parametrize("is_backup", [True, False], ids=["a backup", "another database"])
def test_a_file_that_is_overwritten_in_place_deletes_nothing(desk, is_backup):
    other = desk.folder / "other"
    if is_backup:
        shutil.copy(desk.platform, other)
    else:
        for sql in (CREATE, rows(0, 5), rows(5, 10)):
            desk.write(sql, other)
    desk.write(rows(10, 12))
    desk.poll()
    shutil.copyfile(other, desk.platform)
    assert (desk.poll(), ratings.count(desk.store)) == (PollResult(), 12)


def test_the_latest_row_can_be_deleted_like_any_other(desk):
    desk.write("DELETE FROM ratings WHERE response_id = '9'")
    desk.poll()
    assert (desk.news(), desk.troubles) == ([("9", "a", None)], {})


def test_deletions_can_be_ignored(desk):
    desk.restart(intake={"follow_deletions": False})
    desk.write("DELETE FROM ratings WHERE response_id = '0'; UPDATE ratings SET score = 1 WHERE response_id = '1'")
    desk.poll()
    assert (desk.news(), desk.troubles) == ([("1", "a", 1)], {})


def test_a_locked_file_is_read_at_a_later_poll_even_if_its_writer_died(desk, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 0.05)
    source = f"import duckdb, sys; db = duckdb.connect(sys.argv[1]); db.execute({rows(10, 12)!r}); input('ready\\n')"
    with program(source, desk.platform) as writer:
        result = desk.poll()
        writer.kill()
    assert result.locked
    assert "drop folder" in result.problem
    assert desk.poll() == PollResult(taken=2)


def test_a_writer_that_never_retries_is_never_shut_out(desk):
    source = """
import duckdb, sys, time
print(flush=True)
for n in range(10, 40):
    with duckdb.connect(sys.argv[1]) as db:
        db.execute("INSERT INTO ratings VALUES (?, 'a', 3, '')", [n])
    time.sleep(0.02)
"""
    with program(source, desk.platform) as writer:
        while writer.poll() is None:
            result = desk.poll()
            assert result.problem is None or result.locked
    desk.poll()
    assert (writer.returncode, ratings.count(desk.store)) == (0, 40)


def test_a_surge_of_rejected_rows_is_an_alarm_until_the_settings_are_mended(desk):
    desk.write(rows(10, 11, "OT"))
    assert (desk.poll().rejected, desk.poll().rejected, desk.troubles) == (1, 0, {})
    desk.write(rows(11, 40, "OT"))
    desk.poll()
    assert "'OT' is not a number" in desk.troubles["rejected rows"]
    desk.ingest(f"{HEADER}\n1,a,5\n")
    desk.restart(scale={"condition_codes": ["OT"]})
    assert desk.poll() == PollResult(taken=30)
    assert (rejected.count(desk.store), desk.troubles, desk.table()[1]) == (0, {}, ("1", "a", 5))


def test_mapping_another_column_later_doubles_nothing(desk):
    desk.write("UPDATE ratings SET note = 'ideas'")
    desk.restart(columns={"domain": "note"})
    desk.poll()
    assert (desk.table("domain"), desk.troubles) == ([("ideas",)] * 10, {})


def test_a_query_with_side_tables_that_fill_later(desk):
    desk.write("CREATE TABLE keys (response_id INT, score INT); CREATE TABLE pupils (response_id INT, sex VARCHAR)")
    source = SOURCE | {"table": None, "query": "FROM ratings; ", "expert_table": "keys", "groups_table": "pupils"}
    desk.restart(source=source, groups={"columns": {"group": "sex"}})
    assert desk.poll() == PollResult()
    desk.write("INSERT INTO keys VALUES (1, 4); INSERT INTO pupils VALUES (1, 'F')")
    desk.poll()
    assert desk.news("rater_id", "group", "is_criterion") == [("a", "F", False), ("EXPERT", "F", True)]
    assert desk.poll() == PollResult()


def test_the_files_of_groups_and_expert_scores_are_followed(desk):
    desk.restart(expert={"file": "keys.csv"})
    assert "keys.csv cannot be read" in desk.poll().problem
    for score in (4, 2):
        (desk.folder / "keys.csv").write_text(f"response_id,score\n1,{score}\n")
        desk.poll()
        assert desk.news() == [("1", "EXPERT", score)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"table": None, "query": "DELETE FROM ratings"}, "one SELECT"), ({"path": "monitor.duckdb"}, "own store")],
)
def test_a_source_that_would_do_harm_is_refused(desk, changes, message):
    desk.restart(source=SOURCE | changes)
    assert message in desk.poll().problem


@pytest.fixture
def drop(tmp_path):
    (tmp_path / "in" / "groups").mkdir(parents=True)
    return Desk(tmp_path, source={"kind": "folder", "path": "in", "settle_seconds": 0})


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
    assert "a.csv: there is no column" in drop.troubles["refused files"]
    (drop.folder / "in/a.csv").write_text(f"{HEADER}\n1,a,3\n")
    assert (drop.poll().taken, drop.troubles) == (1, {})


def test_the_documented_plugin_works_and_carries_on_from_its_bookmark(tmp_path, request):
    import sqlite3

    page = (request.config.rootpath / "docs" / "sources.md").read_text()
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "sqlite_source.py").write_text(page.split("```python\n")[1].split("```")[0])
    desk = Desk(tmp_path, plugins={"folder": "plugins"}, source={"kind": "sqlite", "path": "scores.db"})
    assert "OperationalError" in desk.poll().problem

    platform = sqlite3.connect(tmp_path / "scores.db", isolation_level=None)
    platform.execute("CREATE TABLE scores (id INTEGER PRIMARY KEY, response_id, rater_id, score)")
    for number, score in enumerate((3, 4), 1):
        platform.execute("INSERT INTO scores VALUES (NULL, ?, 'a', ?)", [number, score])
        desk.restart()
        assert (desk.poll(), desk.poll()) == (PollResult(taken=1), PollResult())
    platform.close()
    assert desk.store.query("SELECT accepted FROM batches") == [{"accepted": 1}] * 2
