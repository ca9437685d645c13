"""What `plan` learns from the history, kept on disk until its inputs change."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable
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
from maintlog.io.config import as_dict
from maintlog.io.files import PathLike, write_text


class Fitted:
    """A model, its calibration and the expected costs, each named by a digest of its inputs.

    Unless a `model` is given, one is trained with `options`.
    """

    def __init__(
        self,
        folder: Path,
        history: rul.Lives,
        period: float,
        seed: int,
        model: rul.Model | None,
        on_progress: OnProgress | None,
        **options: Any,
    ) -> None:
        self.folder, self.history, self.period, self.seed = folder, history, period, seed
        self.inputs: list[Any] = [metadata.version("maintlog"), history.digest(), seed]
        self.used: list[Path] = []
        self.refitted = False
        self.model = model or self._trained(on_progress, options)
        self.inputs += [digest(flatten(self.model.weights), as_dict(self.model.problem)), period]

    def calibration(self) -> Calibration:
        def make() -> list[Any]:
            return [np.asarray(part).tolist() for part in calibrate(self._held_out[1])]

        levels, failing, life = self._kept(self._path("calibration"), make)
        return Calibration(np.array(levels), np.array(failing), life)

    def costs(
        self, network: Network, source: Policy | PathLike, on_progress: OnProgress | None
    ) -> tuple[list[Result], list[str]]:
        """A replay of the lives that the model's members held out, and notes on it."""
        policy = planning_policy(source, network)

        def make() -> list[Any]:
            lives, records = self._held_out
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

    def clear_outdated(self, spared: object) -> None:
        """Removes what was not asked for, unless `spared` is its path."""
        for path in set(self.folder.iterdir()) - set(self.used):
            if isinstance(spared, str | os.PathLike) and path.resolve() == Path(spared).resolve():
                continue
            if re.fullmatch(r"model-[0-9a-f]{16}", path.name):
                shutil.rmtree(path)
            elif re.fullmatch(r"(calibration|costs)-[0-9a-f]{16}\.json", path.name):
                path.unlink()

    def _trained(self, on_progress: OnProgress | None, options: dict[str, Any]) -> rul.Model:
        workdir = self._path("model", as_dict(self.history.schema), options)
        with contextlib.suppress(InputError):  # It may be missing, unfinished or damaged.
            return rul.restore(workdir)
        shutil.rmtree(workdir, ignore_errors=True)
        rul.train(self.history, workdir, seed=self.seed, on_progress=on_progress, **options)
        self.refitted = True
        return rul.restore(workdir)

    @functools.cached_property
    def _held_out(self) -> tuple[rul.Lives, Records]:
        lives, forecast = self.model.held_out(self.history)
        if len(lives) < len(self.history):
            origin = f"{lives.origin}, without the lives that the model was trained on"
            check_history(lives.replace(origin=origin), self.period)
        return lives, record(lives, forecast, self.period)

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
