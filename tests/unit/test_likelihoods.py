"""The fast likelihoods against slow, obvious ones."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.linalg import block_diag
from scipy.special import expit, logsumexp
from scipy.stats import norm

from monitor.analysis import load
from monitor.api.models import ModelError, Scale, distinct_rows
from monitor.inference.density import PositionLayout, in_single_precision
from rater_monitor_plugins.models import facets, facets_posterior, signal, signal_posterior
from rater_monitor_plugins.models.constraints import Anchor, step_basis
from rater_monitor_plugins.models.facets_models import ddrfm
from rater_monitor_plugins.models.options import FacetsOptions
from tests.support.reads import awkward_reads, make_reads
from tests.support.worlds import as_frame, facets_scores, random_pairs


def some_facets(rng, raters=8, steps=(3, 3)):
    return facets.Facets(
        difficulty=rng.normal(size=3),
        steps=np.sort(rng.normal(size=steps)),
        severity=rng.normal(0, 0.5, (raters, 3)),
        centrality=rng.normal(0, 0.3, (raters, 3)),
        ability_mean=np.array([0, 0.7, -0.4]),
        ability_sd=np.array([1.5, 2.0, 1.2]),
    )


def slow_facets(parameters, reads):
    scored = np.unique(reads.response[(reads.category >= 0).any(axis=1)])
    groups = reads.response_group[scored]
    share = np.bincount(groups[groups >= 0]) / (groups >= 0).sum()
    centre = share @ parameters.ability_mean
    spread = np.sqrt(np.prod(parameters.ability_sd ** (2 * share)) + share @ (parameters.ability_mean - centre) ** 2)
    ability, total = np.linspace(-15, 15, 3001), 0
    for response, group in zip(scored, groups, strict=True):
        weights = share if group < 0 else np.eye(3)[group]
        mean, sd = (centre, spread) if group < 0 else (parameters.ability_mean[group], parameters.ability_sd[group])
        joint = norm.logpdf(ability, mean, sd)
        for read, domain in np.argwhere((reads.response == response)[:, None] & (reads.category >= 0)):
            rater = reads.rater[read]
            steps = (parameters.steps if parameters.steps.ndim == 2 else parameters.steps[rater])[domain]
            location = ability - parameters.difficulty[domain] - parameters.severity[rater] @ weights
            logits = [0 * ability]
            for step in steps[: len(reads.scales[domain]) - 1]:
                logits.append(logits[-1] + location - np.exp(parameters.centrality[rater] @ weights) * step)
            joint += logits[reads.category[read, domain]] - np.logaddexp.reduce(logits)
        total += logsumexp(joint) + np.log(ability[1] - ability[0])
    return total


@pytest.mark.parametrize(("padded", "steps"), [(False, (3, 3)), (True, (8, 3, 3))])
def test_facets_likelihood_and_its_gradient(padded, steps):
    rng = np.random.default_rng(0)
    reads, parameters = awkward_reads(rng), some_facets(rng, steps=steps)
    data = facets.facets_data(reads, near=parameters, padded=padded)
    value, gradient = jax.jit(jax.value_and_grad(facets.log_likelihood))(parameters, data)
    assert value == pytest.approx(slow_facets(parameters, reads), abs=0.005)

    direction = jax.tree.map(lambda values: rng.normal(size=values.shape), parameters)
    moved = [jax.tree.map(lambda x, d, h=h: x + h * d, parameters, direction) for h in (1e-5, -1e-5)]
    slope = (slow_facets(moved[0], reads) - slow_facets(moved[1], reads)) / 2e-5
    assert sum(map(np.vdot, gradient, direction)) == pytest.approx(slope, rel=1e-3)

    if not padded:
        single, gradient = jax.jit(jax.value_and_grad(facets.log_likelihood))(parameters, in_single_precision(data))
        assert single == pytest.approx(float(value), abs=1e-3)
        assert sum(map(np.vdot, gradient, direction)) == pytest.approx(slope, rel=1e-3)


def test_a_response_of_weight_zero_drops_out_of_the_likelihood():
    rng = np.random.default_rng(0)
    reads, parameters = awkward_reads(rng), some_facets(rng)
    design, kept = facets.facets_design(reads, near=parameters), rng.random(len(reads.response_ids)) < 0.5
    kept[reads.response_group < 0] = False  # their prior depends on which other responses there are
    fewer = replace(reads, category=np.where(kept[reads.response, None], reads.category, -1))
    value = jax.jit(facets.log_likelihood)(parameters, design.weighted(2.0 * kept))
    assert value == pytest.approx(2 * slow_facets(parameters, fewer), abs=0.01)


def test_a_growing_pool_takes_few_padded_shapes():
    rng = np.random.default_rng(1)
    parameters, shapes = some_facets(rng), set()
    for responses in range(200, 2000, 100):
        response = np.tile(np.arange(responses), 2)
        category = rng.integers(4, size=(2 * responses, 3))
        reads = make_reads(response, rng.integers(8, size=2 * responses), category, (4, 4, 4), np.arange(responses) % 3)
        shapes.add(str(jax.tree.map(np.shape, facets.facets_data(reads, near=parameters, padded=True))))
    assert len(shapes) <= 2


def slow_signal(parameters, reads, allows, with_expert):
    total = 0
    for domain, scale in enumerate(reads.scales):
        classes = np.arange(len(scale))
        shares = np.exp(parameters.log_shares[domain, classes])
        for response in np.unique(reads.response):
            joint, expert = np.log(shares / shares.sum()), []
            for read in np.flatnonzero((reads.response == response) & (reads.category[:, domain] >= 0)):
                rater, score = reads.rater[read], reads.category[read, domain]
                if reads.is_criterion[read] and not with_expert:
                    expert.append(score)
                    continue
                cuts = np.array([-np.inf, *parameters.thresholds[rater, domain, : len(scale) - 1], np.inf])
                at_most = expit(cuts[:, None] - parameters.discrimination[rater, domain] * classes)
                joint += np.log(at_most[score + 1] - at_most[score])
            total += logsumexp([joint[h] for h in classes if all(allows(h, score) for score in expert)])
    return total


@pytest.mark.parametrize(
    ("restriction", "allows", "with_expert"),
    [
        (None, lambda h, score: True, False),
        (None, lambda h, score: True, True),
        (signal.Within(1), lambda h, score: abs(h - score) <= 1, False),
        (signal.Blocks(((1, 2), (3, 4))), lambda h, score: h // 2 == score // 2, False),
    ],
)
def test_signal_likelihood(restriction, allows, with_expert):
    rng = np.random.default_rng(2)
    reads = awkward_reads(rng)
    parameters = signal.SignalParameters(
        rng.normal(2, 1, (8, 3)), np.sort(rng.normal(3, 2, (8, 3, 3))), rng.normal(size=(3, 4))
    )
    data = signal.signal_data(reads, restriction, with_expert=with_expert, padded=True)
    expected = slow_signal(parameters, reads, allows, with_expert)
    assert jax.jit(signal.log_likelihood)(parameters, data) == pytest.approx(expected, abs=1e-6)


def test_fewer_classes_are_spread_over_the_scale():
    [allowed] = signal.allowed_classes((Scale((1, 2, 3, 4, 5)),), signal.Within(1), classes=3)
    assert allowed.astype(int).tolist() == [[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [0, 0, 1], [1, 1, 1]]


def test_blocks_must_cover_the_scale():
    with pytest.raises(ModelError, match="leave out the score 5"):
        signal.allowed_classes((Scale((1, 2, 3, 4, 5)),), signal.Blocks(((1, 2), (3, 4))))


def test_constraints_give_the_symmetric_zero_sum_prior():
    effects = Anchor.of(np.array([5.0, 9, 1, 7, 5.5]), {}, np.arange(5) < 4).effects(np.eye(5))
    assert effects @ effects.T == pytest.approx(block_diag(np.eye(4) - 1 / 4, 1))
    wide, narrow = step_basis(np.array([5, 3]))
    assert wide @ wide.T == pytest.approx(np.eye(4) - 1 / 4)
    assert narrow @ narrow.T == pytest.approx(np.pad(np.eye(2) - 1 / 2, (0, 2)))


def test_distinct_rows_survive_keys_too_large_for_one_integer():
    matrix = np.random.default_rng(3).integers(2, size=(500, 9)) * 2**32
    rows, place = distinct_rows(matrix)
    assert (rows[place] == matrix).all()
    assert len(rows) == len(np.unique(matrix, axis=0))


@pytest.mark.parametrize(("categories", "classes"), [(2, 2), (5, 5), (4, 6)])
def test_the_signal_jacobian_is_that_of_the_map_to_d_thresholds_and_shares(categories, classes):
    rng = np.random.default_rng(5)
    shapes = {
        "discrimination": (3, 1),
        "middle": (3, 1),
        "gaps": (3, 1, categories - 2),
        "share_logits": (1, classes - 1),
    }
    flat, position = ravel_pytree({name: rng.normal(size=shape) for name, shape in shapes.items()})
    data = signal_posterior.SignalPrior(None, np.ones((3, 1)), None, np.full((3, 1), 0.7)), None

    def constrained(flat):
        discrimination, thresholds, log_shares = signal_posterior.natural(position(flat), data[0])
        return jnp.concatenate([discrimination.ravel(), thresholds.ravel(), jax.nn.softmax(log_shares)[0, 1:]])

    gaps = [
        np.linalg.slogdet(jax.jacfwd(constrained)(point))[1] - signal_posterior.log_jacobian(position(point), data)
        for point in (flat, -2 * flat)
    ]
    assert gaps[0] == pytest.approx(gaps[1])


@pytest.mark.parametrize("anchor", ["sum", "R1"])
def test_the_samplers_steps_and_severities_keep_the_posterior_and_straighten_its_ridges(anchor):
    rng = np.random.default_rng(6)
    response, rater = random_pairs(rng, 200, 4)
    steps = np.linspace(-9, 9, 10)[None]
    scores = facets_scores(rng, rng.normal(5, 1.5, 200)[response], 0, np.zeros(400), np.zeros(1), steps)
    scores[:5, 0] = 1, 2, 3, 4, 5  # so that the whole scale is in use
    [reads] = load(as_frame(response, rater, scores, group=response % 2)).pools
    target = ddrfm(reads, FacetsOptions(anchor=anchor))
    structure, layout = target.data[0], PositionLayout.of(target.start)

    def unsheared(flat):
        return facets_posterior._plain(layout.unflatten(flat), structure)

    flat = layout.flatten(target.start)
    flat += rng.normal(0, 0.5, len(flat))
    moved = np.array([layout.flatten(unsheared(flat + 1e-6 * nudge)) for nudge in np.eye(len(flat))])
    log_jacobian = np.linalg.slogdet((moved - layout.flatten(unsheared(flat))) / 1e-6)[1]
    assert float(target.log_jacobian(layout.unflatten(flat), target.data)) == pytest.approx(log_jacobian, abs=1e-3)

    sheared, plain = (structure, None), (structure._replace(shear=None, score_shares={}), None)
    assert target.log_prior(layout.unflatten(flat), sheared) == target.log_prior(unsheared(flat), plain)
    found = facets_posterior.natural(layout.unflatten(flat), structure)
    assert found.severity == pytest.approx(facets_posterior.natural(unsheared(flat), plain[0]).severity)

    draws = np.array([flat, -flat / 2])
    mean = layout.flatten(target.mean_position(layout.unflatten(draws)))
    assert layout.flatten(unsheared(mean)) == pytest.approx(sum(layout.flatten(unsheared(its)) for its in draws) / 2)

    def locations(position, structure):
        """Of each rater and group, at the step where the scores lie."""
        fitted = facets_posterior.natural(position, structure)
        step = fitted.steps[0] @ target.data[0].shear.step_weights.mean(axis=(0, 1))
        return fitted.ability_mean - fitted.difficulty - fitted.severity - np.exp(fitted.centrality) * step

    central = target.start | {name: rng.normal(0, 0.3, (4, 1)) for name in ("centrality", "drf_centrality")}
    changes = [np.abs(locations(central, its) - locations(target.start, its)).max() for its in (structure, plain[0])]
    assert changes[0] < changes[1] / 3
