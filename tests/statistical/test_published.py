"""Fits to public data, against other people's."""

import numpy as np
import pytest

from monitor.analysis import fit, load
from rater_monitor_plugins.models import grid
from tests.support import published


def test_dentistry(shared):
    log_likelihood, bic, count_gap = published.dentistry(shared / "data")
    assert (log_likelihood, bic) == pytest.approx((-7465.38, 15021.64), abs=0.1)
    assert count_gap < 1


def test_wind_writing_against_tam_with_a_fine_grid(shared):
    log_likelihood, variance, severity_gap = published.wind(shared / "data", "per-domain")
    assert (log_likelihood, variance) == pytest.approx((-23029.75, 8.79), abs=0.2)
    assert severity_gap < 0.05


def test_order_of_ellipse_severities(shared):
    assert published.ellipse(shared / "data", draws=400) > 0.9


def test_the_grid_reaches_ellipses_weakest_essays(shared, monkeypatch):
    ratings = load(shared / "data/long/ellipse_all.csv")
    usual = fit(ratings, "rfm", draws=100).diagnostics.log_likelihood
    monkeypatch.setattr(grid, "LEAST_REACH", 9.0)
    assert usual == pytest.approx(fit(ratings, "rfm", draws=100).diagnostics.log_likelihood, abs=0.2)


def test_carcinoma_is_finite_where_maximum_likelihood_is_not(shared):
    log_likelihood, modes, errors = published.carcinoma(shared / "data")
    assert -320 < log_likelihood < -317.25
    assert np.all((modes > 2) & (modes < 15) & (errors < 5))
