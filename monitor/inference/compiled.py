"""Looks after compiled code, on disk and in memory."""
# mypy: allow-untyped-calls

import os
from contextlib import suppress
from pathlib import Path

import jax
from platformdirs import user_cache_path

MOST_MEMORY_MAPS = 50_000
"""Each compiled function holds hundreds. Linux allows a process 65,530 by default, and past that XLA crashes."""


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
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def make_room(event: str, duration_secs: float, **details: str | int) -> None:
    """After a compile, drop all code from memory if there is too much. It is loaded again as it is needed."""
    if event.endswith("backend_compile_duration"):
        with suppress(OSError):
            if Path("/proc/self/maps").read_bytes().count(b"\n") > MOST_MEMORY_MAPS:
                jax.clear_caches()
