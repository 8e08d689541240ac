"""Looks after compiled code, on disk and in memory."""
# mypy: allow-untyped-calls

import os
import zlib
from contextlib import suppress
from pathlib import Path

import jax
from jax._src import compilation_cache
from platformdirs import user_cache_path

MOST_MEMORY_MAPS = 50_000
"""Each compiled function holds hundreds. Linux allows a process 65,530 by default, and past that XLA crashes."""
MOST_BYTES = 500_000_000
FOR_SMALL_ARRAYS = {"xla_cpu_experimental_ynn_fusion_type": "", "xla_cpu_use_fusion_emitters": False}
"""Compiler options. On arrays of a few thousand numbers, plain loops run sooner than XLA's library kernels."""
ON_ONE_CORE = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}
"""Compiler options for code that several threads run at once. Sharing each loop among the cores would add cost, and
so would XLA's library kernels for anything but matrix products."""


class DiskCache:
    """Takes the place of JAX's own cache, which keeps an entry that a kill cut short and warns of it for ever.

    An entry starts with a checksum. One that fails it counts as absent, and is written again.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder
        self._room = 0
        """How many more bytes may be written before the folder is measured again."""

    def get(self, key: str) -> bytes | None:
        with suppress(OSError):
            entry = self._file(key).read_bytes()
            if entry[4:] and entry[:4] == _checksum(entry[4:]):
                with suppress(OSError):
                    os.utime(self._file(key))
                return entry[4:]
        return None

    def put(self, key: str, value: bytes) -> None:
        with suppress(OSError):  # on a full disk, the code is compiled again next time
            self._room -= self._file(key).write_bytes(_checksum(value) + value)
            if self._room < 0:
                self._evict()

    def _file(self, key: str) -> Path:
        """JAX compresses with zstd where Python has it, and else with zlib. Neither can read the other's entries."""
        return self._path / f"{key}-{_checksum(compilation_cache.compress_executable(b'')).hex()}"

    def _evict(self) -> None:
        """Keep the most recently used entries, up to nine tenths of the limit."""
        entries = [(file.stat(), file) for file in self._path.iterdir() if file.is_file()]
        total = 0
        for status, file in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            total += status.st_size
            if total > 0.9 * MOST_BYTES:
                file.unlink(missing_ok=True)
        self._room = MOST_BYTES // 10


def _checksum(value: bytes) -> bytes:
    return zlib.crc32(value).to_bytes(4)


def keep_on_disk() -> None:
    """Cache compiled code. It gets executed, so the folder must be the user's own, and closed to others."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        with suppress(OSError):
            folder = user_cache_path("rater-monitor") / "compiled"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.stat()
            private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
            if private and os.access(folder, os.W_OK):
                jax.config.update("jax_compilation_cache_dir", str(folder))
                # JAX has no public way to supply a cache. The package pins its minor version.
                compilation_cache.get_file_cache = lambda path: (DiskCache(Path(path)), path)  # type: ignore[assignment,return-value]
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def make_room(event: str, duration_secs: float, **details: str | int) -> None:
    """After a compile, drop all code from memory if there is too much. It is loaded again as it is needed."""
    if event.endswith("backend_compile_duration"):
        with suppress(OSError):
            if Path("/proc/self/maps").read_bytes().count(b"\n") > MOST_MEMORY_MAPS:
                jax.clear_caches()
