"""Motions that bend, twist, stretch and shear the part of a body between two grips, as a rod."""

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.dataset import Action
from deform_estimator.core.mesh import TetMesh, normalised
from deform_estimator.geometry.sampling import axes_across
from deform_estimator.scenarios.motions import ball_curve, rise

# Each motion ends at a strain, so that it suits a stout body as well as a slender one.
BEND_STRAIN, _TWIST_STRAIN, _STRETCH, _COMPRESSION, _SHEAR = 0.3, 0.45, 0.25, 0.2, 0.3
_LARGEST_BEND, _LARGEST_TWIST = np.radians([140, 90])
_KINDS = Action.BEND, Action.TWIST, Action.STRETCH, Action.SHEAR
_WOBBLE = 0.08  # the most that a motion of one kind has of each other kind
SECTIONS = (np.arange(16) + 0.5) / 16  # shares of the rod's length


def rod_motions(
    mesh: TetMesh, still: Ints, moved: Ints, action: Action, steps: int, random: np.random.Generator
) -> Floats:
    """Return motions (steps, 6) of the vertices `moved`, about their centre, while `still` stay.

    `action` is BEND, TWIST, STRETCH or SHEAR, or COMBINED for all at once.
    """
    root, tip, across, widths = _rod(mesh, still, moved)
    length, along = float(np.linalg.norm(tip - root)), normalised(tip - root)
    if action == Action.COMBINED:
        bending, twisting, stretching, shearing = random.random(4) ** [0.3, 0.7, 3, 2]
    else:
        slight = _WOBBLE * random.random(4)
        bending, twisting, stretching, shearing = np.where(np.equal(_KINDS, action), 1, slight)

    bends = np.minimum(2 * BEND_STRAIN * length / widths[::-1], _LARGEST_BEND)
    # Bent or sheared edgewise, a flat section tips over long before it is strained that far.
    tipping = (widths / widths[::-1]) ** 2
    bends = np.minimum(bends, 4 * tipping)
    twist = min(2 * _TWIST_STRAIN * length / float(np.linalg.norm(widths)), _LARGEST_TWIST)
    ramps = random.uniform(0.7, 1, 2) * rise(steps)[1:] ** random.uniform(1, 2, 2)
    turns = bending * bends * ball_curve(random, steps, axes=2)[1:] @ across
    turns += twisting * twist * random.choice([-1, 1]) * ramps[:, :1] * along
    # Clamped at both ends, a column buckles at a strain of 3.3 (width / length)^2.
    shortening = min(_COMPRESSION, 2 * (widths.min() / length) ** 2)
    strains = stretching * (_STRETCH if random.random() < 0.6 else -shortening) * ramps[:, 1:]
    shears = (
        shearing
        * np.minimum(_SHEAR, tipping[::-1])
        * ball_curve(random, steps, axes=2)[1:]
        @ across
    )
    strains -= 0.5 * np.sum(shears**2, axis=1, keepdims=True)

    tangents = length * ((1 + strains) * along + shears)
    arm = mesh.vertices[moved].mean(axis=0) - tip
    return tip_motions(SECTIONS[:, None, None] * turns, turns, tangents, tip - root, arm)


def tip_motions(
    sections: Floats, turns: Floats, tangents: Floats, chord: Floats, arm: Floats
) -> Floats:
    """Return the motions (s, 6) of a point at `arm` from the tip, which `turns` (s, 3).

    The rod's line was `chord`, and now follows `tangents` (s, 3), turned by `sections` (k, s, 3).
    """
    chords = np.mean([Rotation.from_rotvec(turn).apply(tangents) for turn in sections], axis=0)
    return np.hstack([chords - chord + Rotation.from_rotvec(turns).apply(arm) - arm, turns])


def _rod(mesh: TetMesh, still: Ints, moved: Ints) -> tuple[Floats, Floats, Floats, Floats]:
    """Return the rod's two ends (3,), its section's axes (2, 3), and its widths along them (2,)."""
    points = mesh.vertices
    ends = np.array([points[grip].mean(axis=0) for grip in (still, moved)])
    span, along = np.linalg.norm(ends[1] - ends[0]), normalised(ends[1] - ends[0])
    # A grip may lie on one side, but a rod bends about the line through its sections' centres.
    nearness = np.exp(-np.sum((points - ends[:, None]) ** 2, axis=2) / (0.6 * span) ** 2)
    offsets = nearness @ points / nearness.sum(axis=1, keepdims=True) - ends
    ends += offsets - np.outer(offsets @ along, along)
    span, along = np.linalg.norm(ends[1] - ends[0]), normalised(ends[1] - ends[0])
    heights = (points - ends[0]) @ along
    first = np.clip(np.quantile(heights[still], 0.9), 0, 0.3 * span)
    last = np.clip(np.quantile(heights[moved], 0.1), 0.7 * span, span)
    between = (heights > 0) & (heights < span)
    between[still] = between[moved] = True
    across, widths = section_of(points[between], along, float(span))
    return ends[0] + first * along, ends[0] + last * along, across, widths


def section_of(points: Floats, along: Floats, length: float) -> tuple[Floats, Floats]:
    """Return the axes (2, 3) of `points` (k, 3) as seen `along` a rod, and their widths (2,)."""
    section = points @ axes_across(along).T
    axes = np.linalg.eigh(np.cov(section.T))[1].T
    return axes @ axes_across(along), np.maximum(np.ptp(section @ axes.T, axis=0), 1e-3 * length)
