"""Policies by name, and from run directories."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from maintlog.core.environment import Environment
from maintlog.core.errors import InputError
from maintlog.core.policy import Policy
from maintlog.dispatch.exact.policy import Exact, ExactMethod
from maintlog.dispatch.heuristics.ranking import ranking_policy
from maintlog.dispatch.heuristics.scheduler import scheduler_policy
from maintlog.dispatch.heuristics.tmh import tmh_policy
from maintlog.dispatch.planner.config import Planning
from maintlog.dispatch.planner.training import SHIPPED, PlannerMethod
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.dispatch.qrdqn.config import QLearning
from maintlog.dispatch.qrdqn.training import QLearningMethod
from maintlog.io.config import as_dict, first_difference
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run
from maintlog.io.runs.training import restore_run

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule

DEFAULT_POLICIES = ("planner", "tmh", "greedy", "reactive")
"""The policies that `evaluate` compares unless it is given others."""

METHODS: tuple[type[Planning | QLearning | Exact], ...] = (Planning, QLearning, Exact)


def describe_problem(network: Network | None) -> dict[str, Any]:
    """What a run directory records of its network."""
    return {"generated": True} if network is None else as_dict(network)


def restore(
    workdir: PathLike,
    network: Network | PathLike,
    module: "OwnModule | None" = None,
    *,
    env: Environment | None = None,
) -> Policy:
    """Loads the policy of a run directory.

    A planner serves any network. Other policies serve the one they were made for, wherever its
    engineer starts. Any policy may be tried on a variant of the environment that it was not
    trained on, if that shows all that it needs.

    Args:
        workdir: A directory that `train` or `solve` has written, or `planner` for the shipped one.
        network: A network, a preset's name or a file.
        module: Your own module, if the run had one. Its class and plain fields must be the same.
        env: The variant of the environment that the policy is for. A `qrdqn` run needs it if its
            variant extends the observation, and follows its mask.

    Returns:
        The policy, with the run's newest weights.

    Raises:
        InputError: If the run is damaged, or is of another problem, module or observation.
    """
    network = load_network(network)
    run = Run(SHIPPED if workdir == "planner" else workdir, "dispatch")
    name = str(workdir)
    module = run.own_module(module)
    env = run.own_env(env)
    config = run.config(METHODS)
    if isinstance(config, Planning):
        return restore_run(run, PlannerMethod(config, network, module, env), name)
    _check_same_network(run, network)
    if isinstance(config, Exact):
        return restore_run(run, ExactMethod(config), name)
    return _restore_qrdqn(run, name, config, network, module, env)


def load_policy(
    source: Policy | PathLike, network: Network | PathLike, *, env: Environment | None = None
) -> Policy:
    """Finds a policy by its built-in name, or restores it from a run directory.

    Args:
        source: `planner`, `scheduler`, `tmh`, `tmh:L1`, `greedy` or `reactive`, the last two also
            with rankings, as in `greedy:TFC`; a run directory; or a policy, which is returned.
        network: A network, a preset's name or a file.
        env: The variant of the environment that the policy is for, as in `restore`.

    Returns:
        The policy.

    Raises:
        InputError: If there is no such policy, or it does not serve this network.
    """
    if isinstance(source, Policy):
        return source
    family = source.partition(":")[0] if isinstance(source, str) else None
    if family in ("greedy", "reactive"):
        return ranking_policy(str(source))
    if source == "scheduler":
        return scheduler_policy(str(source), load_network(network))
    if family == "tmh":
        return tmh_policy(str(source), load_network(network))
    if source == "planner" or Path(source).exists():
        return restore(source, network, env=env)
    names = ", ".join([*DEFAULT_POLICIES, "scheduler"])
    raise InputError(f"{source}: no such run directory or policy; the policies are {names}")


def _check_same_network(run: Run, network: Network) -> None:
    any_start: dict[str, Any] = {"start": []}
    saved = run.identity.problem | any_start
    given = describe_problem(network) | any_start
    if difference := first_difference(saved, given):
        raise InputError(f"{run.path}: a checkpoint of another problem: {difference}")


def _restore_qrdqn(
    run: Run,
    name: str,
    config: QLearning,
    network: Network,
    module: "OwnModule | None",
    env: Environment | None,
) -> Policy:
    """Only a run's weights show whether its variant extended the observation."""
    on_stock_fields = QLearningMethod(config, network, module, env, sees_added_fields=False)
    if not run.identity.env:
        return restore_run(run, on_stock_fields, name)
    on_all_fields = QLearningMethod(config, network, module, env)
    if on_all_fields.sees_added_fields:
        with contextlib.suppress(InputError):
            return restore_run(run, on_all_fields, name)
    try:
        return restore_run(run, on_stock_fields, name)
    except (InputError, AttributeError, TypeError) as error:  # A module may read a missing field.
        raise InputError(
            f"{error}. The run was trained on {run.identity.env}; "
            "give that as env=, or with --import and --env"
        ) from error
