"""What `plan` learns from the history, kept on disk until its inputs change."""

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

import numpy as np

from maintlog import rul
from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.policy import Policy
from maintlog.dispatch import Network
from maintlog.dispatch.wear.recorded import Rule
from maintlog.fleet.backtesting import qualify
from maintlog.fleet.forecasts.records import find_grades, grade, record
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.history import asset_numbers, held_out, split
from maintlog.fleet.validation.completion import complete
from maintlog.fleet.validation.renewal_reward import Economics
from maintlog.fleet.validation.results import Result
from maintlog.fleet.validation.rules import RULES
from maintlog.fleet.validation.simulator import Fold, Replay, planning_policy, site_costs
from maintlog.io.config import as_dict, validate
from maintlog.io.files import PathLike, write_text
from maintlog.io.runs.checkpoint import digest, flatten
from maintlog.rul.survival.weibull import AgeModel, fit_age_model
from maintlog.rul.training import DEFAULT, trained_method


@dataclasses.dataclass(frozen=True)
class Lessons:
    """What the history says of planning for one set of sites.

    Attributes:
        cost_rates: Each asset's long-run cost per period.
        worths: That of a period of its running, for the timing of renewals.
        results: Of a replay of the lives that the model's members held out.
        rules: The simple rules, as the replay tuned them.
        doubts: Notes on the results.
    """

    age: AgeModel
    cost_rates: list[float]
    worths: list[float]
    results: list[Result]
    rules: dict[str, Rule]
    doubts: list[str]


class Fitted:
    """A model and the `Lessons`, each named by a digest of its inputs.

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
        self.inputs: list[Any] = [metadata.version("maintlog"), DEFAULT, history.digest(), seed]
        self.used: list[Path] = []
        self.refitted = False
        self.model = model or self._trained(on_progress, options)
        self.inputs += [digest(flatten(self.model.weights), as_dict(self.model.problem)), period]

    def lessons(
        self, network: Network, source: Policy | PathLike, on_progress: OnProgress | None
    ) -> Lessons:
        policy = planning_policy(source, network)
        asked = digest(flatten(policy.weights), {"policy": policy.name})
        file = self._path("costs", as_dict(network), asked, self.history.units.tolist())
        with contextlib.suppress(FileNotFoundError, ValueError):  # It may be damaged.
            return validate(Lessons, json.loads(file.read_bytes()), file)
        learned = self._learn(network, policy, on_progress)
        write_text(file, json.dumps(dataclasses.asdict(learned)))
        self.refitted = True
        return learned

    def clear_outdated(self, spared: object) -> None:
        """Removes what was not asked for, unless `spared` is its path.

        A model of another kind stays, as nothing here could train it again.
        """
        for path in set(self.folder.iterdir()) - set(self.used):
            if isinstance(spared, str | os.PathLike) and path.resolve() == Path(spared).resolve():
                continue
            if re.fullmatch(r"model-[0-9a-f]{16}", path.name):
                if trained_method(path) in (DEFAULT, None):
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

    def _learn(self, network: Network, policy: Policy, on_progress: OnProgress | None) -> Lessons:
        lives, out_of_fold = held_out(self.model, self.history, self.period)
        scale = Timescale(fit_age_model(lives), self.period)
        records, sample = record(self.model, lives, out_of_fold, scale)
        grades = find_grades(sample, scale)
        records = grade(records, grades)
        economics = Economics(complete(records, grades, scale, self.seed), grades, scale)
        cost_rates, worths = (part.tolist() for part in economics.rates(*site_costs(network)))
        try:
            parts, units = split(lives, self.seed), asset_numbers(lives)
        except InputError as error:
            return Lessons(
                scale.age, cost_rates, worths, [], {}, [f"costs are not compared: {error}"]
            )
        folds = [
            Fold.of(scale, grades, records.take(~own), records.take(own), units[own], self.seed)
            for own in parts
        ]
        replay = Replay(network, folds, self.seed)
        results, tuned = replay.compare(replay.planner(policy, None), on_progress)
        middle = np.quantile(tuned, 0.5, axis=1, method="lower").tolist()
        rules = dict(zip(RULES, map(Rule._make, middle), strict=True))
        results, doubts = qualify(results, folds, lives)
        return Lessons(scale.age, cost_rates, worths, results, rules, doubts)

    def _path(self, kind: str, *more: Any) -> Path:
        mark = hashlib.sha256(json.dumps([self.inputs, more]).encode()).hexdigest()[:16]
        self.used.append(self.folder / f"{kind}-{mark}{'.json' * (kind != 'model')}")
        return self.used[-1]
