"""The mode finder, metric, sampler and diagnostics, on densities whose answers are known."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import arviz
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import digamma, polygamma
from scipy.stats import rankdata

from monitor.api.models import ModelError, Target, bulk_ess, find_mode, rhat, sample_whitened
from monitor.inference import compiled
from monitor.inference.diagnostics import geweke_z, quantiles, ranks, tail_ess
from monitor.inference.metric import adapted, curvature_metric
from monitor.inference.posterior import ModelPosterior
from monitor.inference.skew import Skew


def log_gamma_density(position, shapes):
    """Of the logs of gamma variables: a wall on one side and a long tail on the other."""
    return (shapes * position["logs"] - jnp.exp(position["logs"])).sum()


def no_prior(position, data):
    return jnp.zeros(())


def test_diagnostics_match_arviz():
    rng = np.random.default_rng(0)
    columns = [lfilter([1], [1, -memory], rng.normal(size=(4, 301))) for memory in (-0.4, 0, 0.5, 0.9)]
    columns += [columns[2].round(), columns[1] + np.arange(4)[:, None], columns[1] * np.arange(1, 5)[:, None]]
    draws = np.stack(columns, axis=-1)
    assert bulk_ess(draws) == pytest.approx([arviz.ess(column) for column in columns], rel=0.01, abs=0.2)
    assert rhat(draws) == pytest.approx([arviz.rhat(column) for column in columns], rel=1e-6)
    tails = [arviz.ess(column[:, :300], method="tail") for column in columns[:4]]
    assert tail_ess(draws[:, :300, :4]) == pytest.approx(tails, rel=0.01)
    assert (ranks(columns[4]) == rankdata(columns[4], axis=1)).all()
    assert quantiles(columns[0], [0.0251, 0.5]) == pytest.approx(np.quantile(columns[0], [0.0251, 0.5], axis=1))


def test_geweke_z_is_calibrated_and_sees_a_trend():
    draws = lfilter([1], [1, -0.6], np.random.default_rng(1).normal(size=(4, 400, 600)), axis=1)
    assert np.mean(np.abs(geweke_z(draws)) > 1.96) == pytest.approx(0.05, abs=0.025)
    assert (geweke_z(draws + np.linspace(0, 2, 400)[:, None]) < -3).all()


def test_find_mode_crosses_very_different_scales():
    shapes = np.array([0.01, 1, 1e5])
    mode = find_mode(log_gamma_density, {"logs": np.zeros(3)}, shapes, {"logs": shapes**-0.5})
    assert mode.converged
    assert mode.position["logs"] == pytest.approx(np.log(shapes), abs=0.02)


def test_find_mode_says_when_there_is_none():
    assert not find_mode(lambda position, data: position.sum(), np.zeros(2), None).converged


def test_whitened_sampler_is_exact_when_the_whitening_is_not():
    def run(key):
        return sample_whitened(lambda x: -(((x - 0.5) / 0.7) ** 2).sum() / 2, key, jnp.zeros((4, 3)), 0.5, 3, 500)

    draws = np.asarray(jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(0), 2)).draws)
    assert (draws.mean(), draws.std()) == pytest.approx((0.5, 0.7), abs=0.02)


def test_block_metric_whitens_a_large_coupled_normal():
    rng = np.random.default_rng(2)
    raters, size = 150, 3 * 150 + 2
    by_rater = np.arange(2, size).reshape(3, raters).T
    precision = np.eye(size)
    for places in by_rater:
        design = rng.normal(0, rng.uniform(1, 10), (8, 3))
        loadings = np.column_stack([design, design[:, :2]])  # the shared parameters trade off against every rater's
        precision[np.ix_([*places, 0, 1], [*places, 0, 1])] += loadings.T @ loadings
    metric = curvature_metric(lambda x: -precision @ x, np.zeros(size), np.ones(size), by_rater)
    factor = metric.push(np.eye(size))
    assert metric.factors[0].raters.shape == (raters, 3, 3)
    assert np.linalg.eigvalsh(factor @ precision @ factor.T) == pytest.approx(1, abs=0.02)
    assert metric.pull(np.eye(size)) == pytest.approx(factor.T)


def test_adaptation_finds_a_stiff_direction_that_crosses_the_blocks():
    rng, size = np.random.default_rng(4), 450
    metric = curvature_metric(np.negative, np.zeros(size), np.ones(size), np.arange(size - 2).reshape(-1, 2))
    stiff = np.full(size, size**-0.5)
    precision = np.eye(size) + 99 * np.outer(stiff, stiff)
    for _ in range(2):  # the second must replace the first's correction
        noise = rng.normal(size=(400, size))
        draws = 1 + noise - 0.9 * np.outer(noise @ stiff, stiff)
        whitened = (draws - metric.centre) @ np.linalg.inv(metric.push(np.eye(size)))
        gradients = metric.pull((1 - draws) @ precision)
        metric, convert = adapted(metric, whitened, gradients)
        whitened, gradients = convert(whitened, gradients)
        factor = metric.push(np.eye(size))
        assert metric.centre + metric.push(whitened) == pytest.approx(draws)
        assert gradients == pytest.approx(metric.pull((1 - draws) @ precision))
        assert metric.log_volume() == pytest.approx(np.linalg.slogdet(factor)[1])
        assert np.linalg.eigvalsh(factor @ precision @ factor.T) == pytest.approx(1, abs=0.6)


def test_a_known_skew_is_found_from_a_hundred_draws():
    skew, y = Skew(*np.array([[0.3, 0], [1.4, 0.8], [-0.6, 0.2]])), np.random.default_rng(5).normal(size=(100, 2))

    def log_density(y):
        """Of z, where y is a standard normal."""
        return -(y @ y) / 2 - jnp.linalg.slogdet(jax.jacobian(lambda y: skew.forward(y)[0])(y))[1]

    z, values, gradients = skew.skewed(y, -(y**2).sum(axis=1) / 2, -y)
    value, slope = jax.jit(jax.value_and_grad(log_density))(y[0])
    assert np.append(values[0], gradients[0]) == pytest.approx(np.append(value, slope / skew.forward(y[0])[1]))
    assert np.column_stack(skew.unskewed(z, values, gradients)) == pytest.approx(np.c_[y, -(y**2).sum(axis=1) / 2, -y])
    assert np.array(Skew.of(z, gradients)) == pytest.approx(np.array(skew), abs=0.06)


def far_from_zero(position, centre):
    return -((position["x"].astype(centre.dtype) - centre) ** 2).sum().astype(float) / 2


def test_single_precision_is_given_up_where_it_would_change_the_posterior():
    centre = np.full(3, 2.0**25 + 1.9)  # single precision has steps of 4 here
    start = {"x": centre + 1}
    target = Target(
        log_likelihood=far_from_zero, log_prior=no_prior, data=centre, start=start, results=list, single_precision=True
    )
    posterior = ModelPosterior(target, np.random.SeedSequence(0))
    posterior.sample(2000)
    gaps = posterior.positions()["x"] - centre
    assert (gaps.mean(), gaps.std()) == pytest.approx((0, 1), abs=0.06)


def test_a_skewed_posterior_is_sampled_exactly():
    shapes = np.array([0.5, 1, 2, 30.0])
    start = {"logs": np.zeros(4)}
    target = Target(log_likelihood=log_gamma_density, log_prior=no_prior, data=shapes, start=start, results=list)
    posterior = ModelPosterior(target, np.random.SeedSequence(0))
    posterior.sample(20_000)
    draws, sd = posterior.positions()["logs"], np.sqrt(polygamma(1, shapes))
    assert (draws.mean(axis=0) - digamma(shapes)) / sd == pytest.approx(0, abs=0.06)
    assert draws.std(axis=0) == pytest.approx(sd, rel=0.07)


def two_modes(position, data):
    """A fifth of the mass is normal about 20 with SD 3 in the first parameter. The rest is a standard normal's."""
    first, rest = position["x"][0, 0], position["x"].ravel()[1:]
    near, far = np.log(0.8) - first**2 / 2, np.log(0.2 / 3) - ((first - 20) / 3) ** 2 / 2
    return jnp.logaddexp(near, far) - rest @ rest / 2


