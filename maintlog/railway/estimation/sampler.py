"""Draws models from the posterior by Hamiltonian Monte Carlo (HMC), starting at its mode.

The log fixes some parameters a hundred times more tightly than others. So the chain moves in
coordinates in which the posterior's Laplace approximation is a standard normal.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh

from maintlog.core import mesh
from maintlog.core.keys import seed_key
from maintlog.railway.estimation.parameters import Unconstrained
from maintlog.railway.estimation.posterior import Data, assess, assess_share, on_mesh

MOST_PARAMETERS = 2000
"""The Hessian is dense, and takes two gradients for each."""

_DIFFERENCE = 0.01  # Of the Hessian's central differences: small, yet far above float32's noise.
_LEAST_CURVATURE = 0.25  # Where the posterior is flatter at its mode, the prior soon bounds it.

_LEAPFROG_STEPS = 6  # At the usual step size, enough to cross a standard normal.
_TRAJECTORIES_PER_DRAW = 2
_WARM_UP_DRAWS = 6
_FIRST_STEP_SIZE = 0.25
_STEP_JITTER = 0.3  # A fixed length of trajectory could return to where it began.
_TARGET_ACCEPTANCE = 0.75


class Draws(NamedTuple):
    """The parameters that were drawn, and the share of the chain's proposals that it accepted."""

    parameters: list[Unconstrained]
    acceptance: float


class _Point(NamedTuple):
    """A position in whitened coordinates, with the energy there and its gradient."""

    position: Array
    energy: Array
    gradient: Array


class _Chain(NamedTuple):
    mode: Unconstrained
    whitening: Array
    point: _Point
    step_size: Array
    proposed: Array
    accepted: Array
    key: Array

    def parameters_at(self, position: Array) -> Unconstrained:
        flat_mode, unflatten = ravel_pytree(self.mode)
        return unflatten(flat_mode + jnp.dot(self.whitening, position, precision="highest"))


def gradients_needed(parameters: int, draws: int) -> int:
    """How many gradients `sample` reports in all."""
    return 2 * parameters + (_WARM_UP_DRAWS + draws) * _TRAJECTORIES_PER_DRAW * _LEAPFROG_STEPS


def sample(
    mode: Unconstrained,
    data: Data,
    draws: int,
    seed: int,
    device_mesh: Mesh,
    on_steps: Callable[[int], None],
) -> Draws:
    """Runs one chain, and tells `on_steps` of each few gradients that it has taken."""
    whitening = _whitening(mode, data, device_mesh, on_steps)
    at_mode = assess(mode, data, device_mesh)
    origin = jnp.zeros(len(whitening))
    start = _Point(origin, at_mode.energy, jnp.asarray(_flat(at_mode.gradient) @ whitening))
    chain = _Chain(
        mode=mode,
        whitening=jnp.asarray(whitening),
        point=start,
        step_size=jnp.float32(_FIRST_STEP_SIZE),
        proposed=jnp.int32(0),
        accepted=jnp.int32(0),
        key=seed_key(seed),
    )
    chain = mesh.place(chain, device_mesh, mesh.REPLICATED)

    visited = []
    for _ in range(_WARM_UP_DRAWS + draws):
        chain, parameters = on_mesh(_next_draw, device_mesh)(chain, data)
        visited.append(mesh.fetch(parameters))
        on_steps(_TRAJECTORIES_PER_DRAW * _LEAPFROG_STEPS)
    accepted, proposed = mesh.fetch((chain.accepted, chain.proposed))
    return Draws(visited[_WARM_UP_DRAWS:], float(accepted / proposed))


def _whitening(
    mode: Unconstrained, data: Data, device_mesh: Mesh, on_steps: Callable[[int], None]
) -> np.ndarray:
    """`[P, P]`: a square root of the inverse of the energy's Hessian at the mode."""
    centre, unflatten = ravel_pytree(mode)

    def gradient_at(shift: np.ndarray) -> np.ndarray:
        on_steps(1)
        return _flat(assess(unflatten(centre + shift), data, device_mesh).gradient)

    shifts = _DIFFERENCE * np.eye(len(centre), dtype=np.float32)
    differences = [gradient_at(shift) - gradient_at(-shift) for shift in shifts]
    hessian = np.nan_to_num(np.array(differences, float)) / (2 * _DIFFERENCE)
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    return directions / np.sqrt(np.maximum(abs(curvatures), _LEAST_CURVATURE))


def _flat(parameters: Unconstrained) -> np.ndarray:
    return np.concatenate([np.ravel(part) for part in parameters])


def _next_draw(chain: _Chain, data: Data) -> tuple[_Chain, Unconstrained]:
    chain = jax.lax.fori_loop(0, _TRAJECTORIES_PER_DRAW, lambda _, c: _transition(c, data), chain)
    return chain, chain.parameters_at(chain.point.position)


def _transition(chain: _Chain, data: Data) -> _Chain:
    """One trajectory, its Metropolis test, and a step size that is adapted ever more gently."""
    key, momentum_key, jitter_key, test_key = jax.random.split(chain.key, 4)
    jitter = jax.random.uniform(jitter_key, minval=-_STEP_JITTER, maxval=_STEP_JITTER)
    step_size = chain.step_size * (1 + jitter)

    def leapfrog(_: Array, state: tuple[_Point, Array]) -> tuple[_Point, Array]:
        point, momentum = state
        momentum -= step_size / 2 * point.gradient
        position = point.position + step_size * momentum
        found = assess_share(chain.parameters_at(position), data)
        gradient = jnp.dot(ravel_pytree(found.gradient)[0], chain.whitening, precision="highest")
        return _Point(position, found.energy, gradient), momentum - step_size / 2 * gradient

    momentum = jax.random.normal(momentum_key, chain.point.position.shape)
    proposal, end_momentum = jax.lax.fori_loop(
        0, _LEAPFROG_STEPS, leapfrog, (chain.point, momentum)
    )
    kinetic_gain = jnp.sum(end_momentum**2 - momentum**2) / 2
    energy_gain = proposal.energy - chain.point.energy + kinetic_gain
    acceptance = jnp.where(jnp.isfinite(energy_gain), jnp.exp(-jnp.maximum(energy_gain, 0)), 0)
    accepted = jax.random.uniform(test_key) < acceptance

    proposed = chain.proposed + 1
    adaptation = jnp.exp((acceptance - _TARGET_ACCEPTANCE) / jnp.sqrt(proposed))
    return chain._replace(
        point=jax.tree.map(lambda new, old: jnp.where(accepted, new, old), proposal, chain.point),
        step_size=chain.step_size * adaptation,
        proposed=proposed,
        accepted=chain.accepted + accepted,
        key=key,
    )
