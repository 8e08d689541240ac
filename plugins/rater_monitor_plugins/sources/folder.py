"""A folder into which the scoring platform drops files."""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import NonNegativeFloat

from monitor.api import Batch, Holds, IntakeError, LocalPath, Section

LINE_FORMATS = {".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson"}
FORMATS = {*LINE_FORMATS, ".json", ".xlsx", ".xlsm", ".xls", ".ods", ".parquet"}
SUBFOLDERS: dict[Holds, str] = {"ratings": "", "expert": "expert", "groups": "groups"}


class FolderSettings(Section):
    path: LocalPath
    settle_seconds: NonNegativeFloat = 2
    """How long a file must have been left alone."""
    unfinished_seconds: NonNegativeFloat = 60
    """The same, for text that stops in the middle of a line."""


class FolderSource:
    """Takes each file that is dropped in a folder, once it is finished. Files are left where they are."""

    def __init__(self, settings: FolderSettings) -> None:
        self._settings = settings
        self._is_first_poll = True

    def poll(self, bookmarks: Mapping[str, str]) -> Iterator[Batch]:
        if not self._settings.path.is_dir():
            raise IntakeError(f"The drop folder {self._settings.path} is missing.")
        waiting = self._waiting(bookmarks)
        if waiting and self._is_first_poll:  # which may be the only one
            age = time.time() - max(state.st_ctime for _, _, _, state in waiting)
            time.sleep(max(0, min(self._settings.settle_seconds - max(age, 0), 10)))
        self._is_first_poll = False
        written = (int(version.split()[-1]) for version in bookmarks.values())
        latest_taken = max((moment for moment in written if moment <= time.time_ns()), default=0)
        for name, path, holds, state in waiting:
            if self._is_finished(path, state):
                yield Batch(name, path, holds, bookmark=_version(state), is_late=state.st_mtime_ns < latest_taken)

    def _waiting(self, bookmarks: Mapping[str, str]) -> list[tuple[str, Path, Holds, os.stat_result]]:
        """Return the files that are new or have changed, oldest first."""
        found = []
        for holds, subfolder in SUBFOLDERS.items():
            folder = self._settings.path / subfolder
            for path in folder.iterdir() if folder.is_dir() else ():
                if path.suffix.lower() in FORMATS and not path.name.startswith((".", "~")) and path.is_file():
                    with suppress(FileNotFoundError):
                        name, state = f"{subfolder}/{path.name}".lstrip("/"), path.stat()
                        if state.st_size and bookmarks.get(name) != _version(state):
                            found.append((name, path, holds, state))
        return sorted(found, key=lambda file: (file[3].st_mtime_ns, file[0]))

    def _is_finished(self, path: Path, state: os.stat_result) -> bool:
        age = abs(time.time() - state.st_ctime)
        try:
            with path.open("rb") as file:
                if _version(os.fstat(file.fileno())) != _version(state) or _is_open_for_writing(file.fileno()):
                    return False
                file.seek(max(0, state.st_size - 4))
                ends_line = file.read().rstrip(b"\0").endswith((b"\n", b"\r"))
        except OSError as error:
            return not isinstance(error, FileNotFoundError)  # so that the monitor says why it cannot be read
        if path.suffix.lower() in LINE_FORMATS and not ends_line:
            return age >= self._settings.unfinished_seconds
        return age >= self._settings.settle_seconds


def _version(state: os.stat_result) -> str:
    return f"{state.st_size} {state.st_mtime_ns}"


def _is_open_for_writing(descriptor: int) -> bool:
    """Linux tells a file's owner, by refusing a lease. Elsewhere we rely on the file's age."""
    if sys.platform == "linux":
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # harmless, if a writer turns up meanwhile
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
