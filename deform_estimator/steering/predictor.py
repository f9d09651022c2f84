"""What a held object does when its grips move, and which motion brings it to a goal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import constants
from scipy.spatial.transform import Rotation

from deform_estimator.core.arrays import Bools, Floats
from deform_estimator.core.estimate import Estimate
from deform_estimator.core.loading import Grip, RoughPlane, Support
from deform_estimator.core.mesh import Surface, TetMesh
from deform_estimator.core.model import Model
from deform_estimator.core.units import TABLE_FRICTION
from deform_estimator.errors import MissingExtraError, SolverError, SteeringError
from deform_estimator.geometry.alignment import rigid_fit
from deform_estimator.geometry.deformation import Deformation
from deform_estimator.geometry.embedding import Embedding, embed
from deform_estimator.geometry.nearest import face_distances
from deform_estimator.geometry.refinement import Refinement
from deform_estimator.steering.inverse import Limits, LinearModel, excess, rms, step_length
from deform_estimator.steering.patch import Patch, checked_table, finite, require_usable, span

try:
    from deform_estimator.fem.friction import LONGEST_SLIDE, dragging, slide
    from deform_estimator.fem.solver import Solution, Solver
except (ImportError, AttributeError) as error:  # the second is numba's, beside an old `coverage`
    raise MissingExtraError(
        f"predicting and steering need numba and threadpoolctl, which do not load: {error}. "
        "In the checkout, run: pip install -c constraints.txt '.[steer]'. Beside a system's ROS, "
        "follow docs/robot.md instead"
    ) from error

__all__ = ["Goal", "Limits", "Patch", "Prediction", "Predictor", "Solution"]

# The lengths are in sizes of the body.
_TOLERANCE = 1e-6  # of an equilibrium
_NEAR_ENOUGH = 1e-5  # a miss, or a gain in it, that ends a search
_LINEAR_RANGE = 0.02  # a step of the grips within which the first-order model holds
_LONGEST_STEP, _SHORTEST_STEP = 0.2, 2e-3
_FARTHEST_POINT = 0.1  # outside the object, as a marker on a stalk is
_DAMPING = 1e-3  # only enough to choose among the motions that reach a goal
_LEAST_GAIN = 0.005  # of a step's length: a long motion that hardly nears the goal is not made
_RETREAT = 0.8  # of a motion that buckles
_MOST_STEPS, _MOST_RETURNS = 60, 3  # in a search, and from each step back within the limits
_LONGEST_TURN = 3.0  # radians that the solver takes the short way round


@dataclass(frozen=True, eq=False)
class Goal:
    """The `targets` (p, 3) of unloaded `points` (p, 3). Without points, they are the vertices'."""

    targets: ArrayLike
    points: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class Prediction:
    """A shape with g grips, in the object's frame as it was before they moved.

    Each grip has made its `moves` and turned by its `rotations`, which are vectors in radians.
    `forces` and `torques` act on the object, the torques about `centres`.
    """

    vertices: Floats  # (n, 3)
    displacements: Floats  # (n, 3) from the unloaded shape
    moves: Floats  # (g, 3)
    rotations: Floats  # (g, 3)
    centres: Floats  # (g, 3) the grips' points
    forces: Floats  # (g, 3)
    torques: Floats  # (g, 3)
    strain: float  # the largest at a vertex
    solution: Solution = field(repr=False)
    refined: tuple[TetMesh, Floats] = field(repr=False)  # the FEM's own mesh, and its shape
    miss: float = 0.0  # the RMS distance that `steer` leaves from its goal
    stopped_by: str = ""  # "strain", "force" or "buckling", if that kept `steer` from going on

    def at(self, points: ArrayLike) -> Floats:
        """Return where unloaded `points` (p, 3) are."""
        mesh, shape = self.refined
        return embed(mesh, np.array(points, dtype=float, ndmin=2)).apply(shape)


