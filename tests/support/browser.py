"""Real programs that people use with the dashboard."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


def installed(program):
    """Return a program's path. Without it the test is skipped, except in CI."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin")
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program} on the PATH")


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=installed("chromium"), args=["--disable-background-networking"]
        )
