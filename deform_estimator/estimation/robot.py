"""The robot's grippers over time: what they hide, when they hold, and whether to believe them.

Nothing that the robot reports is taken on trust. A gripper that the camera sees through is left
out. So is one whose touch the rest of the evidence contradicts. Where only its ties are
contradicted, the object has slipped, and is tied anew.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy.special import chdtri

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.observation import Features, Jaws, Observation, Outline
from deform_estimator.errors import ObservationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.free_space import DepthGrid
from deform_estimator.estimation.evidence.grip import GripEvidence, Hand, Ties
from deform_estimator.estimation.evidence.points import FARTHEST, checked
from deform_estimator.estimation.evidence.rows import Evidence, Rows
from deform_estimator.estimation.filter import Fit
from deform_estimator.estimation.frame import Frame, Readings, cloud_of
from deform_estimator.estimation.state import State
from deform_estimator.estimation.subject import Subject

MAX_GRIPPERS = 8
_WIDEST = 1.0  # metres: a wider opening is in another unit
_FORGOTTEN = 0.3  # seconds without a report, after which a grasp is no longer known
_CONTRADICTED = chdtri(6, 1e-3)  # a grip tells about as much as a pose
_SHIFTS = np.array([(x, y, 0) for x in range(-4, 5) for y in range(-4, 5)]) / 2  # deviations

_Pointed = TypeVar("_Pointed", Outline, Features)


class Robot:
    """Remembers the grasps of grippers of one size."""

    def __init__(self, subject: Subject, gripper: Gripper) -> None:
        self._subject, self._gripper = subject, gripper
        self._grasps: dict[str, tuple[Ties, float]] = {}  # and when each last held
        self._last: dict[tuple[str, str], tuple[Floats, float]] = {}  # by name and sensor

    def screen(self, observation: Observation, state: State) -> tuple[Observation, list[str]]:
        """Return the observation without what its grippers are or hide, or raise ObservationError.

        Grippers that the depth shows to be elsewhere are dropped, and the notes name them.
        """
        if not observation.grippers:
            return observation, []
        self._check(observation.grippers)
        surface = cloud_of("the surface", observation.surface)
        others = cloud_of("the surroundings", observation.surroundings)
        hands, readings = self._hands(observation), np.concatenate([surface, others])
        absent = [hand for hand in hands if _seen_through(hand, state, readings)]
        hands = [hand for hand in hands if hand not in absent]
        notes = [f"the depth shows no {hand.jaws.name} where the robot has it" for hand in absent]

        def blocked(ends: Floats, from_camera: bool) -> Bools:
            found = np.zeros(len(ends), dtype=bool)
            for hand in hands:
                inverse = hand.pose(state).inverse()
                own = inverse.apply(ends)
                starts = inverse.translation[None] if from_camera else own
                found |= self._gripper.meets(hand.jaws.opening, starts, own, tuning.HAND_EYE[1])
            return found

        def in_view(kind: _Pointed) -> _Pointed:
            with np.errstate(all="ignore"):
                hidden = blocked(checked("positions", kind.positions, (-1, 3)), True)
            if any(np.shape(column)[:1] != hidden.shape for column in vars(kind).values()):
                raise ObservationError(f"the columns of {type(kind).__name__} differ in length")
            return type(kind)(*(np.asarray(column)[~hidden] for column in vars(kind).values()))

        fingers = blocked(surface, False)
        return replace(
            observation,
            surface=None if observation.surface is None else surface[~fingers],
            surroundings=np.concatenate([others, surface[fingers]]),
            outline=observation.outline and in_view(observation.outline),
            features=observation.features and in_view(observation.features),
            grippers=tuple(hand.jaws for hand in hands),
        ), notes

    def add_unknowns(self, frame: Frame, state: State) -> None:
        """Give the state the blocks of each gripper that it has not met yet."""
        for hand in self._hands(frame.observation):
            for name, deviations in ((hand.hand_eye, tuning.HAND_EYE), (hand.grasp, tuning.GRASP)):
                if name not in state.blocks:
                    state.add(name, np.diag(np.repeat(deviations, 3) ** -2.0))

    def fit(
        self,
        frame: Frame,
        solve: Callable[[Sequence[Evidence]], tuple[Fit, Readings]],
        notes: list[str],
    ) -> tuple[Fit, Readings]:
        """Return what `solve` makes of the grips that stand their test. Add to `notes` the rest."""
        hands, held = self._hands(frame.observation), self.holders(frame.stamp)
        ties = {name: self._grasps[name][0] for name in held}
        grips = [GripEvidence(h, ties.get(h.jaws.name), self._speed(h, frame.stamp)) for h in hands]
        while True:
            fitted, readings = solve(grips)
            slips = [_innovation(fitted, grip.sticking, grip.values) for grip in grips]
            misses = [_innovation(fitted, grip.touching, grip.values) for grip in grips]
            if max(slips, default=0) > _CONTRADICTED:
                grip = grips[int(np.argmax(slips))]
                grip.ties = None
                notes.append(f"the object slips in {grip.hand.jaws.name}")
            elif max(misses, default=0) > _CONTRADICTED:
                name = grips.pop(int(np.argmax(misses))).hand.jaws.name
                notes.append(f"{name} contradicts what is seen, and is left out")
            else:
                break
        for hand in hands:
            self._grasps.pop(hand.jaws.name, None)
        for grip in grips:
            if grip.pressed:
                if grip.ties is None:
                    fitted.state.forget(grip.hand.grasp)
                self._grasps[grip.hand.jaws.name] = grip.ties or grip.pressed, frame.stamp
        return fitted, readings

    def holders(self, stamp: float) -> tuple[str, ...]:
        """Return the names of the grippers that hold the object."""
        recent = (name for name, (_, last) in self._grasps.items() if stamp - last < _FORGOTTEN)
        return tuple(sorted(recent))

    def _hands(self, observation: Observation) -> list[Hand]:
        return [Hand(jaws, self._gripper, observation.frame) for jaws in observation.grippers]

    def _speed(self, hand: Hand, stamp: float) -> float:
        key, place = (hand.jaws.name, hand.frame), hand.jaws.pose.translation
        before, then = self._last.get(key, (place, -np.inf))
        self._last[key] = place, stamp
        return float(np.linalg.norm(place - before)) / max(stamp - then, 1e-3)

    def _check(self, grippers: Sequence[Jaws]) -> None:
        names = [jaws.name for jaws in grippers]
        if len(set(names)) < len(names):
            raise ObservationError(f"two grippers share a name: {', '.join(names)}")
        if len({*names, *(name for name, _ in self._last)}) > MAX_GRIPPERS:
            raise ObservationError(f"{', '.join(names)} pass the limit of {MAX_GRIPPERS} grippers")
        for jaws in grippers:
            if not jaws.pose.is_rigid or np.abs(jaws.pose.translation).max() > FARTHEST:
                raise ObservationError(f"the pose of {jaws.name} is no rotation and finite place")
            # An encoder may read a little below zero.
            if not -0.005 < jaws.opening < _WIDEST:
                raise ObservationError(
                    f"the opening of {jaws.name} is {jaws.opening}; give metres between the pads"
                )


def _seen_through(hand: Hand, state: State, readings: Floats) -> bool:
    """Whether the `readings` (s, 3) lie behind a finger, wherever the calibration may put it."""
    size, pose = hand.size, hand.pose(state)
    distance = pose.translation[2]
    if distance < size.finger_length or not len(readings):
        return False
    along = np.outer(np.linspace(-0.4, 0.4, 5) * size.finger_length, [0, 0, 1])
    axes = pose.apply(size.boxes(hand.jaws.opening)[0][:2, None] + along).reshape(-1, 3)
    grid = DepthGrid(readings, 8 * size.finger_width / distance)
    empty = grid.behind(axes + hand.play * _SHIFTS[:, None]) > 2 * hand.play
    return bool(empty.mean(axis=1).min() >= 0.2)


def _innovation(fit: Fit, rows: Rows, values: Floats) -> float:
    """Return the chi-square of `rows`, made at `values`, against a fit's other evidence."""
    misses = rows.residuals - rows.jacobian @ (fit.first.mean - values)
    explained = rows.jacobian @ fit.first.root.T
    left = np.eye(len(misses)) * (1 + 1e-9) - explained @ explained.T
    return float(misses @ np.linalg.solve(left, misses))
