"""Sets the demo up, tells the viewer what is happening, and clears it all away."""

import json
import math
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import webbrowser
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click
import tomlkit

from monitor.cli.common import print_table
from monitor.cli.demo.platform import DEMO
from monitor.commands.alerts import alerts
from monitor.errors import MonitorError
from monitor.service.daemon import Service
from monitor.service.signals import Signals
from monitor.settings.web import WebSettings
from monitor.simulation.windows import simulate
from monitor.storage import outbox, ratings

MEANINGS = {
    "drf_severity": "harsher on male writers",
    "severity_drift": "becomes more lenient",
    "centrality_drift": "stops using the ends of the scale",
    "discrimination_drop": "reads only the check papers with care",
    "team_drift": "the whole team becomes harsher",
}
STEPS_A_DAY = 2


class _Stopped(Exception):
    """The viewer has seen enough."""


def show(signals: Signals, seed: int, *, open_browser: bool, stay: bool) -> None:
    signals.stop_in_order()
    click.echo(
        f"Simulating {DEMO.days:g} days of scoring by {DEMO.raters} raters on {len(DEMO.pools)} prompts, with faults.\n"
        f"After the first day each response is read once, and the monitor may ask for {DEMO.double:.0%} to be reread."
    )
    with suppress(_Stopped), tempfile.TemporaryDirectory(prefix="rater-monitor-demo-") as name:
        folder = Path(name)
        with _platform(folder / "platform.duckdb", seed) as (ask, webhook):
            rows_by_day = {1.0: ask(1)["rows"]}
            with Service(_settings(folder, webhook), signals) as service:
                address = service.work.context.settings.web.address
                _wait_until(service, lambda: service.work.vitals.jobs["dashboard"].runs)
                click.echo(f"The dashboard is at {address}")
                click.echo("Judging the first day (a first run also compiles the models). Alerts appear below.\n")
                if open_browser and _has_desktop():
                    threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
                _catch_up(service, rows_by_day[1])
                rows_by_day |= _play(service, ask)
                _reveal(seed, alerts(service.work.context)["alerts"], rows_by_day)
                if stay:
                    click.echo(f"The dashboard is still at {address}\nPress Ctrl-C to end the demo.")
                    service.wait()


def _play(service: Service, ask: Callable[[float], dict[str, Any]]) -> dict[float, int]:
    """Have the platform score the other days, and return how many rows it had written by each step."""
    rows_by_day = {}
    for day in range(1, round(DEMO.days)):
        second_reads = Counter[str]()
        for step in range(1, STEPS_A_DAY + 1):
            until = day + step / STEPS_A_DAY * DEMO.hours_a_day / 24
            done = ask(until)
            rows_by_day[until] = done["rows"]
            second_reads.update(done["second_reads"])
            _catch_up(service, done["rows"])
        most = " and ".join(f"{count} of {rater}'s" for rater, count in second_reads.most_common(2))
        click.echo(f"Day {day + 1} ends: {second_reads.total()} responses reread on request{most and ', with '}{most}.")
    return rows_by_day


def _wait_until(service: Service, condition: Callable[[], object]) -> None:
    while not condition():
        if service.wait(0.05):
            raise _Stopped
        if faults := service.work.vitals.faults(service.work.context.settings.health.stuck_seconds):
            raise MonitorError(" ".join(faults.values()))


def _catch_up(service: Service, rows: int) -> None:
    """Wait until this many rows have been judged, and the alerts and requests delivered."""
    store, vitals = service.work.context.store, service.work.vitals
    _wait_until(service, lambda: ratings.count(store) >= rows)
    begun = vitals.jobs["cycle"].runs + 1  # the run under way may not have seen them all
    _wait_until(service, lambda: vitals.jobs["cycle"].runs > begun and not vitals.refits_pending)
    _wait_until(service, lambda: not outbox.deliveries(store, ["waiting"]))


@contextmanager
def _platform(path: Path, seed: int) -> Iterator[tuple[Callable[[float], dict[str, Any]], str]]:
    """Start the platform. Yield a function that has it score up to a day, and the address of its webhook."""
    command = [sys.executable, "-P", "-m", "monitor.cli.demo.platform", str(path), str(seed)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as process:

        def reply() -> str:
            if not (process.stdout and (line := process.stdout.readline())):
                raise MonitorError("The simulated platform has failed.")
            return str(line).strip()

        def ask(day: float) -> dict[str, Any]:
            print(day, file=process.stdin, flush=True)
            return dict(json.loads(reply()))

        try:
            yield ask, reply()
        finally:
            process.kill()


def _settings(folder: Path, webhook: str) -> Path:
    settings = {
        "source": {"kind": "duckdb", "path": "platform.duckdb", "table": "ratings"},
        "schedule": {"poll_seconds": 0.25},
        "channels": {
            "screen": {"kind": "console"},
            "platform": {"kind": "webhook", "url": webhook, "secret": secrets.token_hex()},
        },
        "rereads": {"share": DEMO.double, "channel": "platform"},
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


def _reveal(seed: int, raised: list[dict[str, Any]], rows_by_day: dict[float, int]) -> None:
    found = defaultdict(list)
    for alert in raised:
        if alert["level"] == "act" and (subject := alert["rater_id"] or alert["team"]):
            day = min(day for day, rows in rows_by_day.items() if rows >= alert["ratings_seen"])
            found[subject].append(f"{alert['detector']} by day {math.ceil(day)}")
    rows = []
    for planted in simulate(DEMO, seed).faults:
        subject, fault = planted.rater_id or planted.team, planted.fault
        alerted = ", ".join(found.pop(subject, ["not found"]))
        rows.append((subject, MEANINGS[fault.kind], f"day {int(fault.onset * DEMO.days) + 1}", alerted))
    click.echo()
    print_table("What had been planted", ["who", "fault", "from", "alert"], rows)
    click.echo(f"Alerts about anyone else: {', '.join(sorted(found)) or 'none'}.")
