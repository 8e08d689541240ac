"""Simulation-based calibration of the sampler on ddrfm (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018).

Parameters are drawn from the prior, and scores from the model. If the draws are from the posterior, the true value's
rank among them is uniform. Two raters have only five and ten responses, and their posteriors are far from normal.
"""

import numpy as np
from scipy.stats import kstest

from benchmarks.studies import print_header, print_row, study_arguments
from monitor.analysis import fit
from monitor.analysis.pools import load_with
from monitor.loading.plugins import Plugins
from monitor.settings import Settings
from tests.support.worlds import as_frame, facets_scores, random_pairs

EFFECTS = "severity", "centrality", "drf_severity", "drf_centrality"
RESPONSES, BUSY_RATERS, DOMAINS, CATEGORIES = 150, 4, 3, 4
SHOWN = {"5 responses": 4, "10 responses": 5, "about 75 responses": 0}
PRECISION_PRIOR = 4.0, 4.0
"""The default gives ability SDs in the thousands, and so files with only top and bottom scores."""


def zero_sum(rng: np.random.Generator, *shape: int) -> np.ndarray:
    values = rng.normal(0, 2, shape)
    return values - values.mean(axis=-1, keepdims=True)


def replicate(rng: np.random.Generator) -> tuple[np.ndarray, bool]:
    """Return effects × raters: the share of draws below the truth; and whether the fit passed its checks."""
    response, rater = random_pairs(rng, RESPONSES, BUSY_RATERS)
    response, rater = np.append(response, np.arange(15)), np.append(rater, [4] * 5 + [5] * 10)
    truth, group = zero_sum(rng, len(EFFECTS), BUSY_RATERS + 2), np.arange(RESPONSES) % 2
    sd = rng.gamma(PRECISION_PRIOR[0], 1 / PRECISION_PRIOR[1], 2) ** -0.5
    ability = rng.normal(rng.normal(0, 2) * group, sd[group])
    severity, centrality = truth[:2, rater] + truth[2:, rater] * group[response]
    steps = zero_sum(rng, DOMAINS, CATEGORIES - 1)
    scores = facets_scores(rng, ability[response], severity, centrality, rng.normal(0, 2, DOMAINS), steps)
    settings = Settings.model_validate({"scale": {"lowest": 1, "highest": CATEGORIES}})
    ratings = load_with(as_frame(response, rater, scores, group=group[response]), settings, Plugins())
    result = fit(ratings, "ddrfm", precision_prior=PRECISION_PRIOR)
    found = {quantity.name: quantity for quantity in result.quantities[0][1]}
    order = np.argsort(found["severity"].axes["rater_id"])
    draws = np.array([found[effect].draws.reshape(result.diagnostics.draws, -1)[:, order] for effect in EFFECTS])
    return (draws < truth[:, None]).mean(axis=1), result.diagnostics.converged


def coverage(ranks: np.ndarray, level: float) -> float:
    return np.mean(abs(ranks - 0.5) < level / 2)


def main() -> None:
    arguments = study_arguments(__doc__, replications=100)
    rng = np.random.default_rng(arguments.seed)
    ranks, passed = map(np.array, zip(*(replicate(rng) for _ in range(arguments.replications)), strict=True))
    print("Each cell: coverage of the 95% interval, of the 50% interval, and the p-value of uniform ranks (KS).")
    print_header("rater with", *EFFECTS)
    for name, rater in SHOWN.items():
        cells = [
            f"{coverage(its, 0.95):.0%}, {coverage(its, 0.5):.0%}, {kstest(its, 'uniform').pvalue:.2f}"
            for its in ranks[:, :, rater].T
        ]
        print_row([name, *cells])
    print(f"Coverage of all 95% intervals: {coverage(ranks, 0.95):.1%}")
    print(f"{passed.sum()} of {len(passed)} fits passed their checks; all are counted above.")


if __name__ == "__main__":
    main()
