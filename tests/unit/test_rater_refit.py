"""The incremental refit against slow, obvious versions."""

import time
from contextlib import closing
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import expit, logsumexp

from monitor._util.workers import Workers
from monitor.inference.diagnostics import bulk_ess
from monitor.live_fit import batches, refit
from monitor.live_fit.fitter import Fitter
from monitor.live_fit.pool import LiveFit
from monitor.live_fit.pool_fit import FACETS, SIGNAL, PoolModel
from monitor.loading.plugins import Plugins
from monitor.ratings.comparisons import Entries
from monitor.ratings.pool import Pool
from monitor.settings import Settings
from tests.support.monitoring import small_window


def fitted(rows):
    models = Plugins().of("model")
    pool = LiveFit(Pool(""), Settings(), {name: models[name].implementation.tracker for name in (FACETS, SIGNAL)})
    pool.note(*pool.pool.absorb(rows))
    pool.install(pool.fit_job(pool.pool.ledger.scales(Settings()))())
    return pool


def refitted(pool, *raters):
    pool.start_refits(raters, Workers(None).submit)
    pool.finish_refits()
    return pool.take_refits()


@pytest.fixture(scope="module")
def rows():
    rows = small_window(checked=0.3).rows
    return rows[np.random.default_rng(0).random(len(rows)) > 0.05]  # some domains are missing


@pytest.fixture(scope="module")
def pool(rows):
    return fitted(rows)


def own_reads(pool, name, count):
    rater = pool.pool.ledger.raters.numbers["R0001"]
    return pool.positions.own_reads(name, pool.batches.compare(pool.batches.usable(pool.pool.reads_of(rater))[:count]))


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
    moved = own.start[0] + np.random.default_rng(1).normal(0, 0.4, len(own.start[0]))
    data = tracker.rater_data(fit, own)
    fast = [float(tracker.log_likelihood(position, *data).sum()) for position in (own.start[0], moved)]
    slow = [
        facets_log_likelihood(fit, own, at) if name == FACETS else signal_log_likelihood(tracker, fit, own, at)
        for at in (own.start[0], moved)
    ]
    assert abs(slow[1] - slow[0]) > 0.3
    assert fast[1] - fast[0] == pytest.approx(slow[1] - slow[0], abs=0.02)


@pytest.mark.parametrize("count", [8, 30, 120])
def test_draws_match_the_exact_posterior(pool, count):
    """Importance sampling on every read stands in for it. With 120, most reads enter the refit as a quadratic."""
    tracker, fit, own = pool.trackers[FACETS], pool.model.fits[FACETS], own_reads(pool, FACETS, count)
    given = own.comparisons.own.rater[0], refit.Quadratic.flat(own.start[0])
    found = refit.posteriors(tracker, fit, own, [refit.RaterProblem(*given, seed) for seed in range(20)])
    draws = np.concatenate([each.draws for each in found])

    random, data = np.random.default_rng(2), tracker.rater_data(fit, own)
    noise = random.standard_normal((20_000, 4))
    proposals = found[0].mode + 1.5 * noise @ np.linalg.cholesky(np.cov(draws.T)).T
    log_weights = jax.jit(jax.vmap(lambda position: tracker.log_likelihood(position, *data).sum()))(proposals)
    log_weights += (noise**2 - (proposals / fit.prior_sd) ** 2).sum(axis=1) / 2
    weights = np.exp(log_weights - logsumexp(log_weights))
    mean = weights @ proposals
    sd = np.sqrt(weights @ (proposals - mean) ** 2)
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 0.12
    assert draws.std(axis=0) == pytest.approx(sd, rel=0.1)


