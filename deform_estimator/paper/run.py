"""Running a reproduction. Each data set and trial is kept on disk, so a second run resumes."""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import loky
import numpy as np

from deform_estimator import __version__
from deform_estimator.core.body import Body, SolverSettings
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.progress import Progress, silent
from deform_estimator.core.storage import load_dataset, save_dataset
from deform_estimator.paper.plan import Effort, Experiment, plan_trials
from deform_estimator.paper.scoring import FoldErrors, Results, run_trial
from deform_estimator.paper.sets import PaperSet, thinned
from deform_estimator.storage.archive import read_archive, write_archive
from deform_estimator.workflow.generate import generate
from deform_estimator.workflow.layout import make_layout
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.workers import run_tasks


class _Training(NamedTuple):
    trial: Experiment
    layout: MarkerLayout
    data: Path
    score: Path


def reproduce(
    sets: Sequence[PaperSet],
    effort: Effort,
    folder: Path,
    device: str = "cpu",
    jobs: int | None = None,
    progress: Progress = silent,
) -> list[Results]:
    """Measure each set, keeping the work under `folder`."""
    prepared = [_prepare(each, effort, folder, jobs, progress) for each in sets]
    tasks = [task for _, own in prepared for task in own]
    missing = {index: task for index, task in enumerate(tasks) if not task.score.exists()}
    # All sets share the workers, which take seconds to load torch.
    with closing(run_tasks(partial(_run, device), missing, jobs or loky.cpu_count(), None)) as runs:
        for done, _ in enumerate(runs, start=len(tasks) - len(missing) + 1):
            progress("training", done, len(tasks))
    return [
        replace(results, scores={task.trial: _kept(task.score) for task in own})
        for results, own in prepared
    ]


def _prepare(
    paper_set: PaperSet, effort: Effort, folder: Path, jobs: int | None, progress: Progress
) -> tuple[Results, list[_Training]]:
    """Return a set's results without their scores, and the trainings that give those."""
    name, recipe = paper_set.name, paper_set.recipe()
    body = make_body(recipe)
    sizes = (effort.targets, effort.scheme_targets, effort.scheme_steps)
    folder /= f"{name}-{_digest(__version__, recipe.text, sizes)}"

    def data(title: str, solved: Body, settings: SolverSettings) -> Path:
        path, parts = folder / f"{title}.npz", folder / f"{title}.parts"
        if not path.exists():
            dataset = generate(
                solved,
                settings,
                jobs=jobs,
                cache=parts,
                progress=lambda _, done, total: progress(f"{name}: {title} FEM", done, total),
            )
            save_dataset(dataset, path)
            shutil.rmtree(parts)
        return path

    whole = data("whole", thinned(body, effort.targets) if effort.targets else body, recipe.solver)
    schemes = {}
    if effort.studies:
        few = thinned(body, effort.scheme_targets)
        for settings in (
            recipe.solver,
            SolverSettings("linear", "incremental", effort.scheme_steps),
        ):
            schemes[str(settings.method)] = data(settings.method, few, settings)
    dataset = load_dataset(whole)
    layout = make_layout(recipe, dataset, dataset.samples)
    tasks = []
    for trial in plan_trials(paper_set, len(body.contacts), effort):
        score = folder / f"{trial.study}-{trial.network}-{_digest(trial)}.npz"
        tasks.append(_Training(trial, layout, schemes.get(trial.study, whole), score))
    few_targets = {method: load_dataset(path) for method, path in schemes.items()}
    return Results(name, dataset, layout, few_targets, {}), tasks


def _run(device: str, task: _Training) -> None:
    score = run_trial(task.trial, load_dataset(task.data), task.layout, device)
    arrays = {name: np.asarray(value, np.float32) for name, value in vars(score).items()}
    write_archive(task.score, "score", {}, arrays)


def _kept(path: Path) -> FoldErrors:
    arrays = read_archive(path, "score")[1]
    return FoldErrors(*(arrays[field.name] for field in fields(FoldErrors)))


def _digest(*settings: object) -> str:
    """Name work by its settings, so that work done with other settings is never reused."""
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:10]
