"""Motions that the FEM solves: ahead of time, or live. Only this part of the simulator needs it."""

import logging
from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from deform_estimator.core.arrays import Floats
from deform_estimator.core.body import Body
from deform_estimator.core.dataset import Action, Samples
from deform_estimator.core.loading import Loading, Support
from deform_estimator.core.mesh import normalised
from deform_estimator.core.model import Model
from deform_estimator.core.observation import Jaws
from deform_estimator.core.pose import Pose
from deform_estimator.errors import DeformError, SolverError
from deform_estimator.fem.solver import Solution, Solver
from deform_estimator.simulation.grippers import Hold, hold_end
from deform_estimator.simulation.motion import Moment, Motion, rigid_motion
from deform_estimator.simulation.props import table_axes
from deform_estimator.simulation.stories import LIFTS, downward, hold_from_above

GRAVITY = 9.81
SQUEEZE = 0.3  # of the width between the fingers
COMMAND_SECONDS = 0.25  # a gripper stops when its last command is this old
_SQUEEZE_STEPS = 6
_TOLERANCE = 1e-6  # of the body's size
_REACH = 0.2  # of the body's size: how far a live object can move and stay in view
_REMEMBERED = 3000  # moments, for a camera that lags or freezes
_log = logging.getLogger(__name__)


class HeldBody:
    """A body that the grippers of `holds` have taken, where it rested or lay on a table."""

    def __init__(self, solver: Solver, holds: Sequence[Hold], lies: bool = False) -> None:
        self._solver, self._holds, body = solver, holds, solver.body
        self._loading = body.loading()
        if body.is_free:
            up = -downward(body)
            table = Support(up, float((body.mesh.vertices @ up).min())) if lies else None
            self._loading = Loading((), -GRAVITY * up, table)
        self._rest: Solution | None = None
        self.taken = tuple(hold.jaws for hold in holds)
        if lies or not body.is_free:
            self._rest = solver.solve(self._loading, tolerance=_TOLERANCE)
            shape = body.mesh.vertices + self._rest.displacements
            self.taken = tuple(hold.jaws_on(shape) for hold in holds)
        self.solution = self._rest

    def move(self, grippers: Sequence[Jaws]) -> Moment:
        """Bring the grippers to new places, and return the equilibrium there."""
        triples = zip(self._holds, grippers, self.taken, strict=True)
        grips = tuple(
            replace(grip, vertices=np.setdiff1d(grip.vertices, self._solver.body.fixed))
            for hold, jaws, taken in triples
            for grip in hold.grips(jaws, taken)
        )
        loading = replace(self._loading, grips=grips)
        self.solution = self._solver.solve(
            loading, self.solution, taken_at=self._rest, tolerance=_TOLERANCE
        )
        vertices = self._solver.body.mesh.vertices + self.solution.displacements
        return Moment(vertices, tuple(grippers))


def squeeze_and_lift(body: Body) -> Floats:
    """Return the displacements (s, n, 3) of a free body from lying to squeezed, then at each lift.

    A body that cannot bear the whole squeeze gets a lighter one.
    """
    rig = HeldBody(Solver(body), [hold_from_above(body)], lies=True)
    (taken,), squeezes = rig.taken, []
    with suppress(SolverError):
        for share in np.linspace(0, SQUEEZE, _SQUEEZE_STEPS + 1):
            squeezes.append(
                (rig.move([replace(taken, opening=(1 - share) * taken.opening)]), rig.solution)
            )
    lifts = [rigid_motion(shift) for shift in _lifts(body)]
    while squeezes:
        squeezed, rig.solution = squeezes[-1]
        with suppress(SolverError):
            lifted = [rig.move([squeezed.grippers[0].moved(lift)]) for lift in lifts]
            moments = [moment for moment, _ in squeezes] + lifted
            return np.array([moment.vertices for moment in moments]) - body.mesh.vertices
        del squeezes[-2:]
    raise SolverError("it has no stable shape when a gripper lifts it")


