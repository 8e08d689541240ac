"""Times refits and replays against NumPyro's one fit of 10,000 ratings, in the same run.

refit    one due rater refitted, judged and saved, in stores of 100,000 and a million ratings
replay   whole `replay` processes on the papers' design, two programmes, and real scores from 0 to 100
large    `replay` of the papers' design with 400 raters
growth   the compiles, memory and disk of a store that grows from empty to a million ratings
pools    `replay` of 36 pools, each with a layout of its own, with an empty and then a warm cache
files    `replay` on every real file
scale    the service with ten million scores by 5,000 raters in 100 pools, or a share of that: see benchmarks.live
"""

import argparse
import math
import resource
import statistics
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import jax
import numpy as np

from benchmarks import live
from benchmarks.fit_speed import PEER, Bench, run
from benchmarks.studies import SHARED
from benchmarks.worlds import ENGINE, PAPERS, PREDICTED, resized, write_csv
from monitor._util.logs import configure_logs
from monitor.context import Context
from monitor.cycle import Cycle
from monitor.loading.plugins import Plugins
from monitor.ratings.rows import Rows
from monitor.settings import Settings
from monitor.simulation.designs import Design, PoolDesign
from monitor.simulation.scoring import score_alerts, summarise
from monitor.simulation.windows import simulate
from monitor.storage import ratings, results
from monitor.storage.store import Store

TEN_TIMES = replace(PAPERS, raters=400)
STORES = {"40 raters": PAPERS, "400 raters": TEN_TIMES, "40 raters, ten times as long": replace(PAPERS, per_rater=6000)}
NATIONAL = {"stored": 10_000_000, "raters": 5000, "pools": 100}
TIMED_RATERS = 20


def refit(bench, peer_seconds):
    """The last 25 responses of some raters are held back, then given to the cycle one rater at a time."""
    for name, design in STORES.items():
        rows = simulate(design, bench.seed).rows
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


def replay_design(name, design, bench, peer_seconds):
    window = simulate(design, bench.seed)
    score = score_alerts(window, replay_file(name, write_csv(window.rows, bench.folder / "ratings.csv"), peer_seconds))
    caught = summarise(score.catches)["caught"]
    print(f"  {len(score.false_alarms)} false alarms, {score.sound_raters} sound raters; {caught:.0%} of faults caught")


def replay(bench, peer_seconds):
    """Another window of the same design warms the compile cache first."""
    for name, design in ("the papers' design", PAPERS), ("`predicted`", PREDICTED), ("`engine`", ENGINE):
        if design is not ENGINE:  # which shares its code with the one before
            other = simulate(design, bench.seed + 1).rows
            run("-m", "monitor", "replay", write_csv(other, bench.folder / "other.csv"), "--format", "json")
        replay_design(name, design, bench, peer_seconds)
    for attempt in "first run", "warm cache":
        replay_file(f"esa_translation, {attempt}", SHARED / "data/long/esa_translation.csv", peer_seconds)


def large(bench, peer_seconds):
    replay_design("400 raters", TEN_TIMES, bench, peer_seconds)


def growth(bench, peer_seconds):
    rows = simulate(resized(PAPERS, 2000, 1_000_000), bench.seed).rows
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
    parts = []
    for number, (domains, categories, shares) in enumerate(layouts):
        design = Design(20, 100, domains=domains, categories=categories, group_shares=shares)
        parts.append(simulate(replace(design, pools=(PoolDesign(f"P{number}"),)), bench.seed + number).rows)
    file = write_csv(Rows.joined(parts), bench.folder / "pools.csv")
    for state in "an empty", "a warm":
        name = f"{sum(map(len, parts)):,} ratings in {len(parts)} pools, with {state} cache"
        replay_file(name, file, peer_seconds, JAX_COMPILATION_CACHE_DIR=str(bench.folder / "compiled"))


def files(bench, peer_seconds):
    for file in sorted((SHARED / "data/long").glob("*.csv")):
        replay_file(file.stem, file, peer_seconds)


def main():
    cases = {case.__name__: case for case in (refit, replay, large, growth, pools, files)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=[*cases, "scale"], default=["refit", "replay"])
    parser.add_argument("--share", type=float, default=1.0, help="of the scores, raters and pools in `scale`")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    configure_logs("warning")
    if against_peer := [cases[name] for name in arguments.cases if name in cases]:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(Path(folder), arguments.seed)
            file = write_csv(simulate(Design(29, 91, checked=0), bench.seed).rows, bench.folder / "peer.csv")
            peer = run(PEER, "numpyro", file)
            print(f"NumPyro on 10,560 ratings: {peer}", flush=True)
            for case in against_peer:
                case(bench, peer.seconds)
    if "scale" in arguments.cases:
        sizes = (f"--{name}={math.ceil(size * arguments.share)}" for name, size in NATIONAL.items())
        live.main([*sizes, f"--seed={arguments.seed}"])


if __name__ == "__main__":
    main()
