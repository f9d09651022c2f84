"""Registration: the object is stated to be at rest, so the filter can learn where all else is.

The mean of the latest still frames is run through the filter with the shape held at rest. The
markers may be anywhere near their plan on the object, and anywhere at all on the fixture.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.markers import Marker
from deform_estimator.core.mesh import normalised
from deform_estimator.core.pose import Pose
from deform_estimator.errors import RegistrationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.markers import MarkerSites
from deform_estimator.estimation.evidence.points import FARTHEST, Sightings, pose_from_points
from deform_estimator.estimation.evidence.rest import RestEvidence
from deform_estimator.estimation.filter.dynamics import add_calibration, initial_state
from deform_estimator.estimation.filter.solve import fit
from deform_estimator.estimation.filter.state import State, motion_jacobian
from deform_estimator.estimation.filter.view import OBJECT, OFFSETS, SHAPE, Sensor
from deform_estimator.estimation.picture.sight import PictureEvidence, Sight
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.tracking.frame import Frame
from deform_estimator.geometry.alignment import rigid_fit

PER_CAMERA = 11  # unknowns: its pose and its calibration


@dataclass(frozen=True, eq=False)
class Registration:
    """Where the markers and the cameras were found to be.

    `information` and `gradient` are the evidence on the markers' further offsets, and then on each
    camera's pose and calibration, as in the filter's state.
    """

    offsets: Floats  # (all, 3) from each marker's plan
    cameras: Mapping[str, tuple[Pose, Pose]]  # by frame: sensor_from_object, fixed_from_sensor
    information: Floats
    gradient: Floats

    def restore(self, subject: Subject, state: State) -> None:
        """Add all that to a `state` that holds only the object."""
        names = [OFFSETS]
        state.add(OFFSETS, np.zeros((self.offsets.size,) * 2))
        for frame, (sensor_from_object, fixed_from_sensor) in self.cameras.items():
            sensor = Sensor(frame)
            state.place(
                sensor.pose, fixed_from_sensor @ sensor_from_object, subject.centre, np.ones(6)
            )
            add_calibration(state, sensor, held=not self.offsets.size)
            names += [sensor.pose, *sensor.calibration]
        which = state.indices(names)
        state.information[np.ix_(which, which)] = self.information
        state.gradient[which] = self.gradient
        state.keep_for_good(OFFSETS)


def register(
    subject: Subject,
    still: Mapping[str, Sequence[Frame]],
    known: Mapping[str, Pose],
) -> tuple[Registration, dict[str, Any]]:
    """Register each camera's `still` frames, or raise RegistrationError with the cause.

    `known` holds the `sensor_from_object` that was last estimated, for where no marker tells it.
    """
    sites, poses = MarkerSites(subject), {}
    frames = {name: _averaged(recent) for name, recent in still.items()}
    for name, frame in frames.items():
        try:
            poses[name] = _pose(subject, sites, frame, known.get(name))
        except RegistrationError as error:
            raise RegistrationError(f"registration refused in {name!r}: {error}") from None
    expected, covariance = _expected_offsets(subject, sites, frames, poses)
    sites, seen = MarkerSites(subject, expected), np.zeros(len(expected), dtype=bool)
    seen[np.concatenate([frame.ids for frame in frames.values()])] = True
    # The first pass shows how well the markers were stuck, and the second expects no worse.
    found = _at_rest(subject, sites, covariance, frames, poses)[OFFSETS].reshape(-1, 3)
    residual = _check_offsets(subject, sites, expected + found, seen)
    usual = np.sqrt(covariance.diagonal().reshape(-1, 3).sum(axis=1))
    narrower = np.ones(len(expected))
    for group in np.split(np.arange(len(expected)), [sites.count]):
        if seen[group].all() and len(group) and not expected[group].any():
            narrower[group] = np.clip(
                1.3 * np.linalg.norm(found[group]) / np.linalg.norm(usual[group]), 0.03, 1
            )
    covariance = covariance * np.outer(narrower.repeat(3), narrower.repeat(3))
    state = _at_rest(subject, sites, covariance, frames, poses)

    offsets = expected + state[OFFSETS].reshape(-1, 3)
    names = [OFFSETS, *(n for s in map(Sensor, frames) for n in (s.pose, *s.calibration))]
    which = state.indices(names)
    information = state.information[np.ix_(which, which)]
    # The offsets are now counted from where they were found.
    values = state.values[which]
    values[: offsets.size] = 0
    gradient = (information + state.prior[np.ix_(which, which)]) @ values
    cameras = {
        name: (state.pose(Sensor(name).pose), frame.sensor.mount.inverse())
        for name, frame in frames.items()
    }
    message = f"registered {seen.sum()} of {len(seen)} markers, residual {1e3 * residual:.2f} mm"
    summary = {"residual_mm": 1e3 * residual, "markers": int(seen.sum()), "frames": [*frames]}
    return Registration(offsets, cameras, information, gradient), summary | {"message": message}


def _at_rest(
    subject: Subject,
    sites: MarkerSites,
    covariance: Floats,
    frames: Mapping[str, Frame],
    poses: Mapping[str, Pose],
) -> State:
    """Return the state that the `frames` give at rest, for offsets of that prior `covariance`."""
    state = initial_state(subject)
    state.values[state.blocks[SHAPE].span] = subject.rest
    state.place(OBJECT, Pose(), subject.centre, subject.twist(1e-6))
    state.add(OFFSETS, np.zeros_like(covariance))
    span = state.blocks[OFFSETS].span
    state.information[span, span] = np.linalg.inv(covariance)
    for name, frame in frames.items():
        sensor, markers = Sensor(name), frame.markers(sites)
        markers.trusted = True  # one that is far off is named from its offset
        state.place(sensor.pose, poses[name], subject.centre, subject.twist(tuning.UNKNOWN))
        add_calibration(state, sensor, held=not (frame.is_camera and len(covariance)))
        fitted, seen = fit(subject, state, sensor, markers, [RestEvidence()]), None
        if frame.picture is not None:
            state.values = fitted.state.values
            seen = PictureEvidence(frame.observation, Sight.of(subject), fitted.view)
            seen.take_first_look(fitted.view)
            fitted = fit(subject, state, sensor, markers, [RestEvidence(), seen])
        state = fitted.state
        state.information += fitted.equations.information
        state.gradient += fitted.equations.gradient
        state.recentre()
        if seen is None:
            continue
        comparison, residual = seen.compare(fitted.view), max(seen.misfit(fitted.view))
        missing = comparison.shares(comparison.missing)
        if missing > tuning.SPILL_AT_REST or residual > seen.window.gate / 2:
            raise RegistrationError(
                f"registration refused in {name!r}: the depth image shows that the object is not "
                f"at rest (residual {1e3 * residual:.1f} mm, and {missing:.0%} of "
                "the mesh lies in empty space)"
            )
    return state


def _averaged(frames: Sequence[Frame]) -> Frame:
    """Return the last of the `frames`, with each marker that any of them saw at its mean."""
    ids, which, counts = np.unique(
        np.concatenate([frame.ids for frame in frames]), return_inverse=True, return_counts=True
    )
    if not len(ids):
        return frames[-1]
    columns = zip(*(vars(frame.sightings).values() for frame in frames), strict=True)
    rays, ranges, angles, along = map(np.concatenate, columns)
    rays = normalised(np.column_stack([np.bincount(which, part) for part in rays.T]))
    sharpness = np.bincount(which, along**-2.0 + 1e-30)
    ranges = np.bincount(which, ranges * (along**-2.0 + 1e-30)) / sharpness
    angles = np.sqrt(
        np.bincount(which, angles**2) / counts / np.minimum(counts, tuning.MOST_AVERAGED)
    )
    along = np.sqrt(
        counts
        / sharpness
        / (1 if frames[-1].has_depth else np.minimum(counts, tuning.MOST_AVERAGED))
    )
    mean = copy(frames[-1])
    mean.ids, mean.sightings = (
        ids,
        Sightings(rays, ranges, angles, np.where(along < FARTHEST, along, np.inf)),
    )
    return mean


def _tolerance(subject: Subject, metres: float) -> float:
    """Return a length of the hand's work, kept in proportion to a very small or large object."""
    return (
        metres * float(np.clip(tuning.BY_HAND, 0.015 * subject.size, 0.04 * subject.size)) / 0.004
    )


