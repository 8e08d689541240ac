"""The incremental refit against slow, obvious versions."""

import jax
import numpy as np
import pytest
from scipy.special import expit, logsumexp

from monitor.inference.diagnostics import bulk_ess
from monitor.live_fit import refit
from monitor.live_fit.pool import LiveFit
from monitor.live_fit.pool_fit import FACETS, SIGNAL, PoolModel
from monitor.loading.plugins import Plugins
from monitor.ratings.pool import Pool
from monitor.settings import Settings
from tests.support.monitoring import small_window


@pytest.fixture(scope="module")
def pool():
    models = Plugins().of("model")
    pool = LiveFit(Pool(""), Settings(), {name: models[name].implementation.tracker for name in (FACETS, SIGNAL)})
    rows = small_window(checked=0.3).rows
    pool.note(*pool.pool.absorb(rows[np.random.default_rng(0).random(len(rows)) > 0.05]))  # some domains are missing
    pool.install(pool.fit_job(pool.pool.ledger.scales(Settings()))())
    return pool


def own_reads(pool, name, count):
    rater = pool.pool.ledger.raters.numbers["R0001"]
    return pool.positions.own_reads(name, rater, pool._compare(pool.pool.reads_of(rater)[:count]))


def facets_log_likelihood(fit, own, position):
    """Sum each response's ability out over a fine grid."""
    shared, ability, total = fit.shared, np.linspace(-20, 20, 401), 0.0

    def read(position, group, categories):
        severity, centrality = position.reshape(2, 2) @ [1, group]
        odds = ability[:, None, None] - shared["difficulty"][:, None] - severity - np.exp(centrality) * shared["steps"]
        logits = np.pad(odds.cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))
        log_probs = logits - np.log(np.exp(logits).sum(axis=2, keepdims=True))
        return sum(log_probs[:, domain, category] for domain, category in enumerate(categories) if category >= 0)

    for index, group in enumerate(own.group):
        joint = -(((ability - shared["ability_mean"][group]) / shared["ability_sd"][group]) ** 2) / 2
        for other in np.flatnonzero(own.comparisons.owner == index):
            joint += own.trust[other] * read(own.partners[other], group, own.comparisons.others.category[other])
        total += logsumexp(joint + read(position, group, own.comparisons.own.category[index]))
    return total


def signal_log_likelihood(tracker, fit, own, position):
    def chance(position, domain, category):
        named = tracker.parameters(fit, position)
        at_most = expit(named["threshold"][domain][:, None] - named["discrimination"][domain] * np.arange(5))
        return np.diff(at_most, axis=0, prepend=0, append=1)[category]

    others, total = own.comparisons.others, 0.0
    for (index, domain), category in np.ndenumerate(own.comparisons.own.category):
        weights = np.exp(fit.shared["log_shares"][domain])
        for other in np.flatnonzero((own.comparisons.owner == index) & (others.category[:, domain] >= 0)):
            if others.is_criterion[other]:
                weights = weights * (np.abs(np.arange(5) - others.category[other, domain]) <= 1)
            else:
                weights = (
                    weights * chance(own.partners[other], domain, others.category[other, domain]) ** own.trust[other]
                )
        total += np.log(weights @ chance(position, domain, category)) if category >= 0 else 0
    return total


@pytest.mark.parametrize("name", [FACETS, SIGNAL])
def test_a_raters_likelihood_changes_as_the_obvious_one_does(pool, name):
    tracker, fit, own = pool.trackers[name], pool.model.fits[name], own_reads(pool, name, 30)
    moved = own.start + np.random.default_rng(1).normal(0, 0.4, len(own.start))
    data = tracker.rater_data(fit, own)
    fast = [float(tracker.log_likelihood(position, *data).sum()) for position in (own.start, moved)]
    slow = [
        facets_log_likelihood(fit, own, at) if name == FACETS else signal_log_likelihood(tracker, fit, own, at)
        for at in (own.start, moved)
    ]
    assert abs(slow[1] - slow[0]) > 0.3
    assert fast[1] - fast[0] == pytest.approx(slow[1] - slow[0], abs=0.02)


@pytest.mark.parametrize("count", [8, 120])
def test_draws_match_the_exact_posterior(pool, count):
    """Importance sampling on every read stands in for it. With 120, most reads enter the refit as a quadratic."""
    tracker, fit, own = pool.trackers[FACETS], pool.model.fits[FACETS], own_reads(pool, FACETS, count)
    problem = refit.RaterProblem(tracker, fit, own)
    draws = np.concatenate([problem.sample(seed).draws for seed in range(12)])

    random, data = np.random.default_rng(2), tracker.rater_data(fit, own)
    noise = random.standard_normal((20_000, 4))
    proposals = problem.mode + 1.5 * noise @ np.linalg.cholesky(np.cov(problem.normal_draws(2000, 0).T)).T
    log_weights = jax.jit(jax.vmap(lambda position: tracker.log_likelihood(position, *data).sum()))(proposals)
    log_weights += (noise**2 - (proposals / fit.prior_sd) ** 2).sum(axis=1) / 2
    weights = np.exp(log_weights - logsumexp(log_weights))
    mean = weights @ proposals
    sd = np.sqrt(weights @ (proposals - mean) ** 2)
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 0.12
    assert draws.std(axis=0) == pytest.approx(sd, rel=0.1)


def test_every_refit_draws_enough_from_both_models_without_compiling_again(pool, caplog):
    raters = [r for r in range(len(pool.states)) if not pool.pool.is_expert(r)]
    pool.refit(raters[0])
    for rater in raters[1:]:
        with jax.log_compiles():
            result = pool.refit(rater)
        assert "Compiling" not in caplog.text
        assert pool.states[rater].problem is None
        for name in ("severity", "drf_centrality", "discrimination"):
            assert bulk_ess(result.draws[name].reshape(refit.CHAINS, len(result.draws[name]) // 4, -1)).min() >= 100


def test_a_pool_fit_survives_being_saved(pool):
    again = PoolModel.from_json(pool.model.to_json())
    assert again.to_json() == pool.model.to_json()
    assert again.scales == pool.model.scales
    assert again.fits[SIGNAL].shared["allowed"].dtype == bool
