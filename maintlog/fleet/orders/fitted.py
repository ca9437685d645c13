"""The folder `fitted/`: what `plan` learns from the history, kept until its inputs change."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shutil
import zipfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.parallel import parallel_map
from maintlog.core.policy import Policy
from maintlog.dispatch import Network
from maintlog.fleet.forecasts.bins import ForecastTable
from maintlog.fleet.forecasts.records import Records, Spans, record_forecasts
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.history import held_out
from maintlog.fleet.orders.calibration import Calibration, calibrate, price_time
from maintlog.fleet.validation.folds import HeldOut
from maintlog.fleet.validation.simulator import ReplayBudget
from maintlog.io.config import as_dict, validate
from maintlog.io.files import replacing, write_text
from maintlog.io.runs.checkpoint import digest, flatten
from maintlog.rul.survival.weibull import fit_age_model
from maintlog.rul.training import DEFAULT, trained_method

_DIGITS = 16  # Of the digest in a name.
_MODEL_NAME = re.compile(rf"model-[0-9a-f]{{{_DIGITS}}}")
# Version 0.1.0 wrote files of the first two kinds.
_FILE_NAME = re.compile(rf"(calibration|costs|forecasts)-[0-9a-f]{{{_DIGITS}}}\.(json|npz)")
_DAMAGED_ARCHIVE = (OSError, EOFError, KeyError, ValueError, RuntimeError, zipfile.BadZipFile)


class FittedFolder:
    """A cache of each component's model, its forecasts of the history, and its `Calibration`.

    Each is named by a digest of its inputs. Only the last depends on the sites.

    Attributes:
        refitted: Whether anything that was asked for had to be learned.
    """

    def __init__(self, folder: Path, history: rul.Components[rul.Lives], seed: int) -> None:
        self.refitted = False
        self._folder, self._history, self._seed = folder, history, seed
        self._in_use: set[Path] = set()

    def models(
        self, cap: float | None, samples: int | None, on_progress: OnProgress | None
    ) -> rul.Components[rul.Model]:
        """Each component's default model, with these arguments of `rul.train`.

        Those that are not kept are trained in parallel, as much of that time is compilation.
        """
        settings: dict[str, Any] = {"cap": cap, "samples": samples}
        workdirs, models = {}, {}
        for name, lives in self._history.items():
            workdirs[name] = self._claim("model-{}", name, [as_dict(lives.schema), settings])
            with contextlib.suppress(InputError):  # It may be missing, unfinished or damaged.
                models[name] = rul.restore(workdirs[name])
        missing = [name for name in workdirs if name not in models]

        def train(index: int, on_progress: OnProgress) -> None:
            lives, workdir = self._history[missing[index]], workdirs[missing[index]]
            shutil.rmtree(workdir, ignore_errors=True)
            rul.train(lives, workdir, **settings, seed=self._seed, on_progress=on_progress)

        if missing:
            size = max(self._history[name].values.nbytes for name in missing)
            parallel_map(train, len(missing), on_progress, size)
            models |= {name: rul.restore(workdirs[name]) for name in missing}
            self.refitted = True
        return rul.Components({name: models[name] for name in workdirs})

    def calibrations(
        self,
        models: rul.Components[rul.Model],
        network: Network,
        policy: Policy,
        budget: ReplayBudget,
        period: float,
        on_progress: OnProgress | None,
    ) -> list[Calibration]:
        """What `calibrate` gives for the history."""

        def learn(history: dict[str, HeldOut]) -> list[Calibration]:
            return calibrate(history, network, policy, budget, self._seed, on_progress)

        of_policy = digest(flatten(policy.weights), {"policy": policy.name})
        return self._cached(models, period, [as_dict(network), of_policy, budget], learn)

    def prices_of_time(
        self,
        models: rul.Components[rul.Model],
        costs: dict[str, tuple[np.ndarray, np.ndarray]],
        period: float,
    ) -> list[Calibration]:
        """What `price_time` gives for the history."""
        settings = [np.array(own).tolist() for own in costs.values()]
        return self._cached(
            models, period, settings, lambda history: price_time(history, costs, self._seed)
        )

    def _cached(
        self,
        models: rul.Components[rul.Model],
        period: float,
        settings: list[Any],
        learn: Callable[[dict[str, HeldOut]], list[Calibration]],
    ) -> list[Calibration]:
        history = self._history
        inputs = [
            *(digest(flatten(one.weights), as_dict(one.problem)) for one in models.values()),
            period,
            *(lives.units.tolist() for lives in history.values()),  # They decide the folds.
        ]
        archives = {name: self._claim("forecasts-{}.npz", name, inputs) for name in history}
        files = [self._claim("costs-{}.json", name, [*inputs, *settings]) for name in history]
        with contextlib.suppress(FileNotFoundError, ValueError):  # One may be damaged.
            return [validate(Calibration, json.loads(file.read_bytes()), file) for file in files]
        learned = learn(
            {
                name: _forecast_history(models[name], lives, period, archives[name])
                for name, lives in history.items()
            }
        )
        for file, calibration in zip(files, learned, strict=True):
            write_text(file, json.dumps(dataclasses.asdict(calibration)))
        self.refitted = True
        return learned

    def clear_outdated(self, given_model: object) -> None:
        """Removes what was not asked for, unless `given_model` is its path.

        A model of another kind stays, as nothing here could train it again.
        """
        is_path = isinstance(given_model, str | os.PathLike)
        spared = Path(given_model).resolve() if is_path else None  # type: ignore[arg-type]
        for path in set(self._folder.iterdir()) - self._in_use:
            if path.resolve() == spared:
                continue
            if _MODEL_NAME.fullmatch(path.name) and trained_method(path) in (DEFAULT, None):
                shutil.rmtree(path)
            elif _FILE_NAME.fullmatch(path.name):
                path.unlink()

    def _claim(self, pattern: str, component: str, inputs: list[Any]) -> Path:
        """The path for what is learned from these inputs, which is then not outdated."""
        history = self._history[component].digest() + component
        shared_inputs = [metadata.version("maintlog"), DEFAULT, history, self._seed]
        encoded = json.dumps([shared_inputs, inputs]).encode()
        path = self._folder / pattern.format(hashlib.sha256(encoded).hexdigest()[:_DIGITS])
        self._in_use.add(path)
        return path


def _forecast_history(
    model: rul.Model, history: rul.Lives, period: float, archive: Path
) -> HeldOut:
    """The forecasts are read from the `archive`, or else are made and kept there."""
    lives, out_of_fold = held_out(model, history, period)
    scale = Timescale(fit_age_model(lives), period)
    with contextlib.suppress(*_DAMAGED_ARCHIVE), archive.open("rb") as file:
        kept = np.load(file, allow_pickle=False)
        bins = ForecastTable._make(kept[name] for name in ForecastTable._fields)
        return HeldOut(lives, Records(Spans.of(lives, period), kept["records"]), bins, scale)
    records, bins = record_forecasts(model, lives, out_of_fold, scale)
    with replacing(archive) as draft:
        np.savez(draft, records=records.bins, **bins._asdict())
    return HeldOut(lives, records, bins, scale)
