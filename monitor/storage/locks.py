"""Decides which process has the store. The system frees a lock when its holder dies, so none is ever stale."""

import fcntl
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from monitor.errors import StoreError

ABANDONED_SECONDS = 24 * 60 * 60


def run_folder(store: Path) -> Path:
    """Return the private folder beside the store, which holds the locks and the service's socket."""
    store = store.resolve()
    return store.with_name(f"{store.name}.run")


@contextmanager
def try_lock(store: Path, name: Literal["store", "service"]) -> Iterator[bool]:
    """Hold a lock if it is free, and yield whether it was.

    Whoever has the store open holds `store`. A service holds `service` from before that until it ends.
    """
    with _using(store) as folder:
        file = (folder / f"{name}.lock").open("a")
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        except BlockingIOError:
            held = False
        yield held


@contextmanager
def scratch_folder(store: Path) -> Iterator[Path]:
    """Lend a folder in which a command and the service can hand each other files."""
    with _using(store) as folder:
        for earlier in folder.glob("scratch-*"):  # a command that is killed leaves its folder behind
            with suppress(FileNotFoundError):
                if time.time() - earlier.stat().st_mtime > ABANDONED_SECONDS:
                    shutil.rmtree(earlier)
        scratch = tempfile.TemporaryDirectory(dir=folder, prefix="scratch-")
    with scratch as name:
        yield Path(name)


@contextmanager
def _using(store: Path) -> Iterator[Path]:
    folder = run_folder(store)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        yield folder
    except OSError as error:
        raise StoreError(
            f"The store {store} cannot be used: {error.strerror} ({error.filename}). "
            "Check store.path, and run the command as the user who owns the store."
        ) from None
