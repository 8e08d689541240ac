"""Runs the command in the test's own process, which spares it seconds of importing and tracing the models.

The `cli` fixture starts a process instead. Use that where the process matters, and once for each slow command.
"""

import json
from contextlib import chdir

from click.testing import CliRunner

from monitor.cli import main

END_THE_PROCESS = ("run", "demo", "check")
"""These end with `os._exit`, which would end the test run too."""


def invoke(*arguments, status=0, cwd="."):
    assert arguments[0] not in END_THE_PROCESS
    with chdir(cwd):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "Traceback" not in result.stderr or status == 0, result.stderr
    return result


def invoke_json(*arguments, status=0):
    return json.loads(invoke(*arguments, "--format", "json", status=status).stdout)
