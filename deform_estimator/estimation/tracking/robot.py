"""The robot's grippers over time: what they hide, when they hold, and whether to believe them.

Nothing that the robot reports is taken on trust. A gripper that the camera sees through is left
out. So is one whose touch the rest of the evidence contradicts. Where only the place of its
grasp is contradicted, the object has slipped, and is taken anew.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import cv2
import numpy as np
from scipy.linalg import orth
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist
from scipy.special import chdtri

from deform_estimator.core.arrays import Floats
from deform_estimator.core.causes import Cause, Code
from deform_estimator.core.gripper import Gripper
from deform_estimator.core.mesh import Surface
from deform_estimator.core.observation import Features, Jaws, Observation, Picture
from deform_estimator.core.pose import Pose
from deform_estimator.errors import ObservationError
from deform_estimator.estimation import tuning
from deform_estimator.estimation.evidence.grip import SIDEWAYS, GripEvidence, Hand, Touch
from deform_estimator.estimation.evidence.points import FARTHEST, checked
from deform_estimator.estimation.evidence.rows import Evidence, Rows
from deform_estimator.estimation.filter.solve import Fit
from deform_estimator.estimation.filter.state import Block, State
from deform_estimator.estimation.filter.view import SHAPE, View
from deform_estimator.estimation.shape.dent import Dent, Elastic
from deform_estimator.estimation.shape.subject import Subject
from deform_estimator.estimation.status.findings import Findings
from deform_estimator.estimation.status.parts import unseen_dents
from deform_estimator.estimation.tracking.frame import Frame

MAX_GRIPPERS = 8
_WIDEST = 1.0  # metres: a wider opening is in another unit
_SLIPPED, _CONTRADICTED = chdtri(6, tuning.FALSE_GRIP_ALARMS)  # a grip tells as much as a pose
_SHIFTS = np.array([(x, y, 0) for x in range(-4, 5) for y in range(-4, 5)]) / 2  # deviations
_CORNERS = np.array(list(product((-1.0, 1.0), repeat=3)))  # of a box
_FACES = np.array(
    [
        face if np.linalg.det(_CORNERS[face]) > 0 else face[::-1]
        for face in ConvexHull(_CORNERS).simplices
    ]
)


@dataclass(eq=False)
class _Grasp:
    """Where a `hand` has `taken` hold, and its `dent` when it was last reported, at `stamp`."""

    hand: Hand
    taken: Touch | None  # None if it has slipped, or is to be taken anew
    dent: Dent
    allowance: float  # the variance that strain left in the estimate that it was taken on
    stamp: float = 0.0
    holds: bool = True
    believed: Block = field(init=False)  # in the state, before the latest report
    detail: Floats = field(init=False)  # (n, 3) what the modes lack of the dent
    variance: Floats = field(init=False)  # (n,) of the dent


@dataclass(frozen=True, eq=False)
class _Step:
    """A gripper's `motion` in the fixed frame since its last report, when it was at `places`."""

    places: Floats  # (p, 3) of its fingers
    motion: Pose
    speed: float


