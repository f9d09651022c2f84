"""The methods that are compared. To add one, write a Contender and name it in CONTENDERS."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Samples
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.estimation.network import RobustNetwork
from deform_estimator.estimation.paper_network import PaperNetwork
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.learning.paper import Schedule, train_paper
from deform_estimator.learning.settings import TrainingSettings
from deform_estimator.learning.training import train_robust

Predictor = Callable[[Floats], Floats]
"""From the markers' displacements (s, markers, 3), NaN if hidden, to (s, vertices, 3)."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """All that a method may learn from. It may show its progress to `watch`, with its steps."""

    body: Body
    layout: MarkerLayout
    training: Samples
    schedule: Schedule
    settings: TrainingSettings
    watch: Callable[[int, Predictor], None] | None = None


Contender = Callable[[Lesson], Predictor]


def paper(lesson: Lesson) -> Predictor:
    """The paper's network. It cannot be told that a marker is hidden, so it is given zeros."""

    def predictor(weights: dict[str, Floats]) -> Predictor:
        network = PaperNetwork(weights, lesson.body)
        return lambda moves: network.displacements(np.nan_to_num(moves))

    def watch(steps: int, weights: Callable[[], dict[str, Floats]]) -> None:
        if lesson.watch:
            lesson.watch(steps, lambda moves: predictor(weights())(moves))

    seed, device = lesson.settings.seed, lesson.settings.device
    arguments = (lesson.body, lesson.layout, lesson.training, lesson.schedule, seed, device)
    return predictor(train_paper(*arguments, watch=watch))


def linear(lesson: Lesson) -> Predictor:
    """Least squares from the markers to every vertex, with zeros for a hidden marker."""

    def rows(moves: Floats) -> Floats:
        return np.column_stack([np.nan_to_num(moves).reshape(len(moves), -1), np.ones(len(moves))])

    shapes = lesson.training.displacements
    inputs = rows(marker_embedding(lesson.body.mesh, lesson.layout).apply(shapes))
    matrix = np.linalg.pinv(inputs) @ shapes.reshape(len(shapes), -1)
    return lambda moves: (rows(moves) @ matrix).reshape(len(moves), -1, 3)


def robust(lesson: Lesson) -> Predictor:
    """Our network, trained for exact markers that are never hidden."""
    return _ours(lesson, replace(lesson.settings, noise_free=True))


def robust_for_noise(lesson: Lesson) -> Predictor:
    """Our network, trained as `build` does it: for the recipe's noise, and for hidden markers."""
    given = lesson.settings
    return _ours(lesson, TrainingSettings(given.steps, seed=given.seed, device=given.device))


def _ours(lesson: Lesson, settings: TrainingSettings) -> Predictor:
    rest = np.zeros_like(lesson.body.mesh.vertices)
    # Only sigma is calibrated on the validation samples, and sigma is not compared here.
    samples = lesson.training
    weights = train_robust(lesson.body, rest, lesson.layout, samples, samples, settings)
    return RobustNetwork(weights).displacements


CONTENDERS: dict[str, Contender] = {"paper": paper, "linear": linear, "robust": robust}
FOR_NOISE: dict[str, Contender] = {"robust_for_noise": robust_for_noise}
