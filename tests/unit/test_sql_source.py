"""The `sql` source follows a table in a real PostgreSQL server."""

import os
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from monitor.errors import SettingsError
from monitor.intake.polling import PollResult
from monitor.storage import ratings
from rater_monitor_plugins.sources import sql_mirror
from tests.support.intake import IntakeSite
from tests.support.postgres import PASSWORD, Postgres, find_programs


def rows(start, end):
    return f"INSERT INTO ratings SELECT n, '007', 3, 'F', 'an essay' FROM generate_series({start}, {end - 1}) AS n"


@pytest.fixture(scope="module")
def server():
    if not find_programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs PostgreSQL's server programs")
    with Postgres() as server:
        yield server


@pytest.fixture
def site(server, tmp_path, monkeypatch):
    monkeypatch.setattr(sql_mirror, "REST_FACTOR", 0)
    server.write(
        f"""DROP SCHEMA public CASCADE; CREATE SCHEMA public;
        CREATE TABLE ratings (response_id int, rater_id text, score numeric, "group" text, essay text); {rows(0, 10)}"""
    )
    site = IntakeSite(tmp_path, source={"kind": "sql", "url": server.url, "table": "ratings"})
    assert site.poll() == PollResult(taken=10)
    site.news()
    return site


def test_new_changed_repeated_and_deleted_rows_need_no_key(server, site):
    server.write(f"{rows(9, 11)}; UPDATE ratings SET score = 4 WHERE response_id = 2")
    server.write("DELETE FROM ratings WHERE response_id = 5; UPDATE ratings SET essay = 'edited'")
    site.poll()
    assert site.news() == [("2", "007", 4), ("5", "007", None), ("10", "007", 3)]
    server.write("DELETE FROM ratings WHERE response_id = 9")
    site.poll()
    assert (site.news(), site.poll()) == ([("9", "007", None)], PollResult())


def test_only_what_differs_is_sent_and_no_column_that_is_not_used(server, site, monkeypatch):
    server.write(rows(10, 20_000))
    site.poll()
    sent, fetch = [], sql_mirror._fetch
    monkeypatch.setattr(sql_mirror, "_fetch", lambda *arguments: sent.append(fetch(*arguments)) or sent[-1])
    assert (site.poll(), sent) == (PollResult(), [])
    server.write(f"{rows(20_000, 20_010)}; UPDATE ratings SET score = 1 WHERE response_id = 77")
    assert site.poll() == PollResult(taken=11)
    assert len(sent[0]) < 300
    assert "an essay" not in sent[0].to_pylist()[0].values()


def test_a_resting_server_gives_new_rows_at_once_and_changes_within_half_a_minute(server, site, monkeypatch):
    monkeypatch.setattr(sql_mirror, "REST_FACTOR", 1e9)
    clock = iter(range(10**9, 10**10)).__next__
    monkeypatch.setattr(sql_mirror, "time", type("Clock", (), {"monotonic": clock}))
    site.poll()
    server.write(rows(10, 11))
    assert site.poll().taken == 1
    server.write("UPDATE ratings SET score = 1 WHERE response_id = 3")
    assert site.poll().taken == 0
    for _ in range(30):
        clock()
    assert site.poll().taken == 1


def test_it_carries_on_when_the_server_or_the_monitor_restarts(server, site):
    server.stop()
    try:
        problem = site.poll().problem
    finally:
        server.start()
    assert "cannot be read: connection failed" in problem
    assert PASSWORD not in problem
    server.write(rows(10, 12))
    assert site.poll() == PollResult(taken=2)
    server.write("DELETE FROM ratings WHERE response_id = 0")
    site.restart()
    assert (site.poll(), ratings.count(site.store)) == (PollResult(taken=1), 11)


def test_a_transaction_that_commits_late_is_found(server, site):
    with server.connect() as slow:
        slow.execute(rows(10, 11))
        server.write(rows(11, 12))
        assert site.poll().taken == 1
    assert site.poll().taken == 1


def test_a_locked_table_is_left_for_the_next_poll(server, site):
    with server.connect() as platform:
        platform.execute(f"LOCK TABLE ratings; {rows(10, 11)}")
        assert site.poll().locked
    assert site.poll() == PollResult(taken=1)


