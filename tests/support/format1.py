"""The store in tests/data that release 0.1.1 (commit e825142) made, and the ratings that went into it.

To make it again, run this file with that release installed. It uses nothing but the release's command line.
"""

import csv
import json
import lzma
import random
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

DATA = Path(__file__).parent.parent / "data"
STORE, LISTINGS = DATA / "format1_store.xz", DATA / "format1_listings.json.xz"
SETTINGS = """
[channels.leads]
kind = "console"

[retraining]
detectors = ["severity_drift"]
channel = "leads"
max_holds_per_hour = 10

[digest]
enabled = false
"""
RATERS = [f"R{number}" for number in range(1, 11)]
IN_STORE, LATER = range(1000), range(1000, 1200)
"""The numbers of the responses in each pool."""


def write_ratings(path, numbers):
    """R1 turns harsh in both pools and R2 lenient in one, and R3 is harsh on group B's essays."""
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["pool", "response_id", "rater_id", "group", "rated_at", "score"])
        for number in numbers:
            for pool in ("essay", "letter"):
                draw = random.Random(f"{pool} {number}")
                quality, group, is_late = draw.gauss(3.5, 0.9), draw.choice("AB"), number >= 500
                shifts = {"R1": -is_late, "R2": is_late and pool == "letter", "R3": -(group == "B" and pool == "essay")}
                time = datetime(2026, 3, 2, 8) + timedelta(minutes=5 * number)
                for rater in draw.sample(RATERS, 2):
                    score = round(draw.gauss(quality + 1.2 * shifts.get(rater, 0), 0.35))
                    writer.writerow([pool, f"{pool}-{number}", rater, group, time, min(max(score, 1), 6)])


def make(folder):
    def run(*arguments):
        command = [sys.executable, "-m", "monitor", *arguments, "--config", "monitor.toml"]
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

    def listing(command):
        return json.loads(run(command, "--format", "json"))

    (folder / "monitor.toml").write_text(SETTINGS)
    write_ratings(folder / "ratings.csv", IN_STORE)
    run("ingest", "ratings.csv")
    run("run", "--once")
    ids = {each["rater_id"]: each["id"] for each in listing("alerts")["alerts"] if each["level"] == "act"}
    run("retrained", "R1", "--by", "lead")
    run("run", "--once")
    run("silence", ids["R3"], "--until", "9999-12-31T23:59Z", "--by", "director")
    run("dismiss", ids["R2"], "--reason", "Agreed with the client.", "--by", "director")

    listings = {command: listing(command) for command in ("alerts", "holds", "audit", "deliveries")}
    listings["rescore"] = {each["id"]: run("rescore", each["id"]) for each in listings["alerts"]["alerts"]}
    LISTINGS.write_bytes(lzma.compress(json.dumps(listings).encode()))
    STORE.write_bytes(lzma.compress((folder / "monitor.duckdb").read_bytes()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        make(Path(name))
