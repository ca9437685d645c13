"""Compares dispatch policies by simulation."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core import evaluator
from maintlog.core.environment import Instances, Level, PyTree
from maintlog.core.errors import check_range
from maintlog.core.policy import Policy
from maintlog.core.rollout import Transition
from maintlog.core.statistics import Comparison, compare, interval
from maintlog.core.xla.compiling import quick_jit
from maintlog.dispatch.policies import DEFAULT_POLICIES, load_policy
from maintlog.dispatch.problem.environment import Maintenance, make_params
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.dispatch.timing.regret import make_regrets, regret
from maintlog.io.files import PathLike

_COSTS = ("preventive", "corrective", "downtime", "travel")


@dataclasses.dataclass(frozen=True)
class Result(Comparison):
    """`cost` is the mean discounted cost, and the sum of the four kinds that follow.

    Attributes:
        cost_p95: The 95th percentile of an episode's discounted cost.
        availability: The share of periods in which an asset works, not discounted.
        utilisation: The share in which an engineer travels or repairs.
        lower_bound: With `bound`, the least cost if every asset had an engineer of its own and
            only alerts were seen.
        refined_cost: With `bound`, that plus the mean regret: `cost` again, with less noise. A
            policy that sees hidden states has none.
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


def evaluate(
    network: Network | PathLike,
    policies: Sequence[Policy | PathLike] = DEFAULT_POLICIES,
    *,
    episodes: int | None = None,
    engineers: Sequence[int] | None = None,
    bound: bool = False,
    seed: int = 0,
    on_progress: evaluator.OnProgress | None = None,
) -> list[Result]:
    """Simulates each policy from all-new assets, until discounting leaves 3e-7 of the cost.

    Period `t`, counted from 0, is discounted by `discount ** (t + 1)`, as in Table 7.2.

    Args:
        network: A network, a preset's name or a file.
        policies: Built-in names, run directories or policies.
        episodes: By default 10,000, and fewer for large networks.
        engineers: Crew sizes, each of which gets a result for each policy.
        bound: Whether to add `lower_bound` and `refined_cost`.
        seed: Decides the luck, which is the same for all policies and crews.
        on_progress: Is called about twice a second.
    """
    network = load_network(network)
    crews = (
        [load_network(network, engineers=size) for size in engineers] if engineers else [network]
    )
    jobs = [
        (crew, load_policy(source, crew)) for crew, source in itertools.product(crews, policies)
    ]
    steps = math.ceil(round(15 / (1 - network.discount), 6))
    if episodes is None:
        work = steps * len(network.assets) * max(crew.engineers for crew in crews)
        episodes = min(max(10**8 // work, 100), 10_000)
    check_range("episodes", episodes, 1, 10**8)
    results, first = [], None
    for index, (crew, policy) in enumerate(jobs):
        totals, speed, least = _simulate(
            crew,
            policy,
            episodes,
            steps,
            bound,
            seed,
            evaluator.part_of(on_progress, index, len(jobs)),
        )
        costs = np.sum([totals[kind] for kind in _COSTS], axis=0)
        first = costs if first is None else first
        refined = interval(least + totals["regret"]) if "regret" in totals else (None, None)
        results.append(
            Result(
                **vars(compare(policy.name, costs, first, speed)),
                engineers=crew.engineers,
                cost_p95=float(np.percentile(costs, 95)),
                **{kind: totals[kind].mean().item() for kind in _COSTS},
                availability=float(1 - totals["assets_down"].mean() / steps / len(crew.assets)),
                utilisation=float(totals["engineers_busy"].mean() / steps / crew.engineers),
                lower_bound=least,
                refined_cost=refined[0],
                refined_ci95=refined[1],
            )
        )
    return results


def _simulate(
    network: Network,
    policy: Policy,
    episodes: int,
    steps: int,
    bound: bool,
    seed: int,
    on_progress: evaluator.OnProgress | None,
) -> tuple[PyTree, float, float | None]:
    """Each episode's totals, the steps per second, and the lower bound."""
    params = make_params(network)
    regrets = quick_jit(make_regrets)(params) if bound else None

    def score(transition: Transition, period: Array) -> dict[str, Array]:
        ledger = transition.step.info
        costs = {kind: getattr(ledger, kind) for kind in _COSTS}
        if regrets is not None and policy.level < Level.FULL:
            costs["regret"] = jax.vmap(regret, (None, None, 0, 0))(
                params, regrets, transition.observation, ledger
            )
        weight = jnp.exp(math.log(network.discount) * (period + 1))
        return {"assets_down": ledger.assets_down, "engineers_busy": ledger.engineers_busy} | {
            kind: weight * cost for kind, cost in costs.items()
        }

    block = max(8, 4096 // len(network.assets))
    played = evaluator.play(
        Maintenance(),
        policy,
        Instances(params, None),
        episodes=episodes,
        steps=steps,
        seed=seed,
        block=block,
        score=score,
        on_progress=on_progress,
    )
    least = None if regrets is None else network.discount * float(regrets.bound)
    return (
        {name: total.astype(np.float64) for name, total in played.totals.items()},
        played.steps_per_second,
        least,
    )
