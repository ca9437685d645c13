"""Run directories: what was trained, on what, and its checkpoints.

run.json         format version, domain, problem, seed, budget, package versions
config.toml      the resolved config
metrics.jsonl    one line for each chunk of updates
checkpoints/N/   Orbax checkpoints, after N updates
"""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.loop import Budget, Clock
from maintlog.io.runs import checkpoint
from maintlog.io.config import Config, read_toml, validate, validate_method
from maintlog.io.files import PathLike, read_text, write_text

if TYPE_CHECKING:
    import flax.linen as nn

OwnModule: TypeAlias = "nn.Module | None"

FORMAT = 1

_KEPT_CHECKPOINTS = 2


@dataclasses.dataclass(frozen=True)
class Identity:
    """With the config, what makes two runs the same run.

    Attributes:
        domain: `rul`, `dispatch`, `routing` or `railway`.
        problem: What the domain needs to tell this problem from another.
        module: The name and fields of a researcher's own module; empty for a built-in one.
        start_from: The run whose weights this one began with, if any.
    """

    domain: str
    problem: dict[str, Any]
    seed: int = 0
    budget: Budget | None = None
    module: str = ""
    start_from: str = ""

    @staticmethod
    def of(
        domain: str,
        problem: dict[str, Any],
        seed: int,
        budget: Budget,
        module: OwnModule,
        start_from: PathLike | None,
    ) -> "Identity":
        return Identity(domain, problem, seed, budget, _describe(module), str(start_from or ""))


def _describe(module: OwnModule) -> str:
    """A module's class and its plain fields: what must agree for weights to mean the same."""
    if module is None:
        return ""
    values = {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}
    plain = {
        name: value
        for name, value in values.items()
        if name not in ("parent", "name") and _is_plain(value)
    }
    fields = ", ".join(f"{name}={value!r}" for name, value in plain.items())
    return f"{type(module).__name__}({fields})"


class Run:
    """A run directory that exists."""

    def __init__(self, path: PathLike, domain: str | None = None) -> None:
        self.path = Path(path)
        file = self.path / "run.json"
        if not file.is_file():
            raise InputError(f"{path}: not a run directory: it has no run.json")
        try:
            manifest = dict(json.loads(read_text(file, 50)))
        except (json.JSONDecodeError, TypeError, ValueError) as error:
            raise InputError(f"{file}: damaged: {error}") from error
        if manifest.get("format") != FORMAT:
            raise InputError(
                f"{file}: format {manifest.get('format')}; this release reads format {FORMAT}"
            )
        self.identity = validate(Identity, manifest, file)
        if domain not in (None, self.identity.domain):
            raise InputError(
                f"{path}: a checkpoint of another problem: {self.identity.domain}, not {domain}"
            )

    def config(self, kinds: Sequence[type[Config]]) -> Config:
        file = self.path / "config.toml"
        return validate_method(kinds, read_toml(file), file)

    def check_module(self, module: OwnModule) -> None:
        """Refuses any module but the one that was trained. Code is never loaded from a run."""
        trained, given = self.identity.module, _describe(module)
        if trained and not given:
            raise InputError(
                f"{self.path}: trained with the module {trained}; restore it in Python with module="
            )
        if trained != given:
            raise InputError(
                f"{self.path}: trained with {trained or 'the built-in network'}, not {given}"
            )

    def checkpoints(self) -> list[Path]:
        """The finished checkpoints, oldest first."""
        found = [path for path in (self.path / "checkpoints").glob("*") if path.name.isdecimal()]
        return sorted(found, key=lambda path: int(path.name))

    def is_empty(self) -> bool:
        log = self.path / "metrics.jsonl"
        return not self.checkpoints() and not (log.exists() and log.stat().st_size)

    def load(self, *names: str) -> tuple[dict[str, dict[str, np.ndarray]], Clock]:
        """Parts of the newest checkpoint."""
        if not (found := self.checkpoints()):
            raise InputError(f"{self.path}: the run has no checkpoint")
        try:
            parts, facts = checkpoint.load(found[-1], names)
        except InputError as error:
            raise InputError(
                f"{error}{'; delete it to use the one before' * (len(found) > 1)}"
            ) from error
        return parts, validate(Clock, facts, found[-1])

    def weights(self, template: PyTree) -> PyTree:
        """The newest weights, in the form of `template`."""
        return checkpoint.fill(template, self.load("weights")[0]["weights"], self.path)

    def save(self, parts: dict[str, PyTree], clock: Clock) -> None:
        """Adds a checkpoint, then clears out old ones and what a killed save has left."""
        folder = self.path / "checkpoints"
        checkpoint.save(folder / str(clock.updates), parts, dataclasses.asdict(clock))
        if not mesh.is_leader():
            return
        for path in self.checkpoints()[:-_KEPT_CHECKPOINTS]:
            path.rename(f"{path}.old")
        for path in [*folder.glob("*.old"), *folder.glob("*.orbax-checkpoint-tmp*")]:
            shutil.rmtree(path)

    def log(self, row: dict[str, Any]) -> None:
        with open(self.path / "metrics.jsonl", "a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def rewind_log(self, clock: Clock) -> None:
        """Drops the metrics of updates that the checkpoint does not hold, and a torn last line."""
        file, kept = self.path / "metrics.jsonl", []
        for line in file.read_bytes().splitlines() if file.exists() else []:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                if json.loads(line)["updates"] <= clock.updates:
                    kept.append(line.decode() + "\n")
        write_text(file, "".join(kept))


def _is_plain(value: Any) -> bool:
    return (
        all(map(_is_plain, value))
        if isinstance(value, tuple | list)
        else isinstance(value, int | float | str | None)
    )
