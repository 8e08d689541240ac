"""A table is followed through everything that a platform may do to it."""

import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from monitor.intake import following
from monitor.intake.polling import PollResult
from monitor.records.batches import Batch
from monitor.storage import ratings, rejected
from tests.support.intake import HEADER, NOW, IntakeSite

SOURCE = {"kind": "duckdb", "path": "platform.duckdb", "table": "ratings"}
CREATE = "CREATE TABLE ratings (response_id VARCHAR, rater_id VARCHAR, score VARCHAR, note VARCHAR)"


def rows(start, end, score="3"):
    return f"INSERT INTO ratings SELECT range, 'a', '{score}', '' FROM range({start}, {end})"


@pytest.fixture
def site(tmp_path):
    site = IntakeSite(tmp_path, source=SOURCE)
    site.write(f"{CREATE}; {rows(0, 10)}")
    assert site.poll() == PollResult(taken=10)
    site.news()
    return site


def test_late_changed_and_deleted_rows(site):
    site.write(
        f"{rows(10, 11)}; UPDATE ratings SET score = 4 WHERE response_id = '2';"
        "DELETE FROM ratings WHERE response_id = '5'"
    )
    assert site.poll() == PollResult(taken=3)
    assert site.news() == [("2", "a", 4), ("5", "a", None), ("10", "a", 3)]
    site.write(f"UPDATE ratings SET score = 3, note = 'seen'; {rows(5, 6)}")
    site.poll()
    assert site.news("response_id", "score", "arrival") == [("2", 3, 2), ("5", 3, 5)]
    assert [row["score"] for row in ratings.history(site.store, "2")] == [3, 4, 3]


def test_a_write_is_noticed_after_a_spell_of_quiet(site, monkeypatch):
    monkeypatch.setattr(following, "COARSEST_CLOCK_NS", 0)
    assert site.poll() == site.poll() == PollResult()
    site.write("UPDATE ratings SET score = 4 WHERE response_id = '2'")
    assert site.poll().taken == 1


statements = st.one_of(
    st.builds("INSERT INTO ratings VALUES ('{}', 'a', '{}', '')".format, st.integers(0, 2), st.sampled_from("12x")),
    st.builds("DELETE FROM ratings WHERE response_id = '{}'".format, st.integers(0, 2)),
    st.builds(
        "UPDATE ratings SET score = '{}' WHERE response_id = '{}'".format, st.sampled_from("12"), st.integers(0, 2)
    ),
    st.just("DELETE FROM ratings WHERE rowid = (SELECT max(rowid) FROM ratings)"),
)


