"""A model's errors against FEM samples, seen through simulated sensors. It needs no torch."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import comb
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.dataset import Action, Samples
from deform_estimator.core.mesh import normalised
from deform_estimator.core.model import Model
from deform_estimator.estimation import tuning
from deform_estimator.estimation.shape.network import Network
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.learning.modes import own_displacements
from deform_estimator.learning.sensors import CAMERA_DISTANCE, CAMERAS, Sensors, hide
from deform_estimator.learning.splits import benchmark_motions

_NOISE_FACTORS = (0.2, 0.5, 1.0, 2.0, 4.0)
_SENSORS = 40  # for each figure
_MOST_HIDDEN_COUNTS = 12


@dataclass(frozen=True, eq=False)
class Errors:
    """Means over frames. The `paper` network has no linear solve beside it."""

    squares: Floats  # (vertices,) of the distance from the truth
    linear: float | None  # the same for the linear solve alone, over all vertices
    sigma_ratio: float  # the RMS of error / sigma, over the free vertices

    def row(self) -> dict[str, float | None]:
        """Return the figures as a table's columns."""
        return {
            "network_mm": _millimetres(self.squares.mean()),
            "linear_mm": None if self.linear is None else _millimetres(self.linear),
            "sigma_ratio": round(self.sigma_ratio, 3),
        }


