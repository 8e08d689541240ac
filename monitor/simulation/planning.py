"""What to expect of monitoring in a window that has not opened yet."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from scipy.special import betaincinv

from monitor._util.workers import Workers
from monitor.loading.plugins import Plugins
from monitor.settings import Settings
from monitor.simulation.designs import Design, Fault, FaultKind
from monitor.simulation.scoring import Score, replayed_alerts, score_alerts, summarise
from monitor.simulation.windows import simulate

KINDS: tuple[FaultKind, ...] = ("severity_drift", "discrimination_drop", "drf_severity", "drf_centrality")
MOST_SIMULATED_RATERS = 40
"""A rater's chances hardly depend on how many others there are beyond this, so larger pools are scaled from it."""
RATERS_A_FAULT = 4


def plan(
    design: Design, points: float, windows: int, seed: int, settings: Settings, progress: Callable[[int, int], None]
) -> dict[str, Any]:
    """Simulate windows in which a quarter of the raters develop a fault of `points` a third of the way through."""
    simulated = min(design.raters, MOST_SIMULATED_RATERS)
    kinds = [kind for kind in KINDS if len(design.group_shares) > 1 or not kind.startswith("drf")]
    each = max(1, simulated // RATERS_A_FAULT)
    # Only what bears on detection goes to the workers: no channels, and so no secrets.
    needed = ("schedule", "detection", "detectors", "plugins")
    bare = Settings().model_copy(update={name: getattr(settings, name) for name in needed})

    workers = Workers(settings.cluster.address, background=True)
    try:
        jobs = []
        for window in range(windows):
            faults = tuple(Fault(kinds[(window * each + n) % len(kinds)], points, onset=1 / 3) for n in range(each))
            jobs.append(
                workers.submit(partial(_trial, replace(design, raters=simulated, faults=faults), seed + window, bare))
            )
        scores: list[Score] = []
        for job in jobs:
            progress(len(scores), windows)
            scores.append(job.result())
    finally:
        workers.close()

    score = Score.total(scores)
    alarms, sound = min(len(score.false_alarms), score.sound_raters), score.sound_raters
    return {
        "false_alarms": {
            "sound_raters_simulated": sound,
            "accused": alarms,
            "rate": alarms / sound,
            "rate_upper": float(betaincinv(alarms + 1, max(sound - alarms, 1e-9), 0.95)),
            "expected": design.raters * alarms / sound,
            "budgeted": design.raters * settings.detection.false_alarm_budget,
        },
        "faults": [
            {"detector": fault.kind, "points": fault.points} | summarise(catches)
            for fault, catches in score.by_fault().items()
        ],
    }


def _trial(design: Design, seed: int, settings: Settings) -> Score:
    window = simulate(design, seed)
    return score_alerts(window, replayed_alerts(window, settings, Plugins(settings.plugins.folder)))