class Predictor:
    """Predicts with the FEM, for a model that is held by `patches`. Keep it between calls.

    Motions count from the shape now: an estimate, or else the shape at rest. `gravity` (3,) and
    `support` are in the object's frame, and replace the recipe's.

    The FEM's mesh is the model's n vertices, followed by those that outline the patches: m in all.
    """

    def __init__(
        self,
        model: Model,
        patches: Sequence[Patch],
        gravity: ArrayLike | None = None,
        support: Support | None = None,
    ) -> None:
        if not patches:
            raise SteeringError("a prediction needs a grip")
        self.model, self.patches, coarse = model, tuple(patches), model.body.mesh
        refinement = Refinement(model.body)
        held = [refinement.patch(patch.pads, patch.radius) for patch in patches]
        body = refinement.body()
        if np.isin(np.concatenate(held), body.fixed).any():
            raise SteeringError(f"a grip overlaps the clamp. {span(model)}")
        self._mesh, self._count = body.mesh, len(coarse.vertices)
        self._solver, self._deformation = Solver(body), Deformation(coarse)
        self.interpolation = embed(coarse, self._mesh.vertices)  # from n vertices to m
        self._pivots = embed(self._mesh, np.array([patch.point for patch in patches]))
        usual = body.loading()
        gravity = usual.gravity if gravity is None else finite(gravity, (3,), "gravity")
        alone = replace(usual, gravity=gravity, support=support or usual.support)
        stands = not model.body.is_free or alone.support is not None
        self._rest = self._solver.solve(alone) if stands else None
        shape = self._mesh.vertices if self._rest is None else self.vertices(self._rest)
        centres = self._pivots.apply(shape)
        grips = tuple(Grip(own, centre=centre) for own, centre in zip(held, centres, strict=True))
        # The equilibrium before any grip has moved.
        self.held = self._solver.solve(
            replace(alone, grips=grips), taken_at=self._rest, tolerance=_TOLERANCE
        )
        self._twin = self.held  # an equilibrium near the latest estimate
        self._linear: tuple[Solution, LinearModel] | None = None

    def predict(
        self,
        moves: ArrayLike | None = None,
        rotations: ArrayLike | None = None,
        forces: Sequence[ArrayLike | None] | None = None,
        estimate: Estimate | None = None,
        near: Prediction | None = None,
        table: Support | None = None,
        friction: float = TABLE_FRICTION,
    ) -> Prediction:
        """Return the shape after each grip makes its `moves` (g, 3) and `rotations` (g, 3).

        A grip that has an entry (3,) in `forces` pushes with that force instead, and is free to
        turn. The solver starts from `near`, which saves time where that is a like prediction.

        On a `table`, `friction` makes the way matter: the grips go straight, from where `near` has
        them or else from where they are now.
        """
        count = len(self.patches)
        steps = np.hstack(
            [
                np.zeros((count, 3)) if given is None else finite(given, (count, 3), name)
                for given, name in ((moves, "the move"), (rotations, "the rotation"))
            ]
        )
        if np.linalg.norm(steps[:, 3:], axis=1).max() > 2 * np.pi:
            raise SteeringError("a rotation may be at most one full turn")
        if forces is not None and len(forces) != count:
            raise SteeringError(f"forces needs an entry for each of the {count} grips")
        loaded = {}
        for index, force in enumerate(() if forces is None else forces):
            if force is not None and steps[index].any():
                raise SteeringError("give a grip a force, or a move and a rotation, not both")
            if force is not None:
                pushed = self.held.loading.grips[index].vertices
                loaded[index] = Grip(pushed, force=finite(force, (3,), "the force"))
        if table and self.model.body.is_free and len(loaded) == count:
            raise SteeringError("forces alone may slide a free object without end; move one grip")
        now, shape_of = self._present(estimate, table, friction)
        legs, solution = 1 + int(np.linalg.norm(steps[:, 3:], axis=1).max() / _LONGEST_TURN), now
        if near and legs == 1 and _on_table(near.solution) == _on_table(now):
            loading = replace(now.loading, grips=near.solution.loading.grips)
            solution = replace(near.solution, loading=loading)
        for leg in range(1, legs + 1):
            grips = _stepped(now, steps * leg / legs)
            solution = self._go([loaded.get(i, g) for i, g in enumerate(grips)], solution)
        before, after = self.vertices(now), self.vertices(solution)
        for index, grip in loaded.items():
            turn = rigid_fit(before[grip.vertices], after[grip.vertices]).rotation
            steps[index, :3] = self._pivots.apply(after - before)[index]
            steps[index, 3:] = Rotation.from_matrix(turn).as_rotvec()
        return self._prediction(solution, shape_of(solution), steps)

    def jacobian(self, points: ArrayLike | None = None, at: Prediction | None = None) -> Floats:
        """Return the derivatives (p, 3, 6 g) of unloaded `points` (p, 3), or of all vertices.

        They are by each grip's further move and small turn about its point, `at` a prediction or
        else at rest.
        """
        return carried(self.tie(points), self.linearise(at.solution if at else self.held).jacobian)

    def steer(
        self,
        goal: Goal,
        estimate: Estimate | None = None,
        limits: Limits | None = None,
        moving: Sequence[bool] | None = None,
        turning: bool = True,
        table: Support | None = None,
        friction: float = TABLE_FRICTION,
    ) -> Prediction:
        """Return the motion that comes nearest to `goal` within `limits`, and what it does.

        Only the grips that are `moving` move, and they turn only if `turning`. Of the motions
        that reach a goal, it prefers one that is short and strains the object little.
        """
        ties = self.tie(goal.points)
        targets = finite(goal.targets, (len(ties.indices), 3), "the goal")
        free = self.freedoms(moving, turning)
        now, shape_of = self._present(estimate, table, friction)
        limits = limits or Limits()
        best, _, buckled = self._search(now, ties, targets, shape_of, free, limits)
        steps = _steps(now, best.loading.grips)
        for _ in range(_MOST_STEPS):  # The direct motion may buckle where the search went round.
            try:
                best = self.moved(now, steps)
                break
            except SolverError:
                best, steps, buckled = now, _RETREAT * steps, True
        found = self._prediction(best, shape_of(best), steps)
        cause = limits.reached(found.strain, found.forces) or "buckling" * buckled
        return replace(found, miss=rms(ties.apply(shape_of(best)) - targets), stopped_by=cause)

    def tie(self, points: ArrayLike | None) -> Embedding:
        """Tie unloaded `points` (p, 3) to the FEM's mesh; None stands for the model's vertices."""
        mesh = self._mesh
        if points is None:
            return Embedding(np.arange(self._count)[:, None], np.ones((self._count, 1)))
        places = finite(points, (max(np.size(points) // 3, 1), 3), "the point to steer")
        ties = embed(mesh, places)
        for place in places[(ties.weights < -1e-6).any(axis=1)]:
            gap = face_distances(Surface(mesh.vertices, mesh.triangles), place).min()
            if gap > _FARTHEST_POINT * mesh.size:
                raise SteeringError(f"the point to steer is off the object. {span(self.model)}")
        return ties

    def freedoms(self, moving: Sequence[bool] | None, turning: bool) -> Bools:
        """Return which entries (6 g,) of a step may change."""
        moving = [True] * len(self.patches) if moving is None else moving
        if len(moving) != len(self.patches) or not any(moving):
            raise SteeringError("moving needs an entry for each grip, and one that is true")
        return np.outer(np.array(moving, bool), np.repeat([True, turning], 3)).ravel()

    def vertices(self, solution: Solution) -> Floats:
        """Return the shape (m, 3) of an equilibrium."""
        return self._mesh.vertices + solution.displacements

    def moved(self, solution: Solution, step: Floats, tolerance: float = _TOLERANCE) -> Solution:
        """Return the equilibrium after the grips make a further `step` (6 g,)."""
        return self._go(_stepped(solution, step.reshape(-1, 6)), solution, tolerance)

    def linearise(self, solution: Solution) -> LinearModel:
        """Return the first-order model about an equilibrium."""
        if self._linear is not None and self._linear[0] is solution:
            return self._linear[1]
        sliding, table = solution, solution.loading.support
        if isinstance(table, RoughPlane):  # What sticks now gives way in a step of any length.
            table = dragging(self._solver, table, solution, _LONGEST_STEP * self._mesh.size)
            sliding = replace(solution, loading=replace(solution.loading, support=table))
        response, count = self._solver.response(sliding), len(self.patches)
        jacobian = response.displacements.reshape(6 * count, -1, 3).transpose(1, 2, 0)
        stiffness = response.wrenches[..., :3].reshape(6 * count, count, 3).transpose(1, 2, 0)
        shape = self.vertices(solution), np.ascontiguousarray(jacobian)
        forces = solution.forces, stiffness
        self._linear = solution, LinearModel(self._deformation, self._mesh.size, shape, forces)
        return self._linear[1]

    def follow(self, vertices: Floats) -> tuple[Solution, Floats]:
        """Return an equilibrium, and the small step (6 g,) from it that looks most like `vertices`.

        The last equilibrium serves while it is near, since estimates come in a stream.
        """
        free, ties = self.freedoms(None, True), self.tie(None)
        self._twin, step, buckled = self._search(
            self._twin, ties, vertices, self.vertices, free, None, _LINEAR_RANGE
        )
        if buckled:
            self._twin = self.held
            raise SteeringError("the object buckles on the way to its estimated shape")
        return self._twin, step

    def _present(
        self, estimate: Estimate | None, table: Support | None, friction: float
    ) -> tuple[Solution, Callable[[Solution], Floats]]:
        """Return the equilibrium now, and what gives the shape (m, 3) of a later one.

        What the estimate has beyond the FEM's shape rides on the material, and so is kept.
        """
        if estimate is None:
            return self._laid(self.held, table, friction), self.vertices
        require_usable(self.model, estimate)
        now, gradients = self.moved(*self.follow(estimate.vertices)), self._deformation.gradients
        now = self._laid(now, table, friction, estimate)
        before = self.vertices(now)
        beyond = estimate.vertices - before[: self._count]
        detail = np.linalg.solve(gradients(before), beyond[..., None])

        def shape_of(solution: Solution) -> Floats:
            shape = self.vertices(solution)
            return shape + self.interpolation.apply((gradients(shape) @ detail)[..., 0])

        return now, shape_of

    def _laid(
        self, now: Solution, table: Support | None, friction: float, seen: Estimate | None = None
    ) -> Solution:
        """Return the equilibrium with a `table` under the object, which then has its weight."""
        if table is None:
            return now
        if not 0 <= friction < np.inf:
            raise SteeringError(f"the table's friction must be zero or more, not {friction:g}")
        table = checked_table(table)
        up, height = table.up, table.height
        heights = (seen.vertices if seen else self.model.body.mesh.vertices) @ up
        if heights.mean() < height:
            raise SteeringError(f"the object is mostly under its table. {span(self.model)}")
        if seen:  # A camera's error must not press the object into the table, and add friction.
            height = min(height, heights.min())
        gravity = now.loading.gravity
        if self.model.body.is_free and not gravity.any():
            gravity = -constants.g * up
        still = np.zeros(now.state.u.shape)
        rough = RoughPlane(up, height, friction=friction, footing=still[:, 0], anchors=still)
        return slide(
            self._solver, replace(now.loading, gravity=gravity, support=rough), now, self._rest
        )

    def _search(
        self,
        start: Solution,
        ties: Embedding,
        targets: Floats,
        shape_of: Callable[[Solution], Floats],
        free: Bools,
        limits: Limits | None,
        precision: float = _NEAR_ENOUGH,
    ) -> tuple[Solution, Floats, bool]:
        """Gauss-Newton in a trust region, which shrinks where a step buckles or gains nothing.

        Return the best equilibrium, the step (6 g,) that was too short to make, and whether
        buckling had closed the trust region.
        """
        size = self._mesh.size

        def judged(solution: Solution) -> tuple[Floats, float, float]:
            """Return the misses, the cost, and the largest share of a limit."""
            misses = ties.apply(shape_of(solution)) - targets
            share = 0.0
            if limits is not None:
                strains = self._deformation.strain(self.vertices(solution))
                share = float(limits.shares(strains, solution.forces).max())
            return misses, float(np.hypot(rms(misses) / size, excess(share))), share

        def stepping(solution: Solution, misses: Floats, longest: float) -> tuple[Floats, float]:
            """Return the best step by the first-order model, and its length."""
            linear = self.linearise(solution)
            jacobian = carried(ties, linear.jacobian)
            step = linear.step(misses, jacobian, _DAMPING, longest, free, limits)
            return step, linear.length(step)

        def moved(solution: Solution, step: Floats, tolerance: float = _TOLERANCE) -> Solution:
            """Friction remembers the way, so on a table each trial is the whole motion."""
            grips = _stepped(solution, step.reshape(-1, 6))
            return self._go(grips, start if _on_table(start) else solution, tolerance)

        best, longest, buckled = start, _LONGEST_STEP, False
        shortest = max(precision, _SHORTEST_STEP)
        misses, cost, share = judged(start)
        for _ in range(_MOST_STEPS):
            step, length = stepping(best, misses, longest)
            if length < precision or cost < _NEAR_ENOUGH or longest < shortest:
                break
            try:
                trial = moved(best, step, max(_TOLERANCE, precision / 100))
                for _ in range(_MOST_RETURNS):  # A limit is curved, so a step along it leaves it.
                    if excess(judged(trial)[2]) < length / 10:
                        break
                    trial = moved(trial, stepping(trial, 0 * misses, longest)[0])
            except SolverError:
                longest, buckled = length / 4, True
                continue
            new_misses, new_cost, new_share = judged(trial)
            if cost - new_cost <= _LEAST_GAIN * length or new_share > max(share, 1):
                longest, buckled = length / 2, False
                continue
            gain, longest = cost - new_cost, min(1.5 * longest, _LONGEST_STEP)
            best, step, misses, cost, share = trial, 0 * step, new_misses, new_cost, new_share
            if gain < _NEAR_ENOUGH:
                break
        return best, step, buckled and longest < 3 * shortest

    def _go(
        self, grips: Sequence[Grip], start: Solution, tolerance: float = _TOLERANCE
    ) -> Solution:
        """Return the equilibrium that the `grips` lead to from `start`."""
        loading = replace(start.loading, grips=tuple(grips))
        if not _on_table(start):
            return self._solver.solve(loading, start, taken_at=self._rest, tolerance=tolerance)
        steps, now = _steps(start, grips), start
        legs = 1 + int(step_length(steps, self._mesh.size) / LONGEST_SLIDE)
        for leg in range(1, legs + 1):
            ways = zip(grips, _stepped(start, steps * leg / legs), strict=True)
            between = tuple(way if grip.force is None else grip for grip, way in ways)
            now = slide(self._solver, replace(loading, grips=between), now, self._rest)
        return now

    def _prediction(self, solution: Solution, shape: Floats, steps: Floats) -> Prediction:
        return Prediction(
            shape[: self._count],
            (shape - self._mesh.vertices)[: self._count],
            steps[:, :3],
            steps[:, 3:],
            solution.centres,
            solution.forces,
            solution.torques,
            float(self._deformation.strain(self.vertices(solution)).max()),
            solution,
            (self._mesh, shape),
        )


def carried(ties: Embedding, jacobian: Floats) -> Floats:
    """Return the derivatives (p, 3, k) of tied points, from those (m, 3, k) of the vertices."""
    return ties.apply(jacobian.transpose(2, 0, 1)).transpose(1, 2, 0)


def _stepped(solution: Solution, steps: Floats) -> list[Grip]:
    """Return the grips of `solution` after further `steps` (g, 6)."""
    return [
        replace(grip, move=grip.move + step[:3], rotation=_turned(grip.rotation, step[3:]))
        for grip, step in zip(solution.loading.grips, steps, strict=True)
    ]


def _steps(solution: Solution, grips: Sequence[Grip]) -> Floats:
    """Return the steps (g, 6) from the grips of `solution` to others."""
    pairs = zip(solution.loading.grips, grips, strict=True)
    return np.array([np.r_[b.move - a.move, _turned(-a.rotation, b.rotation)] for a, b in pairs])


def _on_table(solution: Solution) -> bool:
    return isinstance(solution.loading.support, RoughPlane)


def _turned(first: Floats, then: Floats) -> Floats:
    """Return the rotation vector (3,) of one turn followed by another."""
    return np.asarray((Rotation.from_rotvec(then) * Rotation.from_rotvec(first)).as_rotvec())
