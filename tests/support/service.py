"""A folder with settings, a platform's database and a store, and the real service running on it in its own process."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import tomlkit
from prometheus_client.parser import text_string_to_metric_families

from monitor.cli.demo.platform import append
from tests.support.commands import END_THE_PROCESS, invoke_json
from tests.support.receivers import HOST, free_port, wait_until

PATIENCE = 400
COMMAND = [sys.executable, "-m", "monitor"]


class Site:
    def __init__(self, folder, **sections):
        self.folder, self.port, self.process = folder, free_port(), None
        self.config, self.store = folder / "config.toml", folder / "monitor.duckdb"
        self.platform, self.output = folder / "platform.duckdb", folder / "output.txt"
        self.settings = {
            "source": {"kind": "duckdb", "path": self.platform.name, "table": "ratings"},
            "schedule": {"poll_seconds": 0.2},
            "web": {"port": self.port},
            "digest": {"enabled": False},
        }
        self.configure(**sections)

    def configure(self, **sections):
        """Replace whole sections of the settings; None removes one."""
        self.settings = {name: keys for name, keys in (self.settings | sections).items() if keys is not None}
        self.config.write_text(tomlkit.dumps(self.settings))

    def add_plugin(self, source):
        (self.folder / "plugins").mkdir(exist_ok=True)
        (self.folder / "plugins" / "extra.py").write_text(source)
        self.configure(plugins={"folder": "plugins"})

    def feed(self, table):
        append(self.platform, table)

    def command(self, *arguments, status=0):
        command = [*COMMAND, *map(str, arguments), "--config", self.config]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == status, result.stderr
        assert status == 0 or "Traceback" not in result.stderr, result.stderr
        return result

    def ask(self, *arguments, status=0):
        if arguments[0] in END_THE_PROCESS:
            return json.loads(self.command(*arguments, "--format", "json", status=status).stdout)
        return invoke_json(*arguments, "--config", self.config, status=status)

    def start(self):
        with self.output.open("a") as output:
            self.process = subprocess.Popen([*COMMAND, "run", "--config", self.config], stdout=output, stderr=output)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(30) == 0, self.log

    def reload(self, sign, **sections):
        """Change the settings, send SIGHUP, and wait for `sign` to appear in the log once more."""
        seen = self.log.count(sign)
        self.configure(**sections)
        self.process.send_signal(signal.SIGHUP)
        self.wait_until(lambda: self.log.count(sign) > seen)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @contextmanager
    def running(self):
        """Start the service, wait until it has the store, and in the end check that it stops cleanly."""
        starts = self.log.count("] started")
        self.start()
        try:
            self.wait_until(lambda: self.log.count("] started") > starts)
            yield
            self.stop()
        finally:
            self.kill()

    def wait_until(self, condition):
        def holds():
            assert self.process.poll() is None, self.log
            return condition() or time.sleep(0.1)

        try:
            return wait_until(holds, PATIENCE)
        except AssertionError as error:
            error.add_note(self.log[-5000:])
            raise

    @property
    def log(self):
        return self.output.read_text() if self.output.exists() else ""

    def get(self, path, **headers):
        """Return the dashboard's reply, or None while it is not listening."""
        with suppress(httpx.TransportError):
            return _client.get(f"http://{HOST}:{self.port}{path}", headers=headers)

    def metric(self, name, **labels):
        """Return the sum of a metric's samples that have these labels; NaN if /metrics does not answer."""
        reply = self.get("/metrics")
        if reply is None or reply.is_error:
            return float("nan")
        samples = (sample for family in text_string_to_metric_families(reply.text) for sample in family.samples)
        name = f"rater_monitor_{name}"
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    def settle(self, ratings):
        """Wait until the store has this many ratings, all have been judged, and nothing waits to be delivered."""
        self.wait_until(lambda: self.metric("ratings") == ratings)
        self.wait_for_runs("cycle")
        self.wait_until(lambda: self.metric("refits_pending") == 0)
        self.wait_until(lambda: self.metric("deliveries", state="waiting") == 0)

    def wait_for_runs(self, job, count=1):
        """Wait for runs of a job that begin from now on."""
        self.wait_until(lambda: self.get("/healthz"))
        before = self.metric("job_runs_total", task=job)
        self.wait_until(lambda: self.metric("job_runs_total", task=job) > before + count)


_client = httpx.Client(trust_env=False, timeout=60)
