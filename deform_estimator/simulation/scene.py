"""The geometry of the mock scene at any instant: camera, object, markers and gripper."""

from dataclasses import dataclass

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.mesh import Surface, normalised
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.embedding import embed, marker_embedding
from deform_estimator.geometry.rays import hides
from deform_estimator.simulation.framing import frame_points, mock_camera, swing
from deform_estimator.simulation.gripper import Gripper
from deform_estimator.simulation.motion import Motion
from deform_estimator.simulation.settings import StreamSettings
from deform_estimator.simulation.solids import axes_about, join

_STAR = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]) / 2
_LEAST_FACING = 0.17  # the cosine of 80 degrees


@dataclass(frozen=True, eq=False)
class Instant:
    """The scene in the camera's frame. Its m markers are in id order, fixture markers last."""

    camera_from_object: Pose
    vertices: Floats  # (n, 3)
    markers: Floats  # (m, 3) centres
    axes: Floats  # (m, 2, 3) each marker's unit vectors to its right and its lower edge
    gripper: list[Surface]


class Scene:
    """A model's object, moving in front of a camera that looks along its layout's view."""

    def __init__(self, model: Model, settings: StreamSettings) -> None:
        layout, mesh = model.markers, model.body.mesh
        self.model, self.settings = model, settings
        self.camera = mock_camera(settings)
        self.motion = Motion(model, settings.seed)
        self.sizes = np.array([marker.size for marker in layout.all])
        count = len(layout.on_object)

        margins = self.sizes[:, None] * np.concatenate([np.eye(3), -np.eye(3)])[:, None]
        riding = marker_embedding(mesh, layout).apply(self.motion.extremes)
        shown = [self.motion.rest, self.motion.extremes, layout.positions + margins]
        shown.append(riding[:, None] + 0.7 * margins[:, :count])
        up = -model.body.gravity if model.body.gravity.any() else np.array([0.0, 0.0, 1.0])
        points = np.concatenate([group.reshape(-1, 3) for group in shown])
        self.home = frame_points(self.camera, points, np.array(layout.view), up)
        self.distance = float(self.home.apply(mesh.vertices)[:, 2].mean())

        axes = np.array([axes_about(np.array(marker.normal))[:2] for marker in layout.all])
        stars = layout.positions[:, None] + self.sizes[:, None, None] * (_STAR @ axes)
        self._riding = embed(mesh, stars[:count].reshape(-1, 3))
        self._fixed = stars[count:].reshape(-1, 3)

        # A flat card dips into a curved surface. A bead inside is shown as if through clear gel.
        unloaded = Surface(self.home.apply(mesh.vertices), mesh.triangles)
        planned, hair = self.home.apply(layout.positions), 1e-4 * mesh.size
        inside = hides(unloaded, planned, 0.75 * self.sizes)
        self.on_boundary = hides(unloaded, planned, -hair) & ~hides(unloaded, planned, hair)
        self.slack: Floats = np.where(inside, mesh.size, 0.75 * self.sizes)
        at_rest = self._stars(self.motion.rest, self.home)[:, 0]
        self._gripper = Gripper(at_rest, count, float(self.sizes[:count].max()))

    def at(self, time: float) -> Instant:
        """Return the scene `time` seconds after the start."""
        vertices = self.motion.vertices(time)
        home = self._stars(vertices, self.home)
        gripper = []
        if self.settings.gripper:
            nearest = min(self.home.apply(vertices)[:, 2].min(), home[..., 2].min())
            gripper = self._gripper.parts(time, home[:, 0], nearest)
        camera_from_home = swing(self.settings.sway, self.distance, time)
        stars = camera_from_home.apply(home)
        right = normalised(stars[:, 1] - stars[:, 2])
        down: Floats = stars[:, 3] - stars[:, 4]
        down = normalised(down - right * (down * right).sum(axis=1, keepdims=True))
        camera_from_object = camera_from_home @ self.home
        return Instant(
            camera_from_object,
            camera_from_object.apply(vertices),
            stars[:, 0],
            np.stack([right, down], axis=1),
            [Surface(camera_from_home.apply(part.vertices), part.triangles) for part in gripper],
        )

    def hidden(self, instant: Instant) -> Bools:
        """Say which markers (m,) face away, or have their centre covered or out of the image."""
        inward = np.cross(instant.axes[:, 0], instant.axes[:, 1])
        hidden: Bools = (inward * normalised(instant.markers)).sum(axis=1) < _LEAST_FACING
        pixels = self.camera.project(instant.markers)
        hidden |= ((pixels < 0) | (pixels > [self.camera.width, self.camera.height])).any(axis=1)
        body = Surface(instant.vertices, self.model.body.mesh.triangles)
        hidden |= hides(body, instant.markers, self.slack)
        if instant.gripper:
            hidden |= hides(join(instant.gripper), instant.markers)
        return hidden

    def _stars(self, vertices: Floats, camera_from_object: Pose) -> Floats:
        """Return each marker's centre and the middles of its four edges (m, 5, 3)."""
        points = np.concatenate([self._riding.apply(vertices), self._fixed])
        return camera_from_object.apply(points).reshape(-1, len(_STAR), 3)
