"""Runs whitened HMC chains: briefly tuned when the posterior is nearly normal, and adapted at length when it is not."""

from concurrent.futures import Executor
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc.integrators import IntegratorState
from jax import Array
from numpy.typing import NDArray

from monitor._util.arrays import Bools, Floats
from monitor.inference.compiled import ON_ONE_CORE
from monitor.inference.density import Density, LogDensity, PositionLayout, in_single_precision
from monitor.inference.hmc import JITTER, hmc_step
from monitor.inference.jumps import slow_jumps
from monitor.inference.metric import Metric, adapted
from monitor.inference.skew import Skew
from monitor.inference.traces import kept_jit

CHAINS = 4
BATCH = 25
"""Draws from each chain in one call of compiled code."""
TRAJECTORY = 1.85
"""The step size × the steps. Successive draws from a standard normal have correlation cos(trajectory), so they are
independent at π/2. A little more makes up for the moves that are rejected."""
LONG_TRAJECTORY = 4.2
"""Near 3π/2, where those draws are independent again. It is long enough to reach into a heavy tail."""
EASY_ACCEPTANCE, HARD_ACCEPTANCE, CAREFUL_ACCEPTANCE = 0.78, 0.85, 0.95
HARD_SPREAD = 0.3
"""In a hard posterior the log of each move's number of steps varies by this much, so that some suit its steep parts."""
MOST_STEPS = 128
JUMPS_A_DRAW = 4
MOST_JUMPING = 1000
"""With more parameters than this, a few thousand draws cannot tell a slowly mixing direction from noise."""
LONG_WARM_UP = (2, 4)
"""The batches between one adaptation of the metric and the next."""
MOST_ROUNDING_ERROR = 0.2
"""In the log density. Past this, rounding would get moves rejected, and the chains use double precision."""


class Transitions(NamedTuple):
    """Each field has first axes of chains × draws. Positions and gradients are whitened."""

    positions: Floats
    log_density: Floats
    gradients: Floats
    acceptance: Floats
    divergent: Bools


class _State(NamedTuple):
    position: Any
    log_density: Any
    gradient: Any


class _Plan(NamedTuple):
    """A batch of moves, one for each entry of the first axis."""

    momentum: Any
    slice: Any
    step_size: Any
    steps: Any
    jump: Any
    """Added to where the move ends. A jump has one step of size 0, and any other move has a jump of 0."""


@kept_jit(2, ON_ONE_CORE)
def _run_chain(
    log_density: LogDensity, layout: PositionLayout, data: Any, metric: Metric, skew: Skew, start: _State, plan: _Plan
) -> tuple[Array, ...]:
    """Make the moves in `plan`, and return one chain's fields of `Transitions`."""

    def unskewed(position: Array) -> Array:
        precision = metric.factors[0][0].dtype
        whitened, rate = skew.forward(position)
        flat = metric.centre + metric.push(whitened.astype(precision))
        return log_density(layout.unflatten(flat), data) + jnp.log(rate.astype(precision)).sum(dtype=float)

    def advance(state: Any, move: _Plan) -> tuple[Any, tuple[Array, ...]]:
        state, info = hmc_step(lambda position: unskewed(position + move.jump), state, *move[:-1])
        state = state._replace(position=state.position + info.is_accepted * move.jump)
        return state, (state.position, state.logdensity, state.logdensity_grad, info.acceptance_rate, info.is_divergent)

    first = IntegratorState(start.position, plan.momentum[0], start.log_density, start.gradient)
    return jax.lax.scan(advance, first, plan)[1]