def test_a_query_with_times_and_side_tables(server, site):
    server.write(
        """CREATE TABLE "Keys" (response_id int, score real); INSERT INTO "Keys" VALUES (1, 4);
        CREATE TABLE pupils (response_id int, group_sex char(5)); INSERT INTO pupils VALUES (1, 'M')"""
    )
    query = """SELECT response_id::text, rater_id AS "Rater %", score, false AS is_criterion,
        '2026-03-02 09:30:00-06'::timestamptz(0) AS rated_at
        FROM ratings WHERE essay LIKE '%essay' AND essay != ' :name' AND response_id = 1 -- one"""
    source = {"kind": "sql", "url": server.url, "query": query}
    other = IntakeSite(site.folder, columns={"rater_id": "Rater %"})
    other.restart(source=source | {"expert_table": "public.Keys", "groups_table": "pupils"})
    assert other.poll().problem is None
    assert other.table("rater_id, score, rated_at, is_criterion, groups['sex']") == [
        ("007", 3, datetime(2026, 3, 2, 15, 30), False, "M"),
        ("EXPERT", 4, None, True, "M"),
    ]
    server.write("UPDATE ratings SET score = 2")
    assert other.poll() == PollResult(taken=1)
    assert "(query): 1 score, 0 rejected" in other.poller.check()


def test_a_query_cannot_write(server, site):
    server.write("CREATE FUNCTION purge() RETURNS int AS 'DELETE FROM ratings RETURNING 1' LANGUAGE sql")
    query = "SELECT response_id, rater_id, purge() AS score FROM ratings"
    site.restart(source={"kind": "sql", "url": server.url, "query": query})
    assert "read-only transaction" in site.poll().problem


@pytest.mark.parametrize(
    "change", ['RENAME "group" TO sex', "ALTER rater_id TYPE int USING rater_id::int"], ids=["renamed", "retyped"]
)
def test_a_column_that_changes_keeps_the_ratings(server, site, change):
    server.write(f"ALTER TABLE ratings {change}")
    site.poll()
    assert (site.news(), list(site.alarms)) == ([], ["source columns"])


def test_too_many_rows_a_missing_table_and_a_wrong_password_are_named(server, site):
    site.restart(intake={"max_rows": 9})
    assert "more than 9 rows" in site.poll().problem
    site.restart(source={"kind": "sql", "url": server.url, "table": "scores"})
    assert 'relation "scores" does not exist' in site.poll().problem
    site.restart(source={"kind": "sql", "url": server.url.replace(PASSWORD, "wrong")})
    assert "password authentication failed" in site.poll().problem


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hunter2", "should look like"),
        ("postgresql://me:a@hunter2@localhost/scores", "as %40"),
        ("paradox://me:hunter2@localhost/scores", "knows no database called 'paradox'"),
        ("oracle+oracledb://me:hunter2@localhost/scores", "install the driver oracledb"),
    ],
)
def test_a_url_that_cannot_work_is_refused_without_being_quoted(tmp_path, url, message):
    with pytest.raises(SettingsError, match=message) as refusal:
        IntakeSite(tmp_path, source={"kind": "sql", "url": url})
    assert "hunter2" not in str(refusal.value)


def test_an_sqlite_file_is_found_beside_the_settings_and_never_created(tmp_path, monkeypatch):
    monkeypatch.setattr(sql_mirror, "REST_FACTOR", 0)
    site = IntakeSite(tmp_path, source={"kind": "sql", "url": "sqlite:///spring scores.db"})
    assert "unable to open" in site.poll().problem
    assert not list(tmp_path.iterdir())
    with closing(sqlite3.connect(tmp_path / "spring scores.db", isolation_level=None)) as platform:
        platform.execute("CREATE TABLE ratings (response_id, rater_id, score)")
        assert site.poll() == PollResult()
        for change in ("INSERT INTO ratings VALUES (1, '007', 3), (1, 7, 4)", "UPDATE ratings SET score = score + 1"):
            platform.execute(change)
            assert site.poll() == PollResult(taken=2)
    assert site.table() == [("1", "007", 4), ("1", "7", 5)]
