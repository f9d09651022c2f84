"""The discrete equations of one body: out-of-balance forces, and their factorised tangent."""

import numpy as np

from deform_estimator.core.arrays import Bools, Floats, Ints
from deform_estimator.core.body import Body, Material, SolverSettings
from deform_estimator.core.loading import RoughPlane, Support
from deform_estimator.fem.elements import make_elements
from deform_estimator.fem.equations import (
    Equations,
    LoadedState,
    Secants,
    Springs,
    factorise_tangent,
    out_of_balance,
)
from deform_estimator.fem.kernels.assembly import in_packs, pack
from deform_estimator.fem.kernels.compiled import aligned
from deform_estimator.fem.kernels.warping import make_warp
from deform_estimator.fem.linalg.cholesky import correct, make_factor
from deform_estimator.fem.linalg.ordering import dissect
from deform_estimator.fem.linalg.pattern import element_slots, lay_out
from deform_estimator.fem.material import moduli

_PLANE_DEPTH = 0.006  # of the body's size: a plane yields like so thick a layer of the body
_BED_DEPTH = 0.05  # the same for a bed, such as the organs around a liver
_TOUCHING = 1e-6  # of the body's size
_PROBE = 1e-7  # the same: the length of a finite difference
_SECANTS = 8  # that L-BFGS remembers


