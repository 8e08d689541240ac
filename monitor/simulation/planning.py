"""What to expect of monitoring in a window that has not opened yet."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from scipy.special import betaincinv

from monitor._util.workers import Workers
from monitor.loading.plugins import Plugins
from monitor.settings import Settings
from monitor.simulation.designs import Design, Fault, FaultKind
from monitor.simulation.scoring import Score, score_replay, summarise
from monitor.simulation.windows import simulate

KINDS: tuple[FaultKind, ...] = ("severity_drift", "discrimination_drop", "drf_severity", "drf_centrality")
ONSET = 1 / 3
MOST_SIMULATED_RATERS = 40
"""A rater's chances hardly depend on how many others there are beyond this, so larger pools are scaled from it."""
RATERS_A_FAULT = 4
LEAST_TEAMS = 4
"""With fewer, a drifting team would leave too few sound raters to judge anyone against."""
SHARES = (0.02, 0.05, 0.1, 0.15, 0.25, 0.5, 1.0)
"""The shares of second reads among which the smallest that will do is sought."""


def plan(
    design: Design,
    points: float,
    windows: int,
    seed: int,
    settings: Settings,
    progress: Callable[[int, int], None],
    *,
    directed: bool = False,
    target_cost: float | None = None,
) -> dict[str, Any]:
    """Simulate windows in which a quarter of the raters develop a fault of `points` a third of the way through.

    `directed` adds the same windows with second reads that the monitor chooses. `target_cost` adds, for both ways of
    choosing, the smallest share at which a rater's fault costs no more first reads than that on average.
    """
    workers = Workers(settings.cluster.address, background=True)
    try:
        study = _Study(design, points, range(seed, seed + windows), settings, workers, progress)
        result = dict(study.outcome(design.double, directed=False))
        if directed:
            result["directed"] = study.outcome(design.double, directed=True)
        if target_cost is not None:
            result["share_needed"] = {
                "target_cost": target_cost,
                "undirected": study.share_needed(target_cost, directed=False),
                "directed": study.share_needed(target_cost, directed=True),
                "tried": [study.outcomes[key] for key in sorted(study.outcomes)],
            }
        return result
    finally:
        workers.close()


@dataclass(frozen=True)
class _Study:
    """The same windows, with the same first reads, under different plans for the second reads."""

    design: Design
    points: float
    seeds: range
    settings: Settings
    workers: Workers
    progress: Callable[[int, int], None]
    outcomes: dict[tuple[bool, float], dict[str, Any]] = field(default_factory=dict)

    def share_needed(self, target_cost: float, directed: bool) -> float | None:
        """Bisect, on the assumption that more second reads do not raise the cost."""
        index = bisect_left(SHARES, True, key=lambda share: self.outcome(share, directed)["mean_cost"] <= target_cost)
        return SHARES[index] if index < len(SHARES) else None

    def outcome(self, share: float, directed: bool) -> dict[str, Any]:
        if (directed, share) not in self.outcomes:
            chosen_by = "monitor" if directed else self.design.trigger
            figures = self._figures(self._score(share, directed))
            self.outcomes[directed, share] = {"share": share, "chosen_by": chosen_by} | figures
        return self.outcomes[directed, share]

    def _score(self, share: float, directed: bool) -> Score:
        # Only what bears on detection goes to the workers: no channels, and so no secrets.
        needed = ("schedule", "detection", "rereads", "detectors", "plugins")
        bare = Settings().model_copy(update={name: getattr(self.settings, name) for name in needed})
        jobs = [
            self.workers.submit(partial(_score_window, self._with_faults(number), seed, bare, share, directed))
            for number, seed in enumerate(self.seeds)
        ]
        scores: list[Score] = []
        for job in jobs:
            self.progress(len(scores), len(jobs))
            scores.append(job.result())
        return Score.total(scores)

    def _with_faults(self, window: int) -> Design:
        design = replace(self.design, raters=min(self.design.raters, MOST_SIMULATED_RATERS))
        has_groups = len(design.all_attributes[0].shares) > 1
        kinds = [kind for kind in KINDS if has_groups or not Fault(kind).is_about_a_group]
        each = max(1, design.raters // RATERS_A_FAULT)
        faults = [Fault(kinds[(window * each + n) % len(kinds)], self.points, ONSET) for n in range(each)]
        if design.team_size and design.raters >= LEAST_TEAMS * design.team_size:
            faults.append(Fault("team_drift", self.points / 2, ONSET))
        if design.engine_error:
            faults.append(Fault("drf_severity" if has_groups else "severity_drift", self.points, ONSET, automated=True))
        return replace(design, faults=tuple(faults))

    def _figures(self, score: Score) -> dict[str, Any]:
        accused, sound = min(len(score.false_alarms), score.sound_raters), score.sound_raters
        of_people = summarise([catch for catch in score.catches if catch.fault.is_personal])
        return {
            "caught": of_people["caught"],
            "mean_cost": of_people["mean_cost"],
            "false_alarms": {
                "sound_raters_simulated": sound,
                "accused": accused,
                "rate": accused / sound,
                "rate_upper": float(betaincinv(accused + 1, max(sound - accused, 1e-9), 0.95)),
                "expected": self.design.raters * accused / sound,
                "budgeted": self.design.raters * self.settings.detection.false_alarm_budget,
            },
            "faults": [
                {"detector": fault.kind, "points": fault.points, "automated": fault.automated} | summarise(catches)
                for fault, catches in score.by_fault().items()
            ],
        }


def _score_window(design: Design, seed: int, settings: Settings, share: float, directed: bool) -> Score:
    window = simulate(design, seed, all_twice=True)
    if not directed:
        window = window.with_second_reads(share, design.trigger, seed)
    return score_replay(window, settings, Plugins(settings.plugins.folder), share if directed else None)
