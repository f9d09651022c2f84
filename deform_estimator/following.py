"""From a camera's images to the shapes of soft objects, in one call a frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.causes import Code
from deform_estimator.core.estimate import Status
from deform_estimator.core.mesh import Surface
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Jaws, Picture
from deform_estimator.core.pose import Pose
from deform_estimator.core.storage import load_model
from deform_estimator.errors import CameraError, DeformError, ObservationError
from deform_estimator.estimation.evidence.points import checked
from deform_estimator.estimation.live import LiveEstimator, Result
from deform_estimator.estimation.picture.comparison import Comparison
from deform_estimator.estimation.tracking.neighbours import Neighbours, distinct_names
from deform_estimator.geometry.embedding import Embedder
from deform_estimator.grasping.planner import Grasp, GraspPlanner
from deform_estimator.grasping.situation import Situation, Surroundings
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.given import given_camera, given_depth, given_image, given_mask
from deform_estimator.vision.locator import DEPTH_ERROR
from deform_estimator.vision.picture import cut_picture
from deform_estimator.vision.rerun_log import RerunLog
from deform_estimator.vision.tracker import Tracked, Tracker

_PERIOD = 1 / 30  # seconds between frames that have no stamps
_LATEST = 1e11  # seconds; a clock that reads more counts a smaller unit


@dataclass(frozen=True, eq=False)
class LiveShape:
    """An object in one frame, in metres in the camera's frame or in the fixed one.

    Positions and sigmas are NaN while it is `lost`.
    """

    vertices: Floats  # (n, 3)
    triangles: Ints  # (f, 3) the boundary, facing outward
    sigma: Floats  # (n,) each vertex's expected RMS distance from the truth
    sigma_shape: Floats  # (n,) the same after the best rigid fit
    status: Status
    reason: str
    code: Code  # of the reason's first cause
    remedy: str
    result: Result  # all else that the estimator knows, in the camera's frame
    tracked: Tracked  # what was found in the image
    _embed: Embedder = field(repr=False)
    _pose: Pose = field(repr=False)  # of the object, in the frame of the vertices
    _whole: Callable[[], Picture] | None = field(repr=False)

    def at(self, points: ArrayLike) -> Floats:
        """Return where the material is now that lies at `points` (..., 3) of the unloaded mesh."""
        places = np.asarray(points)
        rows = checked(
            "the points", places.reshape(-1, 3) if places.shape[-1:] == (3,) else places, (-1, 3)
        )
        if not np.isfinite(rows).all():
            raise ObservationError("the points must be finite")
        return self._embed(rows).apply(self.vertices).reshape(places.shape)

    def grasps(self, planner: GraspPlanner) -> list[Grasp]:
        """Return the planner's grasps that avoid all else in view, in the frame of the vertices."""
        seen, pose = self.tracked.observation, self._pose
        view = Surroundings.of(seen, self.result, self._whole() if self._whole else None)
        now = Situation.of(self.result, seen.grippers, [view])
        return [
            replace(grasp, pose=pose @ grasp.pose, contacts=pose.apply(grasp.contacts))
            for grasp in planner.plan_in(now)
        ]


