"""Orbax checkpoints of host arrays, with a digest that shows any damage."""

import glob
import hashlib
import json
import threading
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np

from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import is_key

_one_at_a_time = threading.Lock()  # Orbax counts its operations process-wide.


def save(path: Path, parts: dict[str, PyTree], facts: dict[str, Any]) -> None:
    """Writes trees that can be loaded one by one, and JSON `facts`. `path` appears only whole.

    Of several processes all must call this, and Orbax lets the first one write.
    """
    from orbax.checkpoint import v1 as ocp

    arrays = {
        name: flatten(_on_host(tree)) for name, tree in parts.items() if jax.tree.leaves(tree)
    }
    digests = {name: digest(flat, facts) for name, flat in arrays.items()}
    # To merge its OCDBT store Orbax globs the whole path, in which `[2026]` would find nothing.
    context = ocp.Context()
    context.array.saving.use_ocdbt = not glob.has_magic(str(path.resolve()))
    try:
        with _one_at_a_time, context:
            notes = {"facts": facts, "digests": digests}
            ocp.save_checkpointables(path.resolve(), arrays, custom_metadata=notes)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
        raise OSError(f"{path}: the checkpoint could not be written: {error}") from error


def load(
    path: Path, names: tuple[str, ...]
) -> tuple[dict[str, dict[str, np.ndarray]], dict[str, Any]]:
    """The named parts, each as arrays by their path in the tree, and the facts."""
    from orbax.checkpoint import v1 as ocp

    try:
        with _one_at_a_time, warnings.catch_warnings(action="ignore"):
            stored: Any = ocp.checkpointables_metadata(path.resolve())
            facts, digests = stored.custom_metadata["facts"], stored.custom_metadata["digests"]
            wanted: Any = {name: stored.metadata[name] for name in names if name in digests}
            parts: Any = ocp.load_checkpointables(path.resolve(), wanted)
        intact = all(digest(parts[name], facts) == digests[name] for name in wanted)
    except Exception as error:  # Orbax and TensorStore have no error type of their own for damage.
        raise InputError(f"{path}: the checkpoint is damaged: it cannot be read") from error
    if not intact:
        raise InputError(f"{path}: the checkpoint is damaged: its content has changed")
    return {name: parts.get(name, {}) for name in names}, facts


def fill(template: PyTree, arrays: dict[str, np.ndarray], origin: Path) -> PyTree:
    """`arrays` in the structure and types of `template`, whose shapes they must have."""
    wanted = flatten(jax.tree.map(_stored_shape, template))
    for name in sorted(wanted.keys() | arrays.keys()):
        saved = f"shape {arrays[name].shape}" if name in arrays else "nothing"
        needed = f"shape {wanted[name].shape}" if name in wanted else "nothing"
        if saved != needed:
            raise InputError(
                f"{origin}: the checkpoint does not fit this model: "
                f"{name} holds {saved}, not {needed}"
            )
    leaves = [arrays[name].astype(leaf.dtype) for name, leaf in wanted.items()]
    stored = jax.tree.unflatten(jax.tree.structure(template), leaves)
    return jax.tree.map(_as_in_template, template, stored)


def flatten(tree: PyTree) -> dict[str, Any]:
    """The leaves by their paths, such as `params.encoder.embed.kernel`."""
    leaves = jax.tree.leaves_with_path(tree)
    return {
        jax.tree_util.keystr(path, simple=True, separator=".") or "array": leaf
        for path, leaf in leaves
    }


def digest(arrays: dict[str, np.ndarray], facts: dict[str, Any]) -> str:
    """The SHA-256 of arrays, with their names, types and shapes, and of JSON `facts`."""
    found = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name in sorted(arrays):
        found.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        found.update(arrays[name].tobytes())
    return found.hexdigest()


def _on_host(tree: PyTree) -> PyTree:
    """As NumPy arrays. Random keys are stored as their words."""
    words = jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, tree)
    return jax.device_get(words)


def _stored_shape(leaf: Any) -> Any:
    return jax.eval_shape(jax.random.key_data, leaf) if is_key(leaf) else leaf


def _as_in_template(template: Any, stored: Any) -> Any:
    return jax.random.wrap_key_data(stored, dtype=template.dtype) if is_key(template) else stored
