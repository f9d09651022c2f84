"""Solving planned paths, which turns them into samples."""

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body, Material, SolverSettings
from deform_estimator.core.dataset import Action, Samples
from deform_estimator.core.loading import Support, rigid_moves
from deform_estimator.errors import SolverError
from deform_estimator.fem.continuation import Solved, Start, curve_weights, follow, line_weights
from deform_estimator.fem.equations import LoadedState
from deform_estimator.fem.incremental import march
from deform_estimator.fem.kernels.compiled import one_thread
from deform_estimator.fem.newton import advance, newton
from deform_estimator.fem.prestress import make_system
from deform_estimator.scenarios.paths import Finger, Path

# The last correction of a sample, over the body's size. Named contacts serve the paper's network,
# which resolves micrometres; the mesh's own error is far above either.
TOLERANCE, _ROUGH_TOLERANCE = 2e-6, 1e-4
_FACTOR_ERROR = 0.1  # It costs an iteration, and blurs where an ungripped body buckles.
_GRAVITY_AS_MOVE = 0.02  # of the body's size for each m/s2, where a sample is predicted


class Sweep:
    """Solves one body's paths. A batch's samples do not depend on the batches before it."""

    def __init__(self, body: Body, settings: SolverSettings) -> None:
        self._body, self._settings = body, settings
        self._bed = None if body.is_free else body.loading().support
        with one_thread():
            self.system = system = make_system(body, settings)
            system.try_single_precision(_FACTOR_ERROR)
            system.prepare(support=self._bed)
            self._load = np.zeros(system.weight.shape) if body.is_free else system.weight
            start = self._untouched()
        if start is None:
            raise SolverError(
                "the object collapses under its own weight. Check the modulus, the density, "
                "gravity and the unit, and set shape.under_gravity if the shape has sagged already."
            )
        self._start, vertices = start, body.mesh.vertices
        self.rest: Floats = np.zeros(vertices.shape) if body.is_free else start.u[: len(vertices)]

    def run(self, paths: list[Path], first: int = 0) -> Samples:
        """Return the samples of `paths`, numbered from `first`, less those that failed."""
        parts = []
        neighbour: Floats | None = None
        guides: dict[bytes, Floats] = {}  # the latest line of a grid in each direction
        with one_thread():
            for index, path in enumerate(paths):
                before = paths[index - 1]
                alike = (before.patch, before.materials) == (path.patch, path.materials)
                if not (path.on_grid and alike):
                    neighbour, guides = None, {}
                nodes = [self.system.elements.nodes_among(f.vertices) for f in path.fingers]
                direction = self._direction(path)
                if neighbour is None:
                    beside = Start.ON if path.table is None else Start.BESIDE
                    beside = Start.FAR if path.action == Action.NAMED else beside
                solved = self._solve(path, nodes, neighbour, beside, guides.get(direction))
                beside = Start.FACTORISED if len(solved.shapes) == len(path) else Start.BESIDE
                parts.append(self._samples(path, first + index, nodes, solved))
                neighbour = solved.shapes[0] if len(solved.shapes) else None
                if direction:
                    guides[direction] = solved.shapes
        return Samples.join(parts)

    def _direction(self, path: Path) -> bytes:
        """Return a name that parallel lines of a grid share; it is empty for other paths."""
        if not path.on_grid or len(path) < 2:
            return b""
        motions = path.fingers[0].motions
        return bytes(
            np.rint((motions[1] - motions[0]) / (TOLERANCE * self.system.size)).astype(int)
        )

    def _untouched(self) -> LoadedState | None:
        """Return the state that paths start from: the sag, or a free body's stress-free shape."""
        system, none = self.system, np.zeros((0, 3))
        if not self._load.any():
            return system.unloaded()
        if self._body.under_gravity:
            return system.state(np.zeros(self._load.shape), self._load)
        if self._settings.method == "incremental":
            return march(system, none[None], self._load, self._settings.steps)
        return advance(system, system.unloaded(), none, self._load, 1e-9 * system.size)

    def _start_with(self, materials: tuple[Material, ...]) -> LoadedState | None:
        system, start = self.system, self._start
        if materials == self._body.materials or not self._load.any():
            return start
        system.prepare(support=self._bed, materials=materials)
        if self._settings.method == "incremental":
            return self._untouched()
        near = newton(system, start.u, start.load, start.tension, TOLERANCE * system.size)
        return near or self._untouched()

    def _support(self, path: Path) -> Support | None:
        if path.table is None:
            return self._bed
        return Support(path.table, ((self.system.positions + self._start.u) @ path.table).min())

    def _solve(
        self,
        path: Path,
        nodes: list[Ints],
        neighbour: Floats | None,
        beside: Start,
        guide: Floats | None,
    ) -> Solved:
        system, loads = self.system, self._load[None]
        start = neighbour
        if start is None and (untouched := self._start_with(path.materials)):
            start = untouched.u
        if start is None or path.action == Action.ALONE:
            shapes = np.zeros((int(start is not None), *self._load.shape))
            if start is not None and not self._body.is_free:
                shapes[0] = start
            return Solved(shapes, shapes[:, :0])
        base = None if path.action == Action.NAMED else start
        grips = [self._grips(f, own, base) for f, own in zip(path.fingers, nodes, strict=True)]
        moves = np.concatenate([np.zeros((len(path), 0, 3)), *grips], axis=1)
        motions = [finger.motions for finger in path.fingers]
        if path.gravity is not None:
            loads = np.concatenate([loads, system.masses[:, None] * path.gravity[:, None]])
            change = path.gravity - self._load.sum(axis=0) / system.masses.sum()
            motions.append(np.pad(_GRAVITY_AS_MOVE * system.size * change, [(0, 0), (0, 3)]))
        if neighbour is None:
            gripped = np.concatenate([np.empty(0, dtype=np.int64), *nodes])
            system.prepare(gripped, self._support(path), path.materials, start)
        if self._settings.method == "incremental":
            return self._march(moves, np.broadcast_to(loads, (len(path) + 1, *start.shape))[1:])
        named = path.action == Action.NAMED
        tolerance = (TOLERANCE if named else _ROUGH_TOLERANCE) * system.size
        if path.table is not None:  # A kept factor holds on to nodes that have left the table,
            tolerance /= 5  # and so understates the error.
        if path.on_grid:
            weights = line_weights(len(path), 0 if guide is None else len(guide))
        else:
            from_rest = base is not None
            weights = curve_weights(np.stack(motions, axis=1), system.size, from_rest, tolerance)
        return follow(
            system, start, loads, moves, weights, tolerance, guide, beside, optional=not named
        )

    def _grips(self, finger: Finger, nodes: Ints, base: Floats | None) -> Floats:
        """Return the displacements (s, g, 3) of a finger's nodes, taken hold of at `base`."""
        if base is None:
            return rigid_moves(self.system.positions[nodes], finger.centre, finger.motions)
        centre = finger.centre + base[finger.vertices].mean(axis=0)
        points = self.system.positions[nodes] + base[nodes]
        grips: Floats = base[nodes] + rigid_moves(points, centre, finger.motions)
        return grips

    def _march(self, grips: Floats, loads: Floats) -> Solved:
        """The paper's scheme depends on the way taken, so each sample starts from no load."""
        system = self.system
        shapes, reactions = np.empty((len(grips), *system.weight.shape)), np.empty(grips.shape)
        for done, grip in enumerate(grips):
            state = march(system, grip[None], loads[done], self._settings.steps)
            if state is None:
                return Solved(shapes[:done], reactions[:done])
            shapes[done], reactions[done] = state.u, state.residual[system.gripped]
        return Solved(shapes, reactions)

    def _samples(self, path: Path, number: int, nodes: list[Ints], solved: Solved) -> Samples:
        """Return what a data set keeps of a path whose fingers hold `nodes`."""
        body, count, vertices = self._body, len(solved.shapes), len(self.rest)
        motions, forces = np.zeros((2, count, 6)), np.zeros((2, count, 3))
        grips, first = np.zeros(vertices), 0
        for index, (finger, own) in enumerate(zip(path.fingers * (count > 0), nodes, strict=False)):
            grips[finger.vertices] = index + 1
            motions[index, :, :3] = solved.shapes[:, finger.vertices].sum(1) / len(finger.vertices)
            motions[index, :, 3:] = finger.motions[:count, 3:]
            forces[index] = solved.reactions[:, first : first + len(own)].sum(axis=1)
            first += len(own)
        gravity = body.gravity * (body.under_gravity or not body.is_free)
        plane = None if path.table is None else self._support(path)
        return Samples.of(
            solved.shapes[:, :vertices],
            path=number,
            patch=path.patch,
            action=path.action,
            contact=path.fingers[0].centre if path.fingers else 0,
            motion=motions[0],
            force=forces[0],
            material=(path.materials[0].young_modulus, path.materials[0].poisson_ratio),
            grips=grips,
            second_motion=motions[1],
            second_force=forces[1],
            gravity=gravity if path.gravity is None else path.gravity[:count],
            table=np.append(plane.up, plane.height) if plane else 0,
        )