class Follower:
    """Follows one object through one camera's images.

    `model` is a shipped model's name, a path or a Model. `camera` is a Camera, a 3 x 3 matrix or a
    calibration file. `rerun` is an .rrd file or a stream to log to, or True for Rerun's viewer.
    `depth_error` is that of Tracker. The other `options`, such as `pose` and `calibration_error`,
    are those of LiveEstimator. `camera` and its `frame`'s name may be set anew between images.
    """

    def __init__(
        self,
        model: str | Path | Model,
        camera: Camera | str | Path | ArrayLike,
        *,
        rerun: Any = None,
        depth_error: float = DEPTH_ERROR,
        **options: Any,
    ) -> None:
        self.model = model = model if isinstance(model, Model) else load_model(model)
        self.camera = given_camera(camera)
        self.frame: str = options.get("frame") or "camera"
        self.tracker = Tracker(model.markers, depth_error=depth_error, mesh=model.body.mesh)
        options["pose"] = _pose("pose", options.get("pose"))
        self.live = LiveEstimator(model, **options)
        self._embed, self._log = Embedder(model.body.mesh), RerunLog(rerun) if rerun else None
        self._stamp = -_PERIOD
        self._near: Floats | None = None
        self._pointed: Any = None
        self._comparison: Comparison | None = None  # of the latest shape
        self._latest: tuple[Tracked, Pose | None] | None = None

    def update(
        self,
        colour: ArrayLike,
        depth: ArrayLike | None = None,
        stamp: float | None = None,
        mask: ArrayLike | None = None,
        grippers: Sequence[Jaws] = (),
        fixed_from_camera: Pose | ArrayLike | None = None,
        near: ArrayLike | None = None,
        others: Sequence[Surface] = (),
    ) -> LiveShape:
        """Take an 8-bit BGR or grey image, and its depth in float metres or integer millimetres.

        `stamp` is in seconds. `mask` is where a segmenter has the object. `grippers` and the
        surfaces of `others` are in the camera's frame. `fixed_from_camera` is a Pose or a 4 x 4
        matrix. `near` is a pixel (u, v) of the object, which holds until it is found there.
        """
        image, fixed = given_image(colour), _pose("fixed_from_camera", fixed_from_camera)
        ranges = None if depth is None else given_depth(depth, image)
        stamp = self._stamp + _PERIOD if stamp is None else stamp
        if not all(isinstance(jaws, Jaws) for jaws in grippers or ()):
            raise ObservationError(
                "each gripper must be a Jaws, with a name, a pose and an opening"
            )
        if abs(checked("the stamp", stamp, ())) > _LATEST:
            raise ObservationError(f"the stamp is {stamp:g}; give it in seconds, not in ms or ns")
        if near is not None:
            self._point_at(checked("near", near, (2,)), image)
        tracked = self.tracker.track(
            image,
            self.camera,
            ranges,
            stamp,
            self.frame,
            self.live.predicted(self.frame),
            self.live.expected(self.frame),
            self._near,
            None if mask is None else given_mask(mask, image),
        )
        seen = replace(tracked.observation, grippers=tuple(grippers or ()), others=tuple(others))
        self._whole = None if ranges is None else partial(cut_picture, self.camera, image, ranges)
        shape = self._estimate(replace(tracked, observation=seen), fixed)
        if self._log:
            self._log.add(stamp, image, ranges, self.camera, {self.model.name: shape}, fixed)
        return shape

    def register(self) -> tuple[dict[str, Any], LiveShape]:
        """Take the object as at rest now. Return what LiveEstimator does, and the shape anew."""
        summary = self.live.register()
        assert self._latest is not None
        return summary, self._estimate(*self._latest)

    def close(self) -> None:
        """Finish the file for Rerun, if there is one."""
        if self._log:
            self._log.close()

    def _estimate(self, tracked: Tracked, fixed: Pose | None) -> LiveShape:
        result = self.live.update(tracked.observation, fixed)
        self._stamp, self._latest = tracked.observation.stamp, (tracked, fixed)
        estimate = result.estimate
        placed = (fixed or Pose()) @ (result.sensor_from_object or Pose())
        lost = estimate.status is Status.LOST
        self._near, self._comparison = (self._near, None) if lost else (None, result.comparison)
        return LiveShape(
            placed.apply(estimate.vertices),
            self.model.body.mesh.triangles,
            estimate.sigma,
            result.sigma_in_object,
            estimate.status,
            estimate.reason,
            estimate.code,
            estimate.remedy,
            result,
            tracked,
            self._embed,
            placed,
            self._whole,
        )

    @property
    def rest_surface(self) -> Surface:
        """The model's finest surface, with what has been learnt of the object's own rest shape."""
        surface = self.model.body.mesh.finest_surface
        return replace(
            surface, vertices=self._embed(surface.vertices).apply(self.live.rest_vertices)
        )

    def _point_at(self, pixel: Floats, image: np.ndarray) -> None:
        """Start anew at a `pixel`, unless that is the last one again or lies on the mesh."""
        height, width = image.shape[:2]
        if not (0 <= pixel[0] < width and 0 <= pixel[1] < height):
            raise CameraError(
                f"the pixel {pixel[0]:g} {pixel[1]:g} is outside the image of {width} x {height}"
            )
        new, self._pointed = not np.array_equal(pixel, self._pointed), pixel.copy()
        drawn, ray = self._comparison, self.camera.rays(pixel)
        if new and not (
            drawn and drawn.covered.take(drawn.window.cells(drawn.window.picture.project(ray)))
        ):
            self.live.reset()
            self._near = self._pointed