class System:
    """A body's elements, its present materials, grips and support, and a factorised tangent."""

    def __init__(self, body: Body, settings: SolverSettings) -> None:
        self.body, self.size = body, body.mesh.size
        self.elements = elements = make_elements(body.mesh, settings.element == "default")
        self.positions = elements.positions
        self.packs, self._cells = pack(elements), in_packs(elements.cells)
        self._made_of = in_packs(body.made_of)
        self.masses = elements.masses(np.array([m.density for m in body.materials])[body.made_of])
        self.weight: Floats = np.outer(self.masses, body.gravity)
        self._areas = elements.surface_areas()
        self.clamped = np.zeros(len(self.positions), dtype=bool)
        self.clamped[elements.nodes_among(body.fixed)] = True
        order = dissect(elements.cells, self.positions, ~self.clamped)
        self.pattern = lay_out(elements.cells, order)
        self._slots = in_packs(element_slots(self.pattern, elements.cells))
        self.factor = self._double = self._rough = make_factor(self.pattern, np.float64)
        self._warp = make_warp(elements)
        moves, changes = np.empty((2, _SECANTS, *self.positions.shape))
        curvatures, shares = np.empty((2, _SECANTS))
        self._secants = Secants(moves, changes, curvatures, shares, np.zeros(1, np.int64))
        self._room = np.empty((6, *self.positions.shape)), aligned((2, *self.packs.weights.shape))
        self._cost = 4 + 0.7 * self.pattern.products / len(self.pattern.ranks)
        self._ranks = np.zeros(len(self.positions))
        self._ranks[order] = 1 + np.arange(len(order))
        self.prepare()

    def try_single_precision(self, error: float) -> None:
        """Keep rough factors in single precision, if that errs by less in the softest mode."""
        self._rough = make_factor(self.pattern, np.float32)
        # The clamp, or a grip on one end of a free body.
        end = np.argsort(self.positions[:, np.ptp(self.positions, axis=0).argmax()])
        self.prepare(end[: max(10, len(end) // 10)] if self.body.is_free else None)
        state, steps = self.unloaded(), []
        for rough in (False, True):
            if self.factorise(state.u, state.tension, rough):
                steps.append(self.correction(np.ones(state.u.shape)))
        if len(steps) < 2 or np.abs(steps[1] - steps[0]).max() > error * np.abs(steps[0]).max():
            self._rough = self._double
        else:  # An unused one takes no memory, and few bodies ever need it.
            self._double = make_factor(self.pattern, np.float64)

    def is_stable(self, state: LoadedState) -> bool:
        """Return whether the tangent at an equilibrium is positive definite."""
        return any(self.factorise(state.u, state.tension, rough) for rough in (True, False))

    def prepare(
        self,
        gripped: Ints | None = None,
        support: Support | None = None,
        materials: tuple[Material, ...] = (),
        start: Floats | None = None,
    ) -> None:
        """Set the nodes besides the clamp's whose displacement is given, and what they rest on.

        `materials` replace the body's. If nothing else holds the body, the nodes that touch the
        support at the displacements `start` (nodes, 3) keep their footing on it.
        """
        materials = materials or self.body.materials
        constants = np.array([moduli(material) for material in materials])
        self.packs.moduli[:] = constants[self._made_of].transpose(0, 2, 1)
        self.gripped: Ints = np.empty(0, dtype=np.int64) if gripped is None else gripped
        held, ranks = self.clamped.copy(), self._ranks.copy()
        held[self.gripped], ranks[self.gripped] = True, 0
        springs = self._springs(support, held, materials[0].young_modulus, start)
        self.equations = Equations(
            self.packs,
            springs,
            held,
            ranks[self._cells],
            self.pattern,
            self._slots,
            self._warp,
            self._secants,
            *self._room,
            _PROBE * self.size,
            self._cost,
        )

    def _springs(
        self, support: Support | None, held: Bools, modulus: float, start: Floats | None
    ) -> Springs:
        up, nodes, clearance = np.zeros(3), np.empty(0, dtype=np.int64), np.empty(0)
        depth = _PLANE_DEPTH
        if support is not None:
            up, nodes = np.array(support.up, float), np.flatnonzero(~held & (self._areas > 0))
            clearance = self.positions[nodes] @ up - support.height
            if support.vertices is not None:
                nodes = np.intersect1d(nodes, self.elements.nodes_among(support.vertices))
                clearance, depth = self.packs.sag[nodes] @ up, _BED_DEPTH
        stiffness = modulus * self._areas[nodes] / (depth * self.size)
        anchors = np.zeros((len(nodes), 3)) if start is None else start[nodes]
        margin = _TOUCHING * self.size
        footing = stiffness * ((clearance + anchors @ up < margin) & ~held.any())
        if isinstance(support, RoughPlane):
            footing, anchors = support.footing[nodes], support.anchors[nodes]
        ranks = self._ranks[nodes].astype(np.int64) - 1
        return Springs(up, nodes, ranks, clearance, stiffness, footing, anchors, margin)

    def pushes(self, support: Support, u: Floats) -> Floats:
        """Return the newtons (nodes,) with which a `support` pushes each node, at `u`."""
        springs = self._springs(support, self.equations.held, self.body.material.young_modulus, u)
        pushes, gaps = np.zeros(len(u)), springs.clearance + u[springs.nodes] @ springs.up
        pushes[springs.nodes] = springs.stiffness * np.maximum(-gaps, 0)
        return pushes

    def touching(self, u: Floats) -> Bools:
        """Return which of the support's springs touch the body at `u`."""
        springs = self.equations.springs
        touching: Bools = springs.clearance + u[springs.nodes] @ springs.up < springs.margin
        return touching

    def unloaded(self) -> LoadedState:
        """Return the stress-free state."""
        zero = np.zeros(self.positions.shape)
        return LoadedState(zero - self.packs.sag, zero, zero, np.zeros(self.packs.weights.shape))

    def state(self, u: Floats, load: Floats) -> LoadedState | None:
        """Return the state at `u`, or None if an element is inverted."""
        residual, tension = np.empty(u.shape), np.empty(self.packs.weights.shape)
        valid = out_of_balance(self.equations, u, load, residual, tension)
        return LoadedState(u, load, residual, tension) if valid else None

    def factorise(
        self, u: Floats, tension: Floats, rough: bool = False, before: Floats | None = None
    ) -> bool:
        """Factorise the tangent at `u`. Return False if it is not positive definite.

        Away from equilibrium a nearly incompressible solid has a wild `tension`, so the caller
        gives its best estimate of the final one, as a mixed method would. The rest of the stress
        is taken to first order from `before`. A `rough` factor is good enough to precondition with.
        """
        self.factor = self._rough if rough else self._double
        before = u if before is None else before
        return factorise_tangent(self.equations, self.factor, u, before, tension)

    def correction(self, residual: Floats) -> Floats:
        """Return the step (nodes, 3) that cancels `residual` by the factorised tangent."""
        step = np.empty(residual.shape)
        correct(self.factor, self.pattern, self.equations.held, residual, step)
        return step
