"""What `plan` learns from the history, kept on disk until its inputs change."""

import contextlib
import dataclasses
import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.policy import Policy
from maintlog.dispatch import Network
from maintlog.fleet.backtesting import describe_replay
from maintlog.fleet.calibration import Calibration, calibrate
from maintlog.fleet.history import check_history, split
from maintlog.fleet.records import Records, record
from maintlog.fleet.replay import Fold, Replay, Result, planning_policy
from maintlog.io.checkpoint import digest, flatten
from maintlog.io.claim import locked
from maintlog.io.config import as_dict
from maintlog.io.files import PathLike, write_text


class Fitted:
    """The model, its calibration and the expected costs, each named by a digest of its inputs."""

    def __init__(self, folder: Path, history: rul.Lives, period: float, seed: int) -> None:
        self.folder, self.history, self.period, self.seed = folder, history, period, seed
        self.inputs: list[Any] = [metadata.version("maintlog"), history.digest(), seed]
        self.used: list[Path] = []
        self.refitted = False
        self._held_out: tuple[rul.Lives, Records] | None = None

    def model(
        self, given: rul.Model | None, on_progress: OnProgress | None, **options: Any
    ) -> rul.Model:
        """The `given` one, or one trained with `options`. Ask for this first."""
        if given is None:
            workdir = self._path("model", as_dict(self.history.schema), options)
            try:
                given = rul.restore(workdir)
            except InputError:  # It is missing, unfinished or damaged.
                shutil.rmtree(workdir, ignore_errors=True)
                rul.train(self.history, workdir, seed=self.seed, on_progress=on_progress, **options)
                given, self.refitted = rul.restore(workdir), True
        self._model = given
        self.inputs += [digest(flatten(given.weights), as_dict(given.problem)), self.period]
        return given

    def calibration(self) -> Calibration:
        def make() -> list[Any]:
            return [np.asarray(part).tolist() for part in calibrate(self._records()[1])]

        levels, failing, life = self._kept(self._path("calibration"), make)
        return Calibration(np.array(levels), np.array(failing), life)

    def costs(
        self, network: Network, source: Policy | PathLike, on_progress: OnProgress | None
    ) -> tuple[list[Result], list[str]]:
        """A replay of the lives that the model's members held out, and notes on it."""
        policy = planning_policy(source, network)

        def make() -> list[Any]:
            lives, records = self._records()
            try:
                parts = split(lives, self.seed)
            except InputError as error:
                return [[], [f"costs are not compared: {error}"]]
            folds = [
                Fold.of(
                    records.take(part.training), part.whole, records.take(part.test), part.units
                )
                for part in parts
            ]
            replay = Replay(network, folds, self.seed)
            results = replay.compare(replay.planner(policy, None), on_progress)
            notes = describe_replay(lives, sum(len(fold.units) for fold in folds), results)
            return [list(map(dataclasses.asdict, results)), notes]

        asked = digest(flatten(policy.weights), {"policy": policy.name})
        units = self.history.units.tolist()
        rows, notes = self._kept(self._path("costs", as_dict(network), asked, units), make)
        return [Result(**row) for row in rows], notes

    def _records(self) -> tuple[rul.Lives, Records]:
        if self._held_out is None:
            lives, forecast = self._model.held_out(self.history)
            if len(lives) < len(self.history):
                origin = f"{lives.origin}, without the lives that the model was trained on"
                check_history(lives.replace(origin=origin), self.period)
            self._held_out = lives, record(lives, forecast, self.period)
        return self._held_out

    def _path(self, kind: str, *more: Any) -> Path:
        mark = hashlib.sha256(json.dumps([self.inputs, more]).encode()).hexdigest()[:16]
        self.used.append(self.folder / f"{kind}-{mark}{'.json' * (kind != 'model')}")
        return self.used[-1]

    def _kept(self, file: Path, make: Callable[[], list[Any]]) -> list[Any]:
        with contextlib.suppress(FileNotFoundError, ValueError):
            return json.loads(file.read_bytes())
        write_text(file, json.dumps(value := make()))
        self.refitted = True
        return value


@contextlib.contextmanager
def keeping(
    out: PathLike, history: rul.Lives, period: float, seed: int, spared: PathLike | None
) -> Iterator[Fitted]:
    """Holds `out/fitted`. After a success it clears out what is outdated, but for `spared`."""
    with locked(folder := Path(out, "fitted")):
        yield (fitted := Fitted(folder, history, period, seed))
        for path in set(folder.iterdir()) - set(fitted.used):
            if spared and path.resolve() == Path(spared).resolve():
                continue
            if re.fullmatch(r"model-[0-9a-f]{16}", path.name):
                shutil.rmtree(path)
            elif re.fullmatch(r"(calibration|costs)-[0-9a-f]{16}\.json", path.name):
                path.unlink()
