"""Random sensors for training and evaluation, each as the information that it gives on the modes.

A sensor reads some material points along some directions. What it cannot know, such as a free
body's pose, is marginalised out, as the filter does it.
"""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.body import Body
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.estimation.shape.prior import MaterialPoints, ShapePrior
from deform_estimator.geometry.embedding import marker_embedding
from deform_estimator.geometry.sampling import axes_across, sample_surface

CAMERA_DISTANCE = 2.0
"""A typical camera's distance, in object sizes."""

CAMERAS = {"tracker": (1.0, 1.0), "rgbd": (0.4, 2.0), "rays": (0.4, np.inf)}
"""A marker's deviations across and along the ray, as multiples of the model's noise."""

_SURFACE_POINTS = 300
_MISSTATED_POINTS, _MISSTATED_DEPTH = 0.2, 0.45  # how depth errs together is only roughly known
_FINEST = 1e-6  # of the object's size: no noise is smaller


@dataclass(frozen=True, eq=False)
class SensorRows:
    """r readings: of `points`, each along one of `directions` (r, 3), over its deviation."""

    points: MaterialPoints
    directions: Floats

    @staticmethod
    def join(parts: "list[SensorRows]") -> "SensorRows":
        """Return the readings of all `parts`."""
        columns = zip(*((p.points.mean, p.points.modes, p.directions) for p in parts), strict=True)
        mean, modes, directions = map(np.concatenate, columns)
        return SensorRows(MaterialPoints(mean, modes), directions)


def hide(hidden: int, markers: int, rng: np.random.Generator) -> Bools:
    """Return which of the `markers` are seen when `hidden` of them, at random, are not."""
    seen: Bools = rng.permutation(markers) >= hidden
    return seen


def ray_roots(rays: Floats, across: Floats | float, along: Floats | float) -> Floats:
    """Return three directions (m, 3, 3) for each unit ray (m, 3), each over its deviation."""
    weights = np.broadcast_to(1 / np.column_stack([across, across, along]), rays.shape)
    roots: Floats = np.concatenate([axes_across(rays), rays[:, None]], axis=1) * weights[..., None]
    return roots


