"""The images, the cloud, each mesh, its sigma and its status, on one timeline of Rerun."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from deform_estimator.core.arrays import Floats, Ints, Pixels
from deform_estimator.core.estimate import Status
from deform_estimator.core.mesh import area_normals, normalised
from deform_estimator.core.pose import Pose
from deform_estimator.errors import FileError, MissingExtraError
from deform_estimator.optics.camera import Camera
from deform_estimator.optics.images import Depth, depth_in_metres

_CLOUD_POINTS = 20_000
_VAGUE = 0.05  # of the object's size: the sigma at which the colours end
_LEVELS = {Status.OK: "INFO", Status.DEGRADED: "WARN"}


class LoggedShape(Protocol):
    """A mesh in metres, with NaN for its vertices while it is lost."""

    @property
    def vertices(self) -> Floats: ...  # (n, 3)
    @property
    def triangles(self) -> Ints: ...  # (f, 3)
    @property
    def sigma(self) -> Floats: ...  # (n,)
    @property
    def status(self) -> Status: ...
    @property
    def reason(self) -> str: ...


class RerunLog:
    """Logs to an `.rrd` file, to a `rerun.RecordingStream`, or with True to a viewer that opens."""

    def __init__(self, target: Any) -> None:
        try:
            import rerun
        except ModuleNotFoundError:
            raise MissingExtraError(
                "Rerun is not installed. In the checkout, run: pip install '.[rerun]'"
            ) from None
        self._rerun: Any = rerun
        self._is_own = target is True or isinstance(target, Path | str)
        self._stream: Any = rerun.RecordingStream("deform_estimator") if self._is_own else target
        if isinstance(target, Path | str):
            _check_target(Path(target))
            self._stream.save(target, _blueprint())
        elif target is True:
            self._stream.spawn(default_blueprint=_blueprint())
        self._start: float | None = None
        self._frames = 0
        self._told: dict[str, str] = {}

    def add(
        self,
        stamp: float,
        image: Pixels,
        depth: Depth | None,
        camera: Camera,
        shapes: Mapping[str, LoggedShape],
        fixed_from_camera: Pose | None = None,
    ) -> None:
        """Log a BGR or grey image, its depth, and the named shapes that were estimated from it.

        The shapes are in the camera's frame, or in the fixed frame if that is given.
        """
        rr, log = self._rerun, self._stream.log
        if self._start is None:
            self._start = stamp
            axes = (
                rr.ViewCoordinates.RIGHT_HAND_Z_UP if fixed_from_camera else rr.ViewCoordinates.RDF
            )
            log("world", axes, static=True)
        self._stream.set_time("time", duration=stamp - self._start)
        self._stream.set_time("frame", sequence=self._frames)
        self._frames += 1
        pose, (height, width) = fixed_from_camera or Pose(), image.shape[:2]
        log("world/camera", rr.Transform3D(translation=pose.translation, mat3x3=pose.rotation))
        # Rerun's pixels have their corners at whole numbers, and ours their centres.
        matrix = camera.matrix + np.outer([0.5, 0.5, 0], [0, 0, 1])
        log(
            "world/camera/image",
            rr.Pinhole(
                image_from_camera=matrix, resolution=[width, height], image_plane_distance=0.05
            ),
            rr.EncodedImage(
                contents=cv2.imencode(".jpg", image)[1].tobytes(), media_type="image/jpeg"
            ),
        )
        self._add_depth(image, depth, camera)
        for name, shape in shapes.items():
            self._add_shape(rr.escape_entity_path_part(name), shape)

    def close(self) -> None:
        """Write what is still waiting. A stream that the caller gave stays open."""
        self._stream.flush()
        if self._is_own:
            self._stream.disconnect()

    def _add_depth(self, image: Pixels, depth: Depth | None, camera: Camera) -> None:
        rr, log = self._rerun, self._stream.log
        if depth is None:
            for entity in ("depth", "world/camera/cloud"):
                log(entity, rr.Clear(recursive=False))
            return
        metres = depth if depth.dtype.kind == "f" else depth_in_metres(depth)
        metres = np.nan_to_num(metres, posinf=0).clip(0, 65)
        log("depth", rr.DepthImage(np.rint(1000 * metres).astype(np.uint16), meter=1000))
        # The cloud is made here, since the viewer would make it without the lens.
        stride = max(round((metres.size / _CLOUD_POINTS) ** 0.5), 1)
        v, u = stride * np.array(np.nonzero(metres[::stride, ::stride]))
        points = camera.rays(np.column_stack([u, v])) * metres[v, u, None]
        colours = np.atleast_3d(image)[v, u, ::-1] * np.ones(3, np.uint8)
        log(
            "world/camera/cloud",
            rr.Points3D(points, colors=colours, radii=rr.Radius.ui_points(0.7)),
        )

    def _add_shape(self, name: str, shape: LoggedShape) -> None:
        rr, log = self._rerun, self._stream.log
        text = f"{shape.status}: {shape.reason}" if shape.reason else str(shape.status)
        if text != self._told.get(name):
            self._told[name] = text
            log(f"status/{name}", rr.TextLog(text, level=_LEVELS.get(shape.status, "ERROR")))
        log(f"sigma_mm/{name}", rr.Scalars(1e3 * np.sqrt(np.mean(np.square(shape.sigma)))))
        if not np.isfinite(shape.vertices).all():
            log(f"world/objects/{name}", rr.Clear(recursive=False))
            return
        size = np.linalg.norm(np.ptp(shape.vertices, axis=0))
        levels = (255 * shape.sigma / (_VAGUE * size)).clip(0, 255).astype(np.uint8)
        colours = cv2.applyColorMap(levels, cv2.COLORMAP_VIRIDIS).reshape(-1, 3)[:, ::-1]
        # Each face has corners of its own, so that it is lit flat and edges stay sharp.
        corners = shape.triangles.ravel()
        normals = normalised(area_normals(shape.vertices, shape.triangles)).repeat(3, axis=0)
        mesh = rr.Mesh3D(
            vertex_positions=shape.vertices[corners],
            vertex_normals=normals,
            vertex_colors=colours[corners]
            if shape.status.usable
            else [[220, 40, 40]] * len(corners),
        )
        log(f"world/objects/{name}", mesh)


def _check_target(path: Path) -> None:
    if path.suffix.lower() != ".rrd":
        raise FileError(f"the Rerun recording {path} must end in .rrd")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror}") from error


def _blueprint() -> Any:
    import rerun.blueprint as views

    images = views.Vertical(
        views.Spatial2DView(origin="world/camera/image", name="Colour"),
        views.Spatial2DView(origin="depth", name="Depth"),
    )
    space = views.Spatial3DView(origin="world", name="Cloud and mesh; yellow is uncertain")
    plot = views.TimeSeriesView(origin="sigma_mm", name="RMS sigma, mm")
    texts = views.TextLogView(origin="status", name="Status")
    rows = (
        views.Horizontal(space, images, column_shares=[2, 1]),
        views.Horizontal(texts, plot, column_shares=[2, 1]),
    )
    return views.Blueprint(views.Vertical(*rows, row_shares=[3, 1]), collapse_panels=True)
