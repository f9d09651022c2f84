"""The equilibrium of a body under a loading, and how it responds to its grips."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body, SolverSettings
from deform_estimator.core.loading import Loading, rigid_moves
from deform_estimator.core.pose import nearest_rotation
from deform_estimator.errors import SolverError
from deform_estimator.fem.checks import check_body, check_loading
from deform_estimator.fem.equations import LoadedState
from deform_estimator.fem.incremental import march
from deform_estimator.fem.kernels.compiled import one_thread
from deform_estimator.fem.newton import SHORTEST_LOAD_STEP, advance, linearised
from deform_estimator.fem.prestress import make_system
from deform_estimator.scenarios.motions import nearest_motion

TOLERANCE = 1e-9  # of the body's size
_LARGEST_TURN = 0.25  # radians a step: within one, a grip's nodes move along chords
_FACTOR_ERROR = 0.01  # That of a buckling load; a derivative keeps its square.
_DEFAULT_SETTINGS = SolverSettings()


@dataclass(frozen=True, eq=False)
class Solution:
    """A stable equilibrium under `loading`, which has g grips.

    Forces and torques act on the body. A grip's torque is about its centre as it is now.
    """

    loading: Loading
    displacements: Floats  # (vertices, 3) metres
    centres: Floats  # (g, 3)
    forces: Floats  # (g, 3) newtons
    torques: Floats  # (g, 3) newton metres
    state: LoadedState = field(repr=False)


@dataclass(frozen=True, eq=False)
class Response:
    """Derivatives by each grip's further move (3) and small turn (3) about its present centre.

    For a grip that is loaded by a force they are by that force (3), followed by zeros.
    """

    displacements: Floats  # (g, 6, vertices, 3)
    wrenches: Floats  # (g, 6, g, 6) of each grip's force and torque


class Solver:
    """Solves the loadings of one body. Setting it up is costly, so keep it between calls.

    One thread may use it at a time.
    """

    def __init__(self, body: Body, settings: SolverSettings = _DEFAULT_SETTINGS) -> None:
        check_body(body, settings)
        self.body, self._settings = body, settings
        with one_thread():
            self.system = make_system(body, settings)
            self.system.try_single_precision(_FACTOR_ERROR)
        self._factorised: Solution | None = None  # the one whose tangent the system's factor is

    def solve(
        self,
        loading: Loading,
        start: Solution | Floats | None = None,
        *,
        taken_at: Solution | None = None,
        tolerance: float = TOLERANCE,
        shortest: float = SHORTEST_LOAD_STEP,
    ) -> Solution:
        """Return the equilibrium that is reached from `start`, to `tolerance` of the body's size.

        `start` is a solution under any loading, or displacements (vertices, 3) near one. The grips'
        motions and centres count from the mesh, or from the shape that they were `taken_at`.
        It gives up where a step of `shortest` of the way fails.
        """
        check_loading(self.body, loading)
        system, count = self.system, len(self.body.mesh.vertices)
        nodes = self._nodes(loading)
        base = np.zeros(system.positions.shape) if taken_at is None else taken_at.state.u
        points, goal = system.positions + base, base.copy()
        load = np.outer(system.masses, loading.gravity)
        centres = np.array([grip.pivot(points) for grip in loading.grips]).reshape(-1, 3)
        for grip, own, centre in zip(loading.grips, nodes, centres, strict=True):
            if grip.force is None:
                motion = np.concatenate([grip.move, grip.rotation])
                goal[own] += rigid_moves(points[own], centre, motion[None])[0]
            else:
                load += np.outer(system.elements.load_shares(grip.vertices), grip.force)
        kept, self._factorised = self._factorised, None
        same = kept.state.u if kept and _holders(kept.loading) == _holders(loading) else None
        cold = start is None and taken_at is None
        with one_thread():
            reached = (
                self._reach(loading, u, cold, u is same, goal, load, tolerance, shortest)
                for u in self._starts(loading, start, base)
            )
            state = next(filter(None, reached), None)
        if state is None:
            raise SolverError(
                "no stable equilibrium: the object buckles, topples or an element inverts on the "
                "way. Try a smaller move or load, and check the modulus and the unit."
            )
        shape = system.positions + state.u
        for index, grip in enumerate(loading.grips):
            moved = centres[index] + grip.move
            centres[index] = moved if grip.force is None else shape[grip.vertices].mean(axis=0)
        wrenches = self._wrenches(loading, centres, state)
        self._factorised = Solution(
            loading, state.u[:count], centres, wrenches[:, :3], wrenches[:, 3:], state
        )
        return self._factorised

    def response(self, solution: Solution) -> Response:
        """Return how `solution` changes with its grips, by its tangent."""
        system, loading, count = self.system, solution.loading, len(solution.displacements)
        nodes, state = self._nodes(loading), solution.state
        moves = np.zeros((len(nodes), 6, count, 3))
        wrenches = np.zeros((len(nodes), 6, len(nodes), 6))
        self._prepare(loading, state.u)
        with one_thread():
            # The footing's anchors have moved to the present shape, and the residual with them.
            state = system.state(state.u, state.load) or state
            if solution is not self._factorised or system.equations.springs.footing.any():
                self._factorised = solution if system.is_stable(state) else None
            for index, (grip, own) in enumerate(zip(loading.grips, nodes, strict=True)):
                arms = system.positions[own] + state.u[own] - solution.centres[index]
                for axis, unit in enumerate(np.eye(6)[: 6 if grip.force is None else 3]):
                    step, push = np.zeros((2, *state.u.shape))
                    if grip.force is None:
                        step[own] = unit[:3] + np.cross(unit[3:], arms)
                    else:
                        push = np.outer(system.elements.load_shares(grip.vertices), unit[:3])
                    for _ in range(2):  # The second makes up for a factor in single precision.
                        step += system.correction(self._change(state, step) - push)
                    moves[index, axis] = step[:count]
                    wrenches[index, axis] = self._wrench_changes(solution, nodes, state, step)
                    if grip.force is not None:
                        wrenches[index, axis, index] = unit
        return Response(moves, wrenches)

    def _nodes(self, loading: Loading) -> list[Ints]:
        """Return the nodes that each grip moves; none for one that a force loads."""
        among = self.system.elements.nodes_among
        return [among(g.vertices if g.force is None else g.vertices[:0]) for g in loading.grips]

    def _prepare(self, loading: Loading, start: Floats) -> None:
        gripped = np.concatenate([self.body.fixed[:0], *self._nodes(loading)])
        self.system.prepare(gripped, loading.support, start=start)

    def _starts(
        self, loading: Loading, start: Solution | Floats | None, base: Floats
    ) -> Iterator[Floats]:
        """Yield the displacements (nodes, 3) to start from, until one leads to an equilibrium.

        While the same grips move on, the way is the body's real one, and its buckling is final.
        """
        system = self.system
        if isinstance(start, Solution):
            yield start.state.u
            if _holders(start.loading) == _holders(loading):
                return
        elif start is not None:
            yield start[system.elements.ends].mean(axis=1) * ~system.clamped[:, None]
        yield base
        if self.body.under_gravity:
            yield system.unloaded().u

    def _reach(
        self,
        loading: Loading,
        u: Floats,
        cold: bool,
        factorised: bool,
        goal: Floats,
        load: Floats,
        tolerance: float,
        shortest: float,
    ) -> LoadedState | None:
        """Go from `u` to `load`, with the grips' nodes displaced by `goal`; all are (nodes, 3).

        From a `cold` start a grip turns by its whole rotation, and otherwise the shortest way.
        The tangent at `u` may be `factorised` already.
        """
        system = self.system
        moved = [
            (g, own) for g, own in zip(loading.grips, self._nodes(loading), strict=True) if len(own)
        ]
        carried = self.body.is_free and loading.support is None
        shape, target = system.positions + u, system.positions + goal
        if carried:  # The whole body goes with its first grip, which strains nothing.
            own = moved[0][1]
            turn = Rotation.from_rotvec(_turn(shape[own], target[own]))
            shape = turn.apply(shape - shape[own].mean(axis=0)) + target[own].mean(axis=0)
            u = shape - system.positions
        turns = [
            grip.rotation if cold and not carried else _turn(shape[own], target[own])
            for grip, own in moved
        ]
        legs = 1 + int(max(map(np.linalg.norm, turns), default=0) / _LARGEST_TURN)
        shares = np.arange(1, legs + 1) / legs
        ways = [
            _way(shape[own], target[own], turn, shares) - system.positions[own]
            for (_, own), turn in zip(moved, turns, strict=True)
        ]
        grips = np.concatenate([np.zeros((legs, 0, 3)), *ways], axis=1)
        self._prepare(loading, u)
        if self._settings.method == "incremental":
            if not cold or loading.support:
                raise SolverError("the incremental method takes neither a start nor a support")
            return march(system, grips, load, self._settings.steps)
        state = system.state(u, np.zeros(u.shape))
        if state is None:
            return None
        # Any shape is an equilibrium under the forces that it leaves unbalanced.
        first = state.residual
        state = state._replace(load=first, residual=np.zeros(u.shape))
        for share, grip in zip(shares, grips, strict=True):
            between = (1 - share) * first + share * load
            limit = tolerance * system.size
            state = state and advance(system, state, grip, between, limit, shortest, factorised)
            factorised = True
        return state

    def _wrenches(self, loading: Loading, centres: Floats, state: LoadedState) -> Floats:
        shape, wrenches = self.system.positions + state.u, np.zeros((len(centres), 6))
        for index, (grip, own) in enumerate(zip(loading.grips, self._nodes(loading), strict=True)):
            wrenches[index] = _wrench(shape[own] - centres[index], state.residual[own])
            if grip.force is not None:
                wrenches[index, :3] = grip.force
        return wrenches

    def _change(self, state: LoadedState, step: Floats) -> Floats:
        """Return the tangent at `state` times `step` (nodes, 3)."""
        moved = linearised(self.system, state, step)
        if moved is None:
            raise SolverError("an element is about to invert, so the shape has no derivative")
        return moved.residual - state.residual

    def _wrench_changes(
        self, solution: Solution, nodes: list[Ints], state: LoadedState, step: Floats
    ) -> Floats:
        change, changes = self._change(state, step), np.zeros((len(nodes), 6))
        for index, own in enumerate(nodes):
            if len(own):
                arms = self.system.positions[own] + state.u[own] - solution.centres[index]
                changes[index] = _wrench(arms, change[own])
                swing = np.cross(nearest_motion(arms, step[own])[3:], arms)
                changes[index, 3:] += np.cross(swing, state.residual[own]).sum(axis=0)
        return changes


def _holders(loading: Loading) -> tuple[list[object], bool]:
    grips: list[object] = [(grip.vertices.tolist(), grip.force is None) for grip in loading.grips]
    return grips, loading.support is None


def _wrench(arms: Floats, forces: Floats) -> Floats:
    """Return the sum (6,) of `forces` (k, 3) and of their torques at `arms` (k, 3)."""
    return np.concatenate([forces.sum(axis=0), np.cross(arms, forces).sum(axis=0)])


def _turn(points: Floats, targets: Floats) -> Floats:
    """Return the rotation vector (3,) that best turns `points` (k, 3) into `targets` (k, 3)."""
    moment = (targets - targets.mean(axis=0)).T @ (points - points.mean(axis=0))
    # The small bias picks the shortest turn where the points lie in a line.
    moment += (1e-12 * np.abs(moment).max() + 1e-300) * np.eye(3)
    turn: Floats = Rotation.from_matrix(nearest_rotation(moment)).as_rotvec()
    return turn


def _way(points: Floats, targets: Floats, turn: Floats, shares: Floats) -> Floats:
    """Return the places (s, k, 3) of a patch at `shares` (s,) of its way to `targets` (k, 3).

    Up to a half turn it moves as on a screw, which keeps the length of a beam that it bends.
    """
    if len(shares) == 1:
        return targets[None]
    centre, angle = points.mean(axis=0), float(np.linalg.norm(turn))
    move = targets.mean(axis=0) - centre
    moves = np.outer(shares, move)
    if 1e-6 < angle <= np.pi:
        across = move - (move @ turn) * turn / angle**2
        swung = Rotation.from_rotvec(np.outer((shares - 1) / 2, turn)).apply(across)
        lengths = np.sin(shares * angle / 2) / np.sin(angle / 2)
        moves += lengths[:, None] * swung - np.outer(shares, across)
    way = points + rigid_moves(points, centre, np.hstack([moves, np.outer(shares, turn)]))
    places: Floats = way + shares[:, None, None] * (targets - way[-1])
    return places
