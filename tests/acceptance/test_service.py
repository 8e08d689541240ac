"""The service as an operator meets it: starting, stopping, reloading, and reporting on itself."""

import signal
import socket

import duckdb
import pytest

from monitor.cli.demo.platform import as_table
from monitor.simulation.windows import Design, simulate
from monitor.storage.locks import try_lock
from monitor.storage.store import log_of
from tests.support.receivers import HOST, SECRET_PATH, HttpReceiver
from tests.support.service import PATIENCE, Site

MOODY_SOURCE = """
import time
from monitor.api import Batch
from monitor.api import LocalPath
from monitor.api import Section
from monitor.api import hookimpl

class Settings(Section):
    mood: LocalPath

class Moody:
    def __init__(self, settings):
        self.mood = settings.mood

    def poll(self, bookmarks):
        mood = self.mood.read_text()
        if mood == "raise":
            raise RuntimeError("out of order")
        while mood == "hang" and self.mood.read_text() != "wake":
            time.sleep(0.05)
        if mood:
            yield Batch("moody", [{"response_id": "1", "rater_id": "A", "score": 1 if mood == "hang" else 2}])

@hookimpl
def register_sources(register):
    register("moody", Moody, Settings)
"""
LOCKED_SOURCE = """
from monitor.api import SourceLockedError, hookimpl

class Locked:
    def __init__(self, settings):
        pass

    def poll(self, bookmarks):
        raise SourceLockedError("The platform is writing.")

@hookimpl
def register_sources(register):
    register("locked", Locked)
"""


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, channels={"screen": {"kind": "console"}})
    yield site
    site.kill()


@pytest.fixture
def few_rows():
    return as_table(simulate(Design(raters=4, per_rater=2)).rows)


def alarms(site):
    return {alarm["key"]: alarm["message"] for alarm in site.ask("status")["health"]["troubles"]}


def test_commands_work_while_it_runs_and_a_second_copy_is_refused(site, few_rows):
    site.feed(few_rows)
    site.configure(schedule={"poll_seconds": 3600})
    extra = site.folder / "extra.csv"
    extra.write_text("response_id,rater_id,domain,score\nX,newcomer,ideas,3\n")
    with site.running():
        site.settle(len(few_rows))
        assert "already running" in site.command("run", status=2).stderr
        assert "already running" in site.command("run", "--once", status=2).stderr
        site.command("ingest", extra)
        site.settle(len(few_rows) + 1)
        status = site.ask("status")
        assert status["health"]["running"]
        assert "newcomer" in {rater["rater_id"] for rater in status["raters"]}
        assert site.get("/healthz").json()["status"] == "ok"
        assert site.get("/").status_code == 200
        named = [site.get(path, Host="rater-monitor:8750").status_code for path in ("/healthz", "/metrics", "/")]
        assert named == [200, 200, 400]
        assert site.ask("check")["ok"]
        assert {file.stat().st_mode & 0o077 for file in site.folder.glob("monitor.duckdb*")} == {0}
    assert not log_of(site.store).exists()
    assert site.ask("status")["ratings"] == len(few_rows) + 1


def test_it_waits_for_a_command_that_has_the_store(site):
    with try_lock(site.store, "store"):
        site.start()
        site.wait_until(lambda: "waiting for another" in site.log)
    site.wait_until(lambda: "] started" in site.log)
    site.stop()


def test_sigterm_during_start_up_ends_it_with_status_0(site):
    site.add_plugin("import time\nprint('loading', flush=True)\ntime.sleep(3600)")
    site.start()
    site.wait_until(lambda: "loading" in site.log)
    site.process.send_signal(signal.SIGHUP)
    site.stop()


def test_sigterm_does_not_wait_for_a_fit(site):
    rows = as_table(simulate(Design(raters=100, per_rater=400)).rows)
    site.feed(rows)
    with site.running():
        site.wait_until(lambda: site.metric("refits_pending") == 1)
    status = site.ask("status")
    assert status["ratings"] == len(rows)
    assert status["refits"]["rater"] < 100


def test_sighup_reloads_and_bad_settings_leave_the_old_in_force(site, few_rows):
    site.feed(few_rows)

    with HttpReceiver() as watcher, site.running():
        site.reload("reloaded the settings", health={"heartbeat_url": watcher.url, "heartbeat_seconds": 0.2})
        site.wait_until(lambda: watcher.requests)

        site.reload("TROUBLE settings", health={"heartbeat_secs": 1})
        assert "health.heartbeat_secs: unknown key" in site.log
        site.reload("takes a restart", health=None, store={"path": "another.duckdb"})
        beats = len(watcher.requests)
        site.wait_until(lambda: len(watcher.requests) > beats + 1)

        site.reload("TROUBLE_CLEARED settings", store=None)
    assert SECRET_PATH not in site.log


