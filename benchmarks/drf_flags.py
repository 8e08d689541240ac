"""How often `fit` flags DRF where there is none: real ratings, with their groups dealt again at random."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.studies import SHARED, print_header, print_row, study_arguments
from monitor.analysis import Ratings, fit, load


def shuffled_effects(ratings: Ratings, rng: np.random.Generator) -> pd.DataFrame:
    [reads] = ratings.pools
    attribute = reads.attributes["group"]
    attribute = replace(attribute, response_group=rng.permutation(attribute.response_group))
    result = fit(replace(ratings, pools=[replace(reads, attributes={"group": attribute})]), draws=400)
    return pd.DataFrame([row for row in result.estimates if row.flagged is not None])


def main() -> None:
    arguments = study_arguments(__doc__, replications=40)
    rng = np.random.default_rng(arguments.seed)
    print_header("file", "rule", "effects", "raters")
    for name in "ellipse_gender", "wind_writing":
        ratings = load(SHARED / f"data/long/{name}.csv")
        effects = pd.concat(shuffled_effects(ratings, rng).assign(trial=n) for n in range(arguments.replications))
        rules = {
            "the 95% interval excludes zero": (effects.lower > 0) | (effects.upper < 0),
            "`p_value` is under 0.05": effects.p_value < 0.05,
            "the default flag": effects.flagged,
        }
        for rule, flagged in rules.items():
            raters = flagged.groupby([effects.trial, effects.rater_id]).any()
            print_row([name, rule, f"{flagged.mean():.1%}", f"{raters.mean():.1%}"])


if __name__ == "__main__":
    main()
