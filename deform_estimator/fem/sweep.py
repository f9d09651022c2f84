"""Solving planned paths, which turns them into samples."""

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body, Material, SolverSettings
from deform_estimator.core.dataset import Action, Samples
from deform_estimator.core.loading import rigid_moves
from deform_estimator.errors import SolverError
from deform_estimator.fem.continuation import Solved, curve_weights, follow, line_weights
from deform_estimator.fem.equations import State
from deform_estimator.fem.incremental import march
from deform_estimator.fem.kernels.compiled import one_thread
from deform_estimator.fem.newton import advance, newton
from deform_estimator.fem.system import System
from deform_estimator.scenarios.paths import Finger, Path

TOLERANCE = 2e-6  # of the body's size: the last correction of a sample

Outcome = tuple[Floats, Floats, Floats]


class Sweep:
    """Solves one body's paths. A batch's samples do not depend on the batches before it."""

    def __init__(self, body: Body, settings: SolverSettings) -> None:
        self._body, self._settings = body, settings
        self._tolerance = TOLERANCE * body.mesh.size
        with one_thread():
            self.system = System(body, settings)
            self.system.try_single_precision()
            rest = self._sag()
        if rest is None:
            raise SolverError(
                "the object collapses under its own weight. "
                "Check the modulus, the density, gravity and the unit."
            )
        self._rest = rest
        self.rest: Floats = rest.u[: len(body.mesh.vertices)]

    def run(self, paths: list[Path], first: int = 0) -> Samples:
        """Return the samples of `paths`, numbered from `first`, less those that failed."""
        parts = []
        neighbour: Floats | None = None
        guides: dict[bytes, Floats] = {}  # the latest line of a grid in each direction
        with one_thread():
            for index, path in enumerate(paths):
                before = paths[index - 1]
                alike = (before.patch, before.material) == (path.patch, path.material)
                if not (path.on_grid and alike):
                    neighbour, guides = None, {}
                nodes = [self.system.elements.nodes_among(f.vertices) for f in path.fingers]
                direction = self._direction(path)
                solved = self._solve(path, nodes, neighbour, guides.get(direction))
                parts.append(outcome(path, nodes, solved, len(self.rest)))
                neighbour = solved.shapes[0] if len(solved.shapes) else None
                if direction:
                    guides[direction] = solved.shapes
        return as_samples(paths, first, parts)

    def _direction(self, path: Path) -> bytes:
        """Return a name that parallel lines of a grid share; it is empty for other paths."""
        if not path.on_grid or len(path) < 2:
            return b""
        motions = path.fingers[0].motions
        return bytes(np.rint((motions[1] - motions[0]) / self._tolerance).astype(int))

    def _sag(self) -> State | None:
        if not self.system.weight.any():
            return self.system.unloaded()
        system, none = self.system, np.zeros((0, 3))
        if self._settings.method == "incremental":
            return march(system, none[None], system.weight, self._settings.steps)
        return advance(system, system.unloaded(), none, system.weight, 1e-9 * system.size)

    def _rest_of(self, material: Material) -> State | None:
        system, rest = self.system, self._rest
        if material == self._body.material or not system.weight.any():
            return rest
        system.prepare(materials=(material,))
        if self._settings.method == "incremental":
            return self._sag()
        return newton(system, rest.u, rest.load, rest.tension, self._tolerance) or self._sag()

    def _solve(
        self, path: Path, nodes: list[Ints], neighbour: Floats | None, guide: Floats | None
    ) -> Solved:
        system, load = self.system, self._rest.load
        start = neighbour
        if start is None and (rest := self._rest_of(path.material)):
            start = rest.u
        if start is None or not path.fingers:
            shapes = np.empty((0, *load.shape)) if start is None else start[None]
            return Solved(shapes, shapes[:, :0])
        base = None if path.action == Action.NAMED else start
        parts = zip(path.fingers, nodes, strict=True)
        grips = np.concatenate([self._grips(f, own, base) for f, own in parts], axis=1)
        system.prepare(np.concatenate(nodes), materials=(path.material,))
        if self._settings.method == "incremental":
            return self._march(grips)
        if path.on_grid:
            weights = line_weights(len(path), 0 if guide is None else len(guide))
        else:
            motions = np.stack([finger.motions for finger in path.fingers], axis=1)
            weights = curve_weights(motions, system.size, from_rest=base is not None)
        far = base is None and neighbour is None
        return follow(system, start, load[None], grips, weights, self._tolerance, guide, far)

    def _grips(self, finger: Finger, nodes: Ints, base: Floats | None) -> Floats:
        """Return the displacements (s, g, 3) of a finger's nodes, taken hold of at `base`."""
        if base is None:
            return rigid_moves(self.system.positions[nodes], finger.centre, finger.motions)
        centre = finger.centre + base[finger.vertices].mean(axis=0)
        points = self.system.positions[nodes] + base[nodes]
        grips: Floats = base[nodes] + rigid_moves(points, centre, finger.motions)
        return grips

    def _march(self, grips: Floats) -> Solved:
        """The paper's scheme depends on the way taken, so each sample starts from no load."""
        system = self.system
        shapes, reactions = np.empty((len(grips), *system.weight.shape)), np.empty(grips.shape)
        for done, grip in enumerate(grips):
            state = march(system, grip[None], system.weight, self._settings.steps)
            if state is None:
                return Solved(shapes[:done], reactions[:done])
            shapes[done], reactions[done] = state.u, state.residual[system.gripped]
        return Solved(shapes, reactions)


def outcome(path: Path, nodes: list[Ints], solved: Solved, vertices: int) -> Outcome:
    """Return what a data set keeps of a path whose fingers hold `nodes`."""
    count = len(solved.shapes)
    motion, force = np.zeros((count, 6)), np.zeros((count, 3))
    if path.fingers and count:
        finger = path.fingers[0]
        motion[:, :3] = solved.shapes[:, finger.vertices].sum(axis=1) / len(finger.vertices)
        motion[:, 3:] = finger.motions[:count, 3:]
        force = solved.reactions[:, : len(nodes[0])].sum(axis=1)
    return solved.shapes[:, :vertices].astype(np.float32), motion, force


def as_samples(paths: list[Path], first: int, outcomes: list[Outcome]) -> Samples:
    """Return the samples of `paths`, which are numbered from `first`."""
    shapes, motions, forces = (np.concatenate(column) for column in zip(*outcomes, strict=True))
    owner = np.repeat(np.arange(len(paths)), [len(own) for own, _, _ in outcomes])
    materials = [(path.material.young_modulus, path.material.poisson_ratio) for path in paths]
    return Samples(
        displacements=shapes,
        path=first + owner,
        patch=np.array([path.patch for path in paths])[owner],
        action=np.array([int(path.action) for path in paths])[owner],
        contact=np.array([p.fingers[0].centre if p.fingers else np.zeros(3) for p in paths])[owner],
        motion=motions,
        force=forces,
        material=np.array(materials)[owner],
    )
