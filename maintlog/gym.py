"""The environments behind Gymnasium's interface. It needs the `gym` extra.

Importing this module registers `maintlog/Dispatch-v0`, `maintlog/TwoOpt-v0` and
`maintlog/Track-v0`, whose keyword arguments are those of `dispatch`, `two_opt` and `track`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import maintlog
from maintlog.core.environment import Environment, Level, PyTree, flat_features
from maintlog.core.keys import is_key, seed_key
from maintlog.io.config import validate
from maintlog.io.runs.checkpoint import flatten

try:
    import gymnasium
except ImportError as error:
    raise ImportError(
        "maintlog.gym needs an extra. In maintlog's clone: pip install '.[gym]'"
    ) from error

_HUGE = 2**30


class Adapter(gymnasium.Env):
    """Any `Environment`, one step at a time. That is far slower than `jit` over whole batches.

    An observation is a dict of float32 vectors. An action is one pick, or a vector of one for
    each stage. `info["action_mask"]` has what the first pick may be.

    Args:
        env: The rules.
        generate: `key -> params`, for each episode.
        level: What an observation shows.
        shown: `params -> tree`: the part of the instance to put in each observation.
        instead: The action to take for one that the masks forbid; by default it is passed on.
        render_mode: None, as nothing is drawn.
    """

    def __init__(
        self,
        env: Environment,
        generate: Callable[[Array], PyTree],
        level: Level = Level.OBSERVED,
        shown: Callable[[PyTree], PyTree] = lambda params: {},
        instead: tuple[int, ...] | None = None,
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:
            raise maintlog.InputError(f"render_mode must be None, not {render_mode!r}")

        def view(params: PyTree, state: PyTree) -> tuple[dict[str, Array], Array]:
            observation = env.observe(params, state, level)
            parts = flatten(observation) | flatten(shown(params))
            vectors = {
                name: flat_features(part) for name, part in parts.items() if not is_key(part)
            }
            no_picks = jnp.zeros(env.stages(params), int)
            return vectors, env.mask(params, observation, no_picks, 0)

        def reset(seed: Array) -> PyTree:
            episode_key = jax.random.fold_in(seed_key(0), seed)
            instance_key, reset_key, later_key = jax.random.split(episode_key, 3)
            params = jax.tree.map(jnp.asarray, generate(instance_key))
            state = env.reset(params, reset_key)
            return params, (state, later_key), view(params, state)

        def is_allowed(params: PyTree, state: PyTree, action: Array) -> Array:
            observation = env.observe(params, state, level)
            masks = [env.mask(params, observation, action, stage) for stage in range(len(action))]
            return jnp.stack([mask[pick] for mask, pick in zip(masks, action, strict=True)]).all()

        def step(params: PyTree, carry: PyTree, action: Array) -> PyTree:
            state, key = carry
            step_key, later_key = jax.random.split(key)
            if instead is not None:
                action = jnp.where(is_allowed(params, state, action), action, jnp.array(instead))
            outcome = env.step(params, state, action, step_key)
            flags = outcome.terminated, outcome.truncated
            return (outcome.state, later_key), (view(params, outcome.state), outcome.reward, *flags)

        self._reset = jax.jit(reset)
        self._step = jax.jit(step)
        params, _, (parts, mask) = jax.eval_shape(self._reset, 0)
        self.observation_space = gymnasium.spaces.Dict(
            {name: gymnasium.spaces.Box(-_HUGE, _HUGE, part.shape) for name, part in parts.items()}
        )
        stages, choices = env.stages(params), len(mask)
        if stages == 1:
            self.action_space = gymnasium.spaces.Discrete(choices)
        else:
            self.action_space = gymnasium.spaces.MultiDiscrete([choices] * stages)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._params, self._carry, view = self._reset(int(self.np_random.integers(2**31)))
        observation, mask = jax.tree.map(np.array, view)
        return observation, {"action_mask": mask.astype(np.int8)}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        if not self.action_space.contains(action):
            raise maintlog.InputError(f"the action {action!r} is not in {self.action_space}")
        self._carry, outcome = self._step(self._params, self._carry, np.int32(action).reshape(-1))
        (observation, mask), reward, terminated, truncated = jax.tree.map(np.array, outcome)
        info = {"action_mask": mask.astype(np.int8)}
        return observation, float(reward), bool(terminated), bool(truncated), info


def dispatch(
    network: Any = "M4-Q2Q3-C1", horizon: int = 500, render_mode: None = None, **changes: Any
) -> Adapter:
    """For a network as `dispatch.load_network` takes it. A forbidden pick is a wait."""
    params = maintlog.dispatch.make_params(maintlog.dispatch.load_network(network, **changes))
    return Adapter(
        maintlog.dispatch.Maintenance(horizon), lambda key: params, render_mode=render_mode
    )


def two_opt(
    problem: str = "tsp",
    nodes: int = 20,
    salesmen: int = 2,
    horizon: int = 200,
    render_mode: None = None,
) -> Adapter:
    """A new uniform `tsp`, `mtsp` or `cvrp` in each episode. A forbidden move changes nothing."""
    from maintlog.routing.two_opt.environment import STAY

    values = {"problem": problem, "nodes": nodes, "salesmen": salesmen}
    config = validate(maintlog.routing.RoutingConfig, values, "the environment")
    env = maintlog.routing.TwoOpt(horizon)
    return Adapter(
        env, config.generate, shown=lambda instance: instance, instead=STAY, render_mode=render_mode
    )


def track(problem: Any = None, render_mode: None = None) -> Adapter:
    """For a railway problem or its file; by default the built-in one."""
    problem = maintlog.railway.load_problem(problem)
    params = maintlog.railway.make_params(problem)
    return Adapter(maintlog.railway.Track.of(problem), lambda key: params, render_mode=render_mode)


for _name, _make in (("Dispatch", dispatch), ("TwoOpt", two_opt), ("Track", track)):
    gymnasium.register(f"maintlog/{_name}-v0", f"{__name__}:{_make.__name__}")
