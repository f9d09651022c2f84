"""The geometry of the mock scene at any instant: camera, object, markers, grippers and props."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.markers import MarkerLayout
from deform_estimator.core.mesh import Surface, cross, normalised
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.embedding import embed
from deform_estimator.geometry.rays import cast, hides
from deform_estimator.simulation import props
from deform_estimator.simulation.framing import frame_points, mock_camera, swing
from deform_estimator.simulation.grippers import PassingGripper, gripper_parts, pad_side
from deform_estimator.simulation.motion import Motion, ease, rigid_motion
from deform_estimator.simulation.settings import BENCH_MARKER, StreamSettings

_STAR = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]) / 2
_LEAST_FACING = 0.17  # the cosine of 80 degrees
_TABLE_VIEW = np.array([-0.3, 1.0, -0.9])  # along, across and up: it shows three faces of a block
_ROOM_FOR_ARMS = 22.0  # the least distance to a free object, in pads: 0.45 m for the sponge
_ABOVE_TABLE = 2.0, 7.0  # the gap under a clamped and under a held object, in pads
_SECONDS_TO_SLIP, _SECONDS_TO_LEAVE, _SECONDS_EARLIER = 0.2, 1.0, 0.5


@dataclass(frozen=True, eq=False)
class Instant:
    """The scene in the camera's frame. Its m markers are in id order, fixture markers last."""

    camera_from_world: Pose  # the world is the motion's frame
    bump: Pose  # from the camera's frame to what that would be without the bump
    vertices: Floats  # (n, 3) of the model's mesh
    skin: Floats  # the vertices of the scene's `surface`
    markers: Floats  # (m, 3) centres
    axes: Floats  # (m, 2, 3) each marker's unit vectors to its right and its lower edge
    grippers: tuple[Jaws, ...]
    occluders: list[Surface]  # the boxes that move
    fixture_hidden: bool


