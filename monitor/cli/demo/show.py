"""Sets the demo up, tells the viewer what is happening, and clears it all away."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import tomlkit

from monitor.cli.common import print_table
from monitor.cli.demo.platform import demo_window
from monitor.commands.alerts import alerts
from monitor.errors import MonitorError
from monitor.service.daemon import Service
from monitor.service.signals import Signals
from monitor.settings.web import WebSettings
from monitor.simulation.windows import Window
from monitor.storage import outbox, ratings

MEANINGS = {
    "drf_severity": "harsher on group B",
    "drf_centrality": "more central on group B",
    "severity_drift": "becomes harsher on everyone",
    "discrimination_drop": "stops reading carefully",
}


class _Stopped(Exception):
    """The viewer has seen enough."""


def show(signals: Signals, seed: int, *, open_browser: bool, stay: bool) -> None:
    signals.stop_in_order()
    window = demo_window(seed)
    raters = len(set(window.rows.rater_id[~window.rows.is_criterion]))
    click.echo(f"Simulating ten days of scoring: {raters} raters, {len(window.rows):,} ratings, and some faults.")
    with suppress(_Stopped), tempfile.TemporaryDirectory(prefix="rater-monitor-demo-") as name:
        folder = Path(name)
        with _platform(folder / "platform.duckdb", seed) as platform, Service(_settings(folder), signals) as service:
            work, store = service.work, service.work.context.store
            address = work.context.settings.web.address

            def wait_until(condition: Callable[[], object]) -> None:
                while not condition():
                    if service.wait(0.2):
                        raise _Stopped
                    if platform.poll():
                        raise MonitorError("The simulated platform has failed.")
                    if faults := work.vitals.faults(work.context.settings.health.stuck_seconds):
                        raise MonitorError(" ".join(faults.values()))

            def catch_up(rows: int) -> None:
                wait_until(lambda: ratings.count(store) >= rows)
                cycles = work.vitals.jobs["cycle"]
                begun = cycles.runs + 1  # the run under way may not have seen them all
                wait_until(lambda: cycles.runs > begun and not work.vitals.refits_pending)
                wait_until(lambda: not outbox.deliveries(store, ["waiting"]))

            wait_until(lambda: work.vitals.jobs["dashboard"].runs)
            click.echo(f"The dashboard is at {address}")
            click.echo("Fitting the first two days (a first run also compiles the models). Alerts will appear below.\n")
            if open_browser and _has_desktop():
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            catch_up(1)
            click.echo("\nThe platform is now writing the other eight days.\n")
            print(file=platform.stdin, flush=True)
            catch_up(len(window.rows))
            _reveal(window, alerts(work.context)["alerts"])
            if stay:
                click.echo(f"The dashboard is still at {address}\nPress Ctrl-C to end the demo.")
                service.wait()


@contextmanager
def _platform(path: Path, seed: int) -> Iterator[subprocess.Popen[str]]:
    """Start the platform, and yield once it has written its first rows."""
    command = [sys.executable, "-P", "-m", "monitor.cli.demo.platform", str(path), str(seed)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield process
        finally:
            process.kill()


def _settings(folder: Path) -> Path:
    settings = {
        "source": {"kind": "duckdb", "path": "platform.duckdb", "table": "ratings"},
        "schedule": {"poll_seconds": 0.5},
        "channels": {"screen": {"kind": "console"}},
        "web": {"port": _free_port()},
        "digest": {"enabled": False},
        "health": {"stale_minutes": 0},
        "logs": {"level": "warning"},
    }
    path = folder / "config.toml"
    path.write_text(tomlkit.dumps(settings), encoding="utf-8")
    return path


def _has_desktop() -> bool:
    """Without one, a text browser would take over the terminal."""
    return sys.platform == "darwin" or any(name in os.environ for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))


def _free_port() -> int:
    usual = WebSettings()
    with suppress(OSError), socket.create_server((usual.host, usual.port)):
        return usual.port
    with socket.create_server((usual.host, 0)) as listener:
        return int(listener.getsockname()[1])


def _reveal(window: Window, raised: list[dict[str, Any]]) -> None:
    acted = [alert for alert in raised if alert["level"] == "act" and alert["rater_id"]]
    rows = []
    for planted in window.faults:
        own = [alert for alert in acted if alert["rater_id"] == planted.rater_id]
        found = "not found"
        if own:
            since = window.rows[planted.onset_row : own[0]["ratings_seen"]]
            responses = len(set(since.response_id[since.rater_id == planted.rater_id]))
            found = f"{', '.join(dict.fromkeys(alert['detector'] for alert in own))}, after {responses} responses"
        fault = planted.fault
        rows.append((planted.rater_id, MEANINGS[fault.kind], f"day {int(fault.onset * 10) + 1}", found))
    click.echo()
    print_table("What had been planted", ["rater", "fault", "from", "alert"], rows)
    wrongly = sorted({alert["rater_id"] for alert in acted} - {planted.rater_id for planted in window.faults})
    click.echo(f"The other raters were sound. Alerts about them: {', '.join(wrongly) or 'none'}.")
