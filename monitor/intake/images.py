"""Shows DuckDB another program's database file as it stood at one moment, with no lock and no copy of the file.

A database is the blocks that its headers lead to, and a write-ahead log of later commits. The writer leaves those
blocks' contents alone until its next checkpoint has changed the headers, and after that it may use them again. So an
image keeps the headers and the log, and reads each block from the file when DuckDB asks for it. The block is sound if
the headers are still the same, or if the checksum that leads it is.
"""

import ctypes
import io
import os
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from fsspec import AbstractFileSystem

from monitor.records.batches import SourceLockedError
from monitor.storage.store import log_of

URL = "image://database"
HEADERS_SIZE = 3 * 4096
BLOCK_SIZE_FIELD = struct.Struct("<4136xQ")
DEFAULT_BLOCK_SIZE = 262_144
CHECKSUM_SIZE = 8
MOST_BYTES_HELD = 128_000_000
LOOKS = 20
"""How many times to try for a view of the headers, the log and the checksums that no checkpoint interrupts."""

# os.pread gives up the interpreter at each call. Beside a busy thread, thousands of calls would then take seconds.
_libc_pread = ctypes.PyDLL(None, use_errno=True).pread
_libc_pread.argtypes = (ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int64)
_libc_pread.restype = ctypes.c_ssize_t


class OverwrittenError(SourceLockedError):
    """A checkpoint got in the way of a read. The next image is better prepared for it."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} was rewritten by the platform each time that it was being read.")


@dataclass
class _History:
    """What earlier images have learned about a file."""

    is_busy: bool = False
    """A checkpoint has interrupted a read. Until then, checksums are not worth collecting."""
    checksums: list[bytes] = field(default_factory=list)
    lost_blocks: list[int] = field(default_factory=list)
    """Those that DuckDB asked the last image for after they had been overwritten."""


@lru_cache(maxsize=16)
def _history_of(path: Path) -> _History:
    return _History()


class Image:
    def __init__(self, path: Path, descriptor: int) -> None:
        self._path, self._descriptor, self._history = path, descriptor, _history_of(path)
        earlier, lost_before = self._history.checksums, self._history.lost_blocks
        self._look()
        self._history.checksums, self._history.lost_blocks = self._checksums, []
        self.failure: Exception | None = None
        """Why a read failed. DuckDB passes on only the text of the traceback."""

        # The blocks that were written lately are the ones that the next checkpoints will replace, so read them now.
        changed = [n for n, checksum in enumerate(self._checksums) if earlier and earlier[n : n + 1] != [checksum]]
        at_risk = [*lost_before, *changed][: MOST_BYTES_HELD // self._block_size]
        self._held = {number: self._sound_block(number) for number in at_risk}

    def read(self, start: int, size: int) -> bytes:
        if start < HEADERS_SIZE:
            return self._headers[start : start + size]
        first, offset = divmod(start - HEADERS_SIZE, self._block_size)
        last = (start + size - 1 - HEADERS_SIZE) // self._block_size
        try:
            return b"".join(map(self._block, range(first, last + 1)))[offset : offset + size]
        except (OSError, OverwrittenError) as error:
            self.failure = error
            raise

    def _look(self) -> None:
        """Commits that are made during a checkpoint go to a second log. They are left for a later image."""
        for _ in range(LOOKS):
            self._headers, self.log = self._pread(HEADERS_SIZE, 0), b""
            self._block_size: int = BLOCK_SIZE_FIELD.unpack(self._headers[: BLOCK_SIZE_FIELD.size])[0]
            self._block_size = self._block_size or DEFAULT_BLOCK_SIZE
            with suppress(FileNotFoundError):
                self.log = log_of(self._path).read_bytes()
            self.size = os.fstat(self._descriptor).st_size
            starts = range(HEADERS_SIZE, self.size, self._block_size) if self._history.is_busy else ()
            self._checksums = [self._pread(CHECKSUM_SIZE, start) for start in starts]
            if self._is_current():
                return
        raise OverwrittenError(self._path)

    def _block(self, number: int) -> bytes:
        if block := self._held.get(number) or self._sound_block(number):
            return block
        if self._is_current():
            raise OSError("the file has been cut short")
        self._history.is_busy = True
        self._history.lost_blocks.append(number)
        raise OverwrittenError(self._path)

    def _sound_block(self, number: int) -> bytes | None:
        block = self._pread(self._block_size, HEADERS_SIZE + number * self._block_size)
        is_sound = self._checksums[number : number + 1] == [block[:CHECKSUM_SIZE]] or self._is_current()
        return block if is_sound and len(block) == self._block_size else None

    def _is_current(self) -> bool:
        return self._pread(HEADERS_SIZE, 0) == self._headers

    def _pread(self, size: int, start: int) -> bytes:
        buffer = ctypes.create_string_buffer(size)
        if (count := _libc_pread(self._descriptor, buffer, size, start)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return buffer.raw[:count]


class _ImageFile(io.RawIOBase):
    """DuckDB's threads share one file, and each seeks and then reads, so each has a position of its own."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._positions: dict[int, int] = {}

    def seek(self, position: int, whence: int = os.SEEK_SET) -> int:
        self._positions[threading.get_ident()] = position
        return position

    def tell(self) -> int:
        return self._positions.get(threading.get_ident(), 0)

    def read(self, size: int = -1) -> bytes:
        data = self._image.read(self.tell(), size)
        self.seek(self.tell() + len(data))
        return data


class ImageFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Offers an image at `URL`, with its log. DuckDB takes no locks on such a file system."""

    protocol = "image"
    cachable = False

    def __init__(self, image: Image) -> None:
        super().__init__()
        self._image = image

    def info(self, path: str, **options: Any) -> dict[str, Any]:
        sizes = {URL: self._image.size, f"{URL}.wal": len(self._image.log)}
        if not (size := sizes.get(self.unstrip_protocol(path))):
            raise FileNotFoundError(path)
        return {"name": path, "size": size, "type": "file"}

    def _open(self, path: str, *arguments: Any, **options: Any) -> io.IOBase:
        return io.BytesIO(self._image.log) if path.endswith(".wal") else _ImageFile(self._image)
