"""Patterson, Wind and Engelhard's design, simulated: the coverage, bias and standard error of d.

Domains are fitted on their own, so each replication is one domain.
"""

import numpy as np

from benchmarks.studies import print_header, print_row, study_arguments
from monitor.analysis import fit
from tests.support.worlds import signal_world

BLOCKS = {"model": "criterion-lcsdt", "blocks": [[1, 2], [3, 4]]}
CONDITIONS = {
    "lcsdt with the expert as a rater": ({}, {"model": "lcsdt", "with_expert": True}),
    "lcsdt": ({}, {"model": "lcsdt"}),
    "lcsdt, no pseudo-data": ({}, {"model": "lcsdt", "bayes_constant": 0}),
    "blocks, expert always in the right block": ({"right_block": True}, BLOCKS),
    "blocks, fallible expert": ({}, BLOCKS),
    "within 1, fallible expert": ({}, {"model": "criterion-lcsdt", "within": 1}),
}


def replicate(rng: np.random.Generator, world: dict, options: dict) -> list[list[float]]:
    ratings, discrimination = signal_world(rng, **world)
    result = fit(ratings, **options)
    rows = []
    for number, truth in enumerate(discrimination[:-1]):
        [found] = result.select("discrimination", rater_id=f"R{number}")
        covers = found.lower < truth < found.upper, abs(found.mode - truth) < 1.96 * found.standard_error
        errors = found.mean - truth, found.mode - truth
        rows.append([*covers, result.diagnostics.converged, *errors, found.sd, found.standard_error])
    return rows


def main() -> None:
    arguments = study_arguments(__doc__, replications=100)
    shares = "interval covers", "mode ± 1.96 SE covers", "passed checks"
    print_header("fit", *shares, "bias of mean", "bias of mode", "posterior SD", "SE")
    for name, (world, options) in CONDITIONS.items():
        rng = np.random.default_rng(arguments.seed)
        means = np.mean([replicate(rng, world, options) for _ in range(arguments.replications)], axis=(0, 1))
        print_row([name, *(f"{share:.1%}" for share in means[:3]), *(f"{value:.2f}" for value in means[3:])])


if __name__ == "__main__":
    main()
