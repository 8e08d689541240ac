"""A DuckDB file is read while another program writes to it."""

import subprocess
import sys

import duckdb
import pytest

from benchmarks import live_database
from monitor.intake import following, images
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


def test_a_large_table_has_its_end_read_at_each_poll_and_the_rest_from_time_to_time(site, platform, monkeypatch):
    monkeypatch.setattr(following, "LARGE_TABLE", 10)
    monkeypatch.setattr(following, "SECONDS_BETWEEN_WHOLE", 1000)
    monkeypatch.setattr(following, "COARSEST_CLOCK_NS", 0)
    platform("UPDATE ratings SET score = 1 WHERE response_id = 'e0'")
    platform("INSERT INTO ratings VALUES ('new', 'a', 2), ('e1', 'a', 3), ('', 'a', 2)")
    assert site.poll() == PollResult(taken=1, rejected=1)
    assert site.store.query("SELECT row FROM rejected_rows") == [{"row": 13}]
    assert site.poll() == PollResult()
    monkeypatch.setattr(following, "SECONDS_BETWEEN_WHOLE", 0)
    assert site.poll() == PollResult(taken=1)
    assert site.table()[0] == ("e0", "a", 1)


@pytest.mark.parametrize(
    "change", ["DELETE FROM ratings WHERE response_id = 'e3'", "ALTER TABLE ratings ADD pool TEXT"]
)
def test_a_large_table_that_has_done_more_than_grow_is_read_in_full_at_once(site, platform, monkeypatch, change):
    monkeypatch.setattr(following, "LARGE_TABLE", 10)
    monkeypatch.setattr(following, "SECONDS_BETWEEN_WHOLE", 1000)
    platform(f"{change}; UPDATE ratings SET score = 1 WHERE response_id = 'e0'")
    platform("INSERT INTO ratings (response_id, rater_id, score) VALUES ('new', 'a', 2)")
    site.poll()
    assert {("e0", "a", 1), ("new", "a", 2)} < set(site.table())


def test_a_pools_own_cut_score_does_not_have_the_table_read_again(site):
    site.restart(scale={"pools": {"P1": {"cut_score": 3}}})
    site.poll()
    assert arrivals.latest(site.store) == 1
