"""Running a reproduction. Each data set and trial is kept on disk, so a second run resumes."""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import loky
import numpy as np

from deform_estimator import __version__
from deform_estimator.core.body import Body, SolverSettings
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.progress import Progress, silent
from deform_estimator.core.storage import load_dataset, save_dataset
from deform_estimator.paper.plan import Effort, Experiment, plan_trials
from deform_estimator.paper.results import Results
from deform_estimator.paper.scoring import FoldErrors, run_trial
from deform_estimator.paper.sets import PaperSet, thinned
from deform_estimator.storage.archive import read_archive, write_archive
from deform_estimator.workflow.generate import generate
from deform_estimator.workflow.layout import make_layout
from deform_estimator.workflow.recipes.body import make_body
from deform_estimator.workflow.workers import run_tasks


def reproduce(
    sets: Sequence[PaperSet],
    effort: Effort,
    folder: Path,
    device: str = "cpu",
    jobs: int | None = None,
    progress: Progress = silent,
) -> list[Results]:
    """Measure each set, keeping the work under `folder`."""
    workers = jobs or loky.cpu_count()
    return [_measure(each, effort, folder, device, workers, progress) for each in sets]


def _measure(
    paper_set: PaperSet,
    effort: Effort,
    folder: Path,
    device: str,
    jobs: int,
    progress: Progress,
) -> Results:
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
    trials = plan_trials(paper_set, len(body.contacts), effort)
    files = {
        trial: folder / f"{trial.study}-{trial.network}-{_digest(trial)}.npz" for trial in trials
    }
    missing = {
        index: (trial, schemes.get(trial.study, whole), files[trial])
        for index, trial in enumerate(trials)
        if not files[trial].exists()
    }
    with closing(run_tasks(partial(_run, layout, device), missing, jobs, None)) as finished:
        for done, _ in enumerate(finished, start=len(trials) - len(missing) + 1):
            progress(f"{name}: training", done, len(trials))
    scores = {trial: FoldErrors(**read_archive(file, "score")[1]) for trial, file in files.items()}
    few_targets = {method: load_dataset(path) for method, path in schemes.items()}
    return Results(name, dataset, layout, few_targets, scores)


def _run(layout: MarkerLayout, device: str, task: tuple[Experiment, Path, Path]) -> None:
    trial, data, file = task
    score = run_trial(trial, load_dataset(data), layout, device)
    arrays = {name: np.asarray(value, np.float32) for name, value in vars(score).items()}
    write_archive(file, "score", {}, arrays)


def _digest(*settings: object) -> str:
    """Name work by its settings, so that work done with other settings is never reused."""
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:10]
