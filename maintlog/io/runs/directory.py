"""Run directories: what was trained, on what, and its checkpoints.

run.json         format version, domain, problem, seed, budget, package versions
config.toml      the resolved config
metrics.jsonl    one line for each chunk of updates
checkpoints/N/   Orbax checkpoints, after N updates

With components, the directory has `components.json`, and a run in each `component-N`.
"""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from maintlog.core import mesh
from maintlog.core.environment import Environment, PyTree
from maintlog.core.errors import InputError
from maintlog.core.loop import Budget, Clock
from maintlog.io.config import Config, read_toml, validate, validate_method
from maintlog.io.files import PathLike, read_text, write_text
from maintlog.io.runs import checkpoint
from maintlog.io.runs.user_code import describe, find

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule

FORMAT = 1

COMPONENTS = "components.json"
"""Lists the names of the components, in the order of their runs."""

_KEPT_CHECKPOINTS = 2


@dataclasses.dataclass(frozen=True)
class Identity:
    """With the config, what makes two runs the same run.

    Attributes:
        domain: `rul`, `dispatch`, `routing`, `railway` or `custom`.
        problem: What the domain needs to tell this problem from another.
        module: A researcher's own module, as `user_code.describe` gives it; empty if built in.
        start_from: The run whose weights this one began with, if any.
        env: A researcher's own environment, described in the same way.
        optimiser: The fingerprint of an optax optimiser that replaced the config's.
    """

    domain: str
    problem: dict[str, Any]
    seed: int = 0
    budget: Budget | None = None
    module: str = ""
    start_from: str = ""
    env: str = ""
    optimiser: str = ""


def component_runs(path: PathLike) -> list[Path]:
    """The runs within a directory that has one for each component; otherwise none."""
    file = Path(path, COMPONENTS)
    if not file.is_file():
        return []
    try:
        names = validate(list[str], json.loads(read_text(file, 1)), file)
    except json.JSONDecodeError as error:
        raise InputError(f"{file}: damaged: {error}") from error
    return [Path(path, f"component-{number}") for number in range(1, len(names) + 1)]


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
        """The run's config, as the one of `kinds` that it names."""
        file = self.path / "config.toml"
        return validate_method(kinds, read_toml(file), file)

    def own_module(self, given: "OwnModule | None") -> "OwnModule | None":
        """The module that was trained: the one `given`, or else one from `user_code.importing`.

        Returns:
            None if the run has the built-in network.

        Raises:
            InputError: If another is given, or none is at hand. No code is loaded from a run.
        """
        trained = self.identity.module
        module = find(trained) if given is None else given
        if trained and module is None:
            raise InputError(
                f"{self.path}: trained with the module {trained}; restore it with module=, "
                "or name the code that defines it with --import"
            )
        if trained != describe(module):
            raise InputError(
                f"{self.path}: trained with {trained or 'the built-in network'}, "
                f"not {describe(module)}"
            )
        return module

    def own_env(self, given: Environment | None) -> Environment | None:
        """The environment `given`, or else the run's own if `user_code.importing` has it.

        Any may be given, as a policy can be tried where it was not trained.
        """
        return find(self.identity.env) if given is None else given

    def checkpoints(self) -> list[Path]:
        """The finished checkpoints, oldest first."""
        found = [path for path in (self.path / "checkpoints").glob("*") if path.name.isdecimal()]
        return sorted(found, key=lambda path: int(path.name))

    def is_empty(self) -> bool:
        """Whether it stopped before its first update."""
        log = self.path / "metrics.jsonl"
        return not self.checkpoints() and not (log.exists() and log.stat().st_size)

    def load(self, *names: str) -> tuple[dict[str, dict[str, np.ndarray]], Clock]:
        """Parts of the newest checkpoint."""
        found = self.checkpoints()
        if not found:
            raise InputError(f"{self.path}: the run has no checkpoint")
        try:
            parts, facts = checkpoint.load(found[-1], names)
        except InputError as error:
            way_out = "; delete it to use the one before" if len(found) > 1 else ""
            raise InputError(f"{error}{way_out}") from error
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
        """Adds a line to `metrics.jsonl`."""
        with open(self.path / "metrics.jsonl", "a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def rewind_log(self, clock: Clock) -> None:
        """Drops the metrics of updates that the checkpoint does not hold, and a torn last line."""
        file = self.path / "metrics.jsonl"
        kept = []
        for line in file.read_bytes().splitlines() if file.exists() else []:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                if json.loads(line)["updates"] <= clock.updates:
                    kept.append(line.decode() + "\n")
        write_text(file, "".join(kept))
