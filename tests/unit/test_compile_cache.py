import bz2
import os
import subprocess
import sys

import pytest

from monitor.inference import compiled

SCRIPT = """
import jax, monitor.inference
jax.monitoring.register_event_listener(lambda event, **_: print(event.rpartition("/")[2]))
jax.jit(jax.numpy.sin)(0.0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache folder the XDG way")
def test_an_entry_that_was_cut_short_is_written_again_without_a_warning(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}

    def was_found():
        command = [sys.executable, "-W", "error::UserWarning", "-c", SCRIPT]
        return b"cache_hits" in subprocess.check_output(command, env=environment | {"XDG_CACHE_HOME": str(tmp_path)})

    assert not was_found()
    for entry in tmp_path.glob("rater-monitor/compiled/*"):
        os.truncate(entry, entry.stat().st_size // 2)
    assert (was_found(), was_found()) == (False, True)


def test_the_cache_keeps_to_its_limit_and_keeps_what_is_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "MOST_BYTES", 10_000)
    cache = compiled.DiskCache(tmp_path)
    cache.put("in use", b"code")
    for number in range(60):
        cache.put(str(number), bytes(500))
        os.utime(next(tmp_path.glob(f"{number}-*")), (number, number))
        assert cache.get("in use") == b"code"
        assert sum(entry.stat().st_size for entry in tmp_path.iterdir()) <= 10_000
    assert (cache.get("0"), cache.get("59")) == (None, bytes(500))


def test_a_python_that_compresses_otherwise_is_not_given_this_ones_entries(tmp_path, monkeypatch):
    cache = compiled.DiskCache(tmp_path)
    cache.put("key", b"code")
    monkeypatch.setattr(compiled.compilation_cache, "compress_executable", bz2.compress)
    assert cache.get("key") is None
