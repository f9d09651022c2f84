"""Which trainings a reproduction needs, and the samples that each is tested on."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

import numpy as np

from deform_estimator.core.arrays import Bools
from deform_estimator.core.dataset import Samples
from deform_estimator.learning.paper import Schedule
from deform_estimator.learning.settings import TrainingSettings
from deform_estimator.paper.contenders import CONTENDERS, FOR_NOISE
from deform_estimator.paper.sets import PaperSet

FOLDS = 5

Study = Literal["folds", "noise", "region", "widths", "newton", "incremental"]


@dataclass(frozen=True)
class Effort:
    """The size of a reproduction. `studies` are all experiments beyond the cross-validation."""

    folds: int = FOLDS
    repeats: int = 1
    studies: bool = True
    sweep_widths: int = 6
    targets: int | None = None  # in each set; None for the paper's grids
    scheme_targets: int = 300
    scheme_steps: int = 1000
    regions_left_out: int = 2
    schedule_cap: int | None = None  # on the epochs, and on the steps a batch
    study_steps: int | None = None  # of `robust` outside the cross-validation, if fewer
    robust: TrainingSettings = TrainingSettings(steps=2000)  # noqa: RUF009


QUICK = Effort(
    folds=1,
    sweep_widths=2,
    targets=300,
    scheme_targets=15,
    scheme_steps=20,
    regions_left_out=1,
    schedule_cap=4,
    study_steps=50,
    robust=TrainingSettings(steps=500, batch=384, width=64, modes=54, rate=0.02),
)


@dataclass(frozen=True)
class Experiment:
    """One training and its test. In the `region` study, `fold` is the contact left out."""

    set: str
    study: Study
    network: str
    schedule: Schedule
    settings: TrainingSettings
    repeat: int = 0
    fold: int = 0

    def held_out(self, samples: Samples) -> Bools:
        """Return which samples are the test. Every network gets the same ones."""
        if self.study == "region":
            return np.asarray(samples.patch == self.fold)
        folds = np.random.default_rng(self.repeat).permutation(len(samples)) % FOLDS
        return np.asarray(folds == self.fold)


def plan_trials(paper_set: PaperSet, contacts: int, effort: Effort) -> list[Experiment]:
    """Return the trials of a set that has so many `contacts`."""

    def trial(
        study: Study,
        network: str,
        repeat: int = 0,
        fold: int = 0,
        schedule: Schedule = paper_set.schedule,
    ) -> Experiment:
        if cap := effort.schedule_cap:
            schedule = replace(schedule, epochs=cap, steps_per_batch=cap)
        settings = replace(effort.robust, seed=FOLDS * repeat + fold)
        if effort.study_steps and study != "folds":
            settings = replace(settings, steps=effort.study_steps)
        return Experiment(paper_set.name, study, network, schedule, settings, repeat, fold)

    rounds = product(CONTENDERS, range(effort.repeats), range(effort.folds))
    trials = [trial("folds", *each) for each in rounds]
    if not effort.studies:
        return trials
    trials += [trial("noise", network) for network in FOR_NOISE]
    schemes: tuple[Study, ...] = ("newton", "incremental")
    trials += [
        trial(scheme, "paper", 0, fold) for scheme in schemes for fold in range(effort.folds)
    ]
    if contacts > 1:
        left_out = product(CONTENDERS | FOR_NOISE, range(min(contacts, effort.regions_left_out)))
        trials += [trial("region", network, 0, region) for network, region in left_out]
    if sweep := paper_set.sweep:
        short = replace(paper_set.schedule, epochs=sweep.epochs, steps_per_batch=10)
        for first, second in product(sweep.widths(effort.sweep_widths), repeat=2):
            trials.append(trial("widths", "paper", schedule=replace(short, widths=(first, second))))
    return trials
