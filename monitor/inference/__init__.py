"""Modes, samplers and diagnostics for any log density. Importing this package sets JAX up."""
# mypy: allow-untyped-calls

import os
from contextlib import suppress

import jax
from platformdirs import user_cache_path


def _keep_compiled_code() -> None:
    """Cache compiled code on disk. It gets executed, so the folder must be the user's own, and closed to others."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        with suppress(OSError):
            folder = user_cache_path("rater-monitor") / "compiled"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = folder.stat()
            private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)
            if private and os.access(folder, os.W_OK):
                jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


jax.config.update("jax_enable_x64", True)
_keep_compiled_code()
