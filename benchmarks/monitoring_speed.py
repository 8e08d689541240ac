"""Times refits and replays against NumPyro's one fit of 10,000 ratings, in the same run.

refit    one due rater refitted, judged and saved, in stores of 100,000 and a million ratings (3 minutes)
replay   whole `replay` processes on the default window, and on ten times as much (6 minutes)
growth   the compiles, memory and disk of a store that grows from empty to a million ratings (6 minutes)
pools    `replay` of 36 pools, each with a layout of its own, with an empty and then a warm cache (5 minutes)
files    `replay` on every real file (6 minutes)
"""

import argparse
import json
import resource
import statistics
import tempfile
import time
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from benchmarks.fit_speed import PEER, TEN_THOUSAND, Bench, run
from benchmarks.studies import SHARED
from monitor._util.logs import configure_logs
from monitor.context import Context
from monitor.cycle import Cycle
from monitor.intake import read_ratings
from monitor.loading.plugins import Plugins
from monitor.settings import Settings
from monitor.simulation.windows import Design, simulate
from monitor.storage import ratings, results
from monitor.storage.store import Store

TEN_TIMES = "--raters", "400"
STORES = {"40 raters": (), "400 raters": TEN_TIMES, "40 raters, ten times as long": ("--per-rater", "6000")}
TIMED_RATERS = 20


def refit(bench, peer_seconds):
    """The last 25 responses of some raters are held back, then given to the cycle one rater at a time."""
    for name, design in STORES.items():
        rows = read_ratings(bench.make_window(*design), Settings()).rows
        held = [np.flatnonzero(rows.rater_id == f"R{n + 1:04d}")[-100:] for n in range(TIMED_RATERS)]
        path, seconds = bench.folder / f"{name}.duckdb", []
        with Store(path) as store, Cycle(Context(Settings(), Plugins(), store)) as cycle:
            ratings.add_rows(store, rows[np.setdiff1d(rows.arrival, held)])
            cycle.catch_up(datetime.now(UTC))
            before = results.refit_counts(store)["rater"]
            for due in held:
                ratings.add_rows(store, rows[due])
                start = time.perf_counter()
                cycle.catch_up(datetime.now(UTC))
                seconds.append(time.perf_counter() - start)
            counts = results.refit_counts(store)
        median = statistics.median(seconds)
        print(
            f"refit with {len(rows):,} ratings stored ({name}): {1000 * median:.0f} ms, {peer_seconds / median:.0f} "
            f"times as quick; {counts['rater'] - before} refits, median ESS {counts['median_ess']:.0f}",
            flush=True,
        )


def replay_file(name, file, peer_seconds, **environment):
    result = run("-m", "monitor", "replay", file, "--format", "json", **environment)
    print(
        f"replay of {name}: {result.seconds:.1f} s, {result.seconds / peer_seconds:.2f} of NumPyro's time, "
        f"{result.gibibytes:.2f} GiB, {result.output['refits']}, {len(result.output['warnings'])} warnings",
        flush=True,
    )
    return result.output["alerts"]


def replay(bench, peer_seconds):
    for name, design in ("the default window", ()), ("400 raters", TEN_TIMES):
        file = bench.make_window(*design)
        flagged = {alert["rater_id"] for alert in replay_file(name, file, peer_seconds) if alert["level"] == "act"}
        truth = json.loads((file.parent / "truth.json").read_text())
        faulty = {fault["rater_id"] for fault in truth["faults"]}
        sound = len(truth["raters"]) - len(faulty)
        print(f"  accused {len(flagged - faulty)} of {sound} sound raters, and {len(flagged & faulty)} faulty ones")


def growth(bench, peer_seconds):
    rows = read_ratings(bench.make_window("--raters", "2000", "--per-rater", "120"), Settings()).rows
    compiles, path = [], bench.folder / "growing.duckdb"
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiles.append(event) if event.endswith("backend_compile_duration") else None
    )
    ends = np.unique(np.geomspace(100, len(rows), 200).astype(int) // 4 * 4)
    with Store(path) as store, Cycle(Context(Settings(), Plugins(), store)) as cycle:
        for step, (start, end) in enumerate(zip([0, *ends], ends, strict=False), 1):
            ratings.add_rows(store, rows[start:end])
            cycle.catch_up(datetime.now(UTC))
            if (len(ends) - step) % 25 == 0 and end > 10_000:
                store.cursor().execute("CHECKPOINT")
                memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
                disk = path.stat().st_size / 2**20
                print(
                    f"{end:,} ratings: {len(compiles)} compiles, {memory:.2f} GiB, {disk:.0f} MiB on disk", flush=True
                )


def pools(bench, peer_seconds):
    layouts = product(range(1, 7), (4, 5, 6), ((0.5, 0.5), (0.5, 0.3, 0.2)))
    columns, frames = ("response_id", "rater_id", "domain", "score", "group", "rated_at", "is_criterion"), []
    for number, (domains, categories, shares) in enumerate(layouts):
        design = Design(raters=20, per_rater=100, domains=domains, categories=categories, group_shares=shares)
        rows = simulate(design, bench.seed + number).rows
        frames.append(pd.DataFrame({"pool": f"P{number}"} | {name: getattr(rows, name) for name in columns}))
    pd.concat(frames).to_csv(file := bench.folder / "pools.csv", index=False)
    for state in "an empty", "a warm":
        name = f"{sum(map(len, frames)):,} ratings in {len(frames)} pools, with {state} cache"
        replay_file(name, file, peer_seconds, JAX_COMPILATION_CACHE_DIR=str(bench.folder / "compiled"))


def files(bench, peer_seconds):
    for file in sorted((SHARED / "data/long").glob("*.csv")):
        replay_file(file.stem, file, peer_seconds)


def main():
    cases = {case.__name__: case for case in (refit, replay, growth, pools, files)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=cases, default=["refit", "replay"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    configure_logs("warning")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.seed)
        peer = run(PEER, "numpyro", bench.make_window(*TEN_THOUSAND))
        print(f"NumPyro on 10,000 ratings: {peer}", flush=True)
        for case in arguments.cases:
            cases[case](bench, peer.seconds)


if __name__ == "__main__":
    main()
