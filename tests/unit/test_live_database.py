"""A DuckDB file is read while another program writes to it."""

import subprocess
import sys

import duckdb
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks import live_database
from monitor.intake import images, snapshots
from monitor.intake.database import attached, copy_database
from monitor.intake.polling import PollResult
from monitor.intake.workspace import workspace
from monitor.records.batches import DatabaseTable
from monitor.storage import arrivals, ratings
from tests.support.intake import IntakeSite

SOURCE = {"kind": "duckdb", "path": "platform.duckdb", "table": "ratings"}
CREATE = "CREATE TABLE ratings AS SELECT 'e' || range AS response_id, 'a' AS rater_id, 3 AS score FROM range(10)"
PLATFORM = """
import duckdb, sys
db = duckdb.connect(sys.argv[1])
while True:
    db.execute(input("ready\\n"))
"""
REWRITE = """CREATE OR REPLACE TABLE ratings AS
    SELECT 'e' || range AS response_id, 'a' AS rater_id, {} AS score FROM range(5000); CHECKPOINT"""


def program(source, path):
    """Start a program that has said that it is ready, and ends when its input is closed."""
    process = subprocess.Popen([sys.executable, "-c", source, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


@pytest.fixture
def site(tmp_path):
    site = IntakeSite(tmp_path, source=SOURCE)
    site.write(CREATE)
    assert site.poll() == PollResult(taken=10)
    return site


@pytest.fixture
def platform(site):
    """Has a program that never closes the file carry out some SQL."""

    def execute(sql):
        process.stdin.write(f"{' '.join(sql.split())}\n".encode())
        process.stdin.flush()
        assert process.stdout.readline()

    with program(PLATFORM, site.platform) as process:
        yield execute
        process.kill()


def test_commits_are_read_from_the_log_and_an_open_transaction_is_not(site, platform):
    platform("INSERT INTO ratings VALUES ('new', 'a', 1); BEGIN; UPDATE ratings SET score = 5")
    assert site.poll() == PollResult(taken=1)
    platform("COMMIT")
    assert site.poll() == PollResult(taken=11)
    platform("CHECKPOINT")
    assert site.poll() == PollResult()


def test_a_file_that_is_held_open_can_be_copied_for_ingest(site, platform):
    platform("INSERT INTO ratings VALUES ('new', 'a', 1)")
    copy_database(site.platform, site.folder / "copy")
    with duckdb.connect(site.folder / "copy") as copy:
        assert copy.execute("SELECT count(*) FROM ratings").fetchall() == [(11,)]


def test_blocks_that_are_overwritten_during_a_read_are_never_taken_and_a_later_read_outlasts_them(site, platform):
    platform(REWRITE.format(0))
    outcomes = []
    for score in range(0, 24, 4):
        try:
            with workspace("platform") as space, attached(space, DatabaseTable(site.platform)) as table:
                for later in range(1, 5):
                    platform(REWRITE.format(score + later))
                found = space.all(f"SELECT count(DISTINCT response_id), min(score), max(score) FROM {table}")
            outcomes.append(found == [(5000, score, score)])
        except images.OverwrittenError:
            outcomes.append(None)
    assert (outcomes[0], outcomes[-1], False in outcomes) == (None, True, False)


def test_the_platforms_other_tables_are_not_read(site, platform, monkeypatch):
    platform("CREATE TABLE essays AS SELECT hash(range) AS words FROM range(1000000); CHECKPOINT")
    sizes, read = [], images.Image.read
    monkeypatch.setattr(images.Image, "read", lambda image, start, size: sizes.append(size) or read(image, start, size))
    assert site.poll() == PollResult()
    assert 0 < sum(sizes) < site.platform.stat().st_size / 5


def test_only_committed_states_are_read_beside_a_writer_that_checkpoints_after_every_commit(tmp_path):
    live_database.create(tmp_path / "platform.duckdb", gigabytes=0.002, ratings=20_000)
    polls, checkpoints = live_database.follow(tmp_path, checkpoint_seconds=0, polls=12, poll_seconds=0.05)
    assert all(result.locked if result.problem else is_committed for result, _, is_committed, _ in polls)
    assert checkpoints > 1
    assert polls[-1][1] > 20_000


def test_a_file_that_has_been_cut_short_changes_nothing(site):
    site.platform.write_bytes(site.platform.read_bytes()[:100_000])
    assert "cut short" in site.poll().problem
    assert ratings.count(site.store) == 10


def test_a_writer_that_never_retries_is_never_shut_out(site):
    source = """
import duckdb, sys, time
print(flush=True)
for n in range(10, 40):
    with duckdb.connect(sys.argv[1]) as db:
        db.execute("INSERT INTO ratings VALUES (?, 'a', 3)", [n])
    time.sleep(0.02)
"""
    with program(source, site.platform) as writer:
        while writer.poll() is None:
            result = site.poll()
            assert result.problem is None or result.locked
    site.poll()
    assert (writer.returncode, ratings.count(site.store)) == (0, 40)


STEPS = st.one_of(
    st.builds(
        "INSERT INTO ratings VALUES ('e{}', 'a', {})".format, st.integers(8, 11), st.sampled_from([3, 4, "NULL"])
    ),
    st.builds("UPDATE ratings SET score = {} WHERE response_id = 'e{}'".format, st.integers(2, 4), st.integers(8, 11)),
    st.builds("DELETE FROM ratings WHERE response_id = 'e{}'".format, st.integers(8, 11)),
    st.just("INSERT INTO ratings VALUES ('', 'a', 3)"),
)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.lists(st.lists(STEPS, min_size=1, max_size=3), min_size=2, max_size=4))
@example([[f"INSERT INTO ratings VALUES ('e0', 'a', {score})"] for score in (4, 3, 5)])
@example([["UPDATE ratings SET score = 2 WHERE response_id = 'e0'", "INSERT INTO ratings VALUES ('e0', 'a', 5)"]])
def test_reading_only_a_tables_end_gives_what_reading_all_of_it_does(tmp_path_factory, polls):
    """A query is always read in full."""
    folder = tmp_path_factory.mktemp("platform")
    query = {"kind": "duckdb", "path": "platform.duckdb", "query": "FROM ratings"}
    by_end, in_full = IntakeSite(folder, source=SOURCE), IntakeSite(folder, source=query)
    for steps in [[CREATE], *polls]:
        by_end.write("; ".join(steps))
        assert by_end.poll() == in_full.poll()
        for stored in ("rating_versions", "(SELECT row, reason FROM rejected_rows)"):
            listing = f"SELECT COLUMNS(lambda name: name != 'feed') FROM {stored} ORDER BY ALL"
            assert by_end.store.query(listing) == in_full.store.query(listing)


def test_a_table_that_has_only_grown_has_just_its_new_rows_compared(site, platform, monkeypatch):
    compared, among = [], snapshots._among
    monkeypatch.setattr(snapshots, "_among", lambda rows, known: compared.append(len(rows)) or among(rows, known))
    platform("INSERT INTO ratings VALUES ('new', 'a', 2)")
    assert site.poll() == PollResult(taken=1)
    assert set(compared) == {1}


def test_a_pools_own_cut_score_does_not_have_the_table_read_again(site):
    site.restart(scale={"pools": {"P1": {"cut_score": 3}}})
    site.poll()
    assert arrivals.latest(site.store) == 1
