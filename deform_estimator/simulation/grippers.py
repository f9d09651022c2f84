"""Two-finger grippers: where they take hold, their shape, and one that only passes by."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.loading import Grip
from deform_estimator.core.mesh import Surface, TetMesh, area_normals, cross, normalised
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ShapeError
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.rays import cast
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.simulation.motion import ease
from deform_estimator.simulation.props import box

_SECONDS_AWAY, _SECONDS_IN, _SECONDS_HELD = 0.9, 0.6, 1.2
_PERIOD = _SECONDS_AWAY + 2 * _SECONDS_IN + _SECONDS_HELD
_FINGER = 2.5  # from the middle of the pads back to the palm, in pads
_THICKNESS = 0.45  # of a finger, in pads
_WIDEST = 3.0  # a gripper's opening, in pads
_GAP = 0.07  # between the object and the fingers, as a fraction of the distance


def pad_side(mesh: TetMesh) -> float:
    """Return the side of the square pads of a gripper that suits the object, in metres."""
    return float(0.28 * np.cbrt(mesh.volume))


@dataclass(frozen=True, eq=False)
class Hold:
    """A gripper that just touches the unloaded `points` (n, 3), and the vertices under its `pads`.

    The first pad is on the side of its positive y. A fold or a thin edge has one pad for both.
    """

    points: Floats
    jaws: Jaws
    pads: tuple[Ints, ...]

    def grips(self, jaws: Jaws, taken: Jaws | None = None) -> tuple[Grip, ...]:
        """Return the pads' motions when the gripper went to `jaws` from where it was `taken`."""
        taken = taken or self.jaws
        turn = Rotation.from_matrix(jaws.pose.rotation @ taken.pose.rotation.T).as_rotvec()
        pairs = zip(self.pads, taken.contacts, jaws.contacts, strict=False)
        return tuple(Grip(pad, now - then, turn, then) for pad, then, now in pairs)

    def jaws_on(self, vertices: Floats) -> Jaws:
        """Return the gripper whose pads are where they lie on the deformed `vertices` (n, 3)."""
        fits = [rigid_fit(self.points[pad], vertices[pad]) for pad in self.pads]
        first, second = (fits[side].apply(self.jaws.contacts[side]) for side in (0, -1))
        pose = Pose(fits[0].rotation @ self.jaws.pose.rotation, (first + second) / 2)
        return Jaws(self.jaws.name, pose, float(np.linalg.norm(first - second)))


def take_hold(mesh: TetMesh, point: Floats, approach: Floats, closing: Floats) -> Hold:
    """Close a gripper on the line through `point` (3,), which is inside the body.

    `approach` and `closing` (3,) are at right angles.
    """
    approach, closing = normalised(approach), normalised(closing)
    sides = np.array([closing, -closing])
    hits = cast(Surface(mesh.vertices, mesh.triangles), point, sides, leaving=True)
    if (hits.faces < 0).any():
        raise ShapeError("the simulated gripper closes beside the object")
    contacts = point + hits.distances[:, None] * sides
    axes = np.column_stack([cross(closing, approach), closing, approach])
    jaws = Jaws("gripper", Pose(axes, contacts.mean(axis=0)), float(hits.distances.sum()))
    outer, pad = mesh.surface_vertices, pad_side(mesh)
    x, y, z = jaws.pose.inverse().apply(mesh.vertices[outer]).T
    edge = np.linalg.norm(np.diff(mesh.vertices[mesh.triangles], axis=1), axis=2).mean()
    under = (np.maximum(abs(x), z) <= pad / 2 + edge / 4) & (z >= -_FINGER * pad)
    first, second = (
        np.union1d(outer[under & (abs(y - level) < jaws.opening / 6)], mesh.triangles[face])
        for level, face in zip((jaws.opening / 2, -jaws.opening / 2), hits.faces, strict=True)
    )
    apart = not np.isin(first, second).any()
    return Hold(mesh.vertices, jaws, (first, second) if apart else (np.union1d(first, second),))


def hold_at(mesh: TetMesh, contact: Floats) -> Hold:
    """Take hold at the face nearest to `contact` (3,), straight in.

    The fingers straddle the body where it is narrow enough, and otherwise pinch a fold of it.
    """
    centres, pad = mesh.vertices[mesh.triangles].mean(axis=1), pad_side(mesh)
    face = np.linalg.norm(centres - contact, axis=1).argmin()
    normal = normalised(area_normals(mesh.vertices, mesh.triangles[[face]]))[0]
    angles = np.arange(12) * np.pi / 6
    ways = np.column_stack([np.cos(angles), np.sin(angles)]) @ axes_across(normal)
    inner = centres[face] - 0.5 * pad * normal
    surface = Surface(mesh.vertices, mesh.triangles)
    widths = cast(surface, inner, ways, leaving=True).distances.reshape(2, -1).sum(axis=0)
    closing = ways[widths.argmin()]
    if widths.min() < _WIDEST * pad:
        return take_hold(mesh, inner, -normal, closing)
    axes = np.column_stack([cross(normal, closing), closing, -normal])
    jaws = Jaws("gripper", Pose(axes, centres[face] + 0.4 * pad * normal), 0.0)
    fold = mesh.triangles[np.linalg.norm(centres - centres[face], axis=1) < pad / 2]
    return Hold(mesh.vertices, jaws, (np.unique(fold),))


