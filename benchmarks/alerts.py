"""False alarms and delays, away from the default window. Usage: python -m benchmarks.alerts [--seed N] [CASE ...]"""

import argparse
import math
import statistics
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import worlds
from monitor._util.logs import configure_logs
from monitor.loading.settings import check_settings
from monitor.simulation.scoring import Score, replayed_alerts, score_alerts
from monitor.simulation.windows import Design, Fault, simulate

LARGE_FAULTS = tuple(
    Fault(kind, points, onset=0.25)
    for kind, points in (
        ("drf_severity", 1.0),
        ("drf_centrality", 0.7),
        ("severity_drift", 0.7),
        ("centrality_drift", 0.6),
        ("discrimination_drop", 0.9),
    )
)
OWN_WORLD = Design(raters=43, per_rater=600, faults=LARGE_FAULTS)
REAL_FILES = {"ellipse_gender": 12, "ellipse_all": 4, "wind_writing": 15, "diving2000": 12, "rankme_likert": 19}
PLANTED = ("drf_severity", "drf_centrality", "severity_drift", "discrimination_drop")
STANDING = {name: {"level": "watch"} for name in ("severity", "centrality", "low_discrimination")}
PAPER = {name: {"rule": "paper"} for name in ("drf_severity", "drf_centrality")}


def own_world(**changes):
    return partial(simulate, replace(OWN_WORLD, **changes))


def planted_in(name):
    return lambda seed: worlds.planted(name, seed, PLANTED[seed % len(PLANTED)])


clean = partial(worlds.trial_window, copies=0)

# name: how many windows, what makes one from a seed, and the settings
CASES = {
    "default": (40, worlds.trial_window, {}),
    "paper-rule": (4, worlds.trial_window, {"detectors": PAPER}),
    "refit-every-5": (8, clean, {"schedule": {"refit_every": 5}}),
    "refit-every-100": (8, clean, {"schedule": {"refit_every": 100}}),
    "five-times-as-long": (8, partial(clean, per_rater=3000), {}),
    "8-raters": (38, partial(clean, raters=8), {}),
    "400-raters": (1, partial(clean, raters=400), {}),
    "read-once": (8, own_world(double=0.15, checked=0.05), {}),
    "schools": (8, own_world(school_sd=0.5, double=0.5), {}),
    "ability-trend": (8, own_world(ability_trend=1.5), {}),
    "harder-responses": (8, own_world(late_error=1.7), {}),
    "uneven-groups": (8, own_world(group_shares=(0.7, 0.2, 0.1)), {}),
    "check-papers": (8, own_world(common_checks=0.1, double=0.1, checked=0.0), {}),
    # Real raters do differ, so on real ratings the standing detectors are not counted.
    **{name: (count, partial(worlds.shuffled, name), {"detectors": STANDING}) for name, count in REAL_FILES.items()},
    **{
        f"planted-{name}": (8, planted_in(name), {"detectors": STANDING})
        for name in REAL_FILES
        if name != "ellipse_all"
    },
}


def study(name, first_seed, windows=None):
    count, make, table = CASES[name]
    settings, plugins = check_settings(table, Path.cwd())
    made = map(make, range(first_seed, first_seed + (windows or count)))
    return Score.total(score_alerts(window, replayed_alerts(window, settings, plugins)) for window in made)


def report(name, score):
    accused, causes = len(score.false_alarms), dict(Counter(score.false_alarms))
    print(
        f"{name}: {accused} of {score.sound_raters} sound raters accused ({accused / score.sound_raters:.2%})", causes
    )
    for fault, (caught, delay) in score.by_fault().items():
        median = f"{delay:.0f}" if math.isfinite(delay) else "-"
        print(f"  {fault.kind:20} from {fault.onset:.2f}: caught {caught:4.0%}, median delay {median}")
    if right := [catch.first_alert_right for catch in score.catches if catch.first_alert_right is not None]:
        print(f"  first alert names the cause and no other: {statistics.mean(right):.0%} of {len(right)}")
    print(end="", flush=True)


def report_uto():
    for alert in replayed_alerts(worlds.uto_in_time_order(), *check_settings({}, Path.cwd())):
        print(f"uto_drift: {alert['level']} {alert['detector']} at row {alert['ratings_seen']}: {alert['message']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of: {', '.join(CASES)}, uto")
    parser.add_argument("--seed", type=int, default=1000, help="the first")
    parser.add_argument("--windows", type=int, help="of each case; by default, enough for about 300 sound raters")
    arguments = parser.parse_args()
    configure_logs("error")
    for name in arguments.cases or [*CASES, "uto"]:
        if name == "uto":
            report_uto()
        else:
            report(name, study(name, arguments.seed, arguments.windows))


if __name__ == "__main__":
    main()
