"""Solving planned paths, which turns them into samples."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from deform_estimator.core.arrays import Floats, Ints
from deform_estimator.core.body import Body, Material, SolverSettings
from deform_estimator.core.dataset import Action, Samples
from deform_estimator.core.loading import Support, rigid_moves
from deform_estimator.errors import SolverError
from deform_estimator.fem.continuation import curve_weights, follow, line_weights, stable_part
from deform_estimator.fem.equations import LoadedState
from deform_estimator.fem.incremental import march
from deform_estimator.fem.iteration import PathRecord
from deform_estimator.fem.kernels.compiled import one_thread
from deform_estimator.fem.newton import advance, newton
from deform_estimator.fem.prestress import make_system
from deform_estimator.scenarios.paths import Finger, Path

# The last correction of a sample, over the body's size. Named contacts serve the paper's network,
# which resolves micrometres; the mesh's own error is far above either.
TOLERANCE, _ROUGH_TOLERANCE = 2e-6, 1e-4
_FACTOR_ERROR = 0.1  # It costs an iteration, and blurs where an ungripped body buckles.
_GRAVITY_AS_MOVE = 0.02  # of the body's size for each m/s2, where a sample is predicted


class Solved(NamedTuple):
    """Equilibria along a path: `shapes` (s, nodes, 3), and `reactions` (s, g, 3) at the grips."""

    shapes: Floats
    reactions: Floats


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
        with one_thread():
            # The lines of one grid are solved together, and any other path alone.
            for _, alike in groupby(paths, lambda p: (p.patch, p.materials) if p.on_grid else p):
                group = list(alike)
                nodes = [self.system.elements.nodes_among(f.vertices) for f in group[0].fingers]
                parts.append(self._samples(group, first, nodes, self._solve(group, nodes)))
                first += len(group)
        return Samples.join(parts) if len(parts) > 1 else parts[0]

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

    def _solve(self, group: list[Path], nodes: list[Ints]) -> list[Solved]:
        system, path = self.system, group[0]
        rest = self._start_with(path.materials)
        gripped = np.concatenate([np.empty(0, dtype=np.int64), *nodes])
        if rest is None or path.action == Action.ALONE:
            shapes = np.zeros((int(rest is not None), *self._load.shape))
            if rest is not None and not self._body.is_free:
                shapes[0] = rest.u
            return [Solved(shapes, shapes[:, gripped])] * len(group)
        system.prepare(gripped, self._support(path), path.materials, rest.u)
        if self._settings.method == "incremental":
            return [self._march(*self._loading(path, nodes, rest.u)) for path in group]
        # The ends are checked last, so that each line of a grid finds a factor near its start.
        followed = list(self._follow(group, nodes, rest.u))
        if path.action == Action.NAMED:  # The other paths are planned to stop short of buckling.
            followed = [(track, stable_part(system, track, done)) for track, done in followed]
        return [Solved(t.shapes[1 : 1 + done], t.reactions[1 : 1 + done]) for t, done in followed]

    def _follow(
        self, group: list[Path], nodes: list[Ints], rest: Floats
    ) -> Iterator[tuple[PathRecord, int]]:
        """Yield each path's record and its number of samples. Each starts beside the one before."""
        system, named, table = self.system, group[0].action == Action.NAMED, group[0].table
        tolerance = (TOLERANCE if named else _ROUGH_TOLERANCE) * system.size
        if table is not None:  # A kept factor holds on to nodes that have left the table,
            tolerance /= 5  # and so understates the error.
        guides: dict[tuple[bytes, bool], Floats] = {}  # the latest line of each kind
        start, kept, checked = rest, False, None
        for path in group:
            moves, loads = self._loading(path, nodes, rest)
            apart, guide, direction = named or table is not None, loads[:0], b""
            if path.on_grid:
                first, *second = path.fingers[0].motions[:2]
                direction = self._name(second[0] - first) if second else b""
                # A line's second half goes on from the checked first sample of the other.
                apart = not kept or checked is None or self._name(first - checked) != direction
                guide, checked = guides.get((direction, apart), guide), first if apart else None
                weights = line_weights(len(path), len(guide) - 1, not apart)
            else:
                weights = curve_weights(self._motions(path), system.size, not named, tolerance)
            shapes = np.empty((len(path) + 1, *start.shape))
            shapes[0], reactions = start, np.empty((len(shapes), *moves.shape[1:]))
            track = PathRecord(
                system.gripped, moves, loads, weights, guide, shapes, reactions, apart
            )
            far = named and start is rest
            done, kept = follow(system, track, tolerance, far, kept, optional=not named)
            guides[direction, apart] = shapes[: done + 1]
            if apart:
                start = shapes[1] if kept or done > 1 else rest
            yield track, done

    def _name(self, step: Floats) -> bytes:
        """Return a name that equal steps (6,) of a grid share."""
        return bytes(np.rint(step / (TOLERANCE * self.system.size)).astype(int))

    def _loading(self, path: Path, nodes: list[Ints], rest: Floats) -> tuple[Floats, Floats]:
        """Return the `grips` and the `loads` of a path's record."""
        base, loads = None if path.action == Action.NAMED else rest, self._load[None]
        grips = [self._grips(f, own, base) for f, own in zip(path.fingers, nodes, strict=True)]
        if path.gravity is not None:
            loads = np.concatenate([loads, self.system.masses[:, None] * path.gravity[:, None]])
        return np.concatenate([np.zeros((len(path), 0, 3)), *grips], axis=1), loads

    def _motions(self, path: Path) -> Floats:
        """Return the motions (s, f, 6) of the fingers, and of one more that stands for gravity."""
        system, motions = self.system, [finger.motions for finger in path.fingers]
        if path.gravity is not None:
            change = path.gravity - self._load.sum(axis=0) / system.masses.sum()
            motions.append(np.pad(_GRAVITY_AS_MOVE * system.size * change, [(0, 0), (0, 3)]))
        return np.stack(motions, axis=1)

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
            state = march(
                system, grip[None], loads[min(done + 1, len(loads) - 1)], self._settings.steps
            )
            if state is None:
                return Solved(shapes[:done], reactions[:done])
            shapes[done], reactions[done] = state.u, state.residual[system.gripped]
        return Solved(shapes, reactions)

    def _samples(
        self, group: list[Path], number: int, nodes: list[Ints], solved: list[Solved]
    ) -> Samples:
        """Return what a data set keeps of paths from `number` on, whose fingers hold `nodes`."""
        body, path, counts = self._body, group[0], [len(each.shapes) for each in solved]
        shapes = np.concatenate([each.shapes[:, : len(self.rest)] for each in solved])
        reactions, count = np.concatenate([each.reactions for each in solved]), len(shapes)
        motions, forces = np.zeros((2, count, 6)), np.zeros((2, count, 3))
        grips, first = np.zeros(len(self.rest)), 0
        for index, (finger, own) in enumerate(zip(path.fingers, nodes, strict=True)):
            grips[finger.vertices] = index + 1
            planned = [p.fingers[index].motions[:n] for p, n in zip(group, counts, strict=True)]
            motions[index] = np.concatenate(planned)
            motions[index, :, :3] = shapes[:, finger.vertices].sum(1) / len(finger.vertices)
            forces[index] = reactions[:, first : first + len(own)].sum(axis=1)
            first += len(own)
        gravity = body.gravity * (body.under_gravity or not body.is_free)
        plane = None if path.table is None else self._support(path)
        return Samples.of(
            shapes,
            path=np.repeat(number + np.arange(len(group)), counts),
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
