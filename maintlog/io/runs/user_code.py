"""How a run recognises a researcher's own module, environment and optimiser.

A run holds descriptions, never code or a place to load it from. A description is matched only
against what the caller passes, or what stands in the Python modules that the user has named.
"""

import ast
import contextlib
import dataclasses
import importlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.xla.compiling import quick_jit
from maintlog.io.runs import checkpoint

_DIGEST_LENGTH = 12
_TRIAL_STEPS = 5

_imported: list[ModuleType] = []


@contextlib.contextmanager
def importing(*names: str) -> Iterator[None]:
    """Lets runs that need a researcher's own code find it, as the command's `--import` does.

    Inside the block, a run's module or environment is looked for among the top-level names of
    these Python modules. It may stand there as an instance, or as a class that can be made from
    the fields that the run recorded.

    Args:
        *names: Each a module's name, with the working directory on the path, or a `.py` file.

    Raises:
        InputError: If there is no such module.
    """
    count = len(_imported)
    _imported.extend([_import(name) for name in names])
    try:
        yield
    finally:
        del _imported[count:]


def named(name: str) -> Any:
    """The top-level object of that name in the imported modules. A class is instantiated."""
    for module in _imported:
        if hasattr(module, name):
            found = getattr(module, name)
            try:
                return _instantiate(found, {}) if inspect.isclass(found) else found
            except TypeError as error:
                raise InputError(f"{name}: {error}; name an instance in its place") from error
    raise InputError(f"{name}: not defined in any module that --import names")


def find(description: str) -> Any:
    """The object in the imported modules that `describe` gives this description, or None."""
    name = description.partition("(")[0]
    for module in _imported if description else ():
        for value in list(vars(module).values()):
            if inspect.isclass(value) and value.__name__ == name:
                with contextlib.suppress(TypeError, ValueError, SyntaxError):
                    value = _instantiate(value, _recorded_fields(description))
            if (
                _name(value) == name
                and not inspect.isclass(value)
                and describe(value) == description
            ):
                return value
    return None


def describe(own: Any) -> str:
    """What must agree for weights to mean the same: a class's name, and its plain fields.

    An environment also lists those that it wraps, and digests of its arrays. A function has its
    name alone, and a tree of arrays a digest. None is described as an empty string.
    """
    if own is None:
        return ""
    if inspect.isfunction(own):
        return _name(own)
    if not (callable(own) or _is_environment(own) or _is_flax_module(own)):
        return f"{_name(own)}({_digest(own)})"
    fields = []
    for name, value in _fields(own):
        if _is_plain(value):
            fields.append(f"{name}={value!r}")
        elif _is_environment(own) and (_is_environment(value) or _is_arrays(value)):
            fields.append(f"{name}={describe(value)}")
    return f"{_name(own)}({', '.join(fields)})"


def describe_optimiser(optimiser: Any, weights: PyTree) -> str:
    """Tells optax optimisers, which have no fields, apart by how far they go down a bowl."""
    if optimiser is None:
        return ""
    import optax  # Slow to import.

    if not isinstance(optimiser, optax.GradientTransformation):
        raise InputError(f"optimiser: expected one of optax's, not {optimiser!r}")
    transformation = optax.with_extra_args_support(optimiser)

    def bowl(weights: PyTree) -> jax.Array:
        return optax.tree.norm(weights, squared=True)

    def step(carry: PyTree, _: None) -> tuple[PyTree, jax.Array]:
        weights, state = carry
        value, grads = jax.value_and_grad(bowl)(weights)
        updates, state = transformation.update(
            grads, state, weights, value=value, grad=grads, value_fn=bowl
        )
        return (optax.apply_updates(weights, updates), state), optax.tree.norm(updates)

    def distance() -> jax.Array:
        ones = jax.tree.map(jnp.ones_like, weights)
        return jax.lax.scan(step, (ones, optimiser.init(ones)), length=_TRIAL_STEPS)[1].sum()

    arrays = len(jax.tree.leaves(jax.eval_shape(optimiser.init, weights)))
    return (
        f"optax, with {arrays} arrays of state and a trial distance of {quick_jit(distance)():.5g}"
    )


def _import(name: str) -> ModuleType:
    file = Path(name)
    is_file = file.suffix == ".py"
    if is_file and not file.is_file():
        raise InputError(f"--import {name}: no such file")
    folder, module = (file.parent, file.stem) if is_file else (Path(), name)
    if not all(part.isidentifier() for part in module.split(".")) and not is_file:
        raise InputError(f"--import {name}: expected a module's name or a .py file")
    sys.path.insert(0, place := str(folder.resolve()))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"--import {name}: {error}") from error
    finally:
        sys.path.remove(place)


def _instantiate(kind: type, fields: dict[str, Any]) -> Any:
    parameters = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
    arguments = {name: value for name, value in fields.items() if name in parameters}
    if "rngs" in parameters:
        from flax import nnx  # Slow to import.

        arguments["rngs"] = nnx.Rngs(0)
    return kind(**arguments)


def _recorded_fields(description: str) -> dict[str, Any]:
    """The fields of `Name(field=value)`. Raises `ValueError` unless all are literals."""
    keywords = getattr(ast.parse(description, mode="eval").body, "keywords", [])
    return {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}


def _name(own: Any) -> str:
    return own.__name__ if inspect.isfunction(own) else type(own).__name__


def _fields(own: Any) -> Iterable[tuple[str, Any]]:
    if dataclasses.is_dataclass(own):
        linens_own = ("parent", "name")
        names = [field.name for field in dataclasses.fields(own) if field.name not in linens_own]
    else:
        names = [name for name in getattr(own, "__dict__", {}) if not name.startswith("_")]
    return [(name, getattr(own, name)) for name in names]


def _digest(tree: PyTree) -> str:
    arrays = {name: np.asarray(leaf) for name, leaf in checkpoint.flatten(tree).items()}
    return checkpoint.digest(arrays, {})[:_DIGEST_LENGTH]


def _is_flax_module(own: Any) -> bool:
    return any(kind.__module__.startswith("flax.") for kind in type(own).__mro__)


def _is_environment(own: Any) -> bool:
    return hasattr(own, "reset") and hasattr(own, "step")


def _is_arrays(value: Any) -> bool:
    numeric = int | float | np.generic | np.ndarray | jax.Array
    return all(isinstance(leaf, numeric) for leaf in jax.tree.leaves(value))


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | None)
