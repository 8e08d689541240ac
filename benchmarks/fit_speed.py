"""Times whole `fit` processes, with NumPyro and JAGS in the same run, and checks that the posteriors agree.

shares   easy and hard fits, as shares of NumPyro's time on 10,000 ratings (about 5 minutes)
files    the same for the default model on each real file (about 4 minutes)
pools    the same with each file split into twenty pools (up to twice --limit for each file)
window   10,000 ratings against NumPyro, with an empty and then a warm compile cache
real     ellipse_gender and wind_writing against NumPyro
signal   criterion-lcsdt on 100,000 ratings against NumPyro (10 minutes)
models   every model on 100,000 ratings
scale    ten times the raters and ratings
large    2,000 raters and a million ratings
jags     10,000 ratings against JAGS (10 minutes)
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.studies import SHARED, print_header, print_row
from benchmarks.worlds import PAPERS, write_csv
from monitor.simulation.designs import Design
from monitor.simulation.windows import simulate

MODELS = "rfm", "rater-steps", "centrality", "ddrfm", "accuracy", "lcsdt", "criterion-lcsdt"
PEER = SHARED / "baselines/peer_fit.py"
REAL = SHARED / "data/long"
TEN_THOUSAND = Design(raters=29, per_rater=91, checked=0)


@dataclass(frozen=True)
class Run:
    seconds: float
    gibibytes: float
    output: dict

    @property
    def estimates(self) -> dict[tuple, dict]:
        rows = (row for row in self.output["estimates"] if row["rater_id"])
        return {(row["parameter"], row["rater_id"], row.get("domain"), row.get("step")): row for row in rows}

    @property
    def ess(self) -> float:
        """Of the worst rater parameter."""
        return min(row["ess"] for row in self.output["estimates"] if row["rater_id"])

    def __str__(self) -> str:
        failed = "" if self.output.get("diagnostics", {}).get("converged", True) else ", FAILED ITS CHECKS"
        return f"{self.seconds:.1f} s, ESS {self.ess:.0f}, {self.gibibytes:.2f} GiB{failed}"


def run(*arguments: object, limit: float = 3600, **environment: str) -> Run:
    """Raise `TimeoutError` if the process has to be stopped after `limit` seconds."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        (timer := threading.Timer(limit, process.kill)).start()
        try:
            output = process.stdout.read()
        finally:
            timer.cancel()
        _, status, usage = os.wait4(process.pid, 0)
    if status and time.perf_counter() - start >= limit:
        raise TimeoutError(f"unfinished after {limit:g} s")
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return Run(time.perf_counter() - start, usage.ru_maxrss / 2**20, json.loads(output))


def agreement(ours: Run, peer: Run) -> str:
    mine, theirs = ours.estimates, peer.estimates
    gaps = [(mine[key]["mean"] - row["mean"]) / row["sd"] for key, row in theirs.items()]
    ratios = [mine[key]["sd"] / row["sd"] for key, row in theirs.items()]
    return (
        f"means differ by {np.sqrt(np.mean(np.square(gaps))):.3f} posterior SD (root mean square), "
        f"SDs by {np.median(np.abs(np.subtract(ratios, 1))):.1%} (median)"
    )


