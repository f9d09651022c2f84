"""Running one trial, and the results of a set's trials."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.dataset import Dataset
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.paper.contenders import CONTENDERS, FOR_NOISE, Lesson, Predictor
from deform_estimator.paper.plan import Experiment, Study

NOISES = (0.0001, 0.0005, 0.001)

_EXAMPLES = 3
_CURVE_RATIO = 1.25  # between the steps at which the learning curve is measured


@dataclass(frozen=True, eq=False)
class FoldErrors:
    """Errors in metres over the free vertices, for each of s test samples."""

    square: Floats  # (s,) the mean squared vertex error
    mean: Floats  # (s,)
    largest: Floats  # (s,)
    largest_moved: Floats  # (s,) the displacement of the vertex with the largest error
    disturbed: Floats  # (4,) vertex RMSE with each of NOISES, then with one marker hidden
    curve: Floats  # (k, 2) steps and vertex RMSE; it is only drawn, and steers nothing
    examples: Floats  # (3, 2, vertices, 3) true and estimated displacements


@dataclass(frozen=True, eq=False)
class Results:
    """A set's data and scores. `schemes` holds the same few targets, solved by each scheme."""

    name: str
    dataset: Dataset
    layout: MarkerLayout
    schemes: dict[str, Dataset]
    scores: dict[Experiment, FoldErrors]

    @property
    def largest_move(self) -> float:
        """The contact's largest move in metres, of which percentages are shares."""
        return float(np.linalg.norm(self.dataset.samples.motion[:, :3], axis=1).max())

    def of(self, study: Study, network: str) -> list[FoldErrors]:
        """Return one network's scores in one study, in the order of the folds."""
        wanted = (study, network)
        return [score for key, score in self.scores.items() if (key.study, key.network) == wanted]


def rmse(scores: Iterable[FoldErrors]) -> float:
    """Return the vertex RMSE, averaged over the trials. It is sqrt(3) times a coordinate's."""
    return float(np.mean([np.sqrt(score.square.mean()) for score in scores]))


def run_trial(
    trial: Experiment, dataset: Dataset, layout: MarkerLayout, device: str = "cpu"
) -> FoldErrors:
    """Train on what the trial does not hold out, and measure on the rest."""
    body, free = dataset.body, dataset.body.free
    test = trial.held_out(dataset.samples)
    truth = dataset.samples.displacements[test]
    moves = marker_embedding(body.mesh, layout).apply(truth)
    curve: list[tuple[int, float]] = []

    def errors(predict: Predictor, seen: Floats) -> Floats:
        return np.asarray(np.linalg.norm((predict(seen) - truth)[:, free], axis=2))

    def rms(predict: Predictor, seen: Floats) -> float:
        return float(np.sqrt(np.mean(errors(predict, seen) ** 2)))

    def watch(steps: int, predict: Predictor) -> None:
        if not curve or steps >= _CURVE_RATIO * curve[-1][0]:
            curve.append((steps, rms(predict, moves)))

    watched = trial.study == "folds" and trial.fold == trial.repeat == 0
    training = dataset.samples.take(~test)
    lesson = Lesson(
        body, layout, training, trial.schedule, trial.settings, watch if watched else None, device
    )
    predict = (CONTENDERS | FOR_NOISE)[trial.network](lesson)

    random = np.random.default_rng(trial.fold)
    disturbed: list[Floats] = [moves + random.normal(0, noise, moves.shape) for noise in NOISES]
    disturbed.append(moves.copy())
    disturbed[-1][np.arange(len(moves)), random.integers(moves.shape[1], size=len(moves))] = np.nan
    shown = random.integers(len(truth), size=_EXAMPLES)
    exact = errors(predict, moves)
    worst = free[exact.argmax(axis=1)]
    return FoldErrors(
        square=(exact**2).mean(axis=1),
        mean=exact.mean(axis=1),
        largest=exact.max(axis=1),
        largest_moved=np.linalg.norm(truth[np.arange(len(truth)), worst], axis=1),
        disturbed=np.array([rms(predict, seen) for seen in disturbed]),
        curve=np.array(curve).reshape(-1, 2),
        examples=np.stack([truth[shown], predict(moves[shown])], axis=1),
    )
