"""The methods that are compared. To add one, write a Contender and name it in CONTENDERS."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Samples
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.estimation.shape.network import Network
from deform_estimator.estimation.shape.paper_network import PaperNetwork
from deform_estimator.estimation.shape.prior import ShapePrior
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.learning.evaluation import solve_twice
from deform_estimator.learning.paper import Schedule, train_paper
from deform_estimator.learning.settings import LEAST_NOISE, TrainingSettings
from deform_estimator.learning.training import train_robust

_FRAMES_AT_ONCE = 500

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
    device: str = "cpu"


Contender = Callable[[Lesson], Predictor]


def paper(lesson: Lesson) -> Predictor:
    """The paper's network. It cannot be told that a marker is hidden, so it is given zeros."""

    def predictor(weights: dict[str, Floats]) -> Predictor:
        network = PaperNetwork(weights, lesson.body)
        return lambda moves: network.displacements(np.nan_to_num(moves))

    def watch(steps: int, weights: Callable[[], dict[str, Floats]]) -> None:
        if lesson.watch:
            lesson.watch(steps, lambda moves: predictor(weights())(moves))

    seed, device = lesson.settings.seed, lesson.device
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
    """Our network, as `build` makes it for a recipe with the least `markers.noise`."""
    layout = replace(lesson.layout, noise=LEAST_NOISE * lesson.body.mesh.size)
    return robust_for_noise(replace(lesson, layout=layout))


def robust_for_noise(lesson: Lesson) -> Predictor:
    """Our network between its two solves, as `build` makes it for the set's own recipe."""
    mesh, layout = lesson.body.mesh, lesson.layout
    rest = np.zeros_like(mesh.vertices)
    weights = train_robust(lesson.body, rest, layout, lesson.training, lesson.settings)
    prior = ShapePrior.of(mesh, weights)
    network = Network(weights, len(prior.modes))
    modes = prior.points(marker_embedding(mesh, layout)).modes / layout.noise

    def predict(moves: Floats) -> Floats:
        coefficients = np.empty((len(moves), len(prior.modes)))
        visible = np.isfinite(moves).all(axis=2)
        for seen in np.unique(visible, axis=0):
            rows = modes[seen].reshape(-1, len(prior.modes))
            frames = np.flatnonzero((visible == seen).all(axis=1))
            for some in np.array_split(frames, 1 + len(frames) // _FRAMES_AT_ONCE):
                evidence = moves[some][:, seen].reshape(len(some), -1) / layout.noise @ rows
                coefficients[some] = solve_twice(network, rows.T @ rows, evidence)[1]
        return np.tensordot(coefficients, prior.modes, 1)

    return predict


CONTENDERS: dict[str, Contender] = {"paper": paper, "linear": linear, "robust": robust}
FOR_NOISE: dict[str, Contender] = {"robust_for_noise": robust_for_noise}
