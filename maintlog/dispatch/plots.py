"""A comparison as a figure: the costs, the states visited, and one episode of each policy."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from maintlog.core import rollout
from maintlog.core.environment import PyTree
from maintlog.core.keys import fold_rows, seed_key
from maintlog.core.policy import Policy
from maintlog.dispatch.evaluation import Result
from maintlog.dispatch.policies import load_policy
from maintlog.dispatch.problem.environment import Maintenance, Params, make_params
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.dispatch.wear.degradation import ALERT, FAILED, REPAIRING, STATUSES
from maintlog.io.figures import draw_costs, figure
from maintlog.io.files import PathLike

_COLOURS = ("#f2f2f2", "#f0c55a", "#c8402f", "#4a86b8")
_PERIODS, _TIMELINE_PERIODS, _MOST_STATES = 500, 120, 12


def plot_results(
    path: PathLike,
    network: Network | PathLike,
    policies: Sequence[Policy | PathLike],
    results: Sequence[Result],
    seed: int = 0,
) -> None:
    """Draws what `evaluate` gave for these policies, with the first episodes played again."""
    network = load_network(network)
    crews = [load_network(network, engineers=result.engineers) for result in results]
    traces = [
        _trace(crew, load_policy(source, crew), seed)
        for crew, source in zip(crews, itertools.cycle(policies))
    ]
    several = len({result.engineers for result in results}) > 1
    labels = [
        f"{result.policy}, crew of {result.engineers}" if several else result.policy
        for result in results
    ]
    heights = [3.2, *[min(3.0, 0.8 + 0.12 * len(network.assets))] * len(results)]
    with figure(path, 11, sum(heights) + 0.3) as drawing:
        top, *rest = drawing.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
        costs, visits = top.subplots(1, 2, width_ratios=[2, 3])
        draw_costs(costs, labels, results)
        _draw_visits(visits, labels, [trace[0] for trace in traces])
        for panel, label, trace in zip(rest, labels, traces, strict=True):
            _draw_timeline(
                panel.add_subplot(),
                label,
                network,
                *(rows[:_TIMELINE_PERIODS, 0] for rows in trace[1:]),
            )


def _trace(network: Network, policy: Policy, seed: int) -> PyTree:
    """`[periods, episodes, ...]`: statuses seen, statuses once repairs began, and locations."""

    def record(transition: rollout.Transition) -> PyTree:
        seen = transition.observation
        return (
            seen.status,
            jnp.where(transition.step.info.begun, REPAIRING, seen.status),
            seen.location,
        )

    @jax.jit
    def play(weights: PyTree, params: Params) -> PyTree:
        keys = fold_rows(seed_key(seed), jnp.arange(max(4, 512 // len(network.assets))))
        acting = policy.with_weights(weights)
        return rollout.from_start(Maintenance(), acting, params, keys, _PERIODS, record)

    return jax.device_get(play(policy.weights, make_params(network)))


def _draw_visits(axes: Any, labels: Sequence[str], statuses: Sequence[np.ndarray]) -> None:
    """Figure 7.4. With more than two assets, states are grouped by their alerts and assets down."""
    shares = []
    for status in statuses:
        seen = np.minimum(status, FAILED).reshape(-1, status.shape[-1])
        few = seen.shape[1] <= 2
        states, counts = np.unique(
            seen if few else np.stack([(seen == kind).sum(axis=1) for kind in (ALERT, FAILED)], 1),
            axis=0,
            return_counts=True,
        )
        shares.append(
            collections.Counter(
                dict(zip(map(tuple, states.tolist()), counts / len(seen), strict=True))
            )
        )
    shown = sorted(
        state for state, _ in sum(shares, collections.Counter()).most_common(_MOST_STATES)
    )
    width = 0.8 / len(labels)
    for index, (label, share) in enumerate(zip(labels, shares, strict=True)):
        axes.bar(
            np.arange(len(shown)) + (index + 0.5) * width - 0.4,
            [share[state] for state in shown],
            width,
            label=label,
        )
    names = [
        "-".join("HAF"[code] for code in state) if few else "{} A\n{} F".format(*state)
        for state in shown
    ]
    axes.set_xticks(range(len(shown)), names)
    axes.set(
        ylabel="share of periods",
        xlabel="commonest states (H healthy, A alert, F failed or under repair)",
    )
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_timeline(
    axes: Any, label: str, network: Network, status: np.ndarray, location: np.ndarray
) -> None:
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    axes.imshow(
        status.T,
        cmap=ListedColormap(_COLOURS),
        vmin=0,
        vmax=REPAIRING,
        aspect="auto",
        interpolation="none",
    )
    lines = axes.plot(location, drawstyle="steps-mid", color="black", linewidth=0.7)
    every = -(-len(network.assets) // 16)
    axes.set_yticks(range(0, len(network.assets), every), network.names[::every])
    axes.set_title(f"{label}: the first periods of one episode", loc="left")
    handles = [*(Patch(color=colour) for colour in _COLOURS), lines[0]]
    axes.legend(
        handles, [*STATUSES, "engineer"], frameon=False, loc="upper left", bbox_to_anchor=(1, 1.15)
    )