class Sampler:
    """Each chain runs in a thread of its own. The draws depend only on the generator."""

    def __init__(
        self, density: Density, metric: Metric, rng: np.random.Generator, threads: Executor, single_precision: bool
    ) -> None:
        self.density, self.rng, self.threads = density, rng, threads
        self.step_size, self.trajectory = TRAJECTORY / 3, TRAJECTORY
        self.metric, self._aim = metric, EASY_ACCEPTANCE
        self._skew = Skew.none(len(metric.centre))
        self._jumps: Floats = np.zeros((0, len(metric.centre)))
        self._drawn: list[Floats] = []
        """The unskewed draws since the warm-up."""
        self.is_easy = True
        self._states: list[_State] = []
        self._is_single = single_precision
        self._data = jax.device_put(in_single_precision(density.data)) if single_precision else density.data
        self._place(starts := np.array([self._start() for _ in range(CHAINS)]))
        if single_precision and not self._rounding_error() < MOST_ROUNDING_ERROR:
            self._is_single, self._data = False, density.data
            self._place(starts)

    @property
    def steps(self) -> int:
        return min(int(np.ceil(self.trajectory / self.step_size - 0.1)), MOST_STEPS)

    @property
    def has_jumps(self) -> bool:
        return bool(len(self._jumps))

    def warm_up(self) -> None:
        """Tune briefly. Go on at length if that takes more steps than a nearly normal posterior of this size would."""
        for _ in range(2):
            self._adapt(self._tune(1))
        batch = self._tune(1)
        expected = 3 + len(self.metric.centre) ** 0.25 / 2
        if self.steps > expected or batch.divergent.any() or batch.acceptance.mean(axis=1).min() < 0.5:
            self.warm_up_at_length()

    def warm_up_at_length(self) -> None:
        """Adapt to a posterior that is far from normal: refit the metric and the skew to ever longer runs."""
        self.is_easy, self.trajectory, self._aim = False, TRAJECTORY, HARD_ACCEPTANCE
        self._jumps, self._drawn = self._jumps[:0], []
        for batches in LONG_WARM_UP:
            self._adapt(self._tune(batches))
        self._tune(2)

    def find_jumps(self) -> bool:
        """From now on, jump along the directions in which the chains have mixed slowly. Return whether any have."""
        found = slow_jumps(np.concatenate(self._drawn, axis=1), self.rng) if self._drawn else self._jumps[:0]
        self._jumps = found if len(found) else self._jumps
        return bool(len(found))

    def lengthen(self) -> bool:
        """Make the trajectories long. Return whether they were short."""
        before, self.trajectory = self.trajectory, LONG_TRAJECTORY
        return before < self.trajectory

    def take_care(self) -> bool:
        """Warm up at length, or if that has been done, take shorter steps. Return whether either was still possible."""
        if self.is_easy:
            self.warm_up_at_length()
        elif self._aim < CAREFUL_ACCEPTANCE:
            self._aim, self.step_size = CAREFUL_ACCEPTANCE, 0.6 * self.step_size
        else:
            return False
        return True

    def draw(self) -> Transitions:
        batch = self._run()
        if len(self.metric.centre) <= MOST_JUMPING:
            self._drawn.append(self._skew.unskewed(*batch[:3])[0])
        return batch

    def _run(self) -> Transitions:
        """Make a batch of draws. Each is the end of a trajectory, which follows any jumps."""
        moves = 1 + JUMPS_A_DRAW * self.has_jumps
        shape, spread = (CHAINS, moves * BATCH), 0 if self.is_easy else HARD_SPREAD
        is_draw = np.arange(moves * BATCH) % moves == moves - 1
        length = min(self.step_size * self.steps, self.trajectory) * self.rng.uniform(1 - JITTER, 1 + JITTER, shape)
        steps = np.rint(self.steps * np.exp(self.rng.uniform(-spread, spread, shape))).astype(int)
        momentum, jump = np.zeros((2, *shape, len(self.metric.centre)))
        momentum[:, is_draw] = self.rng.standard_normal(momentum[:, is_draw].shape)
        jump[:, ~is_draw] = self.rng.choice(self._jumps, steps[:, ~is_draw].shape)
        plan = _Plan(momentum, self.rng.random(shape), is_draw * length / steps, np.where(is_draw, steps, 1), jump)
        batch = Transitions._make(part[:, is_draw] for part in self._follow(plan, self._states))
        self._states = [_State(*(part[number, -1] for part in batch[:3])) for number in range(CHAINS)]
        return batch

    def _follow(self, plan: _Plan, states: list[_State]) -> Transitions:
        """The chains move in unskewed positions y. The states that go in and come out are whitened ones, z."""
        skew, density = self._skew, self.density
        run = partial(_run_chain, density.log_density, density.layout, self._data, self._on_device, skew)

        def chain(number: int) -> tuple[NDArray[Any], ...]:
            state, runs = _State(*skew.unskewed(*states[number])), []
            for first in range(0, plan.steps.shape[1], BATCH):
                moves = _Plan(*(part[number, first : first + BATCH] for part in plan))
                runs.append([np.asarray(part) for part in run(state, moves)])
                state = _State(*(part[-1] for part in runs[-1][:3]))
            y, value, gradient, *rest = map(np.concatenate, zip(*runs, strict=True))
            return *skew.skewed(y, value, gradient), *rest

        return Transitions(*map(np.stack, zip(*self.threads.map(chain, range(CHAINS)), strict=True)))

    def _rounding_error(self) -> float:
        """Return the largest gap between the exact log density and the one that the chains compute, where they stand.

        Each chain takes one step of size 0, from a log density of −∞ so that the move is accepted.
        """
        zeros = np.zeros((CHAINS, BATCH))
        still = np.zeros((CHAINS, BATCH, len(self.metric.centre)))
        plan = _Plan(still, zeros, zeros, np.eye(1, BATCH, dtype=int) + zeros.astype(int), still)
        batch = self._follow(plan, [state._replace(log_density=np.float64(-np.inf)) for state in self._states])
        return float(np.abs(batch.log_density[:, 0] - [state.log_density for state in self._states]).max())

    def _tune(self, batches: int) -> Transitions:
        """Run, and after each batch move the step size towards the one that would have given the wanted acceptance.

        This is ours because, in so short a warm-up, BlackJAX's dual averaging settles on steps up to 40% shorter.
        """
        results = []
        for _ in range(batches):
            results.append(batch := self._run())
            by_chain = batch.acceptance.mean(axis=1)
            # Acceptance is 2Φ(−c ε²) for a step size ε, so the new ε is the old × √(Φ⁻¹(aim / 2) / Φ⁻¹(found / 2)).
            wanted, found = (NormalDist().inv_cdf(a / 2) for a in (self._aim, by_chain.mean().clip(1e-4, 0.999)))
            change = float(np.clip(np.sqrt(wanted / found), 0.3, 1.5))
            if batch.divergent.any():
                change = min(change, 1 - min(0.5, 5 * float(batch.divergent.mean())))
            self.step_size = min(self.step_size, self.trajectory / self.steps) * change
            for stuck in np.flatnonzero(by_chain < 0.05):
                self._states[stuck] = self._states[by_chain.argmax()]
        return Transitions(*(np.concatenate(part, axis=1) for part in zip(*results, strict=True)))

    def _adapt(self, batch: Transitions) -> None:
        """Refit the metric and then the skew, unless the chains hardly moved."""
        moved = batch.acceptance.mean(axis=1) > 0.3
        if moved.sum() >= 2:
            draws = np.concatenate(batch.positions[moved]), np.concatenate(batch.gradients[moved])
            self.metric, convert = adapted(self.metric, *draws)
            self._skew = Skew.of(*convert(*draws))
            positions, _, gradients = map(np.array, zip(*self._states, strict=True))
            self._place(convert(positions, gradients)[0])

    def _place(self, positions: Floats) -> None:
        factors = in_single_precision(self.metric.factors) if self._is_single else self.metric.factors
        self._on_device = jax.device_put(self.metric._replace(factors=factors))
        self._states = []
        for position in positions:
            value, gradient = self.density(self.metric.centre + self.metric.push(position))
            self._states.append(_State(position, np.float64(value), self.metric.pull(gradient)))

    def _start(self) -> Floats:
        """Return a draw from the normal approximation, moved towards the mode while it is implausibly unlikely."""
        position = self.rng.normal(size=len(self.metric.centre))
        lowest = self.density(self.metric.centre)[0] - 0.7 * len(position) - 5
        while position.any() and not self.density(self.metric.centre + self.metric.push(position))[0] > lowest:
            position = position / 2
        return position
