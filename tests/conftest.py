import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real ratings and trials beside the checkout. CI must have it."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the real ratings in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def cli():
    """Run the command in its own process, and check its exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, "-m", "monitor", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=500, **options)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr or status == 0, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def cli_json(cli):
    return lambda *arguments: json.loads(cli(*arguments, "--format", "json").stdout)
