"""A model's errors against FEM samples, seen through simulated noise. It needs no torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.dataset import Action, Samples
from deform_estimator.core.model import Model
from deform_estimator.estimation.paper_estimator import PaperEstimator
from deform_estimator.estimation.trust import RobustEstimator
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.learning.sensors import CAMERA_DISTANCE, Views, camera_rays, hide
from deform_estimator.learning.splits import benchmark_motions

CAMERAS = {"tracker": (1.0, 1.0), "rgbd": (0.4, 2.0), "rays": (0.4, np.inf)}
"""Deviations across and along the ray, as multiples of the noise."""

_NOISE_FACTORS = (0.2, 0.5, 1.0, 2.0, 4.0)
_FRAMES, _CHUNK = 2000, 250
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


def observe(
    model: Model, shapes: Floats, noise: float, hidden: int, camera: str, rng: np.random.Generator
) -> tuple[Floats, Views]:
    """Return the noisy marker displacements (n, m, 3) of `shapes`, and how they were seen."""
    layout = model.markers
    moves = marker_embedding(model.body.mesh, layout).apply(shapes)
    positions = layout.positions[: moves.shape[1]] + moves
    rays = camera_rays(positions, np.array(layout.view), CAMERA_DISTANCE * model.body.mesh.size)
    across, along = (np.full(moves.shape[:2], noise * factor) for factor in CAMERAS[camera])
    views = Views(rays, across, along, hide(np.full(len(moves), hidden), moves.shape[1], rng))
    return moves + views.noise(rng), views


def measure(
    model: Model, shapes: Floats, noise: float, hidden: int = 0, camera: str = "tracker"
) -> Errors:
    """Measure on true displacements `shapes` (s, vertices, 3). Flagged frames count too."""
    rng = np.random.default_rng(0)
    estimator = (PaperEstimator if model.network == "paper" else RobustEstimator)(model)
    frames = np.linspace(0, len(shapes), _FRAMES, endpoint=False).astype(int)
    squares, linear, ratios = [], [], []
    for chunk in frames.reshape(-1, _CHUNK):
        truth = shapes[chunk]
        moves, views = observe(model, truth, noise, hidden, camera, rng)
        if isinstance(estimator, PaperEstimator):
            found = estimator.network.displacements(moves)
            variance = estimator.variance(found)
        else:
            verdict = estimator.verdict(moves, views.information(), views.seen)
            found, variance = verdict.displacements, verdict.variance
            linear.append(3 * ((estimator.network.shape(verdict.fit.linear) - truth) ** 2).mean())
        square = (found - truth) ** 2 @ np.ones(3)
        squares.append(square.mean(axis=0))
        ratios.append((square / variance)[:, model.body.free].mean())
    return Errors(
        np.mean(squares, axis=0),
        float(np.mean(linear)) if linear else None,
        float(np.sqrt(np.mean(ratios))),
    )


def evaluate(model: Model, samples: Samples, noise: float | None = None) -> dict[str, Any]:
    """Return `Model.errors`: vertex RMSE on the benchmark motions, and by action on all."""
    noise = noise or model.markers.noise
    chosen = benchmark_motions(samples)
    shapes = chosen.displacements
    robust = model.network == "robust"
    markers = len(model.markers.on_object) if robust else 1
    counts = (
        np.unique(np.linspace(0, markers - 1, _MOST_HIDDEN_COUNTS).round()).astype(int).tolist()
    )
    few = sorted({0, markers // 4, markers // 2})
    usual = measure(model, shapes, noise)
    return {
        "samples": len(chosen),
        "motions": sorted(Action(action).name.lower() for action in np.unique(chosen.action)),
        "noise_mm": _millimetres(noise**2),
        "rms_displacement_mm": _millimetres(3 * ((shapes - model.rest) ** 2).mean()),
        "rmse_vertex_mm": _millimetres(usual.squares.mean()),
        "rmse_coordinate_mm": _millimetres(usual.squares.mean() / 3),
        "by_hidden": [{"hidden": n, **measure(model, shapes, noise, n).row()} for n in counts],
        "by_noise": [
            {"noise_mm": _millimetres(level**2), "hidden": n}
            | measure(model, shapes, level, n).row()
            for level in noise * np.array(_NOISE_FACTORS)
            for n in few
        ],
        "by_camera": [
            {"camera": camera, "hidden": n, **measure(model, shapes, noise, n, camera).row()}
            for camera in (("rgbd", "rays") if robust else ("rgbd",))
            for n in few
        ],
        "by_action": [
            {"action": Action(action).name.lower()}
            | measure(model, samples.displacements[samples.action == action], noise).row()
            for action in np.unique(samples.action)
        ],
        "by_vertex_mm": [_millimetres(square) for square in usual.squares],
    }


def _millimetres(square: float) -> float:
    """Return the root of a `square` in square metres, in millimetres to four digits."""
    return float(f"{1000 * np.sqrt(square):.4g}")