def _pose(subject: Subject, sites: MarkerSites, frame: Frame, known: Pose | None) -> Pose:
    """Return `sensor_from_object` by the object's own markers, or else by all, or else as known."""
    at_rest = np.concatenate([sites.points.at(subject.rest), sites.places[sites.count :]])
    own = frame.ids < sites.count
    if own.sum() < 3 and frame.has_depth and known is not None:
        return known
    chosen = (
        own if own.sum() >= (3 if frame.sightings.ranged[own].sum() >= 3 else 4) else own | True
    )
    points, seen = at_rest[frame.ids[chosen]], frame.sightings[chosen]
    pose, miss = pose_from_points(points, seen, _tolerance(subject, tuning.BY_HAND) / 4)
    markers = [subject.model.markers.all[index] for index in frame.ids]
    if _symmetric(markers, _tolerance(subject, tuning.BY_HAND)):
        raise RegistrationError(
            "the layout of the dots is symmetric, so the object may be turned round. "
            "Give one dot another colour, or add a tag"
        )
    if seen.ranged.sum() >= 3:
        planned, found = (each[seen.ranged] for each in (points, seen.positions))
        planned, found = planned - planned.mean(axis=0), found - found.mean(axis=0)
        turned = rigid_fit(planned, found).apply(planned)
        scale = float((turned * found).sum() / np.square(planned).sum())
        left = np.square(found - scale * turned).sum()
        if abs(scale - 1) > tuning.SCALE_TOLERANCE and left < np.square(found - turned).sum() / 4:
            raise RegistrationError(
                f"residual {1e3 * miss:.2f} mm: the markers seem {scale:.2f} times as far apart "
                "as planned. Check the tag size, the depth's scale and the recipe's unit"
            )
    return pose