class Scene:
    """A model's object in a `motion`, before a camera.

    `home` is `camera_from_world` for a camera with no orbit, and `mount` is this camera's, until it
    sways or is bumped. `layout` has the markers where they really are. `surface` is what is drawn:
    the mesh's skin, or else its boundary.
    """

    def __init__(self, model: Model, settings: StreamSettings, motion: Motion) -> None:
        self.model, self.settings, self.motion = model, settings, motion
        self.camera = mock_camera(settings)
        self.layout = layout = _as_stuck(model.markers, settings)
        self.sizes = np.array([marker.size for marker in layout.all])
        mesh, count = motion.mesh, len(layout.on_object)
        self.free = model.body.is_free
        self.rest = motion.at(0.0).vertices
        self._coarse = None if mesh is model.body.mesh else embed(mesh, model.body.mesh.vertices)
        self.surface = mesh.skin or Surface(mesh.vertices, mesh.triangles)
        self._skin = mesh.skin and embed(mesh, mesh.skin.vertices)
        self._pad = pad_side(mesh)

        self.axes = props.table_axes(self.rest, motion.down)
        behind = np.ptp(motion.extremes @ self.axes[1]) + 0.4 * mesh.size
        self.lookalike = (
            self._drawn(self.rest) + behind * self.axes[1] if settings.lookalike else None
        )
        self._shown = self._points_to_show()
        self.table = self._table_height()
        view = _TABLE_VIEW @ self.axes if self.free else np.array(layout.view)
        self.home = self._frame(view)
        self.distance = float(self.home.apply(self.rest)[:, 2].mean())
        right, up = settings.orbit
        around = Rotation.from_rotvec(right * self.axes[2])
        over = Rotation.from_rotvec(-up * self.home.rotation[0])
        self.mount = self._frame((around * over).apply(view)) if right or up else self.home

        stars = layout.positions[:, None] + self.sizes[:, None, None] * (_STAR @ _axes(layout))
        self._riding = embed(mesh, stars[:count].reshape(-1, 3))
        self._fixed = stars[count:].reshape(-1, 3)

        # A flat card dips into a curved surface. A bead inside is shown as if through clear gel.
        at_rest = self._stars(self.rest, self.home)[:, 0]
        body, hair = (
            Surface(self.home.apply(self._drawn(self.rest)), self.surface.triangles),
            1e-4 * mesh.size,
        )
        self.on_boundary = hides(body, at_rest, -hair) & ~hides(body, at_rest, hair)
        normals = np.array([marker.normal for marker in layout.all]).reshape(-1, 3)
        lifted = layout.positions + 0.75 * self.sizes[:, None] * normals
        entry, leave = (cast(self.surface, lifted, normals, out).distances for out in (False, True))
        self.slack: Floats = np.where(leave < entry, mesh.size, 0.75 * self.sizes)
        self._passing = None
        if settings.gripper and settings.passing and count and not self.free:
            self._passing = PassingGripper(at_rest, count, float(self.sizes[:count].max()))

    @cached_property
    def clamp(self) -> list[Surface]:
        """The boxes of the clamp, in the world's frame."""
        return [] if self.free else props.clamp_parts(self.model.body, self.layout, self.home)

    @cached_property
    def clutter(self) -> list[Surface]:
        """The boxes on the table, in the world's frame."""
        if self.table is None:
            return []
        boxes = [props.neighbour(self.axes, self.rest, self.table)] * self.settings.neighbour
        random = np.random.default_rng([self.settings.seed, 0, 3])
        points = self._shown[:: 1 + len(self._shown) // 2000]
        return boxes + props.scattered_boxes(
            self.settings.boxes, self.axes, self.table, points, self.home, random
        )

    def at(self, time: float) -> Instant:
        """Return the scene `time` seconds after the start."""
        settings = self.settings
        bump = Pose()
        if settings.faulty(time):
            bump = rigid_motion(settings.bump_shift, settings.bump_turn)
        pose = bump.inverse() @ swing(settings.sway, self.distance, time) @ self.mount
        moment = self.motion.at(time).moved(self._slip(time))
        seen = moment.moved(pose)

        grippers: tuple[Jaws, ...] = ()
        occluders = []
        if self._passing is not None:
            home = self._stars(moment.vertices, self.home)
            nearest = min(self.home.apply(moment.vertices)[:, 2].min(), home[..., 2].min())
            camera_from_home = pose @ self.home.inverse()
            for part in self._passing.parts(time, home[:, 0], nearest):
                occluders.append(Surface(camera_from_home.apply(part.vertices), part.triangles))
        elif settings.gripper:
            grippers = seen.grippers
            for jaws in grippers:
                occluders += gripper_parts(jaws, self._pad, settings.large_gripper)
        if settings.covered and settings.faulty(time):
            occluders.append(_screen(seen.vertices))

        stars = self._stars(moment.vertices, pose)
        right = normalised(stars[:, 1] - stars[:, 2])
        down: Floats = stars[:, 3] - stars[:, 4]
        down = normalised(down - right * (down * right).sum(axis=1, keepdims=True))
        early = settings.fault_start - _SECONDS_EARLIER <= time < settings.fault_end
        return Instant(
            pose,
            bump,
            seen.vertices if self._coarse is None else self._coarse.apply(seen.vertices),
            self._drawn(seen.vertices),
            stars[:, 0],
            np.stack([right, down], axis=1),
            grippers,
            occluders,
            settings.fixture_hidden and early,
        )

    def camera_from_object(self, instant: Instant) -> Pose:
        """Return the clamp's pose, or a free object's best rigid fit."""
        if not self.free:
            return instant.camera_from_world
        return rigid_fit(self.model.body.mesh.vertices, instant.vertices)

    def hidden(self, instant: Instant) -> Bools:
        """Say which markers (m,) face away, or have their centre covered or out of the image."""
        inward = cross(instant.axes[:, 0], instant.axes[:, 1])
        hidden: Bools = (inward * normalised(instant.markers)).sum(axis=1) < _LEAST_FACING
        if not len(hidden):
            return hidden
        pixels = self.camera.project(instant.markers)
        hidden |= ~((pixels >= 0) & (pixels <= [self.camera.width, self.camera.height])).all(axis=1)
        hidden |= hides(
            Surface(instant.vertices, self.model.body.mesh.triangles), instant.markers, self.slack
        )
        pose = instant.camera_from_world
        still = self.clutter if self.mount is self.home else self.clutter + self.clamp
        others = instant.occluders + [Surface(pose.apply(p.vertices), p.triangles) for p in still]
        if others:
            hidden |= hides(props.join(others), instant.markers)
        hidden[len(self.layout.on_object) :] |= instant.fixture_hidden
        return hidden

    def _points_to_show(self) -> Floats:
        """Return points (p, 3) that span the whole motion and every marker."""
        plan, extremes = self.model.markers, self.motion.extremes
        count = len(plan.on_object)
        margins = self.sizes[:, None] * np.concatenate([np.eye(3), -np.eye(3)])[:, None]
        riding = embed(self.motion.mesh, plan.positions[:count]).apply(extremes)
        shown = [extremes, riding[:, None] + 0.7 * margins[:, :count]]
        shown.append((plan.positions + margins)[:, count if self.free else 0 :])
        if plan.board is not None:
            shown[-1] = plan.board.corners
        if self.lookalike is not None:
            shown.append(self.lookalike)
        return np.concatenate([group.reshape(-1, 3) for group in shown])

    def _table_height(self) -> float | None:
        """Return the table's height, if there is one. Only an object that lies touches it."""
        settings, up = self.settings, self.axes[2]
        if self.motion.lies:
            return float((self._drawn(self.rest) @ up).min())
        board = self.model.markers.board
        if board is not None and board.pose.rotation[:, 2] @ up > 0.999:
            return float(min((self._shown @ up).min(), (board.corners @ up).min() - props.PAPER))
        if self.free or settings.table or settings.boxes or settings.neighbour:
            return float((self._shown @ up).min() - _ABOVE_TABLE[self.free] * self._pad)
        return None

    def _drawn(self, vertices: Floats) -> Floats:
        """Return the vertices of `surface`, given those (n, 3) of the motion's mesh."""
        return self._skin.apply(vertices) if self._skin else vertices

    def _frame(self, view: Floats) -> Pose:
        """Return `camera_from_world` for a camera that looks along `view`."""
        pose = frame_points(self.camera, self._shown, view, self.axes[2], self.table is not None)
        least = self.settings.distance or self.free * _ROOM_FOR_ARMS * self._pad
        back = max(least - pose.apply(self.rest)[:, 2].mean(), 0.0)
        return Pose(translation=np.array([0, 0, back])) @ pose

    def _slip(self, time: float) -> Pose:
        """Return the rigid motion that the mishaps give to the object and its grippers."""
        settings = self.settings
        begun, undone = time - settings.fault_start, time - settings.fault_end
        slipped, left = (
            ease(begun / seconds) - ease(undone / seconds)
            for seconds in (_SECONDS_TO_SLIP, _SECONDS_TO_LEAVE)
        )
        shift = slipped * np.array(settings.slip_shift)
        shift += settings.away * left * 1.5 * self.distance * self.home.rotation[0]
        body = self.model.body
        pivot = (self.rest if self.free else body.mesh.vertices[body.fixed]).mean(axis=0)
        turn = rigid_motion(pivot + shift, slipped * np.array(settings.slip_turn))
        return turn @ Pose(translation=-pivot)

    def _stars(self, vertices: Floats, camera_from_world: Pose) -> Floats:
        """Return each marker's centre and the middles of its four edges (m, 5, 3)."""
        points = np.concatenate([self._riding.apply(vertices), self._fixed])
        return camera_from_world.apply(points).reshape(-1, len(_STAR), 3)


def _axes(layout: MarkerLayout) -> Floats:
    """Return each marker's unloaded unit vectors (m, 2, 3) to its right and its lower edge."""
    axes = [props.axes_about(np.array(marker.normal))[:2] for marker in layout.all]
    return np.reshape(axes, (-1, 2, 3))


def _as_stuck(plan: MarkerLayout, settings: StreamSettings) -> MarkerLayout:
    """Return the markers where the settings misplace them. Every camera sees the same."""
    total, count = len(plan.all), len(plan.on_object)
    random = np.random.default_rng([settings.seed, 0, 4])
    flat = settings.bench * BENCH_MARKER * random.normal(size=(total, 2))
    flat[count:] *= not plan.on_board  # a printer makes no such error
    flat[:count] += settings.marker_scatter * normalised(random.normal(size=(count, 2)))
    if any(settings.marker_offset):
        if settings.wrong_marker >= total:
            raise DeformError(f"wrong_marker is {settings.wrong_marker}; there are {total} markers")
        flat[settings.wrong_marker] += settings.marker_offset
    places = plan.positions + np.einsum("mk,mkc->mc", flat, _axes(plan))
    ways = random.normal(size=(total - count, 3))
    if plan.on_board:  # they stay on the paper
        ways = np.einsum("mk,mkc->mc", ways[:, :2], _axes(plan)[count:])
    places[count:] += settings.fixture_scatter * normalised(ways)
    stuck = [replace(m, position=tuple(p)) for m, p in zip(plan.all, places.tolist(), strict=True)]
    return replace(plan, on_object=tuple(stuck[:count]), on_fixture=tuple(stuck[count:]))


def _screen(vertices: Floats) -> Surface:
    """Return a screen that stands between the camera and `vertices` (n, 3), in its frame."""
    depth = 0.7 * vertices[:, 2].min()
    places = depth * vertices[:, :2] / vertices[:, 2:]
    lower, upper = places.min(axis=0) - 0.05 * depth, places.max(axis=0) + 0.05 * depth
    return props.box(np.eye(3), np.append(lower, depth), np.append(upper, 1.02 * depth))