@pytest.mark.parametrize("raters", [2, 201], ids=["dense metric", "block metric"])
def test_separate_modes_get_their_shares_of_the_draws(raters):
    starts = [{"x": np.full((raters, 2), value)} for value in (15.0, 2.0, 25.0)]
    target = Target(
        log_likelihood=two_modes,
        log_prior=no_prior,
        data=np.zeros(()),
        start=starts[0],
        other_starts=starts[1:],
        by_rater=("x",),
        results=list,
    )
    posterior = ModelPosterior(target, np.random.SeedSequence(0))
    posterior.sample(4000)
    first = posterior.positions()["x"][:, 0, 0]
    far = first[first > 6]
    assert posterior.mode == pytest.approx(0, abs=0.01)
    assert len(far) / len(first) == pytest.approx(0.2, abs=0.025)
    assert (far.mean(), far.std()) == pytest.approx((20, 3), abs=0.4)
    assert bulk_ess(first.reshape(4, -1, 1)) > 2000
    values = jax.vmap(two_modes)(posterior.positions(), None)
    assert posterior.mean_log_likelihood() == pytest.approx(np.mean(values))


def test_jumps_cross_a_valley_that_trajectories_seldom_do():
    def core_and_plateau(position, data):
        core, plateau = -(position["x"][0] ** 2) / 2, np.log(1 / 12) - ((position["x"][0] + 12) / 4) ** 2 / 2
        return jnp.logaddexp(core, plateau) - (position["x"][1:] ** 2).sum() / 2

    start = {"x": np.ones(30)}
    target = Target(log_likelihood=core_and_plateau, log_prior=no_prior, data=np.zeros(()), start=start, results=list)
    posterior = ModelPosterior(target, np.random.SeedSequence(0))
    posterior.sample(8000)
    before = bulk_ess(posterior.draws[..., :1])
    assert posterior.start_again_if_poor(mixes_slowly=True)
    posterior.sample(8000)
    assert bulk_ess(posterior.draws[..., :1]) > max(1000, 5 * before)
    assert posterior.draws[..., 0].mean() == pytest.approx(-12 / 4, abs=0.4)  # a quarter of the mass is on the plateau
    assert posterior.draws[..., 1:].std() == pytest.approx(1, abs=0.02)