def _expected_offsets(
    subject: Subject,
    sites: MarkerSites,
    frames: Mapping[str, Frame],
    poses: Mapping[str, Pose],
) -> tuple[Floats, Floats]:
    """Return where the markers are expected (all, 3), from their plan, and the covariance of that.

    The fixture's markers are at their plan, or together somewhere else, or each on its own.
    """
    count, near = sites.count, _tolerance(subject, tuning.BY_HAND)
    offsets, deviations = np.zeros_like(sites.places), np.full(len(sites.places), near / 2)
    deviations[:count] = _tolerance(subject, tuning.FROM_PLAN) / 2.5
    covariance = np.linalg.inv(sites.sticking(deviations)) if len(offsets) else np.zeros((0, 0))
    name = max(frames, key=lambda name: (frames[name].ids >= count).sum())
    frame, object_from_sensor = frames[name], poses[name].inverse()
    ids, seen = frame.ids[frame.ids >= count], frame.sightings[frame.ids >= count]
    expected = poses[name].apply(sites.places[ids])
    found = object_from_sensor.apply(seen.near(expected, 0.0)[0])
    if not len(ids) or np.sqrt(3 * np.mean((found - sites.places[ids]) ** 2)) < near:
        return offsets, covariance
    fixture, anywhere = slice(3 * count, None), 0.2 * subject.size
    try:
        pose, miss = pose_from_points(sites.places[ids], seen, near / 4)
    except RegistrationError:
        pose, miss = Pose(), np.inf
    if miss < near:
        board = (object_from_sensor @ pose).apply(sites.places[count:])
        lying = pose.apply(sites.places[ids])
        scatter = np.sqrt(1.5 * np.mean((seen.near(lying, 0.0)[0] - lying)[:, :2] ** 2))
        offsets[count:] = board - sites.places[count:]
        together = motion_jacobian(board - board.mean(axis=0)).reshape(-1, 6) * subject.twist(0.1)
        covariance[fixture, fixture] = together @ together.T + max(
            scatter, near / 20
        ) ** 2 * np.eye(board.size)
    else:
        offsets[ids] = found - sites.places[ids]
        covariance[fixture, fixture] = anywhere**2 * np.eye(offsets[count:].size)
    return offsets, covariance


def _check_offsets(subject: Subject, sites: MarkerSites, offsets: Floats, seen: Bools) -> float:
    """Return the RMS offset of the object's markers, or refuse what no sticking explains."""
    own = np.flatnonzero(seen[: sites.count])
    if not len(own):
        return 0.0
    off = np.abs(np.einsum("mc,mc->m", offsets[own], sites.normals[own]))
    lengths, limit = (
        np.linalg.norm(offsets[own], axis=1),
        _tolerance(subject, tuning.BY_HAND) * 2 / 3,
    )
    # The pose is fitted to the same markers, which can put one somewhat farther from its plan.
    farthest = 1.5 * _tolerance(subject, tuning.FROM_PLAN)
    strayed = (off > 2 * limit) | (lengths > farthest)
    if strayed.sum() == 1:
        index = int(strayed.argmax())
        distance, most = (
            (off[index], 2 * limit) if off[index] > 2 * limit else (lengths[index], farthest)
        )
        raise RegistrationError(
            f"registration refused: residual {1e3 * distance:.1f} mm (limit {1e3 * most:.1f} mm): "
            f"marker {sites.names[own[index]]!r} is not where the model has it. Stick it again"
        )
    for distances, most, where in (
        (off, limit / 2, "off the surface"),
        (lengths, farthest * 2 / 3, "from the plan"),
    ):
        if (residual := float(np.sqrt(np.mean(distances**2)))) > most:
            raise RegistrationError(
                f"registration refused: residual {1e3 * residual:.2f} mm {where} (limit "
                f"{1e3 * most:.2f} mm): the object is not at rest, markers are swapped, "
                "or this is another model's object"
            )
    return residual


def _symmetric(markers: Sequence[Marker], tolerance: float) -> bool:
    """Whether a turn puts each dot on one of its colour. Tags and textures carry their names."""
    if any(marker.tag is not None or marker.colour is None for marker in markers):
        return False
    points = np.array([marker.position for marker in markers])
    normals = np.array([marker.normal for marker in markers])
    alike = np.array([[a.colour == b.colour for b in markers] for a in markers])
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    a, b = np.unravel_index(apart.argmax(), apart.shape)
    c = np.linalg.norm(np.cross(points - points[a], normalised(points[b] - points[a])), axis=1)
    base = [int(a), int(b), int(c.argmax())]
    for i, j in permutations(range(len(points)), 2):
        if abs(apart[i, j] - apart[a, b]) > tolerance:
            continue
        misfit = np.abs(apart[[i, j]] - apart[base[:2], base[2]][:, None]).max(axis=0)
        for k in np.flatnonzero(misfit < tolerance).tolist():
            turn = rigid_fit(points[base], points[[i, j, k]])
            matches = np.linalg.norm(turn.apply(points)[:, None] - points, axis=2) < tolerance
            matches &= alike & (turn.rotate(normals) @ normals.T > 0.5)
            if matches.any(axis=1).all() and not matches.diagonal().all():
                return True
    return False
