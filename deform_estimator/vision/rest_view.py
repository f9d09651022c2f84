"""The object at rest as one snapshot shows it: from a pixel to a point of the unloaded shape."""

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.mesh import Surface, area_normals, normalised
from deform_estimator.core.model import Model
from deform_estimator.core.pose import Pose
from deform_estimator.errors import CameraError, RegistrationError
from deform_estimator.geometry.alignment import perspective_fits
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.rays import cast
from deform_estimator.optics.camera import Camera
from deform_estimator.vision.tags.finder import TagFinder

MAX_RESIDUAL = 0.004  # of the focal length: 2.4 pixels for a webcam at 640 x 480
_MIN_FACING = 0.5  # the cosine of the angle at which a face is still seen well


class RestView:
    """Places the model by its tags and by `anchors` (k, 5): u, v and the unloaded x, y, z.

    A board may lie anywhere, so its tags do not count.
    """

    def __init__(self, model: Model, grey: Pixels, camera: Camera, anchors: Floats) -> None:
        camera.check_size(*grey.shape[::-1])
        mesh, layout = model.body.mesh, model.markers
        known = layout.on_object if layout.on_board else layout.all
        ids = {marker.tag: i for i, marker in enumerate(known) if marker.tag is not None}
        self.tags = TagFinder(layout.dictionary, set(ids)).find(grey, camera)
        seen = np.array([ids[tag] for tag in self.tags], dtype=int)
        points = np.concatenate([layout.positions[seen], anchors[:, 2:]])
        pixels = np.array([*(tag.pixel for tag in self.tags.values()), *anchors[:, :2]])
        if len(points) < 4:
            raise RegistrationError(
                f"the object's pose needs 4 known points, but the snapshot shows {len(seen)} of "
                f"the model's tags{' off the board' if layout.on_board else ''}, and "
                f"{len(anchors)} anchors are given. Add --anchor U,V,X,Y,Z."
            )
        sags = np.concatenate([seen < len(layout.on_object), np.ones(len(anchors), dtype=bool)])
        points[sags] += embed(mesh, points).apply(model.rest)[sags]
        self.camera, self._shape = camera, grey.shape
        self.camera_from_object, self.residual = _fit_pose(points, pixels, camera)
        self._unloaded = mesh.skin or Surface(mesh.vertices, mesh.triangles)
        sag = embed(mesh, mesh.skin.vertices).apply(model.rest) if mesh.skin else model.rest
        self._vertices = self.camera_from_object.apply(self._unloaded.vertices + sag)

    def point_at(self, pixel: Floats) -> tuple[Floats, float]:
        """Return the unloaded point (3,) seen at `pixel` (2,), and its depth."""
        triangles = self._unloaded.triangles
        hits = cast(Surface(self._vertices, triangles), np.zeros(3), self.camera.rays(pixel))
        if hits.faces[0] < 0:
            raise CameraError(f"the pixel {pixel[0]:.0f},{pixel[1]:.0f} is not on the object")
        corners = self._unloaded.vertices[triangles[hits.faces[0]]]
        return hits.weights[0] @ corners, float(hits.distances[0])

    def bare_faces(self, margin: int) -> Pixels:
        """Return a mask of the faces seen well, `margin` pixels from their outline and tags."""
        triangles = self._unloaded.triangles
        towards = normalised(-self._vertices[triangles].mean(axis=1))
        facing = (normalised(area_normals(self._vertices, triangles)) * towards).sum(axis=1)
        corners = self.camera.project(self._vertices)[triangles[facing > _MIN_FACING]]
        mask = np.zeros(self._shape, dtype=np.uint8)
        for triangle in corners[(np.abs(corners) < 1e5).all(axis=(1, 2))]:
            cv2.fillConvexPoly(mask, np.rint(triangle).astype(np.int32), 255)
        for tag in self.tags.values():
            card = tag.pixel + 1.4 * (tag.corners - tag.pixel)
            cv2.fillConvexPoly(mask, np.rint(card).astype(np.int32), 0)
        square = np.ones((2 * margin + 1,) * 2, dtype=np.uint8)
        return np.asarray(cv2.erode(mask, square, borderValue=0))


def _fit_pose(points: Floats, pixels: Floats, camera: Camera) -> tuple[Pose, float]:
    pose = next(iter(perspective_fits(points, camera.rays(pixels))), None)
    if pose is None:
        raise RegistrationError("the tags and anchors lie in a line; add an anchor beside it")
    residual = float(np.sqrt(np.square(camera.project(pose.apply(points)) - pixels).sum(1).mean()))
    if not residual < MAX_RESIDUAL * camera.focal:
        raise RegistrationError(
            f"the tags and anchors fit the object at rest only to {residual:.1f} pixels. "
            "Let go of the object, and check the anchors and the calibration."
        )
    return pose, residual
