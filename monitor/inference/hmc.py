"""Hamiltonian Monte Carlo for a log density that is close to a standard normal."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from blackjax.mcmc import hmc
from blackjax.mcmc.integrators import IntegratorState
from blackjax.mcmc.proposal import nonreversible_slice_sampling
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Bool, Float

WhitenedDensity = Callable[[Float[Array, " parameters"]], Float[Array, ""]]

JITTER = 0.2
"""Each trajectory's step size is drawn from within this share of the given one, so that no path keeps repeating."""


class Chains(NamedTuple):
    draws: Float[Array, "chains draws parameters"]
    acceptance: Float[Array, "chains draws"]
    divergent: Bool[Array, "chains draws"]


class Noise(NamedTuple):
    """Every transition's random numbers. Drawing them one transition at a time costs more than a small density does."""

    momentum: Any
    """Standard normal: chains × draws × parameters."""
    jitter: Any
    slice: Any
    """Uniform: chains × draws. A proposal is accepted if its ratio of densities is at least `slice`."""


def kick_rotate_kick(log_density: WhitenedDensity) -> Callable[[Any, Array], Any]:
    """Return a BlackJAX integrator that follows a standard normal exactly, and steps only through what is left.

    This is split HMC (Shahbaba, Lan, Johnson and Neal, 2014). The closer the density is to that normal, the longer the
    steps can be, whatever the number of parameters. The mass matrix must be the identity.

    With r(x) = ∇ log density(x) + x, a step of size ε adds ε r(x) / 2 to the momentum p, rotates (x, p) through the
    angle ε, and adds ε r(x) / 2 again.
    """

    def step(state: Any, size: Array) -> Any:
        momentum = state.momentum + size / 2 * (state.logdensity_grad + state.position)
        cosine, sine = jnp.cos(size), jnp.sin(size)
        position, momentum = cosine * state.position + sine * momentum, cosine * momentum - sine * state.position
        value, gradient = jax.value_and_grad(log_density)(position)
        return IntegratorState(position, momentum + size / 2 * (gradient + position), value, gradient)

    return step


def hmc_step(
    log_density: WhitenedDensity, state: Any, momentum: Array, slice: Array, step_size: ArrayLike, steps: ArrayLike
) -> tuple[Any, Any]:
    """Return the next `IntegratorState`, and BlackJAX's account of the transition."""

    def kinetic_energy(momentum: Array, position: object = None) -> Array:
        return (momentum**2).sum() / 2

    propose = hmc.hmc_proposal(
        kick_rotate_kick(log_density), kinetic_energy, step_size, steps, sample_proposal=nonreversible_slice_sampling
    )
    state, info, _ = propose(slice, state._replace(momentum=momentum))
    return state, info


def sample_whitened(
    log_density: WhitenedDensity,
    key: Array,
    positions: Float[Array, "chains parameters"],
    step_size: ArrayLike,
    steps: ArrayLike,
    draws: int,
) -> Chains:
    """Return `draws` draws from each starting position. Pure, so it can be jitted and mapped.

    The log density should be centred near its mode and have about unit covariance. Draws are nearly independent when
    `step_size × steps` is π/2 or a little more; two or three steps are usually enough.
    """
    keys, shape = jax.random.split(key, 2), (len(positions), draws)
    noise = Noise(jax.random.normal(keys[0], (*shape, positions.shape[1])), *jax.random.uniform(keys[1], (2, *shape)))
    return run_chains(log_density, noise, positions, step_size, steps)


def run_chains(
    log_density: WhitenedDensity,
    noise: Noise,
    positions: Float[Array, "chains parameters"],
    step_size: ArrayLike,
    steps: ArrayLike,
) -> Chains:
    """Do as `sample_whitened` does, with random numbers that have been drawn already."""

    def advance(state: Any, noise: Noise) -> tuple[Any, Chains]:
        size = step_size * (1 + JITTER * (2 * noise.jitter - 1))
        state, info = hmc_step(log_density, state, noise.momentum, noise.slice, size, steps)
        return state, Chains(state.position, info.acceptance_rate, info.is_divergent)

    def chain(position: Array, noise: Noise) -> Chains:
        start = IntegratorState(position, jnp.zeros_like(position), *jax.value_and_grad(log_density)(position))
        return jax.lax.scan(advance, start, noise)[1]

    log_density = jax.jit(log_density)  # so that it is traced once, and not at each use
    return jax.vmap(chain)(positions, noise)
