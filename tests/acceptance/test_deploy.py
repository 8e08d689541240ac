import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.receivers import HttpReceiver

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_systemd_accepts_the_unit_and_rates_it_as_confined(tmp_path):
    if not shutil.which("systemd-analyze"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs systemd-analyze")
    unit = tmp_path / "rater-monitor.service"
    # systemd checks that the program exists, and here it is installed elsewhere.
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/rater-monitor/bin/rater-monitor", sys.executable))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=True)
    assert unit.name not in verified.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit], check=True)


def test_the_image_runs_as_a_user_and_copies_only_what_exists():
    lines = [line.split() for line in (DEPLOY / "Dockerfile").read_text().splitlines() if line]
    assert [words[1] for words in lines if words[0] == "USER"] == ["10001:10001"]
    copied = [name for words in lines if words[0] == "COPY" and "--from" not in words[1] for name in words[1:-1]]
    assert copied
    assert all((DEPLOY.parent / name).exists() for name in copied)


def test_the_images_health_check_goes_past_a_proxy():
    command = json.loads(re.search(r"HEALTHCHECK.*?CMD (\[.*?])\n", (DEPLOY / "Dockerfile").read_text(), re.DOTALL)[1])
    with HttpReceiver() as service, HttpReceiver() as proxy:
        script = command[-1].replace("http://127.0.0.1:8750/healthz", service.url)
        environment = {"http_proxy": proxy.url}
        for status in (200, 503):
            service.reply.status = status
            checked = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
            assert checked.returncode == (status != 200)
    assert (len(service.requests), proxy.requests) == (2, [])