@settings(max_examples=4, phases=[Phase.generate])
@given(st.lists(st.tuples(st.lists(statements, min_size=1, max_size=4), st.booleans()), min_size=3, max_size=5))
def test_the_store_always_says_what_the_table_says(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("mirror")
    site, seen = IntakeSite(folder, source=SOURCE, intake={"max_deleted_share": 1}), {}
    site.write(f"{CREATE}; {rows(0, 2)}")
    for sql, restarts in steps:
        site.write("; ".join(sql))
        if restarts:
            site.restart()
        assert site.poll().problem is None
        fresh = IntakeSite(folder)
        fresh.ingest(site.platform)
        seen |= dict(site.news("response_id", "score"))
        assert site.table() == fresh.table() == [(key, "a", score) for key, score in sorted(seen.items()) if score]
        assert rejected.count(site.store) == rejected.count(fresh.store)


def test_a_missing_emptied_or_refilled_source_loses_and_doubles_nothing(site):
    before = site.table()
    site.platform.unlink()
    assert "No such file" in site.poll().problem
    site.platform.write_bytes(b"not a database" * 1000)
    assert "cannot be read" in site.poll().problem
    site.platform.unlink()
    site.write("SELECT 1")
    assert "no table called 'ratings'" in site.poll().problem
    site.write(CREATE)
    assert site.poll() == PollResult()
    assert "10 scores vanished" in site.alarms["vanished rows"]
    for start in (0, 5):
        site.write(rows(start, start + 5))
        site.poll()
    assert (site.table(), site.news(), len(ratings.history(site.store, "3"))) == (before, [], 1)

    site.write("DELETE FROM ratings WHERE response_id = '3'")
    site.poll(NOW + timedelta(days=2))
    assert (site.news(), site.alarms) == ([("3", "a", None)], {})


def test_a_restored_backup_deletes_nothing_but_a_fresh_export_may(site):
    backup, export = site.folder / "backup", site.folder / "export"
    shutil.copy(site.platform, backup)
    site.write(rows(10, 12))
    shutil.copy(site.platform, export)
    site.write("DELETE FROM ratings WHERE response_id = '0'", export)
    site.poll()
    export.replace(site.platform)
    site.poll()
    assert (ratings.count(site.store), site.alarms) == (11, {})
    backup.replace(site.platform)
    site.restart()
    site.poll()
    assert ratings.count(site.store) == 12
    assert "2 scores vanished" in site.alarms["vanished rows"]


@pytest.mark.parametrize("is_backup", [True, False], ids=["a backup", "another database"])
def test_a_file_that_is_overwritten_in_place_deletes_nothing(site, is_backup):
    other = site.folder / "other"
    if is_backup:
        shutil.copy(site.platform, other)
    else:
        for sql in (CREATE, rows(0, 5), rows(5, 10)):
            site.write(sql, other)
    site.write(rows(10, 12))
    site.poll()
    shutil.copyfile(other, site.platform)
    assert (site.poll(), ratings.count(site.store)) == (PollResult(), 12)


def test_the_latest_row_can_be_deleted_like_any_other(site):
    site.write("DELETE FROM ratings WHERE response_id = '9'")
    site.poll()
    assert (site.news(), site.alarms) == ([("9", "a", None)], {})


def test_deletions_can_be_ignored(site):
    site.restart(intake={"follow_deletions": False})
    site.write("DELETE FROM ratings WHERE response_id = '0'; UPDATE ratings SET score = 1 WHERE response_id = '1'")
    site.poll()
    assert (site.news(), site.alarms) == ([("1", "a", 1)], {})


def test_a_surge_of_rejected_rows_is_an_alarm_until_the_settings_are_mended(site):
    site.write(rows(10, 11, "OT"))
    assert (site.poll().rejected, site.poll().rejected, site.alarms) == (1, 0, {})
    site.write(rows(11, 40, "OT"))
    site.poll()
    assert "'OT' is not a number" in site.alarms["rejected rows"]
    site.ingest(f"{HEADER}\n1,a,5\n")
    site.restart(scale={"condition_codes": ["OT"]})
    assert site.poll() == PollResult(taken=30)
    assert (rejected.count(site.store), site.alarms, site.table()[1]) == (0, {}, ("1", "a", 5))


def test_mapping_another_column_later_doubles_nothing(site):
    site.write("UPDATE ratings SET note = 'ideas'")
    site.restart(columns={"domain": "note"})
    site.poll()
    assert (site.table("domain"), site.alarms) == ([("ideas",)] * 10, {})


def test_a_query_with_side_tables_that_fill_later(site):
    site.write("CREATE TABLE keys (response_id INT, score INT); CREATE TABLE pupils (response_id INT, sex VARCHAR)")
    source = SOURCE | {"table": None, "query": "FROM ratings; ", "expert_table": "keys", "groups_table": "pupils"}
    site.restart(source=source, groups={"columns": {"group": "sex"}})
    assert site.poll() == PollResult()
    site.write("INSERT INTO keys VALUES (1, 4); INSERT INTO pupils VALUES (1, 'F')")
    site.poll()
    assert site.news("rater_id", "group", "is_criterion") == [("a", "F", False), ("EXPERT", "F", True)]
    assert site.poll() == PollResult()


def test_the_files_of_groups_and_expert_scores_are_followed(site):
    site.restart(expert={"file": "keys.csv"})
    assert "keys.csv cannot be read" in site.poll().problem
    for score in (4, 2):
        (site.folder / "keys.csv").write_text(f"response_id,score\n1,{score}\n")
        site.poll()
        assert site.news() == [("1", "EXPERT", score)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"table": None, "query": "DELETE FROM ratings"}, "one SELECT"), ({"path": "monitor.duckdb"}, "own store")],
)
def test_a_source_that_would_do_harm_is_refused(site, changes, message):
    site.restart(source=SOURCE | changes)
    assert message in site.poll().problem