@dataclass(frozen=True)
class Bench:
    folder: Path
    seed: int
    names: Sequence[str] = ()
    """Of the real files."""
    limit: float = 120

    @cached_property
    def peer(self) -> Run:
        peer = run(PEER, "numpyro", self.make_window(TEN_THOUSAND))
        print(f"NumPyro on 10,000 ratings: {peer}")
        print_header("fit", "result", "share of NumPyro's time", "times its ESS a second")
        return peer

    def make_window(self, design: Design = PAPERS) -> Path:
        return write_csv(simulate(design, self.seed).rows, self.folder / f"{design.raters} raters.csv")

    def in_twenty_pools(self, name: str) -> Path:
        ratings, file = pd.read_csv(REAL / f"{name}.csv", dtype=str), self.folder / f"{name}.csv"
        ratings.assign(pool=ratings.response_id.factorize()[0] % 20).to_csv(file, index=False)
        return file

    def fit(self, name: str, file: Path, *options: str) -> tuple[Run, Run]:
        """Return runs with an empty compile cache and with a warm one."""
        with tempfile.TemporaryDirectory() as cache:
            command = "-m", "monitor", "fit", file, "--format", "json", *options
            cold, warm = (run(*command, JAX_COMPILATION_CACHE_DIR=cache) for _ in range(2))
        print(f"{name}: {warm}; with an empty cache {cold.seconds:.1f} s", flush=True)
        return cold, warm

    def race(self, name: str, file: Path, peer_name: str, peer_command: tuple, *options: str) -> None:
        cold, warm = self.fit(name, file, *options)
        peer = run(*peer_command, file)
        print(f"  {peer_name}: {peer}")
        print(
            f"  {peer.seconds / warm.seconds:.1f} times as quick ({peer.seconds / cold.seconds:.1f} with an empty "
            f"cache), and {warm.ess / warm.seconds / (peer.ess / peer.seconds):.0f} times the ESS per second"
        )
        print(f"  {agreement(warm, peer)}", flush=True)

    def share(self, name: str, file: Path, *options: str) -> Run | None:
        """Time a fit with a warm cache. A first run of a few draws fills it."""
        peer, command = self.peer, ("-m", "monitor", "fit", file, "--format", "json", *options)
        with suppress(TimeoutError):
            run(*command, "--draws", "100", limit=self.limit)
        try:
            ours = run(*command, limit=self.limit)
        except TimeoutError as error:
            print_row([name, error, f"over {self.limit / peer.seconds:.1f}", ""])
            return None
        share = ours.seconds / peer.seconds
        print_row([name, ours, f"{share:.3f}", f"{ours.ess / peer.ess / share:.1f}"])
        return ours

    def shares(self) -> None:
        small = self.share("10,000 ratings", self.make_window(TEN_THOUSAND))
        self.share("criterion-lcsdt, 100,000 ratings", self.make_window(), "--model", "criterion-lcsdt")
        self.share("wind_writing in twenty pools", self.in_twenty_pools("wind_writing"))
        for name in "adultcontent_criterion", "diving2000":
            self.share(name, REAL / f"{name}.csv")
        if small:
            print(f"Against NumPyro on 10,000 ratings, {agreement(small, self.peer)}")

    def files(self) -> None:
        for name in self.names:
            self.share(name, REAL / f"{name}.csv")

    def pools(self) -> None:
        for name in self.names:
            if pd.read_csv(file := self.in_twenty_pools(name)).response_id.nunique() >= 40:  # a pool needs two
                self.share(f"{name} in twenty pools", file)

    def window(self) -> None:
        self.race("10,000 ratings", self.make_window(TEN_THOUSAND), "NumPyro", (PEER, "numpyro"))

    def real(self) -> None:
        for name in "ellipse_gender", "wind_writing":
            self.race(name, REAL / f"{name}.csv", "NumPyro", (PEER, "numpyro"))

    def signal(self) -> None:
        peer = "-m", "benchmarks.peer_signal"
        self.race("criterion-lcsdt", self.make_window(), "NumPyro", peer, "--model", "criterion-lcsdt")

    def models(self) -> None:
        file = self.make_window()
        for model in MODELS:
            self.fit(model, file, "--model", model)

    def scale(self) -> None:
        small = self.fit("40 raters, 100,000 ratings", self.make_window())[1]
        large = self.fit("400 raters, a million ratings", self.make_window(replace(PAPERS, raters=400)))[1]
        print(f"  {large.seconds / small.seconds:.1f} times as long")

    def large(self) -> None:
        self.fit("2,000 raters, a million ratings", self.make_window(replace(PAPERS, raters=2000, per_rater=120)))

    def jags(self) -> None:
        self.race("10,000 ratings", self.make_window(TEN_THOUSAND), "JAGS", (PEER, "jags"))


def main() -> None:
    cases = "window", "real", "signal", "models", "scale", "large", "files", "jags", "shares", "pools"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases[:5])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--files", nargs="+", default=sorted(file.stem for file in REAL.glob("*.csv")), metavar="NAME")
    parser.add_argument("--limit", type=float, default=120, help="seconds, after which a fit for a share is stopped")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.seed, arguments.files, arguments.limit)
        for case in arguments.cases:
            getattr(bench, case)()


if __name__ == "__main__":
    main()
