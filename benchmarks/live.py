"""Times the running service at a large programme's size: alerts under load, and everything that should be instant.

    python -m benchmarks.live [--raters 2000] [--pools 4] [--stored 1000000] [--rate 200] [--seconds 90]

The service starts on a store that is built in bulk, so its start is a restart. So that there are alerts to time, every
few seconds another sound rater turns in a run of scores that are two points out, and the clock runs from that commit
to Slack's receipt. A third of the way through, a new cut score forces a refit of one pool. Linux only.
"""

import argparse
import math
import os
import re
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.national import National, judge, prefix, take_in
from monitor._util.logs import configure_logs
from tests.support import service
from tests.support.receivers import HttpReceiver
from tests.support.service import Site

POLL_SECONDS = 5
BURST_READS = 30
SECONDS_BETWEEN_BURSTS = 3
CUT_SCORE = 3


def burst(stored: pa.Table, rater_id: str, turn: int, turns: int, now: datetime) -> pa.Table:
    """Return reads by this rater, two points too low, of responses that others have lately scored well.

    Each turn has responses of its own, or the planted raters would bear one another out.
    """
    connection = duckdb.connect()
    connection.register("recent", stored[-100_000:].filter(pc.field("read_type") == "first"))
    connection.register("own", stored.filter(pc.field("rater_id") == rater_id))
    query = f"""
        FROM recent SEMI JOIN (
            SELECT response_id FROM recent
            WHERE response_id NOT IN (SELECT response_id FROM own) AND hash(response_id) % {turns} = {turn}
            GROUP BY response_id HAVING avg(score) >= 3 ORDER BY max(rated_at) DESC, response_id LIMIT {BURST_READS}
        ) USING (response_id)
        SELECT * REPLACE (
            $rater AS rater_id, (SELECT max(team) FROM own) AS team, greatest(score - 2, 1) AS score,
            'second' AS read_type, 'random' AS read_reason, $now AS rated_at
        )"""
    return connection.sql(query, params={"rater": rater_id, "now": now}).to_arrow_table()