@pytest.mark.parametrize("source", [{"table": "outside"}, {"table": None, "query": "FROM 'more.csv'"}])
def test_a_view_or_query_over_an_outside_file_is_read_again(site, monkeypatch, source):
    monkeypatch.setattr(following, "COARSEST_CLOCK_NS", 0)
    (outside := site.folder / "more.csv").write_text(f"{HEADER}\nx,b,1\n")
    site.write(f"CREATE VIEW outside AS FROM '{outside}'")
    other = IntakeSite(site.folder, source=SOURCE | source)
    assert (other.poll(), other.poll()) == (PollResult(taken=1), PollResult())
    outside.write_text(f"{HEADER}\nx,b,1\ny,b,2\n")
    assert other.poll() == PollResult(taken=1)


@pytest.fixture
def large(tmp_path):
    site = IntakeSite(tmp_path, source=SOURCE)
    site.write(
        """CREATE TABLE ratings AS SELECT range AS response_id, '007' AS rater_id, 1 + range % 9 / 2 AS score,
        if(range % 2 = 0, 'F', 'M') AS "group" FROM range(2000)"""
    )
    assert site.poll() == PollResult(taken=2000)
    site.news()
    return site


def add_one(site):
    site.write("INSERT INTO ratings (response_id, rater_id, score) VALUES (5000, '007', 3)")


def test_a_table_restored_in_place_keeps_its_latest_ratings(large):
    large.write("UPDATE ratings SET score = 9 WHERE response_id < 400")
    large.poll()
    large.news()
    large.write("DELETE FROM ratings WHERE response_id >= 1300 AND response_id != 1990")
    add_one(large)
    large.poll()
    assert large.news() == [("5000", "007", 3)]
    assert "699 scores vanished" in large.alarms["vanished rows"]


@pytest.mark.parametrize("deleted", ["response_id % 7 = 1", "response_id >= 1950", "response_id < 300"])
def test_other_deletions_are_followed(large, deleted):
    large.write(f"DELETE FROM ratings WHERE {deleted}")
    assert 0 < large.poll().taken == 2000 - ratings.count(large.store)
    assert large.alarms == {}


@pytest.mark.parametrize("hours", [1, 20, 48])
def test_purges_of_the_oldest_rows_withdraw_nothing(large, hours):
    for step, limit in enumerate((800, 1280, 1568)):
        large.write(f"DELETE FROM ratings WHERE response_id < {limit}")
        large.poll(NOW + timedelta(hours=hours * step))
        assert (ratings.count(large.store), large.news(), list(large.alarms)) == (2000, [], ["vanished rows"])


def test_a_purge_does_not_bring_back_a_row_that_was_deleted_by_itself(large):
    for deleted in ("response_id = 1500", "response_id < 1200"):
        large.write(f"DELETE FROM ratings WHERE {deleted}")
        large.poll()
    assert large.news() == [("1500", "007", None)]


def test_scattered_deletions_are_an_alarm_and_are_given_back_once_half_has_gone(large):
    before = large.table()
    large.write("DELETE FROM ratings WHERE response_id % 5 < 2")
    assert large.poll().taken == 800
    assert "800 scores were deleted" in large.alarms["deleted rows"]
    large.write("DELETE FROM ratings WHERE response_id % 5 = 2")
    large.restart()
    large.poll(NOW + timedelta(hours=1))
    assert (large.table(), list(large.alarms)) == (before, ["vanished rows"])
    assert [score for _, _, score in large.news()] == [1 + n % 9 / 2 for n in range(2000) if n % 5 < 2]
    assert "1,200 scores vanished" in large.alarms["vanished rows"]


