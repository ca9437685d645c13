"""Joins several processes, on one host or on many, so that they share all batches."""

import collections
import re
import socket
from typing import Any

from maintlog.core.errors import InputError

_LAST_PORT = 65535


def join(coordinator: str, processes: int | None = None, process_id: int | None = None) -> None:
    """Makes this one of several processes that share all batches. Call it after `configure`.

    Args:
        coordinator: `HOST:PORT` of process 0, which listens on that address alone. On the CPU each
            process also listens at the address from which it reaches that one.
        processes: Their number. JAX reads this and the next from SLURM or Open MPI.
        process_id: From 0.

    Raises:
        InputError: If the address or the numbers cannot be right, or the processes differ in their
            numbers of devices.
    """
    import jax

    own_address = _address_toward(coordinator)
    # That service would catch SIGTERM, and wait for the program to ask whether it should stop.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator, processes, process_id, coordinator_bind_address=coordinator
        )
    except ValueError as error:
        raise InputError(f"--processes and --process-id: {error}") from error
    except jax.errors.JaxRuntimeError as error:
        if "Failed to start RPC server" not in str(error):
            raise
        raise InputError(
            f"process 0 cannot listen on {coordinator}: "
            "the address must be one of its own host's, and the port must be free"
        ) from error
    if jax.config.values["jax_cpu_collectives_implementation"] == "gloo":
        _exchange_cpu_arrays_at(own_address)
    counts = collections.Counter(device.process_index for device in jax.devices())
    if len(set(counts.values())) > 1:
        jax.distributed.shutdown()  # It waits for the others, who would abort without the leader.
        raise InputError(
            f"the processes have {', '.join(map(str, counts.values()))} devices, but need equally "
            "many; set JAX_NUM_CPU_DEVICES or CUDA_VISIBLE_DEVICES for each"
        )


def _address_toward(coordinator: str) -> str:
    """The address of this host from which it reaches `HOST:PORT`. Nothing is sent there."""
    parts = re.fullmatch(r"\[?(?P<host>.+?)\]?:(?P<port>\d{1,5})", coordinator)
    if not parts or int(parts["port"]) > _LAST_PORT:
        raise InputError(f"the coordinator must be HOST:PORT, not {coordinator!r}")
    try:
        found = socket.getaddrinfo(parts["host"], parts["port"], type=socket.SOCK_DGRAM)
        family, kind, _, _, target = found[0]
        with socket.socket(family, kind) as probe:
            probe.connect(target)  # For datagrams, this only chooses the route.
            return probe.getsockname()[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"the coordinator {coordinator} cannot be reached: {error}") from error


def _exchange_cpu_arrays_at(address: str) -> None:
    """Has Gloo, which carries arrays between processes on the CPU, listen at `address`.

    JAX has no setting for this. It leaves Gloo to take the address of the host's name, which on
    many systems is a loopback address that no other host can reach.
    """
    from jax._src import distributed, xla_bridge
    from jax._src.lib import _jax

    def make_client() -> Any:
        gloo = _jax.make_gloo_tcp_collectives(distributed.global_state.client, hostname=address)
        return xla_bridge.make_cpu_client(gloo)

    xla_bridge.register_backend_factory("cpu", make_client, fail_quietly=False)