class Robot:
    """Remembers the grasps of grippers of one size."""

    def __init__(self, subject: Subject, gripper: Gripper) -> None:
        self._subject, self._gripper = subject, gripper
        self._grasps: dict[str, _Grasp] = {}
        self._doubts: dict[str, tuple[float, float]] = {}  # when each run of them began and ended
        self._last: dict[tuple[str, str], tuple[Pose, float]] = {}  # by name and sensor
        self._stamp = self._settled = -np.inf  # of the last fit, and when its place can be held

    def screen(self, observation: Observation, state: State) -> tuple[Observation, list[Cause]]:
        """Return the observation with its grippers as bodies in view, or raise ObservationError.

        Grippers that the depth shows to be elsewhere are dropped, and the causes name them.
        """
        if not observation.grippers or self._subject.paper:  # the paper's network reads markers
            return replace(observation, grippers=()), []
        self._check(observation.grippers)
        hands, picture, features = (
            self._hands(observation),
            observation.picture,
            observation.features,
        )
        absent = [hand for hand in hands if picture and _seen_through(hand, state, picture)]
        hands, bodies = [hand for hand in hands if hand not in absent], []
        for hand in hands:
            pose, (centres, halves) = hand.pose(state), self._gripper.boxes(hand.jaws.opening)
            corners = centres[:, None] + (halves[:, None] + tuning.HAND_EYE[1] / 2) * _CORNERS
            faces = _FACES + len(_CORNERS) * np.arange(len(centres))[:, None, None]
            bodies.append(Surface(pose.apply(corners.reshape(-1, 3)), faces.reshape(-1, 3)))
            features = features and _in_view(features, hand, pose.inverse())
        return replace(
            observation,
            others=(*observation.others, *bodies),
            features=features,
            grippers=tuple(hand.jaws for hand in hands),
        ), [
            Cause(
                Code.GRIPPER_LEFT_OUT, f"the depth shows no {hand.jaws.name} where the robot has it"
            )
            for hand in absent
        ]

    def prepare(self, frame: Frame, state: State) -> None:
        """Give the state the blocks of each new gripper, and end the grasps of the silent."""
        grasp = np.repeat([*tuning.GRASP, tuning.DENT], 3)
        for hand in self._hands(frame.observation):
            hand_eye, distance = np.repeat(tuning.HAND_EYE, 3), hand.jaws.pose.translation[2]
            if frame.has_depth and frame.sensor.scale not in state.blocks:  # so it holds that too
                hand_eye[5] = np.hypot(hand_eye[5], tuning.DEPTH_SCALE * distance)
            for name, deviations in ((hand.hand_eye, hand_eye), (hand.grasp, grasp)):
                if name not in state.blocks:
                    state.add(name, np.diag(np.power(deviations, -2.0)))
        self._grasps = {
            n: g for n, g in self._grasps.items() if frame.stamp - g.stamp < tuning.FORGOTTEN
        }
        held = {each.hand.grasp for each in self._grasps.values()}
        for name in [name for name in state.blocks if name not in held]:
            _drop_dent(state, name)

    def fit(
        self,
        frame: Frame,
        state: State,
        solve: Callable[[Sequence[Evidence]], Fit],
        findings: Findings,
    ) -> Fit:
        """Return what `solve` makes of the `state` and of the grips that stand their test."""
        if frame.stamp - self._stamp > tuning.FORGOTTEN:
            self._settled = frame.stamp + tuning.SETTLING
        self._stamp = frame.stamp
        steps = {hand: self._step(hand, frame) for hand in self._hands(frame.observation)}
        self._stir(state, [step for hand, step in steps.items() if hand.jaws.name in self.holders])
        grips = [self._grip(hand, step.speed, frame, state) for hand, step in steps.items()]
        for grip in list(grips):
            name = grip.hand.jaws.name
            first, last = self._doubts.get(name, (0.0, 0.0))
            if last - first > tuning.DISCREDITED and name in self._grasps:
                grips.remove(grip)
                self._leave_out(grip.hand, frame.stamp, state, findings)
        while True:
            fitted = solve(grips)
            slips = [_slip(fitted, grip) for grip in grips]
            misses = [self._contradiction(fitted, grip) for grip in grips]
            if max(slips, default=0) > _SLIPPED:
                grip = grips[int(np.argmax(slips))]
                grip.taken = self._grasps[grip.hand.jaws.name].taken = None
                findings.note(Code.SLIPPED, f"the object slips in {grip.hand.jaws.name}")
            elif max(misses, default=0) > _CONTRADICTED:
                hand = grips.pop(int(np.argmax(misses))).hand
                self._leave_out(hand, frame.stamp, state, findings)
            else:
                break
        for grasp in self._grasps.values():
            findings.detail += grasp.detail
            findings.variance += grasp.variance
        for grip in grips:
            self._doubts.pop(grip.hand.jaws.name, None)
            if held := self._grasps.get(grip.hand.jaws.name):
                held.holds = grip.holds
            if not grip.holds:
                findings.variance += _unseen_push(fitted.view, grip.hand)
            _leave_no_trace(fitted, grip)
        return fitted

    @property
    def holders(self) -> tuple[str, ...]:
        """The names of the grippers that hold the object."""
        return tuple(sorted(name for name, grasp in self._grasps.items() if grasp.holds))

    def _grip(self, hand: Hand, speed: float, frame: Frame, state: State) -> GripEvidence:
        """Return a hand's evidence. Notice if it has taken hold, and give the state its dent."""
        subject, name = self._subject, hand.jaws.name
        grasp, no_detail = self._grasps.get(name), np.zeros_like(subject.mesh.vertices)
        blur = np.full(len(no_detail), 3 * (speed * tuning.LATENCY) ** 2)
        grip = GripEvidence(hand, None, grasp.detail if grasp else no_detail, blur)
        new = grasp is None or grasp.taken is None or not grasp.holds
        if grasp is None or new:
            view = View(subject, state, frame.sensor)
            grip.find(view)
            self._release(hand, state)
            if not (grip.contact and grip.holds):
                grip.detail = no_detail
                return grip
            object_from_gripper = view.sensor_from_object.inverse() @ hand.pose(state)
            dent = Dent(self._elastic, grip.contact.lines, object_from_gripper.rotate(SIDEWAYS))
            taken = grip.contact if frame.stamp > self._settled else None
            grasp = self._grasps[name] = _Grasp(hand, taken, dent, float(view.allowance.mean()))
            state.forget(hand.grasp)

        # Material that lies farther along the pads than it was tied is pressed farther back.
        whole, along_x, along_z, *bows = grasp.dent.at(hand.jaws.opening)
        fields = np.array([whole, *[no_detail] * 3, -along_x, no_detail, -along_z, *bows, whole])
        prior = subject.prior
        bends = prior.coefficients(fields + prior.mean)
        earlier = state.blocks[hand.grasp]
        state.blocks[hand.grasp] = replace(earlier, bends=bends)
        grasp.believed = state.blocks[hand.grasp] if new else earlier
        if new:
            _bend(state, -bends[0])
        shares = np.append(1.0, state[hand.grasp])
        lacking = np.tensordot(shares, fields, 1) - prior.vertices.modes @ (shares @ bends)
        grasp.detail = prior.tangent(state[SHAPE]).carry(lacking[..., None])[..., 0]
        squares = np.square(whole).sum(axis=1)
        grasp.variance, grasp.stamp = tuning.DENT**2 * (squares + squares.mean()), frame.stamp
        # What strain and the dent leave open of the surface, they leave open of its slope too.
        askew = (grasp.allowance + grasp.variance.max()) / self._gripper.finger_width**2
        turn = np.arange(3) + state.blocks[hand.grasp].span.start
        state.prior[turn, turn] = 1 / (tuning.GRASP[0] ** 2 + askew)
        return GripEvidence(hand, grasp.taken, grasp.detail, blur + grasp.variance)

    def _leave_out(self, hand: Hand, stamp: float, state: State, findings: Findings) -> None:
        """Do without a gripper. Its dent may be real all the same, so sigma covers that."""
        name = hand.jaws.name
        self._doubts[name] = self._doubts.get(name, (stamp,))[0], stamp
        if name in self._grasps:
            findings.variance += self._grasps[name].variance
            state.blocks[hand.grasp] = self._grasps[name].believed
        self._release(hand, state)
        findings.note(Code.GRIPPER_LEFT_OUT, f"{name} contradicts what is seen, and is left out")

    def _release(self, hand: Hand, state: State) -> None:
        self._grasps.pop(hand.jaws.name, None)
        _drop_dent(state, hand.grasp)

    def _contradiction(self, fit: Fit, grip: GripEvidence) -> float:
        """Return the chi-square of a grip's touch and of its dent's depth."""
        depth = fit.first.mean[fit.state.blocks[grip.hand.grasp].span][-1] / tuning.DENT
        held = grip.hand.jaws.name in self._grasps
        return _innovation(fit, grip.touching, grip.values) + held * float(depth) ** 2

    @cached_property
    def _elastic(self) -> Elastic:
        return Elastic(self._subject.model.body)

    def _hands(self, observation: Observation) -> list[Hand]:
        return [Hand(jaws, self._gripper, observation.frame) for jaws in observation.grippers]

    def _step(self, hand: Hand, frame: Frame) -> _Step:
        key, now = (hand.jaws.name, hand.frame), frame.sensor.mount.inverse() @ hand.jaws.pose
        before, then = self._last.get(key, (now, -np.inf))
        self._last[key] = now, frame.stamp
        speed = np.linalg.norm(now.translation - before.translation) / max(frame.stamp - then, 1e-3)
        return _Step(before.apply(hand.probes[0]), now @ before.inverse(), float(speed))

    def _stir(self, state: State, steps: Sequence[_Step]) -> None:
        """Let each mode change by as much as the holders moved against the clamp or each other.

        The image cannot tell a slow bend from noise, so the shape would otherwise lag behind it.
        """
        if not steps:
            return
        carried = steps[0].motion if self._subject.free else Pose()
        moves = np.array([s.motion.apply(s.places) - carried.apply(s.places) for s in steps])
        if longest := np.linalg.norm(moves, axis=2).max():
            state.loosen(SHAPE, longest / self._subject.prior.deviations)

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