class Sensors:
    """Draws sensors for one body. Some look at the `layout`'s markers, and the rest anywhere."""

    def __init__(self, body: Body, prior: ShapePrior, layout: MarkerLayout) -> None:
        mesh = body.mesh
        self._size, self._centre = mesh.size, mesh.vertices.mean(axis=0)
        self._free, self._view = body.is_free, np.array(layout.view)
        self._noise = max(layout.noise, _FINEST * self._size)
        self._markers = prior.points(marker_embedding(mesh, layout))
        embedding, faces = sample_surface(Surface(mesh.vertices, mesh.triangles), _SURFACE_POINTS)
        self._surface = prior.points(embedding)
        self._normals = normalised(area_normals(mesh.vertices, mesh.triangles))[faces]

    def any(self, rng: np.random.Generator) -> tuple[Floats, float]:
        """Return the information (k, k) of a sensor of any kind that may be met.

        Also return how far its noise may be misstated, as the deviation of a logarithm.
        """
        markers = len(self._markers.mean)
        wander = 0.3 if markers and rng.random() < 0.7 else 3.0
        view = normalised(self._view + wander * rng.standard_normal(3))
        kind, parts, misstated = rng.random(), [], _MISSTATED_POINTS
        if markers and kind < 0.7:
            odds = 0.8 ** np.linspace(0, 7, markers)
            odds[0] *= 1.5
            seen = hide(rng.choice(markers, p=odds / odds.sum()), markers, rng)
            if kind < 0.4:
                return self.information(
                    self.points(self._markers[seen], view, self._noise)
                ), misstated
            parts.append(self._any_points(self._markers[seen], view, rng))
        elif kind > (0.9 if markers else 0.92):
            count = round(_between(3, 30, rng))
            parts.append(
                self._any_points(self._surface[rng.choice(_SURFACE_POINTS, count)], view, rng)
            )
        if not parts or rng.random() < 0.3:
            noise = self._size * _between(0.001, 0.02, rng)
            hidden = rng.uniform(0, 0.75) * (rng.random() < 0.6)
            features = int(rng.integers(40)) * (rng.random() < 0.6)
            parts.append(self.depth(view, noise, hidden, features, rng.random() < 0.8, rng))
            misstated = _MISSTATED_DEPTH
        doubt = self._size * _between(3e-4, 0.03, rng) * (rng.random() < 0.7)
        return self.information(SensorRows.join(parts), doubt), misstated

    def markers(self, seen: Bools, noise: float, camera: str) -> SensorRows:
        """Read the `seen` markers with one of `CAMERAS`, from the layout's view."""
        across, along = CAMERAS[camera]
        return self.points(self._markers[seen], self._view, across * noise, along * noise)

    def points(
        self, points: MaterialPoints, view: Floats, across: float, along: float | None = None
    ) -> SensorRows:
        """Read known points, with deviations `across` and `along` the rays of a camera."""
        roots = ray_roots(self._rays(points.mean, view), across, along or across)
        return SensorRows(points[np.arange(len(roots)).repeat(3)], roots.reshape(-1, 3))

    def depth(
        self,
        view: Floats,
        noise: float,
        hidden: float,
        features: int,
        outline: bool,
        rng: np.random.Generator,
    ) -> SensorRows:
        """Read the surface that faces a camera, less a `hidden` share of it.

        `noise` is the deviation of one independent patch of depth, of which a whole view has 30.
        """
        rays = self._rays(self._surface.mean, view)
        facing = -(rays * self._normals).sum(axis=1)
        gaps = np.linalg.norm(self._surface.mean - rng.choice(self._surface.mean), axis=1)
        clear = gaps >= np.quantile(gaps, hidden)
        seen = np.flatnonzero(clear & (facing > 0.1))
        weights = np.sqrt(30 * facing[seen] / facing.clip(0).sum()) / noise
        parts = [SensorRows(self._surface[seen], self._normals[seen] * weights[:, None])]
        if outline:
            sideways = axes_across(view)
            outward = normalised(rng.standard_normal((30, 2))) @ sideways
            edge = outward @ self._surface.mean.T + rng.normal(
                0, 0.03 * self._size, _SURFACE_POINTS
            )
            edge = edge.argmax(axis=1)
            weight = clear[edge, None] * _between(0.7, 4, rng) / noise
            parts.append(SensorRows(self._surface[edge], outward * weight))
        if features and len(seen):
            picked = self._surface[rng.choice(seen, features)]
            parts.append(self.points(picked, view, noise * _between(0.2, 1.2, rng), np.inf))
        return SensorRows.join(parts)

    def information(self, readings: SensorRows, doubt: float = 0.0) -> Floats:
        """Return the information (k, k) of `readings` from a pose that is known to `doubt` metres.

        A free body's pose is never known.
        """
        directions = readings.directions
        rows = (directions[:, None] @ readings.points.modes)[:, 0]
        doubt = self._size if self._free else doubt
        information: Floats = rows.T @ rows
        if doubt:
            levers = (readings.points.mean - self._centre) / (self._size / 2)
            pose = doubt * np.hstack([np.cross(levers, directions), directions])
            shared = pose.T @ rows
            information -= shared.T @ np.linalg.solve(np.eye(6) + pose.T @ pose, shared)
        return information

    def _any_points(
        self, points: MaterialPoints, view: Floats, rng: np.random.Generator
    ) -> SensorRows:
        across = self._noise * _between(0.1, 4, rng)
        along = across * rng.choice([_between(1, 12, rng), _between(12, 200, rng), np.inf])
        return self.points(points, view, across, along)

    def _rays(self, points: Floats, view: Floats) -> Floats:
        return normalised(points - self._centre + CAMERA_DISTANCE * self._size * view)


def _between(low: float, high: float, rng: np.random.Generator) -> float:
    """Draw evenly on a logarithmic scale."""
    return float(low * (high / low) ** rng.random())
