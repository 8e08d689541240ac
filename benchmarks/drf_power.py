"""Jin and Eckes's Study 2: how often planted DRF is flagged, and how often a fair rater is."""

from itertools import product

import numpy as np
from scipy.stats import fisher_exact, norm

from benchmarks.studies import by_rater, print_header, print_row, study_arguments
from monitor.analysis import Fit, fit
from tests.support.worlds import as_frame, facets_scores, random_pairs

SEVERITY = np.array([0, 0, 0, 0, -0.5, -0.5, -0.5, 0.5, 0.5, 0.5])
CENTRALITY = np.array([0, -0.5, 0, 0.5, -0.5, 0, 0.5, -0.5, 0, 0.5])
STEPS = {3: np.array([-0.5, 0.5]), 5: np.array([-0.75, -0.25, 0.25, 0.75])}
CELLS = list(product((3, 5), (3, 5), (500, 1000)))
PAPER = {
    ("drf_severity", 2): (41, 72, 57, 94, 65, 87, 89, 100),
    ("drf_severity", 4): (30, 62, 41, 74, 44, 74, 62, 83),
    ("drf_centrality", 6): (26, 49, 47, 77, 25, 57, 69, 96),
    ("drf_centrality", 9): (19, 52, 49, 73, 28, 65, 73, 93),
}
"""Its power in each cell, in per cent, by planted effect and rater."""
TESTED = list(product(("drf_severity", "drf_centrality"), range(2, 11)))


def neighbouring_pairs(rng: np.random.Generator, responses: int, raters: int) -> tuple[np.ndarray, np.ndarray]:
    first = rng.integers(raters, size=responses)
    return np.tile(np.arange(responses), 2), np.append(first, (first + 1) % raters)


def simulate_and_fit(
    rng: np.random.Generator, domains: int, categories: int, responses: int, pairs=random_pairs
) -> Fit:
    response, rater = pairs(rng, responses, len(SEVERITY))
    focal = response % 2
    scores = facets_scores(
        rng,
        rng.normal(size=responses)[response],
        SEVERITY[rater] + 0.5 * focal * np.isin(rater + 1, (2, 4)),
        CENTRALITY[rater] + 0.5 * focal * np.isin(rater + 1, (6, 9)),
        np.linspace(-0.5, 0.5, domains),
        STEPS[categories],
    )
    return fit(
        as_frame(response, rater + 1, scores, group=focal), "ddrfm", anchor="R1", flag_rule="interval", draws=1000
    )


def replicate(rng: np.random.Generator, *cell: int) -> list[bool]:
    result = simulate_and_fit(rng, *cell)
    return [by_rater(result.select(effect), "flagged")[f"R{number}"] for effect, number in TESTED]


def print_expected_power(seed: int) -> None:
    """The paper does not say how raters were paired. Scale a large sample's posterior SDs to 500 responses."""
    print_header("pairs", "domains", "categories", *(f"{effect}, rater {n}" for effect, n in PAPER))
    rng = np.random.default_rng(seed)
    for pairs, cell in product((random_pairs, neighbouring_pairs), ((3, 5), (5, 5))):
        result = simulate_and_fit(rng, *cell, 20_000, pairs)
        sds = np.array([by_rater(result.select(effect), "sd")[f"R{n}"] for effect, n in PAPER]) * np.sqrt(20_000 / 500)
        print_row([pairs.__name__, *cell, *(f"{100 * power:.0f}" for power in norm.cdf(0.5 / sds - 1.96))])


def main() -> None:
    arguments = study_arguments(__doc__, replications=100)
    print("Per cent flagged, with the paper's figure in brackets. * marks a difference with p < 0.05.")
    print_header(
        "domains", "categories", "responses", *(f"{effect}, rater {n}" for effect, n in PAPER), "false positives"
    )
    fair, false_positives = [test not in PAPER for test in TESTED], []
    for number, cell in enumerate(CELLS):
        rng = np.random.default_rng([arguments.seed, number])
        flags = np.array([replicate(rng, *cell) for _ in range(arguments.replications)])
        power = []
        for test, published in PAPER.items():
            found, paper = flags[:, TESTED.index(test)], published[number]
            differs = fisher_exact([[found.sum(), (~found).sum()], [paper, 100 - paper]]).pvalue < 0.05
            power.append(f"{100 * found.mean():.0f} ({paper}){'*' * int(differs)}")
        false_positives.append(100 * flags[:, fair].mean())
        print_row([*cell, *power, f"{false_positives[-1]:.1f}"])
    print(f"False positives overall: {np.mean(false_positives):.1f}%")
    print_expected_power(arguments.seed)


if __name__ == "__main__":
    main()
