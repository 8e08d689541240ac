"""Each run is a process of its own, on a copy of a package that stands for the built-in plugins."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import numpy as np, {package}.model
from monitor.inference.traces import kept_jit
from rater_monitor_plugins import apply
print(*[kept_jit(1)(apply)({package}.model.density, {{"x": np.ones(size)}}).sum() for size in (2, 3)])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache folder the XDG way")
@pytest.mark.parametrize(("package", "is_kept"), [("rater_monitor_plugins", True), ("third_party", False)])
def test_only_our_own_code_is_spared_tracing_and_only_until_it_changes(tmp_path, package, is_kept):
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    for name in ("rater_monitor_plugins", "third_party"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("def apply(function, given): return function(given['x'])")

    def printed(factor):
        (tmp_path / package / "model.py").write_text(f"def density(x): print('traced'); return {factor} * x")
        command = [sys.executable, "-B", "-c", SCRIPT.format(package=package)]
        cache = {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        return subprocess.check_output(command, env=environment | cache, cwd=tmp_path, text=True).split()

    assert printed(2) == ["traced", "traced", "4.0", "6.0"]
    assert printed(2) == ["traced"] * (0 if is_kept else 2) + ["4.0", "6.0"]
    if is_kept:
        assert printed(3) == ["traced", "traced", "6.0", "9.0"]
