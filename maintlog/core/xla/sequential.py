"""Writes algorithms of loops and single array cells in JAX, and runs them as native code.

A local search does a few operations on a few numbers at a time. XLA runs that at nearly the speed
of C, on two conditions: the whole program must become one kernel, and no array may be copied to
protect a read from a later write. `native` and `Cells` see to those.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

Body: TypeAlias = Callable[[], None]

COMPILER_OPTIONS = {
    # Code motion would run a branch that is skipped.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,while-loop-invariant-code-motion"
}


def power_of_two_above(size: int) -> int:
    """The least that is no less than `size`. Vectors of such lengths are the quickest to index."""
    return 1 << (size - 1).bit_length()


def _unchecked(index: Array | int, size: int) -> Array:
    """XLA clamps every index. An unsigned one needs half of that work, and a masked one none."""
    index = jnp.asarray(index)
    return jnp.uint32(index & (size - 1) if size == power_of_two_above(size) else index)


def at(array: Array, index: Array | int) -> Array:
    """Numbers of a vector that is not being written. An index out of range gives any of them."""
    index = _unchecked(index, len(array))
    if jnp.ndim(index):
        return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)


def _after(reads: list[Array]) -> Array:
    """A zero that XLA cannot know before all of `reads`."""
    distinct = {id(one): one for one in reads}.values()
    return functools.reduce(lax.bitwise_and, distinct, lax.optimization_barrier(jnp.int32(0)))


class Cells:
    """An `int32` vector that is written in place."""

    def __init__(self, array: Array, reads: tuple[Array, ...] = ()) -> None:
        self.array, self.reads = array, list(reads)

    def __getitem__(self, index: Array | int) -> Array:
        return read(at, self, index)

    def __setitem__(self, index: Array | int, value: Array | int) -> None:
        if self.reads:
            index, self.reads = _after(self.reads) | index, []
        index = _unchecked(index, len(self.array))
        self.array = lax.dynamic_update_index_in_dim(
            self.array, jnp.int32(value), index, 0, allow_negative_indices=False
        )


def read(function: Callable[..., Array], *arguments: Any) -> Array:
    """The `int32` that `function` computes now, with each of `Cells` passed as its array."""
    value = jax.jit(function)(*(one.array if isinstance(one, Cells) else one for one in arguments))
    value = set_xla_metadata(value, inlineable="false")  # Fused, it could move past a write.
    for one in arguments:
        if isinstance(one, Cells):
            one.reads.append(value)
    return value


class Machine:
    """Variables, as attributes: scalars and `Cells`. One that is first set in a body is its own."""

    random: Array

    def __init__(self, variables: Mapping[str, Array]) -> None:
        self._load(variables)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value if isinstance(value, Cells) else jnp.asarray(value)

    def variables(self) -> dict[str, Array]:
        return {name: getattr(value, "array", value) for name, value in vars(self).items()}

    def loop(self, condition: Callable[[], Array]) -> Callable[[Body], None]:
        """A decorator that runs its function while `condition()` holds."""
        return lambda body: self._run(condition(), body, condition)

    def when(self, condition: Array) -> Callable[[Body], None]:
        """A decorator that runs its function if `condition` holds."""
        return lambda body: self._run(condition, body, lambda: jnp.bool_(False))

    def repeat(self, name: str, times: Array | int) -> Callable[[Body], None]:
        """A decorator that runs its function with the variable `name` counting from 0."""

        def run(body: Body) -> None:
            def counted() -> None:
                body()
                setattr(self, name, getattr(self, name) + 1)

            setattr(self, name, 0)
            self.loop(lambda: getattr(self, name) < times)(counted)

        return run

    def below(self, bound: Array | int) -> Array:
        """A random whole number below `bound`, at most 32,768, from the variable `random`."""
        self.random = self.random * 747796405 + 1442695041
        return lax.shift_right_logical(self.random, 16) * bound >> 16

    def uniform(self) -> Array:
        """A random number between 0 and 1, and never either."""
        return (self.below(2**15) + 0.5) / 2**15

    def exponential(self) -> Array:
        """A random number with mean 1."""
        return -jnp.log(self.uniform())

    def _load(self, variables: Mapping[str, Array], reads: tuple[Array, ...] = ()) -> None:
        vars(self).clear()
        for name, value in variables.items():
            setattr(self, name, Cells(value, reads) if jnp.ndim(value) else value)

    def _run(self, first: Array, body: Body, again: Callable[[], Array]) -> None:
        reads = [one for value in vars(self).values() for one in getattr(value, "reads", ())]
        outer = self.variables()

        def step(carry: tuple[Array, dict[str, Array]]) -> tuple[Array, dict[str, Array]]:
            self._load(carry[1])
            body()
            going, inner = jnp.int32(again()), self.variables()
            return going, {name: inner[name] for name in outer}

        going = jnp.int32(first) | _after(reads) if reads else jnp.int32(first)
        stopped, variables = lax.while_loop(lambda carry: carry[0] != 0, step, (going, outer))
        self._load(variables, (stopped,))


class Columns(NamedTuple):
    """A `Table` that is not being written. Its rows are read singly or many at once."""

    array: Array
    fields: Sequence[str]

    def get(self, field: str, row: Array) -> Array:
        return at(self.array, row * len(self.fields) + self.fields.index(field))


class Table:
    """Rows of named `int32` fields in a machine, whose changes can be kept or taken back.

    A row must be noted in the journal whenever it is written. The table is the machine's variable
    `name`, with `name_kept`, `name_journal` and `name_noted` beside it.
    """

    def __init__(
        self, m: Machine, name: str, columns: Mapping[str, Array], journal_size: int
    ) -> None:
        self.m = m
        self.name = name
        self.fields = tuple(columns)
        self.journal_size = journal_size | 1  # Not a power of two, where an index would wrap round.
        rows = jnp.stack(jnp.broadcast_arrays(*columns.values()), axis=1).astype(jnp.int32)
        self.rows = len(rows)
        cells = jnp.pad(rows.ravel(), (0, power_of_two_above(rows.size) - rows.size))
        setattr(m, name, Cells(cells))
        setattr(m, f"{name}_kept", Cells(cells))
        setattr(m, f"{name}_journal", Cells(jnp.zeros(self.journal_size, jnp.int32)))
        setattr(m, f"{name}_noted", 0)

    @property
    def cells(self) -> Cells:
        return getattr(self.m, self.name)

    @property
    def noted(self) -> Array:
        """The length of the journal. Beyond `journal_size` all rows count as changed."""
        return getattr(self.m, f"{self.name}_noted")

    @noted.setter
    def noted(self, count: Array | int) -> None:
        setattr(self.m, f"{self.name}_noted", count)

    def get(self, field: str, row: Array) -> Array:
        return self.cells[row * len(self.fields) + self.fields.index(field)]

    def set(self, row: Array, **values: Array | int) -> None:
        for field, value in values.items():
            self.cells[row * len(self.fields) + self.fields.index(field)] = value

    def column(self, field: str) -> Array:
        """A field of all rows, for when nothing more will be written."""
        return self.cells.array[self.fields.index(field) :: len(self.fields)][: self.rows]

    def note(self, row: Array, is_new: Array | bool = True) -> None:
        getattr(self.m, f"{self.name}_journal")[self.noted] = row
        self.noted += is_new

    def entry(self, index: Array) -> Array:
        """The row at a place in the journal."""
        return getattr(self.m, f"{self.name}_journal")[index]

    def for_noted(self, first: Array | int, body: Callable[[Array], None]) -> None:
        """Runs `body` on the rows in the journal from its place `first` on."""
        m = self.m
        is_full = self.noted > self.journal_size

        @m.repeat("entry", jnp.where(is_full, self.rows, self.noted - first))
        def _() -> None:
            body(jnp.where(is_full, m.entry, self.entry(first + m.entry)))

    def keep(self, first: Array | int = 0) -> None:
        """Makes final the changes that were noted from the place `first` on."""
        self._copy(self.name, f"{self.name}_kept", first)

    def take_back(self, first: Array | int = 0) -> None:
        """Undoes them, and strikes them from the journal."""
        self._copy(f"{self.name}_kept", self.name, first)
        self.noted = first

    def _copy(self, source: str, target: str, first: Array | int) -> None:
        m, width = self.m, len(self.fields)

        def copy_row(row: Array) -> None:
            start = (jnp.uint32(row * width),)
            values = lax.dynamic_slice(
                getattr(m, source).array, start, (width,), allow_negative_indices=False
            )
            copied = lax.dynamic_update_slice(
                getattr(m, target).array, values, start, allow_negative_indices=False
            )
            setattr(m, target, Cells(copied))

        self.for_noted(first, copy_row)


def native(program: Callable[..., Any]) -> Callable[..., Any]:
    """Makes one CPU kernel of `program`, which must be compiled with `COMPILER_OPTIONS`.

    Its arguments must be inputs of the outer program, or computed from them: XLA aborts on a kernel
    that is passed constants.
    """

    def call(*arguments: Any) -> Any:
        (first, *others), structure = jax.tree.flatten(jax.jit(program)(*arguments))
        first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(structure, [first, *others])

    return call
