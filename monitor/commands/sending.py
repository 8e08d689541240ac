"""Hands a file to whichever process has the store."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from monitor.commands.control import call
from monitor.commands.intake import ingest
from monitor.errors import IntakeError
from monitor.intake.database import copy_database, is_database
from monitor.intake.formats import first_bytes, save_pipe
from monitor.intake.workspace import check_size
from monitor.loading.plugins import Plugins
from monitor.records.batches import Holds
from monitor.settings import Settings
from monitor.settings.intake import IntakeSections
from monitor.storage.locks import scratch_folder


def send_file(settings: Settings, plugins: Plugins, path: Path, holds: Holds, overwrite: bool) -> dict[str, Any]:
    with _private_copy(path, settings) as copy:
        arguments = {"path": copy, "name": str(path), "holds": holds, "overwrite": overwrite}
        return call(settings, plugins, ingest, reading=reading_settings(settings), **arguments)


def reading_settings(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=set(IntakeSections.model_fields))


@contextmanager
def _private_copy(path: Path, settings: Settings) -> Iterator[Path]:
    """The service may have no right to read the caller's files."""
    if path.resolve() == settings.store.path.resolve():
        raise IntakeError(f"{path} is the monitor's own store, and cannot be a source of ratings.")
    with scratch_folder(settings.store.path) as folder:
        copy = folder / "ratings"
        try:
            if path.is_fifo():
                save_pipe(path, copy)
            elif is_database(first_bytes(path)):
                copy_database(path, copy)
            else:
                check_size(path, path.stat().st_size, settings.intake)
                shutil.copyfile(path, copy)
        except OSError as error:
            raise IntakeError(f"{path} cannot be taken in: {error.strerror}.") from None
        yield copy
