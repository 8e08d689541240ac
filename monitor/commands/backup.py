"""Copies the store, and puts a copy back."""

import os
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from monitor.commands import operation
from monitor.commands.control import call
from monitor.context import Context
from monitor.errors import StoreBusyError, StoreError
from monitor.loading.plugins import Plugins
from monitor.settings import Settings
from monitor.storage.locks import scratch_folder, try_lock
from monitor.storage.store import log_of, read_format


@operation
def snapshot(context: Context, path: str) -> dict[str, Any]:
    context.store.copy_to(Path(path))
    return {}


def back_up(settings: Settings, plugins: Plugins, target: Path, overwrite: bool = False) -> None:
    """Write the store as it stands to `target`, which appears whole or not at all."""
    store = settings.store.path
    if not store.exists():
        raise StoreError(f"There is no store at {store} to back up.")
    if target.resolve() in (store.resolve(), log_of(store.resolve())):
        raise StoreError(f"{target} is the store itself. Give the backup another name.")
    if target.exists() and not overwrite:
        raise StoreError(f"{target} exists. Give the backup another name, or add --overwrite.")
    # A confined service can write only beside its store, so the copy is made there and moved on from here.
    with scratch_folder(store) as folder:
        call(settings, plugins, snapshot, path=folder / "backup.duckdb")
        _place(folder / "backup.duckdb", target)


def restore(settings: Settings, backup: Path) -> Path | None:
    """Make `backup` the store. Return where the store that it replaces has been kept, if there was one."""
    store = settings.store.path.resolve()
    if backup.resolve() == store:
        raise StoreError(f"{backup} is the store itself.")
    if not read_format(backup):
        raise StoreError(f"{backup} is an empty database, not a backup.")
    if log_of(backup).exists():
        raise StoreError(f"{backup} is not whole without {log_of(backup).name}. Use a file that `backup` wrote.")
    with try_lock(store, "store") as held:
        if not held:
            raise StoreBusyError(f"The store {store} is in use. Stop the service, then restore.")
        copy = store.with_name(f"{store.name}.new")
        _place(backup, copy)
        kept = store.with_name(f"{store.name}.replaced-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
        for file, name in ((store, kept), (log_of(store), log_of(kept))):
            if file.exists():
                file.rename(name)
        copy.rename(store)
    return kept if kept.exists() else None


def _place(source: Path, target: Path) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".rater-monitor-") as folder:
            copy = shutil.copyfile(source, Path(folder, "copy"))
            copy.chmod(0o600)
            with copy.open("rb") as file:
                os.fsync(file.fileno())
            copy.replace(target)
    except OSError as error:
        raise StoreError(f"{target} cannot be written: {error.strerror}.") from None