def test_it_tells_systemd_when_it_is_ready_and_keeps_a_plugin_that_a_reload_would_lose(site, monkeypatch):
    site.add_plugin(MOODY_SOURCE)
    site.configure(source=None)
    name = f"rater-monitor-test-{site.port}"
    monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
    monkeypatch.setenv("WATCHDOG_USEC", "2000000")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(PATIENCE)
        site.start()
        while systemd.recv(100) != b"READY=1":
            pass
        site.add_plugin("import no_such_module")
        site.reload("TROUBLE settings")
        assert [systemd.recv(100) for _ in range(2)] == [b"WATCHDOG=1"] * 2
        site.stop()
    assert "the old ones stay in force. The plugin extra" in site.log


def test_a_busy_port_does_not_stop_monitoring(site, few_rows):
    site.feed(few_rows)
    with socket.create_server((HOST, site.port)), site.running():
        site.wait_until(lambda: "TROUBLE dashboard" in site.log and "took ratings" in site.log)
        assert "Monitoring goes on" in alarms(site)["dashboard"]
    assert site.ask("status")["ratings"] == len(few_rows)


def test_once_serves_nothing_and_loads_no_model_when_nothing_is_new(site, few_rows, monkeypatch):
    site.feed(few_rows)
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    first, second = (site.command("run", "--once").stderr for _ in range(2))
    assert "waitress" not in first
    assert " jax\n" in first
    assert " jax\n" not in second
    assert site.ask("status")["ratings"] == len(few_rows)


def test_once_fails_on_a_missing_source_but_reads_one_that_is_held_open(site, few_rows):
    assert "platform.duckdb" in site.command("run", "--once", status=2).stderr
    site.feed(few_rows)
    with duckdb.connect(site.platform):
        site.command("run", "--once")
    assert site.ask("status")["ratings"] == len(few_rows)


def test_once_fails_and_sends_no_heartbeat_when_the_source_stays_locked(site):
    site.add_plugin(LOCKED_SOURCE)
    with HttpReceiver() as watcher:
        site.configure(source={"kind": "locked"}, health={"heartbeat_url": watcher.url})
        assert "left for the next run" in site.command("run", "--once").stderr
        assert len(watcher.requests) == 1
        site.configure(health={"heartbeat_url": watcher.url, "unreadable_seconds": 0})
        assert "Error: The source has been locked" in site.command("run", "--once", status=2).stderr
        assert len(watcher.requests) == 1


def test_a_source_that_raises_or_hangs_is_reported_and_outlasted(site):
    mood = site.folder / "mood"
    mood.write_text("raise")
    site.add_plugin(MOODY_SOURCE)
    site.configure(
        source={"kind": "moody", "mood": "mood"}, health={"unreadable_seconds": 0, "poll_timeout_seconds": 2}
    )
    with site.running():
        site.wait_until(lambda: "TROUBLE feed:unreadable" in site.log and "out of order" in site.log)
        mood.write_text("hang")
        site.wait_until(lambda: "did not answer" in site.log)
        mood.write_text("well")
        site.wait_until(lambda: site.metric("ratings") == 1 and "TROUBLE_CLEARED feed:unreadable" in site.log)
        mood.write_text("wake")
        site.wait_for_runs("poll", 5)
    with duckdb.connect(site.store) as store:
        assert store.sql("SELECT score FROM rating_versions").fetchall() == [(2,)]


def test_check_reports_each_part_and_takes_nothing(site, few_rows):
    with HttpReceiver() as slack:
        site.configure(channels={"leads": {"kind": "slack", "webhook_url": slack.url}, "screen": {"kind": "console"}})

        def failed(*options, status):
            return [check["name"] for check in site.ask("check", *options, status=status)["checks"] if not check["ok"]]

        assert failed(status=2) == ["source"]
        assert not slack.requests
        site.feed(few_rows)
        assert failed("--send", status=0) == []
        assert len(slack.requests) == 1
        slack.reply.status = 404
        site.add_plugin("import no_such_module")
        assert failed("--send", status=2) == ["plugins", "channel leads"]
    assert not list(site.folder.glob("monitor.duckdb*"))
