"""Our fits to public data, set against other people's. `data` is the folder that holds long/ and published/."""

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import spearmanr

from monitor.analysis import fit

FREE_ABILITIES = {"precision_prior": (1e6, 1e8), "prior_variance": 25}
"""Priors under which, as in joint maximum likelihood, raters are compared only on responses that they share."""


def _long(data, name):
    return pd.read_csv(data / "long" / f"{name}.csv", dtype={"response_id": str, "rater_id": str})


def _by_rater(result, parameter, field="mean"):
    return pd.Series(
        {estimate.rater_id: getattr(estimate, field) for estimate in result.select(parameter)}
    ).sort_index()


def dentistry(data):
    """Return the log likelihood, the BIC, and the largest gap from the 32 published expected counts."""
    result = fit(data / "long/dentistry.csv", "lcsdt")
    published = pd.read_csv(data / "published/dentistry_expected_counts.csv")
    discrimination, threshold = (_by_rater(result, name, "mode").to_numpy() for name in ("discrimination", "threshold"))
    caries = expit(discrimination * np.array([[0], [1]]) - threshold)
    chances = np.where(published.iloc[:, :5].to_numpy()[:, None], caries, 1 - caries).prod(axis=2)
    expected = 3869 * chances @ [share.mode for share in result.select("class_share")]
    return result.diagnostics.log_likelihood, result.diagnostics.bic, np.abs(expected - published.iloc[:, 6]).max()


def wind(data, steps):
    """Return the log likelihood, the variance of ability, and the largest gap from TAM's severities."""
    result = fit(data / "long/wind_writing.csv", "rfm", steps=steps, ignore_groups=True)
    published = pd.read_csv(
        data / f"published/wind_writing_tam_{'rsm' if steps == 'shared' else 'pcm'}.csv", dtype={"level": str}
    )
    theirs = published[published.facet == "rater"].set_index("level").estimate
    gap = (_by_rater(result, "severity") - theirs).abs().max(skipna=False)
    return result.diagnostics.log_likelihood, result.select("ability_sd")[0].mean ** 2, gap


def ellipse(data, **options):
    """Return the rank correlation with the published severities, on the same essays."""
    essays = pd.read_csv(data / "published/ellipse_jmle_essays.csv", dtype=str).response_id
    ratings = _long(data, "ellipse_all")
    ours = _by_rater(fit(ratings[ratings.response_id.isin(essays)], "rfm", **options), "severity")
    published = pd.read_csv(data / "published/ellipse_jmle.csv")
    theirs = published[published.facet == "rater"].set_index("level").estimate[ours.index]
    return spearmanr(ours, theirs).statistic


def carcinoma(data):
    """Return the log likelihood with two classes, and each pathologist's d at the mode, with its standard error."""
    result = fit(data / "long/carcinoma.csv", "lcsdt")
    modes, errors = (_by_rater(result, "discrimination", field) for field in ("mode", "standard_error"))
    return result.diagnostics.log_likelihood, modes, errors
