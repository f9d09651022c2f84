"""The demo's animation: the camera's view, beside the mesh and its grasps from another side."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from deform_estimator.core.arrays import Floats, Ints, Pixels
from deform_estimator.core.files import whole_file
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.mesh import Surface, area_normals
from deform_estimator.core.pose import Pose
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.simulation.canvas import Canvas, TexturedSurface
from deform_estimator.simulation.framing import frame_points, mock_camera
from deform_estimator.simulation.settings import StreamSettings
from deform_estimator.simulation.stream import MockStream

_WIDTH, _HEIGHT = 480, 360
_SIDE_VIEW = np.array([-0.5, 0.3, 0.8])  # in the camera's frame
_BACKGROUND = (40, 34, 30, 255)
_STILL = 10  # grey levels; smaller changes are noise, which a GIF stores badly
_COLOURS = 63  # more make the file larger, and little better
_GRASP_INKS = ((255, 255, 255, 255), *[(255, 180, 100, 255)] * 2)  # the best, and the next two
_PIECES = 24  # of a grasp's line, each drawn or hidden as a whole


class Animation:
    """Collects frames of `stream`'s scene, and saves them as a GIF."""

    def __init__(self, stream: MockStream) -> None:
        scene = stream.scene
        self._triangles: Ints = stream.model.body.mesh.triangles
        self._rest = scene.home.apply(scene.rest)
        extremes = scene.home.apply(scene.motion.extremes)
        self._free = scene.free
        self._reach = max(*(self._moved(shape).max() for shape in extremes), 1e-9)
        camera = mock_camera(StreamSettings(width=2 * _WIDTH, height=2 * _HEIGHT))
        up = scene.home.rotate(scene.axes[2]) if scene.free else np.array([0.0, -1.0, 0.0])
        shown = self._followed(extremes if scene.free else 0.8 * extremes + 0.2 * self._rest)
        if scene.free:  # leave room for the grasps
            shown = 1.25 * shown + Gripper().reach / 2 * up
        self._view = frame_points(camera, shown.reshape(-1, 3), _SIDE_VIEW, up, scene.free)
        self._blank = Canvas(camera)
        self._blank.colour[:] = _BACKGROUND
        ramp = np.arange(40, 256, dtype=np.uint8)[None]
        self._ramp = cv2.cvtColor(cv2.applyColorMap(ramp, cv2.COLORMAP_VIRIDIS), cv2.COLOR_BGR2BGRA)
        self._frames: list[Pixels] = []

    def add(
        self, overlay: Pixels, vertices: Floats | None, error: float, grasps: Sequence[Pose] = ()
    ) -> None:
        """Add a BGR image, and the `vertices` (n, 3) and `grasps` that were estimated from it.

        Both are in the camera's frame. The `error` is in metres.
        """
        panels = [overlay, self._mesh_picture(vertices, grasps)]
        frame = np.hstack(
            [cv2.resize(p, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA) for p in panels]
        )
        result = (
            "no estimate" if vertices is None else f"estimate: {1000 * error:.1f} mm from the truth"
        )
        for left, text in ((0, "simulated camera"), (_WIDTH, result)):
            place = (left + 12, _HEIGHT - 14)
            cv2.putText(
                frame, text, place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, (240,) * 3, 1, cv2.LINE_AA
            )
        if self._frames:
            still = cv2.absdiff(frame, self._frames[-1]).max(axis=2) < _STILL
            still[:, _WIDTH:] = False
            frame[still] = self._frames[-1][still]
        self._frames.append(frame)

    def save(self, path: Path, rate: float) -> None:
        """Write the GIF, to play at `rate` frames a second."""
        images = [Image.fromarray(frame[..., ::-1].copy()) for frame in self._frames]
        sample = np.vstack(self._frames[:: 1 + len(images) // 8])[::2, ::2, ::-1]
        palette = Image.fromarray(sample.copy()).quantize(_COLOURS, Image.Quantize.MAXCOVERAGE, 1)
        first, *rest = (
            image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images
        )
        with whole_file(path) as draft:
            first.save(
                draft, "GIF", save_all=True, append_images=rest, duration=1000 / rate, loop=0
            )

    def _followed(self, shapes: Floats) -> Floats:
        """Return `shapes` (..., n, 3) about their own centres, if the object is free to travel."""
        centred: Floats = shapes - self._free * shapes.mean(axis=-2, keepdims=True)
        return centred

    def _moved(self, vertices: Floats) -> Floats:
        """Return how far (n,) each vertex is from rest, less a free object's rigid motion."""
        rest = rigid_fit(self._rest, vertices).apply(self._rest) if self._free else self._rest
        distances: Floats = np.linalg.norm(vertices - rest, axis=1)
        return distances

    def _mesh_picture(self, vertices: Floats | None, grasps: Sequence[Pose]) -> Pixels:
        canvas = self._blank.copy()
        if vertices is not None:
            moved = (self._moved(vertices) / self._reach).clip(0.02, 0.98)
            places = np.column_stack([moved * self._ramp.shape[1], 0 * moved])[self._triangles]
            seen = self._view.apply(self._followed(vertices))
            canvas.draw_surface(
                seen, TexturedSurface(Surface(self._rest, self._triangles), self._ramp, places)
            )
            corners = seen[self._triangles]
            facing = (area_normals(seen, self._triangles) * corners[:, 0]).sum(axis=1) < 0
            outlines = np.nan_to_num(canvas.camera.project(corners[facing])).clip(-1e4, 1e4)
            lines = list(np.rint(16 * outlines).astype(np.int32))
            cv2.polylines(canvas.colour, lines, True, _BACKGROUND, 1, cv2.LINE_8, 4)
            origin = self._followed(vertices)[0] - vertices[0]
            for grasp, ink in reversed(list(zip(grasps, _GRASP_INKS, strict=False))):
                _draw_lines(canvas, self._view.apply(grasp.apply(Gripper().fork) + origin), ink)
        return canvas.colour[..., :3].copy()


def _draw_lines(canvas: Canvas, lines: Floats, ink: Sequence[int]) -> None:
    """Draw the stretches of `lines` (l, 2, 3) that nothing on the canvas hides."""
    points = np.linspace(lines[:, 0], lines[:, 1], _PIECES + 1)
    pieces = np.stack([points[:-1], points[1:]], axis=2).reshape(-1, 2, 3)
    pixels = np.nan_to_num(canvas.camera.project(pieces)).clip(-1e4, 1e4)
    u, v = pixels.mean(axis=1).clip(0, np.array(canvas.depth.shape[::-1]) - 1).astype(int).T
    hidden = canvas.depth[v, u] < pieces[..., 2].mean(axis=1)
    shown = list(np.rint(16 * pixels[~hidden]).astype(np.int32))
    cv2.polylines(canvas.colour, shown, False, ink, 4, cv2.LINE_8, 4)