def test_an_impossible_start_is_a_clear_error():
    start = {"logs": np.full(4, 1e4)}
    target = Target(log_likelihood=log_gamma_density, log_prior=no_prior, data=np.ones(4), start=start, results=list)
    with pytest.raises(ModelError, match="not finite"):
        ModelPosterior(target, np.random.SeedSequence(0))


@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache folder the XDG way")
@pytest.mark.parametrize("folder", ["new", "open to others", "blocked"])
def test_compiled_code_is_cached_only_in_a_private_folder(tmp_path, folder):
    cache = tmp_path / "rater-monitor/compiled"
    if folder == "open to others":
        cache.mkdir(parents=True)
        cache.chmod(0o777)
    elif folder == "blocked":
        cache.parent.touch()
    environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
    script = "import jax, monitor.inference; print(jax.jit(jax.numpy.sin)(0.0).dtype)"
    result = subprocess.run(
        [sys.executable, "-c", script],
        env=environment | {"XDG_CACHE_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.stdout == "float64\n"
    assert bool(list(cache.glob("*"))) == (folder == "new")
    if folder == "new":
        assert cache.stat().st_mode & 0o777 == 0o700


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
def test_ever_new_shapes_do_not_use_up_the_memory_maps(monkeypatch):
    def maps():
        return len(Path("/proc/self/maps").read_text().splitlines())

    @jax.jit
    def chain_of_kernels(values):
        for _ in range(10):
            values = jnp.sin(values).cumsum()[1:]
        return values

    def maps_after(size):
        assert len(chain_of_kernels(np.ones(size))) == size - 10
        return maps()

    jax.clear_caches()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(maps_after, (20, 21)))
        base = maps_after(22)
        each = maps_after(23) - base
        monkeypatch.setattr(compiled, "MOST_MEMORY_MAPS", base + 2 * each)
        assert max(threads.map(maps_after, range(24, 44))) < base + 8 * each