def _drop_dent(state: State, name: str) -> None:
    block = state.blocks[name]
    if block.bends is not None:
        state.blocks[name] = replace(block, bends=None)
        _bend(state, np.append(1.0, state[name]) @ block.bends)


def _bend(state: State, change: Floats) -> None:
    """Move a dent's coefficients (k,) into the shape or out of it, so that the mesh stays."""
    span = state.blocks[SHAPE].span
    state.values[span] += change
    state.gradient += state.information[:, span] @ change


def _unseen_push(view: View, hand: Hand) -> Floats | float:
    """Return the variance (n,) about fingers that may push or drag what they do not hold."""
    subject, fingers = view.subject, hand.pose(view.state).apply(hand.probes[0])
    return unseen_dents(subject, subject.touch(cdist(view.skin[0], fingers).min(axis=1)))


def _leave_no_trace(fit: Fit, grip: GripEvidence) -> None:
    """Keep a grip's mere bounds out of the past evidence, where they would count as contacts."""
    if grip.contact:
        bounds = ~grip.contact.pressed
        rows, misses = grip.touching.jacobian[bounds], grip.touching.residuals[bounds]
        fit.equations.leave_out(rows, misses + rows @ grip.values)


def _in_view(features: Features, hand: Hand, gripper_from_sensor: Pose) -> Features:
    """Return the `features` that a hand does not hide."""
    with np.errstate(all="ignore"):
        ends = gripper_from_sensor.apply(checked("positions", features.positions, (-1, 3)))
        starts = gripper_from_sensor.translation[None]
        hidden = hand.size.meets(hand.jaws.opening, starts, ends, tuning.HAND_EYE[1])
    columns = [np.asarray(column) for column in vars(features).values()]
    if any(column.shape[:1] != hidden.shape for column in columns):
        raise ObservationError("the columns of Features differ in length")
    return Features(*(column[~hidden] for column in columns))