def hold_end(mesh: TetMesh, outward: Floats, closing: Floats) -> Hold:
    """Take hold of the end that lies farthest along the unit vector `outward`, head on."""
    pad, heights = pad_side(mesh), mesh.vertices @ outward
    end = mesh.vertices[heights > heights.max() - pad / 2].mean(axis=0)
    return take_hold(mesh, end - pad / 2 * outward, -outward, closing)


def gripper_for(mesh: TetMesh) -> Gripper:
    """Return the size of the fingers that hold this object, as their user would state it."""
    pad = pad_side(mesh)
    return Gripper(
        opening=_WIDEST * pad,
        finger_length=(_FINGER + 0.5) * pad,
        finger_width=pad,
        finger_thickness=_THICKNESS * pad,
        palm_width=1.4 * pad,
        palm_depth=pad,
    )


def gripper_parts(jaws: Jaws, pad: float, large: bool) -> list[Surface]:
    """Return two fingers `pad` metres wide, a palm, an arm and, if `large`, a housing."""
    gap = jaws.opening / 2 / pad
    corners = [
        ([-0.5, gap, -_FINGER], [0.5, gap + _THICKNESS, 0.5]),
        ([-0.5, -gap - _THICKNESS, -_FINGER], [0.5, -gap, 0.5]),
        ([-0.7, -gap - 0.6, -3.5], [0.7, gap + 0.6, -_FINGER]),
        ([-0.6, -0.6, -9.0], [0.6, 0.6, -3.5]),
    ]
    if large:
        corners += [
            ([-1.6, gap + 0.8, -_FINGER], [1.6, gap + 1.0, 0.6]),
            ([-1.6, -gap - 1.0, -_FINGER], [1.6, -gap - 0.8, 0.6]),
            ([-1.6, -gap - 1.0, -2.9], [1.6, gap + 1.0, -_FINGER]),
        ]
    parts = [box(np.eye(3), *pad * np.array(pair)) for pair in corners]
    return [Surface(jaws.pose.apply(part.vertices), part.triangles) for part in parts]


class PassingGripper:
    """Visits each marker of the object in turn, and covers it and a neighbour with its fingertips.

    `markers` (m, 3) are at rest in the camera's frame, the first `count` being on the object.
    """

    def __init__(self, markers: Floats, count: int, size: float) -> None:
        self._width = 1.1 * size / markers[:, 2].mean()
        places = markers[:, :2] / markers[:, 2:]
        self._visits = []
        for first in np.random.default_rng(0).permutation(count):
            nearest = np.argsort(np.linalg.norm(places[:count] - places[first], axis=1))[1:4]
            pairs = [(int(first), int(other)) for other in nearest] or [(int(first), int(first))]
            choices = pairs + [pair[::-1] for pair in pairs]
            self._visits.append(min(choices, key=lambda pair: self._cost(places, count, pair)))

    def parts(self, time: float, markers: Floats, nearest: float) -> list[Surface]:
        """Return two fingers, a palm and an arm in the camera's frame, or nothing while away.

        `markers` (m, 3) are where they are now, and `nearest` is the object's least depth.
        """
        turn, within = divmod(time, _PERIOD)
        arrival = ease(min(within - _SECONDS_AWAY, _PERIOD - within) / _SECONDS_IN)
        if arrival == 0:
            return []
        pair = markers[list(self._visits[int(turn) % len(self._visits)])]
        axes, tips = _along_pair(pair[:, :2] / pair[:, 2:])
        depth = nearest * (1 - _GAP)
        unit = self._width * depth
        left, right = tips[:, 0] * depth
        tip = (tips[0, 1] + 0.8 * (1 - arrival)) * depth
        middle = (left + right) / 2

        def block(start: float, end: float, lower: list[float], upper: list[float]) -> Surface:
            return box(
                axes,
                np.array([start, tip, depth]) + unit * np.array(lower),
                np.array([end, tip, depth]) + unit * np.array(upper),
            )

        return [
            block(left, left, [-0.5, -0.6, -0.4], [0.5, 3.5, 0]),
            block(right, right, [-0.5, -0.6, -0.4], [0.5, 3.5, 0]),
            block(left, right, [-0.8, 3.5, -0.8], [0.8, 4.7, 0.2]),
            block(middle, middle, [-0.7, 4.7, -0.7], [0.7, 5 + 1 / self._width, 0.1]),
        ]

    def _cost(self, places: Floats, count: int, pair: tuple[int, int]) -> float:
        """Weigh the other markers that a visit would cover; those on the fixture count most."""
        axes, tips = _along_pair(places[list(pair)])
        across, along = (places @ axes[:2, :2].T).T
        within = (across > tips[0, 0] - 1.4 * self._width) & (
            across < tips[1, 0] + 1.4 * self._width
        )
        covered = within & (along > tips[0, 1] - self._width)
        opening = (tips[1, 0] - tips[0, 0]) / self._width
        return float(covered[:count].sum() + 4 * covered[count:].sum() + 0.3 * opening)


def _along_pair(places: Floats) -> tuple[Floats, Floats]:
    """Return the axes (3, 3) across, along and behind the fingers, and `places` (2, 2) in them."""
    x, y = places[1] - places[0]
    cos, sin = np.cos(np.arctan2(y, x)), np.sin(np.arctan2(y, x))
    axes = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
    return axes, places @ axes[:2, :2].T
