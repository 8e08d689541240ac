"""False alarms, and what faults cost before they are caught, in simulated and real windows."""

import argparse
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import worlds
from benchmarks.studies import print_header, print_row
from benchmarks.worlds import PAPERS, QUEUE
from monitor._util.logs import configure_logs
from monitor.loading.settings import check_settings
from monitor.simulation.designs import PROGRAMME, Design, Fault, PoolDesign
from monitor.simulation.scoring import Score, replayed_alerts, score_replay, summarise
from monitor.simulation.windows import simulate

CLEAN = replace(PAPERS, faults=())
LARGE_FAULTS = (
    Fault("drf_severity", 1.0, 0.25),
    Fault("drf_centrality", 0.7, 0.25),
    Fault("severity_drift", 0.7, 0.25),
    Fault("centrality_drift", 0.6, 0.25),
    Fault("discrimination_drop", 0.9, 0.25),
)
OTHER_FAULTS = (
    Fault("severity_drift", 0.7, 0.3, pool="report"),
    Fault("time_of_day", -0.6, 0),
    Fault("code_rate", 0.1, 0.4),
    Fault("pace", 0.6, 0.4),
    Fault("pool_bias", 0.3, 0),
)
SCALES = PoolDesign("letter", (0, 3)), PoolDesign("report", (0, 100), 0.2), PoolDesign("story", (1, 9))
REAL_FILES = {"ellipse_gender": 12, "ellipse_all": 4, "wind_writing": 15, "diving2000": 12, "rankme_likert": 19}
# Real raters do differ, so on real ratings the detectors of standing differences are not counted.
REAL = {"detectors": {name: {"level": "watch"} for name in ("severity", "centrality", "low_discrimination")}}
PAPER_RULE = {"detectors": {name: {"rule": "paper"} for name in ("drf_severity", "drf_centrality")}}

varied = partial(Design, raters=43, per_rater=600, faults=LARGE_FAULTS)

# name: how many windows, a design or what makes a window from a seed, and the settings
CASES = {
    "papers": (9, PAPERS, {}),
    "paper-rule": (4, PAPERS, PAPER_RULE),
    "refit-every-5": (8, CLEAN, {"schedule": {"refit_every": 5}}),
    "refit-every-100": (8, CLEAN, {"schedule": {"refit_every": 100}}),
    "five-times-as-long": (8, replace(CLEAN, per_rater=3000), {}),
    "8-raters": (38, replace(CLEAN, raters=8), {}),
    "400-raters": (1, replace(CLEAN, raters=400), {}),
    "schools": (8, varied(school_sd=0.5, double=0.5), {}),
    "ability-trend": (8, varied(ability_trend=1.5), {}),
    "harder-responses": (8, varied(late_error=1.7), {}),
    "uneven-groups": (8, varied(group_shares=(0.7, 0.2, 0.1)), {}),
    "queue": (8, QUEUE, {}),
    "predicted": (8, worlds.PREDICTED, {}),
    "batches": (8, worlds.BATCHES, {}),
    "engine": (8, worlds.ENGINE, {}),
    "scales": (8, replace(QUEUE, pools=SCALES), {}),
    "borderline-rereads": (8, replace(QUEUE, trigger="borderline"), {}),
    "extreme-rereads": (8, replace(QUEUE, trigger="extreme"), {}),
    "weaker-papers": (8, replace(QUEUE, weaker_papers=4), {}),
    "harder-programme": (8, replace(QUEUE, late_error=1.7), {}),
    "other-faults": (8, replace(QUEUE, faults=OTHER_FAULTS, checked=0.02), {}),
    **{name: (count, partial(worlds.shuffled, name), REAL) for name, count in REAL_FILES.items()},
    **{f"planted-{name}": (8, partial(worlds.planted, name), REAL) for name in REAL_FILES},
}


def score_window(source, seed, options, settings, plugins):
    share, trigger = options.second_reads, "random"
    if isinstance(source, Design):
        design, trigger = replace(source, faults=()) if options.clean else source, source.trigger
        window = simulate(design, seed, all_twice=options.directed or share is not None)
    else:
        window = source(seed)
    if options.directed:
        share = PROGRAMME.double if share is None else share
    elif share is not None:
        window = window.with_second_reads(share, trigger, seed)
    return score_replay(window, settings, plugins, share if options.directed else None)


def describe(fault):
    where = "engine" * fault.automated, fault.attribute, fault.pool, "sparing checks" * fault.spares_checks
    return ", ".join(filter(None, [f"{fault.kind} {fault.points:g} from {fault.onset:g}", *where]))


def report(name, score):
    accused, causes = len(score.false_alarms), dict(Counter(score.false_alarms))
    print(
        f"\n{name}: {accused} false alarms, {score.sound_raters} sound raters ({accused / score.sound_raters:.2%})",
        causes,
    )
    if not score.catches:
        return
    formats = {"planted": "d", "caught": ".0%", "median_delay": ".0f", "mean_cost": ".0f"}
    formats |= {"first_alert_right": ".0%", "size_covered": ".0%"}
    lines = {describe(fault): catches for fault, catches in score.by_fault().items()}
    lines["all but an engine's"] = [catch for catch in score.catches if not catch.fault.automated]
    print_header("fault", *(column.replace("_", " ") for column in formats))
    for label, catches in lines.items():
        figures = summarise(catches)
        print_row([label, *("-" if figures[key] is None else format(figures[key], formats[key]) for key in formats)])


def report_uto():
    for alert in replayed_alerts(worlds.uto_in_time_order(), *check_settings({}, Path.cwd())):
        print(f"uto_drift: {alert['level']} {alert['detector']} at row {alert['ratings_seen']}: {alert['message']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", metavar="CASE", choices=[*CASES, "uto"], help="any of: %(choices)s")
    parser.add_argument("--seed", type=int, default=1000, help="the first")
    parser.add_argument("--windows", type=int, help="of each case; by default, enough for about 300 sound raters")
    parser.add_argument("--clean", action="store_true", help="plant no faults in a simulated case")
    parser.add_argument("--second-reads", type=float, metavar="SHARE", help="thin the second reads to this share")
    parser.add_argument("--directed", action="store_true", help="the monitor chooses them: a tenth, or SHARE")
    options = parser.parse_args()
    configure_logs("error")
    for name in options.cases:
        if name == "uto":
            report_uto()
            continue
        count, source, table = CASES[name]
        seeds, setup = range(options.seed, options.seed + (options.windows or count)), check_settings(table, Path.cwd())
        report(name, Score.total(score_window(source, seed, options, *setup) for seed in seeds))


if __name__ == "__main__":
    main()
