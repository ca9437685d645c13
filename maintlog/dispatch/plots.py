"""A comparison as a figure: the costs, the states visited, and one episode of each policy."""

import collections
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from maintlog.core import rollout
from maintlog.core.environment import Environment, PyTree
from maintlog.core.keys import fold_rows, seed_key
from maintlog.core.policy import Policy
from maintlog.dispatch.evaluation import Result
from maintlog.dispatch.policies import load_policy
from maintlog.dispatch.problem.environment import Params, make_params
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.dispatch.problem.variants import is_running, with_horizon
from maintlog.dispatch.wear.degradation import ALERT, FAILED, REPAIRING, STATUSES
from maintlog.io.figures import draw_costs, figure
from maintlog.io.files import PathLike

_STATUS_COLOURS = ("#f2f2f2", "#f0c55a", "#c8402f", "#4a86b8")
_PERIODS = 500  # The thesis's episode.
_TRACED_ASSETS = 512  # Over all the episodes that are played again.
_LEAST_EPISODES = 4

# What fits the figure.
_TIMELINE_PERIODS = 120
_MOST_STATES = 12
_MOST_ASSET_LABELS = 16
_MOST_ASSETS_IN_A_STATE = 2  # With more, states are grouped by their alerts and assets down.
_BAR_GROUP_WIDTH = 0.8

# In inches.
_WIDTH = 11
_MARGIN = 0.3
_TOP_HEIGHT = 3.2
_TIMELINE_FRAME_HEIGHT = 0.8
_ASSET_HEIGHT = 0.12
_MOST_TIMELINE_HEIGHT = 3.0


class _Trace(NamedTuple):
    """`[periods, episodes, ...]` arrays.

    Attributes:
        status: At the start of each period.
        status_after_action: Once that period's repairs have begun.
        location: Of each engineer.
        running: Whether the episode has not yet terminated.
    """

    status: PyTree
    status_after_action: PyTree
    location: PyTree
    running: PyTree


def plot_results(
    path: PathLike,
    network: Network | PathLike,
    policies: Sequence[Policy | PathLike],
    results: Sequence[Result],
    seed: int = 0,
    *,
    env: Environment | None = None,
) -> None:
    """Draws the costs, the states visited (Figure 7.4), and a timeline for each result.

    The first episodes are played again for this, so give what `evaluate` was given.

    Args:
        path: The figure's file, `.png` or `.svg`.
        network: A network, a preset's name or a file.
        policies: Built-in names, run directories or policies.
        results: What `evaluate` returned for them.
        seed: Decides the random numbers.
        env: Your own variant of `Maintenance`.
    """
    network = load_network(network)
    compares_crews = len({result.engineers for result in results}) > 1
    traces = []
    labels = []
    for result, source in zip(results, itertools.cycle(policies)):
        staffed = load_network(network, engineers=result.engineers)
        traces.append(_trace(staffed, env, load_policy(source, staffed, env=env), seed))
        crew = f", crew of {result.engineers}" if compares_crews else ""
        labels.append(result.policy + crew)

    wanted_height = _TIMELINE_FRAME_HEIGHT + _ASSET_HEIGHT * len(network.assets)
    heights = [_TOP_HEIGHT] + [min(_MOST_TIMELINE_HEIGHT, wanted_height)] * len(results)
    with figure(path, _WIDTH, sum(heights) + _MARGIN) as drawing:
        panels = drawing.subfigures(len(heights), squeeze=False, height_ratios=heights)
        top, *timelines = panels[:, 0]
        cost_axes, state_axes = top.subplots(1, 2, width_ratios=[2, 3])
        draw_costs(cost_axes, labels, results)
        _draw_states(state_axes, labels, traces)
        for panel, label, trace in zip(timelines, labels, traces, strict=True):
            _draw_timeline(panel.add_subplot(), label, network, trace)


def _trace(network: Network, variant: Environment | None, policy: Policy, seed: int) -> _Trace:
    env = with_horizon(variant, _PERIODS)
    episodes = max(_LEAST_EPISODES, _TRACED_ASSETS // len(network.assets))

    def record(transition: rollout.Transition) -> _Trace:
        status = transition.observation.status
        return _Trace(
            status=status,
            status_after_action=jnp.where(transition.step.info.begun, REPAIRING, status),
            location=transition.observation.location,
            running=is_running(transition),
        )

    @jax.jit
    def play(weights: PyTree, params: Params) -> _Trace:
        keys = fold_rows(seed_key(seed), jnp.arange(episodes))
        return rollout.from_start(env, policy.with_weights(weights), params, keys, _PERIODS, record)

    return jax.device_get(play(policy.weights, make_params(network)))


def _state_shares(trace: _Trace, grouped: bool) -> dict[tuple[int, ...], float]:
    """The share of periods in each joint status, or if `grouped`, by alerts and assets down."""
    states = np.minimum(trace.status[trace.running], FAILED)
    if grouped:
        states = np.stack([(states == status).sum(axis=1) for status in (ALERT, FAILED)], 1)
    distinct, counts = np.unique(states, axis=0, return_counts=True)
    return dict(zip(map(tuple, distinct.tolist()), counts / len(states), strict=True))


def _state_name(state: tuple[int, ...], grouped: bool) -> str:
    if grouped:
        alerts, down = state
        return f"{alerts} A\n{down} F"
    return "-".join("HAF"[status] for status in state)


def _draw_states(axes: Any, labels: Sequence[str], traces: Sequence[_Trace]) -> None:
    """Figure 7.4: how often each policy is in the commonest states."""
    grouped = traces[0].status.shape[-1] > _MOST_ASSETS_IN_A_STATE
    shares = [collections.Counter(_state_shares(trace, grouped)) for trace in traces]
    commonest = sum(shares, collections.Counter()).most_common(_MOST_STATES)
    shown = sorted(state for state, _ in commonest)
    bar_width = _BAR_GROUP_WIDTH / len(labels)
    for index, (label, share) in enumerate(zip(labels, shares, strict=True)):
        positions = np.arange(len(shown)) + (index + 0.5) * bar_width - _BAR_GROUP_WIDTH / 2
        axes.bar(positions, [share[state] for state in shown], bar_width, label=label)
    axes.set_xticks(range(len(shown)), [_state_name(state, grouped) for state in shown])
    axes.set(
        ylabel="share of periods",
        xlabel="commonest states (H healthy, A alert, F failed or under repair)",
    )
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_timeline(axes: Any, label: str, network: Network, trace: _Trace) -> None:
    """The statuses in the first periods of the first episode, with the engineers' paths."""
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    periods = min(_TIMELINE_PERIODS, trace.running[:, 0].sum())
    axes.imshow(
        trace.status_after_action[:periods, 0].T,
        cmap=ListedColormap(_STATUS_COLOURS),
        vmin=0,
        vmax=REPAIRING,
        aspect="auto",
        interpolation="none",
    )
    locations = trace.location[:periods, 0]
    paths = axes.plot(locations, drawstyle="steps-mid", color="black", linewidth=0.7)
    label_step = math.ceil(len(network.assets) / _MOST_ASSET_LABELS)
    axes.set_yticks(range(0, len(network.assets), label_step), network.names[::label_step])
    axes.set_title(f"{label}: the first periods of one episode", loc="left")
    handles = [*(Patch(color=colour) for colour in _STATUS_COLOURS), paths[0]]
    axes.legend(
        handles, [*STATUSES, "engineer"], frameon=False, loc="upper left", bbox_to_anchor=(1, 1.15)
    )
