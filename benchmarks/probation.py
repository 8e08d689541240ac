"""How often probation passes a rater who did not change, and how soon one who did.

Usage: python -m benchmarks.probation [--windows N] [--seed N] [--points P]

Raters are marked retrained the moment they are flagged, which is when their fault is most overestimated.
"""

import argparse
import statistics
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from monitor._util.logs import configure_logs
from monitor.commands.holds import retrained
from monitor.context import Context
from monitor.cycle import Cycle
from monitor.loading.plugins import Plugins
from monitor.settings import Settings
from monitor.simulation.designs import Design, Fault
from monitor.simulation.windows import simulate
from monitor.storage import ratings
from monitor.storage.alerts import find_alerts, probations
from monitor.storage.store import Store

KINDS = ("severity_drift", "discrimination_drop", "drf_severity", "drf_centrality")
ARMS = ("retrained, unchanged", "retrained, unchanged", "retrained, recovered", "left alone")
ROWS_A_POLL = 800


def one_window(seed, points):
    """Yield each flagged rater's arm, fault, outcome, and the responses from the alert to that outcome."""
    design = Design(raters=48, per_rater=450, faults=tuple(Fault(kind, points, 0.2) for _ in ARMS for kind in KINDS))
    window, sound = simulate(design, seed), simulate(replace(design, faults=()), seed).rows
    rows = replace(window.rows, score=window.rows.score.copy())
    arms = {each.rater_id: (ARMS[n // len(KINDS)], each.fault.kind) for n, each in enumerate(window.faults)}
    flagged, outcomes = {}, {}
    with Store(None) as store, Cycle(context := Context(Settings(), Plugins(), store)) as cycle:
        for end in range(ROWS_A_POLL, len(rows), ROWS_A_POLL):
            ratings.add_rows(store, rows[end - ROWS_A_POLL : end])
            cycle.catch_up(datetime.now(UTC))
            on_probation = {each.rater_id for each in probations(store)}
            acts = [alert for alert in find_alerts(store) if alert.level == "act" and alert.key.rater_id in arms]
            for rater in {alert.key.rater_id for alert in acts} - outcomes.keys() - on_probation:
                arm, own = arms[rater][0], rows.rater_id == rater
                if rater not in flagged:
                    flagged[rater] = end
                    if arm != "left alone":
                        retrained(context, rater, "study")
                    if arm == "retrained, recovered":
                        rows.score[end:] = np.where(own, sound.score, rows.score)[end:]
                elif (cleared := all(a.ended for a in acts if a.key.rater_id == rater)) or arm != "left alone":
                    responses = own[flagged[rater] : end].sum() // design.domains
                    outcomes[rater] = "cleared" if cleared else "not recovered", responses
    for rater in flagged:
        yield *arms[rater], *outcomes.get(rater, ("no verdict", None))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--windows", type=int, default=14)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--points", type=float, default=0.5)
    arguments = parser.parse_args()
    configure_logs("warning")
    seeds = range(arguments.seed, arguments.seed + arguments.windows)
    results = [result for seed in seeds for result in one_window(seed, arguments.points)]
    for arm in dict.fromkeys(ARMS):
        print(f"{arm}: {dict(Counter(outcome for its_arm, _, outcome, _ in results if its_arm == arm))}")
    for kind in KINDS:
        waits = [
            wait for result in results if result[:3] == ("retrained, recovered", kind, "cleared") for wait in result[3:]
        ]
        print(f"  recovered from {kind}: passed after a median of {statistics.median(waits or [np.nan]):.0f} responses")


if __name__ == "__main__":
    main()
