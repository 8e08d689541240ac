"""Jin and Eckes's Study 1: what ignoring DRF does to model choice, reliability and ranks."""

import numpy as np
from scipy.stats import rankdata

from benchmarks.studies import print_header, print_row, study_arguments
from monitor.analysis import compare
from tests.support.worlds import as_frame, facets_scores

RESPONSES = 200
FAIR = {"severity": 0, "centrality": 0, "drf_severity": 0, "drf_centrality": 0}


def replicate(rng: np.random.Generator) -> np.ndarray:
    """Return DIC, reliability and mean absolute rank error, for rfm and then ddrfm.

    R0 is fair and reads everything. R1 is harsher to the focal group, and R2 more central. The paper does not print
    this study's difficulties and steps, so they are those of its Study 2.
    """
    everyone, ability = np.arange(RESPONSES), rng.normal(size=RESPONSES)
    response, rater = np.tile(everyone, 2), np.append(np.zeros(RESPONSES, int), 1 + everyone // 2 % 2)
    focal = response % 2
    steps = np.array([-0.75, -0.25, 0.25, 0.75])
    scores = facets_scores(
        rng, ability[response], focal * (rater == 1), focal * (rater == 2), np.linspace(-0.5, 0.5, 5), steps
    )
    result = compare(as_frame(response, rater, scores, group=focal), "rfm", "ddrfm", fixed={"R0": FAIR}, draws=1000)
    rows = []
    for fit in result.first, result.second:
        found = {row.response_id: row.ability for row in fit.responses}
        estimate = [found[f"E{number}"] for number in everyone]
        rank_error = np.abs(rankdata(estimate) - rankdata(ability)).mean()
        rows.append([fit.diagnostics.dic, np.corrcoef(estimate, ability)[0, 1] ** 2, rank_error])
    return np.array(rows)


def main() -> None:
    arguments = study_arguments(__doc__, replications=100)
    rng = np.random.default_rng(arguments.seed)
    results = np.array([replicate(rng) for _ in range(arguments.replications)])
    print_header("mean of", "rfm", "ddrfm", "replications in which ddrfm is better")
    for column, (name, sign) in enumerate([("DIC", -1), ("reliability", 1), ("absolute rank change", -1)]):
        rfm, ddrfm = results[:, :, column].T
        print_row(
            [name, f"{rfm.mean():.3f}", f"{ddrfm.mean():.3f}", f"{(sign * (ddrfm - rfm) > 0).sum()} of {len(rfm)}"]
        )


if __name__ == "__main__":
    main()
