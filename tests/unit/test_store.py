import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import pytest

from monitor.errors import StoreBusyError, StoreError
from monitor.storage import store as store_module
from monitor.storage.store import Store, latest_format, log_of, read_format


@pytest.fixture
def path(tmp_path):
    return tmp_path / "monitor.duckdb"


@pytest.fixture
def add_migration(tmp_path, monkeypatch):
    """Play a later release, whose format is the next number."""
    folder = shutil.copytree(store_module.MIGRATIONS, tmp_path / "migrations")
    monkeypatch.setattr(store_module, "MIGRATIONS", folder)

    def add(sql):
        step = folder / str(latest_format() + 1)
        step.mkdir()
        (step / "change.sql").write_text(sql)

    return add


def write(store, sql):
    with store.transaction() as cursor:
        cursor.execute(sql)


def fingerprint(folder):
    return {file.name: (file.read_bytes(), file.stat().st_mtime_ns, file.stat().st_mode) for file in folder.iterdir()}


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_the_store_and_its_log_are_private_whatever_the_umask(path):
    before = os.umask(0)
    try:
        with Store(path) as store:
            store.cursor().execute("CHECKPOINT")
            write(store, "CREATE TABLE notes AS SELECT 1")
            assert [file.stat().st_mode & 0o777 for file in (path, log_of(path))] == [0o600, 0o600]
        path.chmod(0o644)
        Store(path).close()
        assert path.stat().st_mode & 0o777 == 0o600
    finally:
        assert os.umask(before) == 0


def test_a_newer_store_is_refused_untouched_with_its_log(path):
    Store(path).close()
    crash = f"import duckdb, os; c = duckdb.connect('{path}'); c.sql('UPDATE store_format SET version=99'); os._exit(0)"
    subprocess.run([sys.executable, "-c", crash], check=True)
    before = fingerprint(path.parent)
    assert log_of(path).name in before
    with pytest.raises(StoreError, match="has format 99"):
        Store(path)
    assert fingerprint(path.parent) == before


@pytest.mark.parametrize("name", ["platform.duckdb", "ratings.csv", "platform.sqlite"])
def test_a_foreign_file_is_refused_untouched(tmp_path, name):
    path = tmp_path / name
    if path.suffix == ".csv":
        path.write_text("response_id,rater_id,score\n1,2,3\n")
    else:
        (duckdb if path.suffix == ".duckdb" else sqlite3).connect(path).execute("CREATE TABLE ratings (score INT)")
    before = fingerprint(tmp_path)
    with pytest.raises(StoreError, match=name):
        Store(path)
    assert fingerprint(tmp_path) == before


def test_a_damaged_store_is_refused_with_a_message(path):
    Store(path).close()
    whole = path.read_bytes()
    path.write_bytes(whole[:12288].ljust(len(whole), b"x"))
    with pytest.raises(StoreError, match="Corrupt"):
        Store(path)


def test_damage_that_only_a_query_meets_gets_a_message(path):
    with Store(path) as store, store.transaction() as cursor:
        cursor.execute("CREATE TABLE filler AS SELECT hash(range) FROM range(300000)")
    whole = bytearray(path.read_bytes())
    whole[len(whole) // 2] ^= 0xFF
    path.write_bytes(whole)
    store = Store(path)
    with pytest.raises(StoreError, match=r"is damaged.*Corrupt"), store:
        store.query("FROM filler")


def test_a_store_whose_creation_was_cut_short_opens(path):
    path.touch()
    path.with_name(f"{path.name}.new").write_bytes(b"half a header")
    Store(path).close()
    assert read_format(path) == latest_format()


def test_a_store_open_elsewhere_is_busy(path):
    with Store(path):
        code = "import sys, pathlib, monitor.storage.store as s; s.Store(pathlib.Path(sys.argv[1]))"
        assert (
            StoreBusyError.__name__
            in subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True).stderr
        )


def test_migrations_are_numbered_from_one_without_gaps():
    assert {folder.name for folder in store_module.MIGRATIONS.iterdir()} == {str(n + 1) for n in range(latest_format())}


def test_migrations_run_once_in_order_and_keep_the_data(path, add_migration):
    with Store(path) as store:
        write(store, "CREATE TABLE notes AS SELECT 1 AS number")
    add_migration("UPDATE notes SET number = number + 1")
    add_migration("UPDATE notes SET number = number * 10")
    for _ in range(2):
        with Store(path) as store:
            assert store.query("FROM notes") == [{"number": 20}]
    assert read_format(path) == latest_format()


def test_a_migration_that_fails_changes_nothing(path, add_migration):
    with Store(path) as store:
        write(store, "CREATE TABLE notes AS SELECT 1 AS number")
    before = latest_format()
    add_migration("UPDATE notes SET number = 2; SELECT * FROM no_such_table")
    with pytest.raises(StoreError, match=f"format {before + 1}"):
        Store(path)
    assert read_format(path) == before
    with duckdb.connect(path) as connection:
        assert connection.sql("FROM notes").fetchall() == [(1,)]


def test_an_error_undoes_the_outer_transaction_too():
    store = Store(None)
    write(store, "CREATE TABLE notes (number INT)")

    def fail_after_writing():
        with store.transaction():
            write(store, "INSERT INTO notes VALUES (1)")
            raise KeyError

    with pytest.raises(KeyError):
        fail_after_writing()
    assert store.query("FROM notes") == []


@pytest.mark.parametrize("failing", ["log", "checkpoint"])
def test_writing_carries_on_after_a_full_disk(path, failing):
    insert = "INSERT INTO notes SELECT md5(range::TEXT) FROM range(5000)"
    with Store(path) as store, ThreadPoolExecutor(1) as other_thread:

        def count():
            return other_thread.submit(store.query, "SELECT count(*) AS n FROM notes").result()[0]["n"]

        write(store, "CREATE TABLE notes (text VARCHAR)")
        write(store, insert)
        assert count() == 5000
        if failing == "checkpoint":
            store.cursor().execute("SET checkpoint_threshold = '1KB'")
        with files_limited_to(10_000), pytest.raises(StoreError, match="cannot be written"):
            write(store, insert)
        assert count() == 5000
        write(store, insert)
    with Store(path) as store:
        assert store.query("SELECT count(*) AS n FROM notes") == [{"n": 10_000}]


def test_a_copy_keeps_rows_keys_and_sequences(path, tmp_path):
    copy = tmp_path / "the director's copy.duckdb"
    with Store(path) as store:
        write(store, "CREATE SEQUENCE ids; CREATE TABLE notes (id INT PRIMARY KEY DEFAULT nextval('ids'))")
        write(store, "INSERT INTO notes DEFAULT VALUES")
        with files_limited_to(20_000), pytest.raises(StoreError, match="cannot be copied"):
            store.copy_to(tmp_path / "no room.duckdb")
        store.copy_to(copy)
    with Store(copy) as store:
        write(store, "INSERT INTO notes DEFAULT VALUES")
        assert store.query("FROM notes ORDER BY id") == [{"id": 1}, {"id": 2}]
        with pytest.raises(duckdb.ConstraintException):
            write(store, "INSERT INTO notes VALUES (1)")
