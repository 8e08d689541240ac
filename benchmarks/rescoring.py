"""How many of the results at the head of the rescoring queue are wrong, and how many it says are.

Usage: python -m benchmarks.rescoring [--replications N] [--seed N]
"""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks import worlds
from benchmarks.studies import print_header, print_row, study_arguments
from monitor._util.logs import configure_logs
from monitor.commands.rescoring import USUAL_SHARE, rescoring_queue
from monitor.context import Context
from monitor.cycle import Cycle
from monitor.loading.settings import check_settings
from monitor.simulation.windows import simulate
from monitor.storage.ratings import add_rows
from monitor.storage.store import Store

MIDDLE = {"scale": {"cut_score": 3.5}}
CASES = {
    "one shared queue": (worlds.QUEUE, MIDDLE),
    "with a multiple-choice score": (worlds.PREDICTED, MIDDLE),
    "whole schools to one rater": (worlds.BATCHES, MIDDLE),
    "with an automated scorer": (worlds.ENGINE, MIDDLE),
    "no faults": (replace(worlds.QUEUE, faults=()), MIDDLE),
    "a cut of 2.5": (worlds.QUEUE, {"scale": {"cut_score": 2.5}}),
    "a cut of 10.5 on a total of three": (
        replace(worlds.QUEUE, candidates=True),
        {"rescoring": {"total_cut_score": 10.5, "responses_per_candidate": 3}},
    ),
}


def one_window(design, settings, seed):
    """Return the head's share wrong and its mean chance, then the shares wrong of borderline results and of all."""
    window = simulate(design, seed)
    with Store(None) as store, Cycle(context := Context(*check_settings(settings, Path.cwd()), store)) as cycle:
        add_rows(store, window.rows)
        cycle.catch_up(datetime.now(UTC))
        rows = rescoring_queue(context)["rows"]
    rule = context.settings.rescoring
    cut, size = rule.total_cut_score or context.settings.scale.cut_score, rule.responses_per_candidate or 1
    columns = [(row["score"], window.flawless.get(row["response_id"], np.nan), row["chance"] / size) for row in rows]
    score, flawless, chance = np.reshape(columns, (-1, size, 3)).sum(axis=1).T
    known = ~np.isnan(flawless)  # some responses deserve a condition code, and have no right score
    is_wrong, chance, score = ((score >= cut) != (flawless >= cut))[known], chance[known], score[known]
    head = slice(round(USUAL_SHARE * len(chance)))
    is_borderline = (cut - 0.5 <= score) & (score <= cut)
    return is_wrong[head].mean(), chance[head].mean(), is_wrong[is_borderline].mean(), is_wrong.mean()


def main():
    arguments = study_arguments(__doc__, replications=2)
    configure_logs("warning")
    print_header("programme", "wrong in the first 2%", "their mean chance", "wrong at the borderline", "wrong in all")
    for name, (design, settings) in CASES.items():
        figures = [one_window(design, settings, arguments.seed + n) for n in range(arguments.replications)]
        print_row([name, *(f"{each:.0%}" for each in np.mean(figures, axis=0))])


if __name__ == "__main__":
    main()
