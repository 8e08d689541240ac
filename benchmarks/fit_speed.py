"""Times whole `fit` processes, with NumPyro and JAGS in the same run, and checks that the posteriors agree.

shares   easy and hard fits, as shares of NumPyro's time on 10,000 ratings (under 5 minutes)
sparse   twenty pools in which a rater has only a few responses (10 minutes)
window   10,000 ratings against NumPyro, with an empty and then a warm compile cache
real     ellipse_gender and wind_writing against NumPyro
signal   criterion-lcsdt on 100,000 ratings against NumPyro (10 minutes)
models   every model on 100,000 ratings
scale    ten times the raters and ratings
large    2,000 raters and a million ratings
files    the default model on every real file
jags     10,000 ratings against JAGS (10 minutes)
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.studies import SHARED, print_header, print_row
from benchmarks.worlds import PAPERS, write_csv
from monitor.simulation.designs import Design
from monitor.simulation.windows import simulate

MODELS = "rfm", "rater-steps", "centrality", "ddrfm", "accuracy", "lcsdt", "criterion-lcsdt"
PEER = SHARED / "baselines/peer_fit.py"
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


def run(*arguments: object, **environment: str) -> Run:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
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

    def make_window(self, design: Design = PAPERS) -> Path:
        return write_csv(simulate(design, self.seed).rows, self.folder / f"{design.raters} raters.csv")

    def in_twenty_pools(self, name: str) -> Path:
        ratings, file = pd.read_csv(SHARED / f"data/long/{name}.csv", dtype=str), self.folder / f"{name}.csv"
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

    def shares(self) -> None:
        """Each fit is timed with a warm cache. A first run fills it, and for the slowest two is cut short."""
        peer = run(PEER, "numpyro", small := self.make_window(TEN_THOUSAND))
        print(f"NumPyro on 10,000 ratings: {peer}")
        print_header("fit", "result", "share of NumPyro's time", "times its ESS a second")
        results = []
        short = "--draws", "100"
        for name, first, *arguments in [
            ("10,000 ratings", (), small),
            ("criterion-lcsdt, 100,000 ratings", (), self.make_window(), "--model", "criterion-lcsdt"),
            ("wind_writing in twenty pools", (), self.in_twenty_pools("wind_writing")),
            ("adultcontent_criterion", short, SHARED / "data/long/adultcontent_criterion.csv"),
            ("diving2000", short, SHARED / "data/long/diving2000.csv"),
        ]:
            _, ours = (run("-m", "monitor", "fit", *arguments, "--format", "json", *its) for its in (first, ()))
            share = ours.seconds / peer.seconds
            print_row([name, ours, f"{share:.3f}", f"{ours.ess / peer.ess / share:.1f}"])
            results.append(ours)
        print(f"Against NumPyro on 10,000 ratings, {agreement(results[0], peer)}")

    def sparse(self) -> None:
        self.fit("ellipse_gender in twenty pools", self.in_twenty_pools("ellipse_gender"))

    def window(self) -> None:
        self.race("10,000 ratings", self.make_window(TEN_THOUSAND), "NumPyro", (PEER, "numpyro"))

    def real(self) -> None:
        for name in "ellipse_gender", "wind_writing":
            self.race(name, SHARED / f"data/long/{name}.csv", "NumPyro", (PEER, "numpyro"))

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

    def files(self) -> None:
        for file in sorted((SHARED / "data/long").glob("*.csv")):
            self.fit(file.stem, file)

    def jags(self) -> None:
        self.race("10,000 ratings", self.make_window(TEN_THOUSAND), "JAGS", (PEER, "jags"))


def main() -> None:
    cases = "window", "real", "signal", "models", "scale", "large", "files", "jags", "shares", "sparse"
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases[:5])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for case in arguments.cases:
            getattr(Bench(Path(folder), arguments.seed), case)()


if __name__ == "__main__":
    main()
