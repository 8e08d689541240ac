"""Times the running service at a large programme's size: alerts under load, and everything that should be instant.

    python -m benchmarks.live [--raters 2000] [--pools 4] [--stored 1000000] [--rate 200] [--seconds 180]

So that there are alerts to time, every few seconds another sound rater turns in a run of scores that are two points
out, and the clock runs from that commit to Slack's receipt. A third of the way through, a change of reference group
forces a refit of the pools. Linux only.
"""

import argparse
import math
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.worlds import national
from tests.support import service
from tests.support.receivers import HttpReceiver
from tests.support.service import Site

POLL_SECONDS = 5
BURST_READS = 30
SECONDS_BETWEEN_BURSTS = 3


def burst(ratings: pa.Table, taken: int, rater_id: str) -> pa.Table:
    """Return reads by this rater, two points too low, of responses that others have just scored well."""
    connection = duckdb.connect()
    own = ratings.filter(pc.field("rater_id") == rater_id)
    in_own_pools = pc.field("pool").isin(pc.unique(own["pool"])) & (pc.field("read_type") == "first")
    connection.register("recent", ratings[max(0, taken - 100_000) : taken].filter(in_own_pools))
    connection.register("own", own)
    query = f"""
        FROM recent SEMI JOIN (
            SELECT response_id FROM recent WHERE response_id NOT IN (SELECT response_id FROM own)
            GROUP BY response_id HAVING avg(score) >= 3 ORDER BY hash(response_id, $rater) LIMIT {BURST_READS}
        ) USING (response_id)
        SELECT * REPLACE (
            $rater AS rater_id, (SELECT max(team) FROM own) AS team, greatest(score - 2, 1) AS score,
            'second' AS read_type, 'random' AS read_reason, (SELECT max(rated_at) FROM recent) AS rated_at
        )"""
    return connection.sql(query, params={"rater": rater_id}).to_arrow_table()


def under_load(
    site: Site, slack: HttpReceiver, ratings: pa.Table, sound: list[str], options: argparse.Namespace
) -> None:
    taken = fed = options.stored
    committed: dict[str, float] = {}
    backlogs, pool_refit = [], [math.inf, math.inf]
    pool_refits, start = site.metric("refits_total", of="pool"), time.monotonic()
    for second in range(options.seconds):
        time.sleep(max(0, start + second - time.monotonic()))
        rater_id = sound.pop(second % len(sound)) if sound and second % SECONDS_BETWEEN_BURSTS == 0 else None
        extra = burst(ratings, taken, rater_id) if rater_id else ratings[:0]
        ordinary = ratings[taken : taken + max(0, options.rate - len(extra))]
        site.feed(pa.concat_tables([ordinary, extra.cast(ratings.schema)]))
        taken, fed = taken + len(ordinary), fed + len(ordinary) + len(extra)
        if rater_id:
            committed[rater_id] = time.monotonic()
        if second == options.seconds // 3:
            pool_refits, pool_refit[0] = site.metric("refits_total", of="pool"), time.monotonic()
            site.reload("reloaded the settings", groups={"reference": {"gender": "male"}})
        if second % 2:
            backlogs.append((fed - site.metric("ratings")) / options.rate)
            if site.metric("refits_total", of="pool") > pool_refits and time.monotonic() > pool_refit[0]:
                pool_refit[1] = min(pool_refit[1], time.monotonic())
    ended = time.monotonic()
    site.settle(fed)

    show("ratings a second, as fed", (fed - options.stored) / (ended - start), "")
    show("longest backlog of ratings not yet stored", max(backlogs))
    show("until a pool has been refitted", min(pool_refit[1], time.monotonic()) - pool_refit[0])
    show("time to settle after the last commit", time.monotonic() - ended)
    delays = {}
    for rater_id, at in committed.items():
        if told := [each.at for each in slack.accepted if each.at > at and rater_id.encode() in each.body]:
            delays[at] = min(told) - at
    print(f"{len(delays)} of {len(committed)} planted raters were reported; the target is {POLL_SECONDS + 5} s")
    during = [delay for at, delay in delays.items() if pool_refit[0] <= at <= pool_refit[1]]
    for name, sample in (("all alerts", list(delays.values())), ("during the pool's refit", during)):
        for percentile in (50, 95) if sample else ():
            show(
                f"commit to delivery, {name} ({len(sample)}), {percentile}th percentile",
                np.percentile(sample, percentile),
            )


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
    for page in ("/", "/alerts", *about, "/pools", "/pool?name=P1", "/teams", "/daily", "/second-reads", "/metrics"):
        first = timed(lambda page=page: site.get(page).raise_for_status(), repeats=1)
        show(f"{page} ({first:.2f} s the first time)", timed(partial(site.get, page)))
    show("refits caused", site.metric("refits_total") - refits, "")


def time_commands(site: Site, state: str) -> None:
    for command in ("status", "alerts"):
        for output in ("json", "table"):
            show(f"{command} --format {output}, {state}", timed(partial(site.command, command, "--format", output)))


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


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    defaults = {"raters": 2000, "pools": 4, "stored": 1_000_000, "rate": 200, "seconds": 180, "seed": 11}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--keep", type=Path, help="a new folder to work in, which is kept with the service's log")
    options = parser.parse_args(arguments)
    service.PATIENCE = 4 * 3600
    with tempfile.TemporaryDirectory() as temporary, HttpReceiver() as slack:
        folder = (options.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        size = options.stored + options.rate * options.seconds
        ratings, sound = national(size, options.raters, options.pools, options.seed)
        channels = {"leads": {"kind": "slack", "webhook_url": slack.url}}
        site = Site(folder, channels=channels, schedule={"poll_seconds": POLL_SECONDS})
        site.feed(ratings[: options.stored])
        with site.running():
            show("taking in and judging the backlog", timed(partial(site.settle, options.stored), repeats=1))
            under_load(site, slack, ratings, sound, options)
            at_rest(site)
            show("the service's peak memory", peak_memory(site), "GiB")
        time_commands(site, "service stopped")
        show("run --once with nothing new", timed(partial(site.command, "run", "--once")))
        show("the store's size", site.store.stat().st_size / 1e6, "MB")
        stored = site.ask("status")["ratings"]
        site.feed(ratings[-1:])
        start = time.monotonic()
        with site.running():
            site.settle(stored + 1)
            show("a restart, until a new rating has been judged", time.monotonic() - start)


if __name__ == "__main__":
    main()