class Scene:
    """Follows several objects through one camera's images. Each hides the others.

    It takes what a Follower takes, and has one of those in `followers` for each of the `models`.
    A Follower in place of a model keeps its own options. `names` are the models', made distinct.
    """

    def __init__(
        self,
        models: Sequence[str | Path | Model | Follower],
        camera: Camera | str | Path | ArrayLike,
        *,
        rerun: Any = None,
        **options: Any,
    ) -> None:
        if isinstance(models, str | Path | Model) or not len(models):
            raise DeformError("a scene takes a list of at least one model")
        self.followers = [
            each if isinstance(each, Follower) else Follower(each, camera, **options)
            for each in models
        ]
        self.names = distinct_names([follower.model for follower in self.followers])
        self._neighbours = Neighbours()
        self._log, self._stamp = RerunLog(rerun) if rerun else None, -_PERIOD

    def update(
        self,
        colour: ArrayLike,
        depth: ArrayLike | None = None,
        stamp: float | None = None,
        mask: Sequence[ArrayLike | None] | None = None,
        grippers: Sequence[Jaws] = (),
        fixed_from_camera: Pose | ArrayLike | None = None,
        near: Sequence[ArrayLike | None] | None = None,
    ) -> list[LiveShape]:
        """Return a shape for each model. `mask` and `near` hold one entry, or None, for each."""
        count, shapes = len(self.followers), {}
        masks, pixels = ([None] * count if each is None else each for each in (mask, near))
        if len(masks) != count or len(pixels) != count:
            raise ObservationError(f"mask and near need one entry for each of the {count} models")
        stamp = self._stamp + _PERIOD if stamp is None else stamp
        # Those that are followed go first, so that a search leaves their new places alone.
        placed = self._neighbours
        unhinted = [pixels[i] is None and masks[i] is None for i in range(count)]
        for index in sorted(range(count), key=lambda i: (not placed.has(i, ""), unhinted[i])):
            shapes[index] = shape = self.followers[index].update(
                colour,
                depth,
                stamp,
                masks[index],
                grippers,
                fixed_from_camera,
                pixels[index],
                placed.of(index, ""),
            )
            placed.note(index, "", shape.result)
        self._stamp = stamp
        if self._log:
            named = {name: shapes[index] for index, name in enumerate(self.names)}
            image, fixed = given_image(colour), _pose("fixed_from_camera", fixed_from_camera)
            ranges = None if depth is None else given_depth(depth, image)
            self._log.add(stamp, image, ranges, self.followers[0].camera, named, fixed)
        return [shapes[index] for index in range(count)]

    def close(self) -> None:
        """Finish the file for Rerun, if there is one."""
        if self._log:
            self._log.close()


def _pose(name: str, given: Pose | ArrayLike | None) -> Pose | None:
    if given is None or isinstance(given, Pose):
        return given
    matrix = checked(name, given, (4, 4))
    if not np.allclose(matrix[3, :3], 0, atol=1e-6):
        raise ObservationError(f"the last row of {name} is not 0 0 0 1. Is it transposed?")
    return Pose(matrix[:3, :3], matrix[:3, 3])