def solve_twice(
    network: Network | None, information: Floats, evidence: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Return both solves' means (s, k) for one sensor's `information` (k, k) and `evidence` (s, k).

    Also return the first solve's covariance (k, k), and the second's information (s, k, k).
    """
    identity = np.eye(len(information))
    covariance = np.linalg.inv(information + identity)
    first = evidence @ covariance
    if network is None:
        return first, first, covariance, information + identity
    proposal = network(first, np.sqrt(covariance.diagonal()))
    sharper = information + proposal.precision[:, None] * identity
    second = np.linalg.solve(sharper, (evidence + proposal.precision * proposal.mean)[..., None])
    return first, second[..., 0], covariance, sharper


class Evaluator:
    """Measures one model on true displacements (s, vertices, 3), `each` for every sensor drawn."""

    def __init__(self, model: Model) -> None:
        self._model, self._subject = model, Subject(model)
        self._sensors = Sensors(model.body, self._subject.prior, model.markers)

    def markers(
        self, shapes: Floats, noise: float, hidden: int = 0, camera: str = "tracker", each: int = 6
    ) -> Errors:
        """Measure from the markers, with one of `CAMERAS`."""
        if self._subject.paper is not None:
            return self._paper(shapes, noise * float(np.sqrt(np.mean(np.square(CAMERAS[camera])))))
        sensors, count = self._sensors, len(self._model.markers.on_object)
        # A few of the ways to hide markers give most of the error, so all are tried if they can be.
        if comb(count, hidden) <= 2 * _SENSORS:
            views = [~np.isin(range(count), ids) for ids in combinations(range(count), hidden)]
            views *= -(-_SENSORS // len(views))
        else:
            rng = np.random.default_rng(0)
            views = [hide(hidden, count, rng) for _ in range(_SENSORS)]
        readings = (sensors.markers(seen, noise, camera) for seen in views)
        return self._measure(shapes, [*map(sensors.information, readings)], each)

    def surface(self, shapes: Floats, each: int = 10) -> Errors:
        """Measure from a stereo camera's depth and outline, with up to half of it hidden."""
        return self._measure(shapes, self._depth_cameras, each)

    @cached_property
    def _depth_cameras(self) -> list[Floats]:
        sensors = self._sensors
        noise = tuning.DEPTH_NOISE * max(CAMERA_DISTANCE * self._subject.size, 0.3) ** 2
        rng = np.random.default_rng(1)
        views = normalised(rng.standard_normal((_SENSORS, 3)))
        readings = (sensors.depth(view, noise, rng.uniform(0, 0.5), 0, True, rng) for view in views)
        return [*map(sensors.information, readings)]

    def _measure(self, shapes: Floats, sensors: list[Floats], each: int) -> Errors:
        rng, prior, body = np.random.default_rng(0), self._subject.prior, self._model.body
        chosen = rng.permutation(np.linspace(0, len(shapes), len(sensors) * each, endpoint=False))
        modes = prior.modes.reshape(len(prior.modes), -1).astype(np.float32)
        squares, linear, ratios = [], [], []
        distinct, order = np.unique(chosen.astype(int), return_inverse=True)
        truths = own_displacements(body, shapes[distinct])
        coefficients = prior.coefficients(prior.linear(truths))
        for information, rows in zip(sensors, order.reshape(-1, each), strict=True):
            truth, true = truths[rows], coefficients[rows]
            root = np.linalg.cholesky(
                information + 1e-12 * (1 + information.trace()) * np.eye(len(modes))
            )
            evidence = true @ information + rng.standard_normal(true.shape) @ root.T
            *means, wide, sharp = solve_twice(self._subject.network, information, evidence)
            covariance = np.linalg.inv(sharp)
            if self._subject.network is not None:
                covariance += prior.fallibility(np.sqrt(wide.diagonal())) * wide
            found = (np.array(means, np.float32) @ modes).reshape(2, *truth.shape) + prior.mean
            found = np.array([own_displacements(body, prior.large(each)) for each in found])
            first, second = np.square(found - truth) @ np.ones(3)
            spread = np.einsum("...kc,kc->...c", covariance.astype(np.float32) @ modes, modes)
            variance = spread.reshape(-1, len(prior.mean), 3).sum(axis=2)
            variance = variance + prior.allowance(body.mesh.vertices + found[1])
            squares.append(second.mean(axis=0))
            linear.append(first.mean())
            ratios.append((second[:, body.free] / variance[:, body.free]).mean())
        return Errors(
            np.mean(squares, axis=0), float(np.mean(linear)), float(np.mean(ratios) ** 0.5)
        )

    def _paper(self, shapes: Floats, noise: float) -> Errors:
        model, subject = self._model, self._subject
        assert subject.paper is not None
        truth = shapes[np.linspace(0, len(shapes), 500, endpoint=False).astype(int)]
        moves = marker_embedding(subject.mesh, model.markers).apply(truth)
        found = subject.paper.displacements(np.random.default_rng(0).normal(moves, noise))
        squares = np.square(found - truth) @ np.ones(3)
        variance = model.weights["variance"] + subject.prior.allowance(
            subject.mesh.vertices + found
        )
        ratio = (squares[:, model.body.free] / variance[:, model.body.free]).mean()
        return Errors(squares.mean(axis=0), None, float(ratio**0.5))


def network_helps(model: Model, samples: Samples) -> bool:
    """Whether the network beats the linear solve on `samples`, with the likeliest sensor."""
    evaluator, shapes = Evaluator(model), samples.displacements
    errors = (
        evaluator.markers(shapes, model.markers.noise)
        if model.markers.on_object
        else evaluator.surface(shapes)
    )
    return errors.linear is None or bool(errors.squares.mean() < errors.linear)


def evaluate(model: Model, samples: Samples, noise: float | None = None) -> dict[str, Any]:
    """Return `Model.errors`: vertex RMSE on the benchmark motions, and by action on all."""
    evaluator, noise = Evaluator(model), noise or model.markers.noise
    chosen, markers = benchmark_motions(samples), len(model.markers.on_object)
    shapes, robust = chosen.displacements, model.network == "robust"
    moves = own_displacements(model.body, shapes[:: 1 + len(shapes) // 500]) - model.rest

    def usual(shapes: Floats, each: int) -> Errors:
        return (
            evaluator.markers(shapes, noise, each=each)
            if markers
            else evaluator.surface(shapes, each)
        )

    best = usual(shapes, 25)
    errors: dict[str, Any] = {
        "samples": len(chosen),
        "motions": sorted(Action(action).name.lower() for action in np.unique(chosen.action)),
        "rms_displacement_mm": _millimetres(3 * (moves**2).mean()),
        "rmse_vertex_mm": _millimetres(best.squares.mean()),
        "rmse_coordinate_mm": _millimetres(best.squares.mean() / 3),
        "by_action": [
            {"action": Action(action).name.lower()}
            | usual(samples.displacements[samples.action == action], 3).row()
            for action in np.unique(samples.action)
        ],
        "by_vertex_mm": [_millimetres(square) for square in best.squares],
    }
    if robust:
        row = (evaluator.surface(shapes) if markers else best).row()
        names = "rmse_vertex_mm", "linear_rmse_vertex_mm", "error_over_sigma"
        errors["surface"] = dict(zip(names, row.values(), strict=True))
    if not markers:
        return errors
    markers = markers if robust else 1
    counts = (
        np.unique(np.linspace(0, markers - 1, _MOST_HIDDEN_COUNTS).round()).astype(int).tolist()
    )
    few = sorted({0, markers // 4, markers // 2})
    return errors | {
        "noise_mm": _millimetres(noise**2),
        "by_hidden": [
            {"hidden": n} | evaluator.markers(shapes, noise, n, each=25 if n in few else 6).row()
            for n in counts
        ],
        "by_noise": [
            {"noise_mm": _millimetres(level**2), "hidden": n}
            | evaluator.markers(shapes, level, n, each=3).row()
            for level in noise * np.array(_NOISE_FACTORS)
            for n in few
        ],
        "by_camera": [
            {"camera": camera, "hidden": n, **evaluator.markers(shapes, noise, n, camera).row()}
            for camera in (("rgbd", "rays") if robust else ("rgbd",))
            for n in few
        ],
    }


def _millimetres(square: float) -> float:
    """Return the root of a `square` in square metres, in millimetres to four digits."""
    return float(f"{1000 * np.sqrt(square):.4g}")