def _lifts(body: Body) -> Floats:
    return -np.outer(LIFTS, body.mesh.size * downward(body))


def with_paths_to_play(model: Model) -> Model:
    """Return the model with all that its mock stream plays, so that playing needs no FEM.

    A clamped body plays its unseen paths as they are. A free one gets a squeeze and a lift.
    """
    body, unseen = model.body, model.unseen
    if not body.is_free:
        return model
    try:
        shapes = squeeze_and_lift(body)
    except SolverError as error:  # the model itself is sound without its story
        _log.warning("the simulator will carry %s as a rigid body: %s", model.name, error)
        shapes = np.vstack([np.zeros(3), _lifts(body)])[:, None] + 0 * body.mesh.vertices
    shown = Samples.of(shapes, path=unseen.path.max(initial=0) + 1, patch=-1, action=Action.SHOWN)
    return replace(model, unseen=Samples.join([unseen.take(unseen.action != Action.SHOWN), shown]))


def end_holds(body: Body) -> list[Hold]:
    """Return a hold on the end farthest from the clamp, or one on each end of a free body."""
    vertices = body.mesh.vertices
    along, across, up = table_axes(vertices, downward(body))
    if body.is_free:
        return [hold_end(body.mesh, way, across) for way in (-along, along)]
    outward = normalised(vertices.mean(axis=0) - vertices[body.fixed].mean(axis=0))
    closing = np.cross(up, outward) if abs(up @ outward) < 0.9 else np.cross(along, outward)
    return [hold_end(body.mesh, outward, closing)]


class LiveMotion(Motion):
    """Grippers that hold the body's ends and follow commands. The FEM solves each new time.

    Grippers stand still where the body would buckle, and `stalled` then says why.
    """

    def __init__(self, body: Body, holds: Sequence[Hold] | None = None) -> None:
        self.mesh, self.down, self.period = body.mesh, downward(body), np.inf
        self._rig = HeldBody(Solver(body), holds or end_holds(body))
        self._first = self._rig.move(self._rig.taken)
        self._past = deque([(0.0, self._first)], maxlen=_REMEMBERED)
        shifts = _REACH * body.mesh.size * np.concatenate([np.eye(3), -np.eye(3)])
        self.extremes = self._first.vertices + shifts[:, None]
        self._twists = np.zeros((len(self._first.grippers), 6))
        self._expiries = np.zeros(len(self._twists))
        self.stalled = ""

    def command(self, gripper: int, linear: Floats, angular: Floats) -> None:
        """Set the velocity (3,) of a gripper's origin and its spin (3,), in the motion's frame.

        Grippers count from 0. `stream.scene.mount.inverse().rotate` turns a camera's vector.
        """
        twist = np.concatenate([linear, angular])
        if not 0 <= gripper < len(self._twists):
            raise DeformError(f"there is no gripper {gripper}; {len(self._twists)} hold the object")
        if twist.shape != (6,) or not np.isfinite(twist).all():
            raise DeformError("a gripper's velocity and spin are each three finite numbers")
        self._twists[gripper], self._expiries[gripper] = twist, self._past[-1][0] + COMMAND_SECONDS

    def at(self, time: float) -> Moment:
        latest, moment = self._past[-1]
        if time <= 0:
            return self._first
        if time <= latest:
            return self._past[max(bisect_right(self._past, time, key=lambda p: p[0]) - 1, 0)][1]
        steps = self._twists * (np.minimum(self._expiries, time) - latest).clip(0)[:, None]
        if steps.any():
            grippers = []
            for jaws, step in zip(moment.grippers, steps, strict=True):
                origin = jaws.pose.translation
                about = rigid_motion(origin + step[:3], step[3:]) @ Pose(translation=-origin)
                grippers.append(jaws.moved(about))
            try:
                moment, self.stalled = self._rig.move(grippers), ""
            except SolverError as error:
                self.stalled = str(error)
        self._past.append((time, moment))
        return moment
