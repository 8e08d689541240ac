import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from monitor.commands.backup import back_up, restore
from monitor.errors import StoreError
from monitor.loading.settings import check_settings
from monitor.storage.store import Store, log_of


@pytest.fixture
def loaded(tmp_path):
    settings, plugins = check_settings({}, tmp_path)
    with Store(settings.store.path) as store, store.transaction() as cursor:
        cursor.execute("CREATE TABLE debits (amount INT); CREATE TABLE credits (amount INT)")
    return settings, plugins


def transfer(store):
    with store.transaction() as cursor:
        cursor.execute("INSERT INTO debits VALUES (1); INSERT INTO credits VALUES (1)")


def totals(path):
    with duckdb.connect(path, read_only=True) as connection:
        return connection.execute("SELECT (SELECT count(*) FROM debits), (SELECT count(*) FROM credits)").fetchone()


def test_copies_made_during_writes_are_each_of_one_moment(loaded, tmp_path):
    copies, done = [tmp_path / f"{number}.duckdb" for number in range(4)], threading.Event()
    with Store(loaded[0].store.path) as store:

        def keep_writing():
            while not done.is_set():
                transfer(store)

        writer = threading.Thread(target=keep_writing)
        writer.start()
        try:
            with ThreadPoolExecutor(2) as backups:
                list(backups.map(store.copy_to, copies))
        finally:
            done.set()
            writer.join()
    found = [totals(copy) for copy in copies]
    assert len(set(found)) > 1
    assert all(debits == credits for debits, credits in found)


def test_restoring_keeps_the_old_store_and_does_not_replay_its_log(loaded, tmp_path):
    path, backup = loaded[0].store.path, tmp_path / "backup.duckdb"
    back_up(*loaded, backup)
    with Store(path) as store:
        store.cursor().execute("PRAGMA disable_checkpoint_on_shutdown")
        transfer(store)
    assert log_of(path).exists()
    kept = restore(loaded[0], backup)
    assert (totals(path), totals(kept)) == ((0, 0), (1, 1))
    assert [file.stat().st_mode & 0o777 for file in (path, backup)] == [0o600, 0o600]


def test_a_backup_replaces_nothing_unasked(loaded, tmp_path):
    target = tmp_path / "notes.txt"
    target.write_text("keep me")
    with pytest.raises(StoreError, match="exists"):
        back_up(*loaded, target)
    with pytest.raises(StoreError, match="the store itself"):
        back_up(*loaded, loaded[0].store.path, overwrite=True)
    with pytest.raises(StoreError, match="cannot be written"):
        back_up(*loaded, tmp_path / "no such folder" / "backup.duckdb")
    assert target.read_text() == "keep me"


def test_only_a_store_can_be_restored(loaded, tmp_path):
    duckdb.connect(platform := tmp_path / "platform.duckdb").execute("CREATE TABLE ratings (score INT)").close()
    with pytest.raises(StoreError, match="some other database"):
        restore(loaded[0], platform)
    assert totals(loaded[0].store.path) == (0, 0)