@pytest.mark.parametrize("comes_back", [True, False], ids=["rows that came back", "on different days"])
def test_deletions_that_do_not_add_up_to_a_purge(large, comes_back):
    large.write("CREATE TABLE saved AS FROM ratings; DELETE FROM ratings WHERE response_id BETWEEN 100 AND 899")
    large.poll()
    if comes_back:
        large.write("INSERT INTO ratings FROM saved WHERE response_id BETWEEN 100 AND 899")
        large.poll()
    large.write("DELETE FROM ratings WHERE response_id BETWEEN 900 AND 1399")
    assert large.poll(NOW + timedelta(hours=1 if comes_back else 25)).taken == 500
    assert "vanished rows" not in large.alarms


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ('ALTER TABLE ratings RENAME "group" TO sex', "'group' has gone"),
        ("ALTER TABLE ratings DROP score", "no column for score"),
        ('UPDATE ratings SET "group" = NULL', "'group' has been emptied"),
        ("ALTER TABLE ratings ALTER score TYPE INT", "'score' has changed type from DOUBLE to INTEGER"),
        ("ALTER TABLE ratings ALTER rater_id TYPE INT", "'rater_id' has changed type from VARCHAR to INTEGER"),
    ],
)
def test_a_column_that_goes_or_changes_type_changes_no_rating_until_it_is_undone(large, change, message):
    large.write(f"CREATE TABLE saved AS FROM ratings; {change}")
    large.restart(intake={"time_zone": "Europe/Paris"})
    for _ in range(2):
        assert message in large.poll().problem
        assert (large.news(), list(large.alarms)) == ([], ["source columns"])
    large.write("CREATE OR REPLACE TABLE ratings AS FROM saved")
    add_one(large)
    assert (large.poll(), large.alarms) == (PollResult(taken=1), {})


@pytest.mark.parametrize(
    ("settings", "changed"), [({"columns": {"group": "sex"}}, 0), ({"intake": {"changed_columns": "group"}}, 2000)]
)
def test_a_renamed_column_can_be_named_or_given_up(large, settings, changed):
    large.write('ALTER TABLE ratings RENAME "group" TO sex')
    large.poll()
    large.restart(**settings)
    assert (large.poll(), large.alarms) == (PollResult(taken=changed), {})


def test_a_change_of_type_that_alters_nothing_is_reported_and_stops_nothing(large):
    large.write("ALTER TABLE ratings ALTER response_id TYPE VARCHAR")
    add_one(large)
    assert large.poll() == PollResult(taken=1)
    assert "from BIGINT to VARCHAR" in large.alarms["column types"]


def offer(site, **tables):
    """Poll a source that gives these tables whole, each as the numbers of its responses."""
    records = {name: [{"response_id": n, "rater_id": "a", "score": 3} for n in ids] for name, ids in tables.items()}
    site.poller._from_source = lambda _: (Batch(name, rows, is_whole=True) for name, rows in records.items())
    return site.poll().taken


def test_whole_batches_are_followed_apart(tmp_path):
    site = IntakeSite(tmp_path)
    assert offer(site, north=range(9), south=range(10, 13)) == 12
    site.restart()
    assert (offer(site, south=range(10, 13)), offer(site, north=range(9))) == (0, 0)
    assert offer(site, north=range(1, 9), south=range(11, 14)) == 3
    assert (ratings.count(site.store), site.alarms) == (11, {})


def test_a_whole_batch_that_changes_its_name_is_still_the_same_table(tmp_path):
    site = IntakeSite(tmp_path)
    offer(site, monday=range(9))
    assert (offer(site, tuesday=range(1, 10)), offer(site, tuesday=range(2, 10))) == (2, 1)
    assert (ratings.count(site.store), len(ratings.history(site.store, "5"))) == (8, 1)


def test_the_documented_plugin_outlasts_a_failure_and_carries_on_from_its_bookmark(tmp_path, request):
    section = (request.config.rootpath / "docs" / "plugins.md").read_text().split("\n## Sources\n")[1]
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins" / "sqlite_source.py").write_text(section.split("```python\n")[1].split("```")[0])
    site = IntakeSite(tmp_path, plugins={"folder": "plugins"}, source={"kind": "sqlite", "path": "scores.db"})
    assert "OperationalError" in site.poll().problem

    with closing(sqlite3.connect(tmp_path / "scores.db", isolation_level=None)) as platform:
        platform.execute("CREATE TABLE ratings (response_id, rater_id, score)")
        for score in (3, 4, 3):
            platform.execute("INSERT INTO ratings VALUES (1, 'a', ?)", [score])
            site.restart(scale={"lowest": 0, "highest": 2 * score})
            assert (site.poll(), site.poll()) == (PollResult(taken=1), PollResult())
    assert site.store.query("SELECT accepted FROM batches") == [{"accepted": 1}] * 3
