import os
import re
import signal
import subprocess

import httpx

from tests.support.service import COMMAND


def start_demo(folder):
    environment = os.environ | {"TMPDIR": str(folder)}
    return subprocess.Popen([*COMMAND, "demo"], stdout=subprocess.PIPE, text=True, env=environment)


def test_the_demo_finds_what_was_planted_then_ends_and_cleans_up(tmp_path):
    lines = []
    with start_demo(tmp_path) as demo:
        for line in demo.stdout:
            lines.append(line)
            if address := re.search(r"dashboard is at (\S+)", line):
                assert httpx.get(address[1], trust_env=False, timeout=60).status_code == 200
    assert demo.returncode == 0
    live, planted = "".join(lines).split("What had been planted")
    alerts = set(re.findall(r"^ALERT (\w+) (R\d+)", live, re.MULTILINE))
    assert {rater for _, rater in alerts} == {"R0001", "R0002", "R0003", "R0004"}
    assert ("drf_severity", "R0001") in alerts
    assert "not found" not in planted
    assert not list(tmp_path.iterdir())


def test_ctrl_c_ends_the_demo_and_cleans_up(tmp_path):
    with start_demo(tmp_path) as demo:
        next(line for line in demo.stdout if "dashboard is at" in line)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    assert not list(tmp_path.glob("rater-monitor-demo-*"))