def _seen_through(hand: Hand, state: State, picture: Picture) -> bool:
    """Whether the readings lie behind a finger, wherever the calibration may put it."""
    size, pose = hand.size, hand.pose(state)
    if pose.translation[2] < size.finger_length:
        return False
    along = np.outer(np.linspace(-0.4, 0.4, 5) * size.finger_length, [0, 0, 1])
    axes = pose.apply(size.boxes(hand.jaws.opening)[0][:2, None] + along).reshape(-1, 3)
    points = axes + hand.play * _SHIFTS[:, None]
    pixels = picture.project(points).astype(np.float32)
    depths = cv2.remap(picture.depth, pixels, None, cv2.INTER_NEAREST, borderValue=np.nan)
    return bool((depths - points[..., 2] > 2 * hand.play).mean(axis=1).min() >= 0.2)


def _slip(fit: Fit, grip: GripEvidence) -> float:
    """Return the chi-square of a rigid motion along the pads. Strain under them is no slip."""
    rows, first = grip.sticking, fit.state.blocks[grip.hand.grasp].span.start
    if not len(rows.residuals):
        return 0.0
    rigid = orth(rows.jacobian[:, first : first + 6], 1e-4).T
    return _innovation(fit, Rows(rigid @ rows.residuals, rigid @ rows.jacobian), grip.values)


def _innovation(fit: Fit, rows: Rows, values: Floats) -> float:
    """Return the chi-square of `rows`, made at `values`, against a fit's other evidence."""
    misses = rows.residuals - rows.jacobian @ (fit.first.mean - values)
    explained = rows.jacobian @ fit.first.root.T
    left = np.eye(len(misses)) * (1 + 1e-9) - explained @ explained.T
    return float(misses @ np.linalg.solve(left, misses))