def commits(world: National, stored: int, options: argparse.Namespace) -> list[tuple[pa.Table, str | None]]:
    """Return each second's scores, and any rater whose run is among them. `stored` counts one set's scores."""
    turns = min(math.ceil(options.seconds / SECONDS_BETWEEN_BURSTS), len(world.sound))
    coming, found = world.copies(world.one_set[stored:]).read_all(), []
    for second in range(options.seconds):
        turn, since = divmod(second, SECONDS_BETWEEN_BURSTS)
        extra, rater_id = coming[:0], None
        if turn < turns and not since:
            rater, number = world.sound[turn * len(world.sound) // turns], turn % world.sets
            run = burst(world.one_set[:stored], rater, turn, turns, coming["rated_at"][0].as_py())
            extra, rater_id = world.copies(run, [number]).read_all(), prefix(number) + rater
            coming = coming.filter(pc.field("rater_id") != rater_id)  # or the fault would be over as soon as it began
        count = max(0, options.rate - len(extra))
        found.append((pa.concat_tables([coming[:count], extra.cast(coming.schema)]), rater_id))
        coming = coming[count:]
    return found


def under_load(site: Site, slack: HttpReceiver, coming: list[tuple[pa.Table, str | None]]) -> None:
    committed: dict[str, float] = {}
    stored, pool_refits = site.metric("ratings"), site.metric("refits_total", of="pool")
    start, used = time.monotonic(), cpu_seconds(site)
    for second, (scores, rater_id) in enumerate(coming):
        time.sleep(max(0, start + second - time.monotonic()))
        site.feed(scores)
        if rater_id:
            committed[rater_id] = time.monotonic()
        if second == len(coming) // 3:
            site.reload("reloaded the settings", scale={"cut_score": CUT_SCORE, "pools": {"G1-P1": {"cut_score": 4}}})
    ended, fed = time.monotonic(), sum(len(scores) for scores, _ in coming)
    show("scores a second, as fed", fed / (ended - start), "")
    show("cores that the service used meanwhile", (cpu_seconds(site) - used) / (ended - start), "")
    show("time to settle after the last commit", timed(partial(site.settle, stored + fed), repeats=1))
    show("pools refitted meanwhile", site.metric("refits_total", of="pool") - pool_refits, "")
    delays = []
    for rater_id, at in committed.items():
        if told := [each.at for each in slack.accepted if each.at > at and rater_id.encode() in each.body]:
            delays.append(min(told) - at)
        else:
            theirs = (each for each in site.ask("alerts")["alerts"] if each["rater_id"] == rater_id)
            print(f"{rater_id} was not reported, and has {[(each['detector'], each['level']) for each in theirs]}")
    print(f"{len(delays)} of {len(committed)} planted raters were reported, {sum(d <= 10 for d in delays)} within 10 s")
    for percentile in (50, 95) if delays else ():
        show(f"commit to delivery, {percentile}th percentile", np.percentile(delays, percentile))


def at_rest(site: Site) -> None:
    """Time what must need no refit. Each figure is the median of three."""
    refits = site.metric("refits_total")
    site.wait_for_runs("poll")
    before = [site.metric(f"job_{name}_total", task="poll") for name in ("seconds", "runs")]
    site.wait_for_runs("poll", 2)
    after = [site.metric(f"job_{name}_total", task="poll") for name in ("seconds", "runs")]
    show("a poll that finds nothing", (after[0] - before[0]) / (after[1] - before[1]))
    time_commands(site, "service running")
    alert = next(alert for alert in site.ask("alerts")["alerts"] if alert["rater_id"])
    about = [f"/alerts/{alert['id']}", *(f"/{page}?id={alert['rater_id']}" for page in ("rater", "feedback"))]
    pages = "/pools", "/pool?name=G1-P1", "/teams", "/daily", "/second-reads", "/metrics"
    for page in ("/", "/alerts", *about, *pages):
        first = timed(lambda page=page: site.get(page).raise_for_status(), repeats=1)
        show(f"{page} ({first:.2f} s the first time)", timed(partial(site.get, page)))
    queue = partial(site.command, "rescore", "--first", "1000", "--format", "json")
    show("the window's rescoring queue", timed(queue, repeats=1))
    show("refits caused", site.metric("refits_total") - refits, "")


def time_commands(site: Site, state: str) -> None:
    for command in ("status", "status --format json", "alerts", "alerts --format json", "holds", "rereads"):
        show(f"{command}, {state}", timed(partial(site.command, *command.split())))


def timed(action: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.monotonic()
        action()
        times.append(time.monotonic() - start)
    return statistics.median(times)


def show(name: str, value: float, unit: str = "s") -> None:
    print(f"{name:<76}{value:>10,.2f} {unit}", flush=True)


def peak_memory(site: Site) -> float:
    """In GiB. A child's own count would include this process's copy of the ratings."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{site.process.pid}/status").read_text())[1]) / 2**20


def cpu_seconds(site: Site) -> float:
    return sum(map(int, Path(f"/proc/{site.process.pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def apart(job: Callable[..., None], *arguments: object) -> None:
    """Run a job in a process of its own, so that its memory is given back."""
    with ProcessPoolExecutor(1, get_context("spawn"), configure_logs, ("warning",)) as process:
        process.submit(job, *arguments).result()


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    defaults = {"raters": 2000, "pools": 4, "stored": 1_000_000, "rate": 200, "seconds": 90, "seed": 11}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is kept with the service's log")
    options = parser.parse_args(arguments)
    service.PATIENCE = 3600
    with tempfile.TemporaryDirectory() as temporary, HttpReceiver() as slack:
        folder = (options.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        world = National(
            options.stored + 2 * options.rate * options.seconds, options.raters, options.pools, options.seed
        )
        channels = {"leads": {"kind": "slack", "webhook_url": slack.url}}
        site = Site(folder, channels=channels, schedule={"poll_seconds": POLL_SECONDS}, scale={"cut_score": CUT_SCORE})
        stored = options.stored // world.sets
        coming = commits(world, stored, options)
        site.feed(world.copies(world.one_set[:stored]).read_all())
        show("set-up: taking in the scores", timed(partial(apart, take_in, site.config), repeats=1))
        show("set-up: the peak memory of that", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20, "GiB")
        show("set-up: judging one set of pools", timed(partial(apart, judge, site.config, world.sets), repeats=1))
        site.feed(coming[1][0][:1])
        coming[1], start = (coming[1][0][1:], None), time.monotonic()
        with site.running():
            site.wait_until(lambda: site.metric("ratings") > stored * world.sets)
            site.wait_for_runs("cycle")
            show("a restart, until a new score has been judged", time.monotonic() - start)
            show("the CPU time of that", cpu_seconds(site))
            under_load(site, slack, coming)
            show("the service's peak memory so far", peak_memory(site), "GiB")
            at_rest(site)
            show("the service's peak memory", peak_memory(site), "GiB")
        time_commands(site, "service stopped")
        show("the store's size", site.store.stat().st_size / 1e6, "MB")


if __name__ == "__main__":
    main()
