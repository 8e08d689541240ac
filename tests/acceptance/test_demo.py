import os
import re
import signal
import subprocess

import duckdb
import httpx

from monitor.cli.demo.platform import DEMO, Platform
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
    alerts = re.findall(r"^ALERT (\w+) (R\d+)", live, re.MULTILINE)
    assert alerts[0] == ("drf_severity", "R0001")
    assert live.index("ALERT") < live.index("Day 2 ends")
    assert {rater for _, rater in alerts} >= {"R0001", "R0002", "R0003", "R0004"}
    reread = sum(map(int, re.findall(r"(\d+) responses reread", live)))
    assert 500 < reread <= 0.1 * DEMO.raters * DEMO.per_rater
    assert "not found" not in planted
    assert "Alerts about anyone else: none" in planted
    assert not list(tmp_path.iterdir())


def test_ctrl_c_ends_the_demo_and_cleans_up(tmp_path):
    with start_demo(tmp_path) as demo:
        next(line for line in demo.stdout if "dashboard is at" in line)
        demo.send_signal(signal.SIGINT)
        assert demo.wait(30) == 0
    assert not list(tmp_path.glob("rater-monitor-demo-*"))


def test_the_platform_makes_only_the_second_reads_that_it_is_asked_for(tmp_path):
    platform = Platform(path := tmp_path / "platform.duckdb", DEMO, seed=0)
    platform.score_until(2)
    query = "SELECT DISTINCT response_id, rater_id, read_reason FROM ratings WHERE read_type = ? ORDER BY 1 DESC"
    with duckdb.connect(path) as database:
        (wanted, first_reader, _), (refused, _, _), *_ = database.execute(query, ["first"]).fetchall()
    platform.requests.put({"response_id": wanted, "not_by": [first_reader]})
    platform.requests.put({"response_id": refused, "not_by": [f"R{n + 1:04d}" for n in range(DEMO.raters)]})
    assert [platform.score_until(day)["second_reads"] for day in (3, 4)] == [{first_reader: 1}, {}]
    with duckdb.connect(path) as database:
        (response, reader, reason), *earlier = database.execute(query, ["second"]).fetchall()
    assert (response, reason) == (wanted, "requested")
    assert reader != first_reader
    assert {reason for _, _, reason in earlier} == {"random"}