def test_every_refit_draws_enough_from_both_models_without_compiling_again(pool, caplog):
    raters = [r for r in range(len(pool.states)) if not pool.pool.is_expert(r)]
    refitted(pool, raters[0])
    with jax.log_compiles():
        results = refitted(pool, *raters[1:])
    assert "_refit" not in caplog.text
    assert [result.rater for result in results] == raters[1:]
    for result in results:
        assert pool.states[result.rater].problem is None
        for name in ("severity", "drf_centrality", "discrimination"):
            assert bulk_ess(result.draws[name].reshape(refit.CHAINS, len(result.draws[name]) // 4, -1)).min() >= 100


def test_refits_that_build_on_each_other_end_where_a_fresh_one_does(rows):
    pool = fitted(rows[: len(rows) * 16 // 20])
    rater = pool.pool.ledger.raters.numbers["R0001"]
    for part in range(16, 20):
        refitted(pool, rater)
        pool.note(*pool.pool.absorb(rows[len(rows) * part // 20 : len(rows) * (part + 1) // 20]))
    [built_on], checked = refitted(pool, rater), pool.states[rater].checked
    assert pool.batches.earlier[rater].lasts_until < 1.1 * pool.pool.count(rater)  # it was never fitted afresh
    pool.batches.earlier.clear()
    [fresh] = refitted(pool, rater)
    assert pool.states[rater].checked == pytest.approx(checked, abs=1)
    for name in ("severity", "drf_severity", "centrality", "discrimination", "discrimination_without_criterion"):
        gap = (built_on.draws[name].mean(axis=0) - fresh.draws[name].mean(axis=0)) / fresh.draws[name].std(axis=0)
        assert np.abs(gap).max() < 0.35, name
        assert built_on.draws[name].std(axis=0) == pytest.approx(fresh.draws[name].std(axis=0), rel=0.25)


def test_a_raters_refit_does_not_depend_on_who_shares_the_batch(rows):
    [alone], (_, together, _) = refitted(fitted(rows), 1), refitted(fitted(rows), 0, 1, 2)
    assert together.draws["discrimination"] == pytest.approx(alone.draws["discrimination"], abs=1e-3)


def test_a_long_scale_is_fitted_on_fewer_points_and_reported_in_its_own(rows):
    jitter = np.random.default_rng(0).integers(-12, 13, len(rows))
    points = (25 * (rows.score - 1) + jitter - 15 * (rows.rater_id == "R0002")).clip(0, 100)
    pool = fitted(replace(rows, score=points)[rows.domain == rows.domain[0]])
    assert [len(pool.model.scored_on[0]), len(pool.model.scales[0])] == [101, 11]
    [harsh] = refitted(pool, pool.pool.ledger.raters.numbers["R0002"])
    own, typical = (pool.model.curves.expected_score(each, 0).mean() for each in (harsh.draws["severity"].mean(), 0))
    assert typical - own == pytest.approx(15, abs=5)


def test_several_experts_restrict_the_classes_by_their_mean(pool):
    tracker, fit, own = pool.trackers[SIGNAL], pool.model.fits[SIGNAL], own_reads(pool, SIGNAL, 1)

    def weights(*categories):
        count = len(categories)
        experts = Entries(*np.zeros((2, count), int), np.tile(categories, (4, 1)).T, np.ones(count, bool))
        comparisons = replace(own.comparisons, others=experts, owner=np.zeros(count, int))
        beside = replace(own, comparisons=comparisons, partners=own.start.repeat(count, 0), trust=np.ones(count))
        return tracker.rater_data(fit, beside)[1][1]

    assert weights(0, 4) == pytest.approx(weights(2))
    assert weights(0, 4) != pytest.approx(weights(4))


def test_a_pool_fit_survives_being_saved(pool):
    again = PoolModel.from_json(pool.model.to_json())
    assert again.to_json() == pool.model.to_json()
    assert again.scales == pool.model.scales
    assert again.fits[SIGNAL].shared["allowed"].dtype == bool


@pytest.mark.parametrize("reads_a_pass", [16, 110])
def test_gathering_skips_no_refit_and_gives_the_same_draws_however_slow_the_thread(rows, reads_a_pass, monkeypatch):
    def gathered():
        pool, found = Pool(""), []
        with closing(Fitter(Settings(), Plugins(), background=False)) as fitter:
            for start in range(0, 2400, 4 * reads_a_pass):
                fit = fitter.note(pool, *pool.absorb(rows[start : start + 4 * reads_a_pass]))
                fitter.gather(scales := {"": pool.ledger.scales(Settings())})
                found += [(start, each) for _, each in fitter.take_refits()]
            fitter.catch_up(scales)
            found += [(None, each) for _, each in fitter.take_refits()]
        for rater in (each for each in range(len(fit.states)) if not pool.is_expert(each)):
            theirs = [each.reads // 25 for _, each in found if each.rater == rater]
            assert theirs == list(range(1, pool.count(rater) // 25 + 1))
        assert min(each.min_ess for _, each in found) >= 100
        return [(start, each.rater, each.draws["severity"].tolist()) for start, each in found]

    quickly, run = gathered(), batches._run
    monkeypatch.setattr(batches, "_run", lambda *job: time.sleep(0.1) or run(*job))
    assert gathered() == quickly
