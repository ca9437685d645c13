"""Compares dispatch policies by simulation."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core import evaluator
from maintlog.core.environment import Environment, Instances, Level
from maintlog.core.errors import check_range
from maintlog.core.policy import Policy
from maintlog.core.rollout import Transition, observe
from maintlog.core.statistics import Comparison, compare, interval
from maintlog.core.xla.compiling import quick_jit
from maintlog.dispatch.policies import DEFAULT_POLICIES, load_policy
from maintlog.dispatch.problem.environment import Params, make_params
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.dispatch.problem.variants import is_running, with_horizon
from maintlog.dispatch.timing.regret import Regrets, make_regrets, regret, variant_regret
from maintlog.io.files import PathLike

_LEDGER_COSTS = ("preventive", "corrective", "downtime", "travel")
_COSTS = (*_LEDGER_COSTS, "other")

_DISCOUNT_HORIZONS = 15  # Of 1 / (1 - discount) periods each, which leave exp(-15) of the cost.
_DEFAULT_WORK = 10**8  # Periods times assets times engineers, over all episodes: some seconds.
_LEAST_DEFAULT_EPISODES = 100
_MOST_DEFAULT_EPISODES = 10_000
_MOST_EPISODES = 10**8
_BLOCK_ASSETS = 4096  # Over all the episodes that a core plays at a time, to stay in its cache.
_LEAST_BLOCK = 8


@dataclasses.dataclass(frozen=True)
class Result(Comparison):
    """One policy's costs with one crew. Costs are discounted, and are means over the episodes.

    Attributes:
        policy: The policy's name.
        cost: Minus the environment's discounted reward: the sum of the five kinds below.
        ci95: The half-width of its 95% interval; None from one episode.
        difference: The excess over the first result, on common random numbers.
        difference_ci95: The half-width of its 95% interval.
        steps_per_second: Of all episodes together, without compilation.
        engineers: The size of the crew.
        cost_p95: The 95th percentile of an episode's cost.
        preventive: The cost of preventive repairs.
        corrective: The cost of corrective repairs.
        downtime: The cost of assets that are failed or under repair.
        travel: The cost of travel.
        availability: The share of periods in which an asset works, not discounted.
        utilisation: The share in which an engineer travels or repairs.
        lower_bound: With `bound`, the least cost in the stock environment if every asset had an
            engineer of its own and only alerts were seen.
        refined_cost: With `bound`, that plus the mean regret and a variant's extra cost: `cost`
            again, with less noise. A policy that sees hidden states has none.
        refined_ci95: The half-width of its 95% interval.
        other: What a variant's reward charges beyond its `Ledger`; 0 in the stock environment.
    """

    engineers: int
    cost_p95: float
    preventive: float
    corrective: float
    downtime: float
    travel: float
    availability: float
    utilisation: float
    lower_bound: float | None = None
    refined_cost: float | None = None
    refined_ci95: float | None = None
    other: float = 0.0


class _Simulation(NamedTuple):
    """`totals` holds an `[episodes]` array for each kind of cost, and for the counts of periods."""

    totals: dict[str, np.ndarray]
    steps_per_second: float
    lower_bound: float | None

    @property
    def costs(self) -> np.ndarray:
        return np.sum([self.totals[kind] for kind in _COSTS], axis=0)


def evaluate(
    network: Network | PathLike,
    policies: Sequence[Policy | PathLike] = DEFAULT_POLICIES,
    *,
    env: Environment | None = None,
    episodes: int | None = None,
    engineers: Sequence[int] | None = None,
    bound: bool = False,
    seed: int = 0,
    on_progress: evaluator.OnProgress | None = None,
) -> list[Result]:
    """Simulates each policy from all-new assets, until discounting leaves 3e-7 of the cost.

    Period `t`, counted from 0, is discounted by `discount ** (t + 1)`, as in Table 7.2. All
    policies and crews meet common random numbers.

    Args:
        network: A network, a preset's name or a file.
        policies: Built-in names, run directories or policies.
        env: Your own variant of `Maintenance`, whose reward is then scored. An episode that it
            terminates costs nothing from then on; its truncation is ignored.
        episodes: By default 10,000, and fewer for large networks.
        engineers: Crew sizes, each of which gets a result for each policy.
        bound: Whether to add `lower_bound` and `refined_cost`. These take it that a variant leaves
            wear and repairs as they are.
        seed: Decides the random numbers.
        on_progress: Is told the fraction done, about twice a second.

    Returns:
        A result for each crew size and policy, with the policies varying fastest.

    Raises:
        InputError: If the network, a policy or the variant cannot be used.
    """
    network = load_network(network)
    staffed_networks = [network]
    if engineers:
        staffed_networks = [load_network(network, engineers=size) for size in engineers]
    jobs = [
        (staffed, load_policy(source, staffed, env=env))
        for staffed, source in itertools.product(staffed_networks, policies)
    ]
    steps = math.ceil(round(_DISCOUNT_HORIZONS / (1 - network.discount), 6))
    if episodes is None:
        episodes = _default_episodes(staffed_networks, steps)
    check_range("episodes", episodes, 1, _MOST_EPISODES)

    results = []
    first_costs = None
    for index, (staffed, policy) in enumerate(jobs):
        progress = evaluator.part_of(on_progress, index, len(jobs))
        simulation = _simulate(staffed, env, policy, episodes, steps, bound, seed, progress)
        if first_costs is None:
            first_costs = simulation.costs
        results.append(_summarise(policy.name, staffed, simulation, first_costs))
    return results


def _default_episodes(networks: Sequence[Network], steps: int) -> int:
    episode_work = steps * max(len(network.assets) * network.engineers for network in networks)
    affordable = _DEFAULT_WORK // episode_work
    return min(max(affordable, _LEAST_DEFAULT_EPISODES), _MOST_DEFAULT_EPISODES)


def _simulate(
    network: Network,
    variant: Environment | None,
    policy: Policy,
    episodes: int,
    steps: int,
    bound: bool,
    seed: int,
    on_progress: evaluator.OnProgress | None,
) -> _Simulation:
    params = make_params(network)
    env = with_horizon(variant, steps)
    regrets = None
    lower_bound = None
    if bound:
        regrets = quick_jit(make_regrets, static_argnums=1)(params, variant is not None)
        lower_bound = network.discount * float(regrets.bound)
    if policy.level == Level.FULL:
        regrets = None  # Regret is unbiased only for a policy that goes by what is observed.

    if variant is None:
        score = functools.partial(_stock_score, network.discount, params, regrets)
    else:
        score = functools.partial(_variant_score, env, network.discount, params, regrets)
    played = evaluator.play(
        env,
        policy,
        Instances(params, None),
        episodes=episodes,
        steps=steps,
        seed=seed,
        block=max(_LEAST_BLOCK, _BLOCK_ASSETS // len(network.assets)),
        score=score,
        on_progress=on_progress,
    )
    totals = {name: total.astype(np.float64) for name, total in played.totals.items()}
    totals.setdefault("other", np.zeros(episodes))
    totals.setdefault("periods", np.full(episodes, steps))
    return _Simulation(totals, played.steps_per_second, lower_bound)


def _stock_score(
    discount: float, params: Params, regrets: Regrets | None, transition: Transition, period: Array
) -> dict[str, Array]:
    """`[B]` figures of one period: its discounted costs by kind, and its counts."""
    ledger = transition.step.info
    weight = _discount_weight(discount, period)
    figures = {kind: weight * getattr(ledger, kind) for kind in _LEDGER_COSTS}
    figures["assets_down"] = ledger.assets_down
    figures["engineers_busy"] = ledger.engineers_busy
    if regrets is not None:
        batch_regret = jax.vmap(functools.partial(regret, params, regrets))
        figures["regret"] = weight * batch_regret(transition.observation, ledger)
    return figures


def _variant_score(
    env: Environment,
    discount: float,
    params: Params,
    regrets: Regrets | None,
    transition: Transition,
    period: Array,
) -> dict[str, Array]:
    """`_stock_score`, with the rest of the reward, and with nothing once an episode has ended."""
    step = transition.step
    weight = _discount_weight(discount, period)
    figures = _stock_score(discount, params, None, transition, period)
    ledger_cost = functools.reduce(jnp.add, [getattr(step.info, kind) for kind in _LEDGER_COSTS])
    figures["other"] = weight * (-step.reward - ledger_cost)
    figures["periods"] = jnp.ones(len(step.reward), jnp.int32)
    if regrets is not None:
        instances = Instances.shared(params)
        following = observe(env, instances, step.state, Level.MODEL)
        batch_regret = jax.vmap(functools.partial(variant_regret, instances.params, regrets))
        figures["regret"] = weight * batch_regret(transition.observation, step, following)
    running = is_running(transition)
    return {name: jnp.where(running, figure, 0) for name, figure in figures.items()}


def _discount_weight(discount: float, period: Array) -> Array:
    return jnp.exp(math.log(discount) * (period + 1))


def _summarise(
    name: str, network: Network, simulation: _Simulation, first_costs: np.ndarray
) -> Result:
    totals = simulation.totals
    costs = simulation.costs
    periods = totals["periods"].mean()
    refined_cost, refined_ci95 = None, None
    if "regret" in totals:
        refined_cost, refined_ci95 = interval(totals["regret"] + simulation.lower_bound)
    return Result(
        **vars(compare(name, costs, first_costs, simulation.steps_per_second)),
        **{kind: totals[kind].mean().item() for kind in _COSTS},
        engineers=network.engineers,
        cost_p95=float(np.percentile(costs, 95)),
        availability=float(1 - totals["assets_down"].mean() / periods / len(network.assets)),
        utilisation=float(totals["engineers_busy"].mean() / periods / network.engineers),
        lower_bound=simulation.lower_bound,
        refined_cost=refined_cost,
        refined_ci95=refined_ci95,
    )
