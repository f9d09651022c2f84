"""Paints the mock scene."""

from copy import deepcopy
from functools import lru_cache
from itertools import cycle

import numpy as np

from deform_estimator.core.arrays import Floats, Pixels
from deform_estimator.core.mesh import Surface
from deform_estimator.core.pose import Pose
from deform_estimator.simulation import pictures
from deform_estimator.simulation.canvas import Canvas, TexturedSurface, wrapped
from deform_estimator.simulation.props import join, sheet
from deform_estimator.simulation.scene import Instant, Scene

_STEEL = (190, 180, 172)
_SHADES = np.array([[[66, 60, 58, 255], [200, 196, 192, 255], [150, 146, 142, 255]]], np.uint8)
_PART_SHADES = (0, 0, 1, 2)  # of two fingers, the palm and the arm; the rest is as the arm
_BOX_COLOURS = ((170, 130, 70), (90, 160, 110), (70, 170, 200), (190, 190, 195), (110, 125, 175))


@lru_cache(maxsize=8)
def _textures(seed: int) -> tuple[Pixels, Pixels, np.random.Generator]:
    """Return the object's picture, the bare wall's, and their draws. They take 20 frames' time."""
    random = np.random.default_rng(seed)
    return pictures.flesh_picture(random), pictures.wall_picture(random), random


class Painter:
    """Turns an Instant into perfect colour and depth."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        settings, layout = scene.settings, scene.layout
        flesh, self._wall, random = deepcopy(_textures(settings.seed))
        pictures.strew(self._wall, layout, settings.clutter, random)
        pixels_per_metre = scene.camera.focal / scene.distance
        # A natural feature is the bare texture, or a patch of it where the mesh has no face.
        self._cards = {
            id_: pictures.marker_picture(m, layout.dictionary, m.size * pixels_per_metre, id_)
            for id_, m in enumerate(layout.all)
            if m.tag is not None or m.colour or not scene.on_boundary[id_]
        }
        texels_per_metre = pixels_per_metre * 640 / scene.camera.width
        if settings.plain:
            flesh = pictures.plain_picture(pictures.FLESH)
        self._flesh = wrapped(scene.surface, flesh, texels_per_metre)

        steel = pictures.plain_picture(_STEEL)
        self._props = [wrapped(part, steel, 0.0) for part in scene.clamp]
        if (board := scene.model.markers.board) is not None:
            paper = pictures.plain_picture((pictures.PAPER,) * 3)
            self._props.append(wrapped(sheet(board), paper, 0.0))
        for part, colour in zip(scene.clutter, cycle(_BOX_COLOURS)):
            picture = pictures.flesh_picture(random, 128, colour)
            self._props.append(wrapped(part, picture, texels_per_metre))
        if scene.lookalike is not None:
            self._props.append(
                TexturedSurface(
                    Surface(scene.lookalike, scene.surface.triangles), flesh, self._flesh.places
                )
            )
        self._blank = Canvas(scene.camera)
        self._backdrop: tuple[bytes, Canvas] = (b"", self._blank)
        self._moving: dict[int, TexturedSurface] = {}  # by the number of boxes

    def paint(self, instant: Instant) -> Canvas:
        """Return what the camera sees."""
        pose = instant.camera_from_world
        key = np.append(pose.rotation, [*pose.translation, instant.fixture_hidden]).tobytes()
        if key != self._backdrop[0]:
            self._backdrop = key, self._still_things(instant)
        canvas = self._backdrop[1].copy()
        canvas.draw_surface(instant.skin, self._flesh)
        self._draw_markers(canvas, instant, range(len(self._scene.layout.on_object)))
        if count := len(instant.occluders):
            boxes = join(instant.occluders)
            if count not in self._moving:
                each = count // max(len(instant.grippers), 1)
                shades = np.resize([*_PART_SHADES, *[2] * each][:each], count)
                places = np.zeros((count, len(boxes.triangles) // count, 3, 2))
                places[..., 0] = shades[:, None, None]
                self._moving[count] = TexturedSurface(boxes, _SHADES, places.reshape(-1, 3, 2))
            canvas.draw_surface(boxes.vertices, self._moving[count])
        canvas.smooth_outlines()
        return canvas

    def _still_things(self, instant: Instant) -> Canvas:
        scene, canvas, pose = self._scene, self._blank.copy(), instant.camera_from_world
        far = scene.mount.apply(scene.motion.extremes)[..., 2].max() + 0.25 * scene.motion.mesh.size
        if scene.table is not None:
            far += 2 * scene.distance
        canvas.depth[:] = 3 * far
        self._draw_plane(canvas, pose @ scene.mount.inverse(), far * np.eye(3))
        if scene.table is not None:
            along, across, up = scene.axes
            centre = scene.rest.mean(axis=0)
            centre = centre + (scene.table - centre @ up) * up + 0.4 * scene.distance * across
            halves = 1.7 * scene.distance * np.array([along, -across])
            self._draw_plane(canvas, pose, np.vstack([halves, centre]))
        for skin in self._props:
            canvas.draw_surface(pose.apply(skin.surface.vertices), skin)
        if not instant.fixture_hidden:
            first = len(scene.layout.on_object)
            self._draw_markers(canvas, instant, range(first, len(instant.markers)))
        canvas.smooth_outlines()
        return canvas

    def _draw_plane(self, canvas: Canvas, pose: Pose, rows: Floats) -> None:
        """Draw the wall or the table, whose `rows` (3, 3) are its two halves and its centre."""
        canvas.draw_card(self._wall, pose.apply(rows[2]), pose.rotate(rows[:2]), 0.0)

    def _draw_markers(self, canvas: Canvas, instant: Instant, ids: range) -> None:
        for id_ in sorted(self._cards.keys() & set(ids), key=lambda id_: -instant.markers[id_, 2]):
            halves = instant.axes[id_] * self._scene.sizes[id_] * pictures.CARD_PER_MARKER / 2
            slack = float(self._scene.slack[id_])
            canvas.draw_card(self._cards[id_], instant.markers[id_], halves, slack)
