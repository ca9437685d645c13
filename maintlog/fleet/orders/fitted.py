"""The folder `fitted/`: what `plan` learns from the history, kept until its inputs change."""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import shutil
from importlib import metadata
from pathlib import Path
from typing import Any

from maintlog import rul
from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.policy import Policy
from maintlog.dispatch import Network
from maintlog.fleet.orders.calibration import Calibration, calibrate
from maintlog.io.config import as_dict, validate
from maintlog.io.files import write_text
from maintlog.io.runs.checkpoint import digest, flatten
from maintlog.rul.training import DEFAULT, trained_method

_DIGITS = 16  # Of the digest in a name.
_MODEL_NAME = re.compile(rf"model-[0-9a-f]{{{_DIGITS}}}")
# Version 0.1.0 wrote files of both kinds.
_JSON_NAME = re.compile(rf"(calibration|costs)-[0-9a-f]{{{_DIGITS}}}\.json")


class FittedFolder:
    """A cache of a model and its `Calibration`, each named by a digest of its inputs.

    Attributes:
        refitted: Whether anything that was asked for had to be learned.
    """

    def __init__(self, folder: Path, history: rul.Lives, seed: int) -> None:
        self.refitted = False
        self._folder, self._history, self._seed = folder, history, seed
        self._shared_inputs = [metadata.version("maintlog"), DEFAULT, history.digest(), seed]
        self._in_use: set[Path] = set()

    def model(
        self, cap: float | None, samples: int | None, on_progress: OnProgress | None
    ) -> rul.Model:
        """The default model of the history, with these arguments of `rul.train`."""
        inputs = [as_dict(self._history.schema), {"cap": cap, "samples": samples}]
        workdir = self._claim("model-{}", inputs)
        with contextlib.suppress(InputError):  # It may be missing, unfinished or damaged.
            return rul.restore(workdir)
        shutil.rmtree(workdir, ignore_errors=True)
        rul.train(
            self._history,
            workdir,
            cap=cap,
            samples=samples,
            seed=self._seed,
            on_progress=on_progress,
        )
        self.refitted = True
        return rul.restore(workdir)

    def calibration(
        self,
        model: rul.Model,
        network: Network,
        policy: Policy,
        period: float,
        on_progress: OnProgress | None,
    ) -> Calibration:
        """What `calibrate` gives for the history."""
        inputs = [
            digest(flatten(model.weights), as_dict(model.problem)),
            as_dict(network),
            digest(flatten(policy.weights), {"policy": policy.name}),
            period,
            self._history.units.tolist(),  # They decide the folds.
        ]
        file = self._claim("costs-{}.json", inputs)
        with contextlib.suppress(FileNotFoundError, ValueError):  # It may be damaged.
            return validate(Calibration, json.loads(file.read_bytes()), file)
        learned = calibrate(model, self._history, network, policy, period, self._seed, on_progress)
        write_text(file, json.dumps(dataclasses.asdict(learned)))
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
            elif _JSON_NAME.fullmatch(path.name):
                path.unlink()

    def _claim(self, pattern: str, inputs: list[Any]) -> Path:
        """The path for what is learned from these inputs, which is then not outdated."""
        encoded = json.dumps([self._shared_inputs, inputs]).encode()
        path = self._folder / pattern.format(hashlib.sha256(encoded).hexdigest()[:_DIGITS])
        self._in_use.add(path)
        return path
